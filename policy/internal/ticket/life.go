package ticket

import "time"

// State says whose turn it is to act on a message. The values are stored.
type State string

// The states.
const (
	// None is the state of a message that has no ticket, or no longer has one.
	None State = ""
	// Unconfirmed: the milter asked for a hold, and it is not yet known that
	// nobody else held the message first.
	Unconfirmed State = "unconfirmed"
	// Held: it is on hold, and ours to release.
	Held State = "held"
	// Kept: it stays on hold until the operator releases it.
	Kept State = "kept"
	// Out: Postfix is delivering it, or will retry it by itself.
	Out State = "out"
	// Releasing and Reholding are saved before postsuper runs, so after a crash
	// the message may be in either place.
	Releasing State = "releasing"
	Reholding State = "reholding"
)

// Event is something that happens to a message.
type Event uint8

// The events. They are not stored. Those that come from the log may be late or
// repeated, so they never settle Releasing or Reholding unless the message is gone.
const (
	Passed        Event = iota // the milter let it pass
	HoldRequested              // the milter asked Postfix to hold it

	HoldConfirmed    // the log or the configuration shows that the hold is only ours
	HeldByOthers     // another filter or the operator held it too
	Activated        // the queue manager took it up
	ReleasedByOthers // someone else took it off hold
	Aborted          // its SMTP transaction was never completed
	Removed          // it is not in the queue any more

	Keep           // the operator wants it to stay on hold
	Release        // postsuper is about to release or expire it
	ReleaseVouched // the same, and the operator vouches for mail that is kept or in doubt
	Rehold         // postsuper is about to put it back on hold

	Moved       // postsuper released or held it
	Returned    // postsuper expired it, so it goes back to its sender
	NotFound    // postsuper did not find it, or could not be started
	OrderFailed // postsuper failed, and it is not known where the message is

	// A listing of the queue shows it there.
	ListedOnHold
	ListedDeferred
	ListedIncoming
	ListedActive
)

// transitions is a ticket's whole life. An event that is not listed for a state changes nothing.
var transitions = map[State]map[Event]State{
	None: {Passed: Out, HoldRequested: Unconfirmed},
	Unconfirmed: {
		HoldConfirmed: Held, Keep: Kept, ReleaseVouched: Releasing,
		Activated: Out, ListedDeferred: Out, ListedActive: Out, // Postfix had stopped waiting for the milter
		Aborted: None, HeldByOthers: None, Removed: None,
	},
	Held: {
		Release: Releasing, ReleaseVouched: Releasing, Keep: Kept,
		ListedDeferred:   Releasing, // someone ran postsuper -H, which wakes nobody
		ReleasedByOthers: Out, ListedActive: Out,
		HeldByOthers: None, Removed: None,
	},
	Kept: {
		ReleaseVouched: Releasing, Keep: Kept,
		ReleasedByOthers: Out, ListedDeferred: Out, ListedActive: Out,
		HeldByOthers: None, Removed: None,
	},
	Releasing: {
		Moved: Out, ListedIncoming: Out, ListedActive: Out,
		NotFound: Held, ListedOnHold: Held,
		OrderFailed: Releasing, ListedDeferred: Releasing,
		Returned: None, HeldByOthers: None, Removed: None,
	},
	Out: {
		Rehold:       Reholding,
		ListedOnHold: None, // someone else put it there
		Aborted:      None, HeldByOthers: None, Removed: None,
	},
	Reholding: {
		Moved: Held, ListedOnHold: Held,
		NotFound: Out,
		Rehold:   Reholding, OrderFailed: Reholding,
		HeldByOthers: None, Removed: None,
	},
}

// Life is a ticket's state. Nothing but the table changes it.
type Life struct {
	state State
	since time.Time
}

// State is the current state.
func (l Life) State() State { return l.state }

// Since is when it entered that state.
func (l Life) Since() time.Time { return l.since }

// apply reports whether the event means anything in the current state.
func (l *Life) apply(event Event, now time.Time) bool {
	next, listed := transitions[l.state][event]
	if listed {
		l.state, l.since = next, now
	}
	return listed
}
