package source

import (
	"sync"
	"time"

	"postweir/internal/wake"
	"postweir/policy/internal/ticketdb"
)

// State says whether mail under a name may go. The values are stored.
type State string

// The states. Only a source is frozen, and only a campaign paused or cancelled.
const (
	Active    State = "active"
	Frozen    State = "frozen"
	Paused    State = "paused"
	Cancelled State = "cancelled"
)

const (
	// maxAutomatic bounds the stops that postweir sets by itself, since a client can make up senders.
	maxAutomatic = 50_000
	// endedKept is how long the end of a stop is remembered, for a host that was down and still has it.
	endedKept = 30 * 24 * time.Hour
)

// Stop is the latest order about a name.
type Stop struct {
	Name  Name      `json:"-"`
	State State     `json:"state"`
	Since time.Time `json:"since"`
	// Cause is why postweir set it by itself, and is empty for the operator's order.
	Cause string `json:"cause,omitempty"`
}

// String reads as "login ada is frozen".
func (s Stop) String() string { return s.Name.String() + " is " + string(s.State) }

// Keeps reports whether its mail stays on hold.
func (s Stop) Keeps() bool { return s.State == Frozen || s.State == Paused }

// Stops is safe for concurrent use.
type Stops struct {
	// Changes are the names that the pacer has yet to look at.
	Changes wake.Pending[Name]

	bucket *ticketdb.Bucket
	// unshared are the names that the other hosts have yet to hear of.
	unshared wake.Pending[string]

	mu    sync.RWMutex
	stops map[Name]Stop
}

// LoadStops reads the stored stops. The signal is sent whenever there are Changes.
func LoadStops(file *ticketdb.File, pacer wake.Signal) (*Stops, error) {
	s := &Stops{Changes: wake.Pending[Name]{Added: pacer}, unshared: wake.Pending[string]{Added: wake.New()}, stops: map[Name]Stop{}}
	restore := func(key string, stop Stop) {
		stop.Name = Parse(key)
		s.stops[stop.Name] = stop
	}
	var err error
	s.bucket, err = ticketdb.Load(file, ticketdb.Stops, restore, func(key string) (Stop, bool) {
		stop := s.Get(Parse(key))
		return stop, !stop.Since.IsZero()
	})
	return s, err
}

// Get has no Since for a name that was never stopped.
func (s *Stops) Get(name Name) Stop {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if stop, found := s.stops[name]; found {
		return stop
	}
	return Stop{Name: name, State: Active}
}

// Of finds the stop that governs a message. A freeze outranks a cancellation, which
// would return the mail to a sender who may be a victim.
func (s *Stops) Of(names *Names) Stop {
	s.mu.RLock()
	defer s.mu.RUnlock()
	governs := Stop{State: Active}
	for _, name := range names {
		if stop, found := s.stops[name]; found && stop.State != Active && governs.State != Frozen {
			governs = stop
		}
	}
	return governs
}

// None spares most sites the work of finding a ticket's names.
func (s *Stops) None() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.stops) == 0
}

// InForce lists the stops that have not ended.
func (s *Stops) InForce() (stops []Stop) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, stop := range s.stops {
		if stop.State != Active {
			stops = append(stops, stop)
		}
	}
	return stops
}

// Set carries out the operator's order.
func (s *Stops) Set(name Name, state State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.order(Stop{Name: name, State: state})
}

// SetAutomatically stops a name that is not stopped yet, and reports whether it did.
func (s *Stops) SetAutomatically(name Name, state State, cause string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stop, found := s.stops[name]; found && stop.State != Active || len(s.stops) >= maxAutomatic {
		return false
	}
	s.order(Stop{Name: name, State: state, Cause: cause})
	return true
}

// order dates a stop after the one that it replaces, whatever the clock of the host that set that.
func (s *Stops) order(stop Stop) {
	stop.Since = time.Now().Round(0)
	if before := s.stops[stop.Name].Since; !stop.Since.After(before) {
		stop.Since = before.Add(time.Millisecond)
	}
	s.put(stop)
	s.unshared.Add(stop.Name.String())
}

func (s *Stops) put(stop Stop) {
	s.stops[stop.Name] = stop
	s.bucket.Changed(stop.Name.String())
	s.Changes.Add(stop.Name)
}

// Tidy forgets the stops that ended long ago.
func (s *Stops) Tidy() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, stop := range s.stops {
		if stop.State == Active && time.Since(stop.Since) > endedKept {
			delete(s.stops, name)
			s.unshared.Remove(name.String())
			s.bucket.Changed(name.String())
		}
	}
}
