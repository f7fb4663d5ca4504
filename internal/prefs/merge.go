package prefs

import (
	"cmp"
	"encoding/json"
	"slices"
)

// datedRecord is a person's entry as hosts share it. The later entry wins whole,
// so two hosts that each took a change during an outage would lose one. With
// these dates, in microseconds, the host that lost can add its change back.
type datedRecord struct {
	Record
	// Set is when each preference last changed, by its scope's key.
	Set map[string]int64 `json:"set,omitempty"`
	// Cleared is when a preference was last removed.
	Cleared int64 `json:"cleared,omitempty"`
}

func (s Scope) key() string { return string(s.Domain) + " " + string(s.Type) }

// datedOf reads an entry. A preference with no date, such as one from before Redis was
// set up, gets the entry's own.
func datedOf(e Entry) (d datedRecord) {
	if len(e.Value) == 0 || json.Unmarshal(e.Value, &d) != nil {
		return datedRecord{Set: map[string]int64{}, Cleared: max(e.Changed.UnixMicro(), 0)}
	}
	dates := map[string]int64{}
	for _, p := range d.Preferences {
		dates[p.key()] = cmp.Or(d.Set[p.key()], e.Changed.UnixMicro())
	}
	d.Set = dates
	return d
}

// withDates is the value of a local change, dated where it differs from the old entry.
func withDates(changed, old Entry) ([]byte, error) {
	now, before := datedOf(changed), datedOf(old)
	now.Cleared = before.Cleared
	for _, p := range before.Preferences {
		if _, kept := now.find(p.Scope); !kept {
			now.Cleared = changed.Changed.UnixMicro()
		} else if now.For(p.Scope) == p {
			now.Set[p.key()] = before.Set[p.key()]
		}
	}
	return json.Marshal(now)
}

// mergeChoices adds to the winner's value each of the loser's preferences that is newer
// than the winner's own change or removal of it. It returns nil if there is none.
func mergeChoices(winner, loser Entry) ([]byte, error) {
	won, lost := datedOf(winner), datedOf(loser)
	merged := false
	for _, p := range lost.Preferences {
		i, found := won.find(p.Scope)
		switch date := lost.Set[p.key()]; {
		case found && date > won.Set[p.key()]:
			won.Preferences[i] = p
		case !found && date > won.Cleared && len(won.Preferences) < MaxPreferences:
			won.Preferences = slices.Insert(won.Preferences, i, p)
		default:
			continue
		}
		won.Set[p.key()], merged = lost.Set[p.key()], true
	}
	if !merged {
		return nil, nil
	}
	return json.Marshal(won)
}
