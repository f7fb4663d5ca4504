package lane

import (
	"context"
	"encoding/json"
	"time"

	"postweir/policy/internal/backoff"
	"postweir/policy/internal/share"
)

// sharedVersion is the format in which hosts exchange their backoff. A host that
// knows no lanes reads only version 1, and would take a lane's name for a domain.
func sharedVersion(id ID) int {
	if id == id.WholeProvider() {
		return 1
	}
	return 2
}

type sharedState struct {
	Version int `json:"version"`
	backoff.State
}

// Share exchanges each lane's backoff with the other hosts, until ctx ends.
func (t *Table) Share(ctx context.Context, peers share.Peers) {
	ours := func(name string) []byte {
		id := Parse(name)
		data, _ := json.Marshal(sharedState{sharedVersion(id), t.Get(id).Backoff}) // only plain fields
		return data
	}
	share.Exchange(ctx, peers, &t.announcer.unshared, ours, t.adopt)
}

// adopt takes another host's state if it is the newer one.
func (t *Table) adopt(name string, data []byte) {
	id := Parse(name)
	var theirs sharedState
	if json.Unmarshal(data, &theirs) != nil || theirs.Version != sharedVersion(id) {
		return // this host will learn it from its own log
	}
	ours := t.Get(id)
	if !theirs.Changed.After(ours.Backoff.Changed) || !ours.Troubled() && theirs.Phase == backoff.Normal {
		return
	}
	t.update(id, func(l *lane, now time.Time) {
		if id.Domain != "" {
			t.noteStream(id, now)
		}
		if theirs.Changed.After(l.Backoff.Changed) {
			l.Backoff, l.adopted = theirs.State, theirs.Changed
		}
	})
}
