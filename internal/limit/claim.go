package limit

import (
	"strings"
	"time"

	"postweir/internal/email"
)

// Key names a counter. Keys are stored, so their spelling must not change.
type Key string

// NewKey names a counter by its kind, such as "provider", and what it counts.
func NewKey(kind string, names ...string) Key {
	return Key(kind + "\x00" + strings.Join(names, "\x00") + "\x00")
}

const personPrefix = "to\x00"

// PersonKey names a counter about one person. PersonKey(address) alone is the
// prefix of them all, which is how they are forgotten.
func PersonKey(address email.Address, names ...string) Key {
	if len(names) == 0 {
		return NewKey("to", string(address))
	}
	return NewKey(personPrefix+string(address), names...)
}

// Kind is the kind that the key was made with.
func (k Key) Kind() string {
	kind, _, _ := strings.Cut(string(k), "\x00")
	return kind
}

// AboutPerson reports whether PersonKey made the key.
func (k Key) AboutPerson() bool { return strings.HasPrefix(string(k), personPrefix) }

// Person is the address in PersonKey(address).
func (k Key) Person() email.Address {
	return email.Address(strings.TrimSuffix(strings.TrimPrefix(string(k), personPrefix), "\x00"))
}

// Claim asks one counter for room for N recipients.
type Claim struct {
	Key    Key
	Limits Set
	N      int
	// Reserve is the share of each limit that this claim must leave free.
	Reserve Percent
	// Debt charges the claim even when there is no room.
	Debt bool
	// Part, if set, makes this a claim on one limit of the counter's list alone.
	// Limits then has that limit, or a share of it.
	Part *Part
}

// Part names one limit of a counter's list.
type Part struct {
	List  Set
	Index int
}

// Level describes the tightest limit of a claim: the one with the longest
// wait or, if all have room, the one with the smallest share left.
type Level struct {
	Limit Limit `json:"limit"`
	// Left counts the reserve too, and is negative in debt.
	Left int `json:"left"`
	// Wait is the time until the claim would fit; zero if it does.
	Wait time.Duration `json:"wait,omitempty"`
}

// Tighter returns whichever of two levels describes a claim. The zero Level,
// which stands for no limit, loses to any other.
func (a Level) Tighter(b Level) Level {
	switch {
	case a.Limit.Count == 0, b.Wait > a.Wait:
		return b
	case b.Wait == a.Wait && b.Left*a.Limit.Capacity() < a.Left*b.Limit.Capacity():
		return b
	}
	return a
}

// Outcome answers one group of claims, and is the receipt for a refund.
type Outcome struct {
	Granted bool
	// At is the time of the decision on the store's own clock.
	At     time.Time
	Claims []Claim
	// Levels has an entry for each claim: after the charge, if it was granted.
	Levels []Level
}

// Blocker is the index of the claim that a refused group must wait longest for.
func (o Outcome) Blocker() int {
	blocker := 0
	for i, level := range o.Levels {
		if level.Wait > o.Levels[blocker].Wait {
			blocker = i
		}
	}
	return blocker
}

// Counters keeps the counts behind all limits. No method fails or blocks for
// long: a store that loses its disk or its server goes on deciding from memory.
type Counters interface {
	// Take decides the groups in order, in one atomic step. A group is charged
	// in full or not at all, and names each key at most once.
	Take(groups ...[]Claim) []Outcome
	// Refund undoes the granted outcomes and ignores the rest.
	Refund(outcomes ...Outcome)
	// Look tells what Take would find for each claim, and charges nothing.
	Look(claims ...Claim) []Level
	// Forget erases every counter whose key has this prefix.
	Forget(prefix Key) error
}
