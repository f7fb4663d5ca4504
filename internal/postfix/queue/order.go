package queue

import (
	"fmt"
	"regexp"
	"slices"

	"postweir/internal/email"
)

// Verb is one of the three things that the daemon does to queued mail.
type Verb string

// The verbs.
const (
	// Release sends held mail on its way. With no ids it only checks that Postfix runs.
	Release Verb = "release"
	// Rehold puts deferred mail on hold, and leaves mail in any other queue alone.
	Rehold Verb = "rehold"
	// Expire returns held mail to its sender.
	Expire Verb = "expire"
)

// usage is one way to run postsuper. It prints the confirmation after each id that it has dealt with.
type usage struct{ flag, queue, confirmation string }

// Each verb names its queue. Without "deferred", -h also takes mail that is
// being delivered, and releasing that soon after makes the queue manager delete
// it undelivered.
var verbs = map[Verb]usage{
	Release: {"-H", "hold", ": released from hold"},
	Rehold:  {"-h", "deferred", ": placed on hold"},
	Expire:  {"-f", "hold", ": released from hold"},
}

// MaxOrder is how many ids one order may name.
const MaxOrder = 1000

// Order asks for one verb on some messages.
type Order struct {
	Verb Verb `json:"verb"`
	// Fresh mail has never been tried, so one scan of the queue wakes it all.
	Fresh []email.QueueID `json:"fresh,omitempty"`
	// Tried mail may have a retry time in the future, and is woken one by one.
	Tried []email.QueueID `json:"tried,omitempty"`
}

// NotBegunError is the failure of an order that has certainly moved nothing.
type NotBegunError struct{ Err error }

func (e NotBegunError) Error() string { return e.Err.Error() }
func (e NotBegunError) Unwrap() error { return e.Err }

// Seconds and microseconds in base 52, "z", and the inode in base 51:
// postconf(5), enable_long_queue_ids.
var longID = regexp.MustCompile(`^[0-9B-DF-HJ-NP-TV-Zb-df-hj-np-tv-z]{10,12}z[0-9B-DF-HJ-NP-TV-Zb-df-hj-np-tv-y]{1,12}$`)

// IsLongID reports whether an id has the form that Postfix never uses twice.
func IsLongID(id email.QueueID) bool { return longID.MatchString(string(id)) }

func (o Order) ids() []email.QueueID { return slices.Concat(o.Fresh, o.Tried) }

func (o Order) validate() error {
	if _, known := verbs[o.Verb]; !known {
		return fmt.Errorf("%.20q is not a verb: there are release, rehold and expire", o.Verb)
	}
	return validateIDs(o.ids())
}

func validateIDs(ids []email.QueueID) error {
	if len(ids) > MaxOrder {
		return fmt.Errorf("an order of %d ids is over the limit of %d", len(ids), MaxOrder)
	}
	for _, id := range ids {
		if !IsLongID(id) {
			return fmt.Errorf("%.40q is not a long queue id", id)
		}
	}
	return nil
}
