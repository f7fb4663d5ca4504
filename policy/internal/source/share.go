package source

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"postweir/internal/wake"
	"postweir/policy/internal/share"
)

const (
	sharedVersion = 1
	// A host that starts hears the others first, and only then offers all that it
	// has. It does so again each day, since Redis keeps a state for a week.
	firstOffer = 5 * time.Second
	laterOffer = 24 * time.Hour
)

type sharedStop struct {
	Version int `json:"version"`
	Stop
}

// Share keeps the stops alike on all hosts, until ctx ends. The latest order about a name wins.
func (s *Stops) Share(ctx context.Context, peers share.Peers) {
	var exchange sync.WaitGroup
	exchange.Go(func() { share.Exchange(ctx, peers, &s.unshared, s.encode, s.adopt) })
	for wait := firstOffer; wake.Sleep(ctx, wait); wait = laterOffer {
		s.offerAll()
	}
	exchange.Wait()
}

func (s *Stops) encode(key string) []byte {
	data, _ := json.Marshal(sharedStop{sharedVersion, s.Get(Parse(key))}) // only plain fields
	return data
}

func (s *Stops) offerAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.stops {
		s.unshared.Add(name.String())
	}
}

// adopt takes another host's order if it is the later one, and otherwise corrects that host.
func (s *Stops) adopt(key string, data []byte) {
	var theirs sharedStop
	if json.Unmarshal(data, &theirs) != nil || theirs.Version != sharedVersion {
		return
	}
	name := Parse(key)
	theirs.Name = name
	s.mu.Lock()
	defer s.mu.Unlock()
	switch ours := s.stops[name]; {
	case theirs.Since.After(ours.Since):
		s.put(theirs.Stop)
	case theirs.Since.Before(ours.Since):
		s.unshared.Add(name.String())
	}
}
