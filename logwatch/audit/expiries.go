package audit

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"postweir/internal/email"
	"postweir/internal/maillog"
)

const (
	// keptExpiries is how many expired messages a report lists.
	keptExpiries = 20
	// keptDeferrals is enough because Postfix expires a message right after its last attempt.
	keptDeferrals = 1000
	// forcedExpiry is what Postfix logs as a deferral after "postsuper -f", with no attempt made.
	forcedExpiry = "message is administratively expired"
)

// Expiry is a message that was returned to its sender for its age.
type Expiry struct {
	Time    time.Time     `json:"time,omitzero"`
	QueueID email.QueueID `json:"queue_id"`
	Sender  string        `json:"sender"`
	// Forced is set if postweir or an operator expired it, and not Postfix.
	Forced bool `json:"forced"`
	// Recipient and Reason are those of its last deferral, if the log has that.
	Recipient email.Address `json:"recipient,omitempty"`
	Reason    string        `json:"reason,omitempty"`
}

type deferral struct {
	recipient email.Address
	cause     *Cause
}

// expiries tells what expired, and why it had not been delivered.
type expiries struct {
	// deferrals is keyed by a hash of the queue id.
	deferrals    *simplelru.LRU[uint64, deferral]
	latest       []Expiry
	aged, forced int
}

func newExpiries() *expiries {
	deferrals, _ := simplelru.NewLRU[uint64, deferral](keptDeferrals, nil) // fails only for a size below 1
	return &expiries{deferrals: deferrals, latest: []Expiry{}}
}

// deferred takes a nil cause for the deferral that a forced expiry logs.
func (x *expiries) deferred(e *maillog.Event, cause *Cause) {
	recipient := strings.Clone(string(e.Recipient[:min(len(e.Recipient), email.MaxAddressLength)]))
	x.deferrals.Add(maphash.String(seed, string(e.QueueID)), deferral{email.Address(recipient), cause})
}

func (x *expiries) expired(e *maillog.Event) {
	last, _ := x.deferrals.Peek(maphash.String(seed, string(e.QueueID)))
	expiry := Expiry{
		Time: e.Time, QueueID: email.QueueID(strings.Clone(string(e.QueueID))), Sender: excerpt(e.Sender),
		Forced: e.Forced, Recipient: last.recipient,
	}
	if last.cause != nil {
		expiry.Reason = last.cause.Reason
		last.cause.Expired++
	}
	if e.Forced {
		x.forced++
	} else {
		x.aged++
	}
	if len(x.latest) == keptExpiries {
		x.latest = slices.Delete(x.latest, 0, 1)
	}
	x.latest = append(x.latest, expiry)
}
