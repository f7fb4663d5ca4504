// Package ticket is what postweir knows of each message in Postfix's queue: its
// labels, its recipients, and whose turn it is to act on it. life.go has the
// states and the table of transitions. The package knows nothing of limits.
//
// A ticket for a hold is on disk before the milter answers; if it cannot be
// written, the message is refused. Mail that passed and has had no trouble is
// remembered in memory only, so after a restart Postfix retries it by itself.
package ticket

import (
	"cmp"
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
)

// DoubtAfter is how long a hold may stay unconfirmed before the operator is told.
const DoubtAfter = 10 * time.Second

// Ticket stands for one message. It is handed around by value, so its slices are
// replaced and never changed in place.
type Ticket struct {
	ID email.QueueID
	Life
	Message
	Progress
}

// Compare orders tickets by their place in line.
func Compare(a, b Ticket) int { return cmp.Compare(a.Position, b.Position) }

// Message is the part of a ticket that is stored, beside its state.
type Message struct {
	Arrived time.Time `json:"arrived"`
	// Position is its place in line.
	Position uint64       `json:"order"`
	Labels   email.Labels `json:"labels"`
	// Origin is empty on a ticket of format 1.
	Origin event.Origin `json:"origin,omitzero"`
	// SessionBegan tells under which of Postfix's configurations it was held.
	SessionBegan time.Time `json:"session_began,omitzero"`
	// Recipients are those who count against the limits and are still to be delivered to.
	Recipients []email.Address `json:"recipients"`
	// AlsoLocal is set while recipients at the site's own domains wait with them.
	AlsoLocal bool `json:"also_local,omitempty"`
	// Limit is what it waits for.
	Limit string `json:"limit,omitempty"`
	// Reholds counts how often it was put back on hold.
	Reholds int `json:"reholds,omitempty"`
	// Deferred is set once an attempt has failed for now, and Throttled if that
	// was a provider's objection to our sending.
	Deferred  bool `json:"deferred,omitempty"`
	Throttled bool `json:"throttled,omitempty"`
	// OverQuota is set on mail from sendmail that came over a quota. It waits for the operator.
	OverQuota bool `json:"over_quota,omitempty"`
	// KeepIfUnmoved is set while the operator releases or expires mail that was kept or
	// in doubt. If that fails, the pacer must not take the message for its own.
	KeepIfUnmoved bool `json:"keep_if_unmoved,omitempty"`
	// LeftToPostfix is set on mail that no backoff keeps, and that is never put back on hold.
	LeftToPostfix bool `json:"left_to_postfix,omitempty"`
}

// Bulk reports whether it goes behind other mail of its priority.
func (m *Message) Bulk() bool { return m.Labels.Bulk || m.Labels.Campaign != "" }

// Minor reports whether it is among the first to be refused when the backlog is full.
func (m *Message) Minor() bool { return m.Bulk() || m.Labels.Priority == email.Low }

// Progress is the part of a ticket that a restart forgets.
type Progress struct {
	// Stored is false for mail that passed and has had no trouble.
	Stored bool
	// Sent is when it last passed or was released.
	Sent time.Time
	// Retrying are the recipients that this attempt deferred, as the log spells them.
	Retrying []email.Address
	// OneRecipient is set if Postfix, after aliases and always_bcc, has just one for it.
	OneRecipient bool
	// NotBefore, if set, is the earliest time for its next release or re-hold.
	NotBefore time.Time
	// Rests counts how often it has waited by itself for a retry, with no pause to keep it.
	Rests int
	// ReholdAgain is set once a listing has shown that a re-hold which failed has not taken effect.
	ReholdAgain bool
	// Misses counts the orders in a row that did not find it where it should be.
	Misses int
	// Unlisted counts the listings of the queue in a row that lacked it.
	Unlisted int
}

// Apply changes the state as the table says, resets what belonged to the old state,
// and reports whether the event is listed there. Mail that waited for the operator
// waits for the operator again if its release fails.
func (t *Ticket) Apply(e Event, now time.Time) bool {
	before := t.state
	if !t.apply(e, now) {
		return false
	}
	if t.KeepIfUnmoved && t.state == Held {
		t.apply(Keep, now)
	}
	if t.state != Releasing {
		t.KeepIfUnmoved = false
	} else if before == Kept || before == Unconfirmed {
		t.KeepIfUnmoved = true
	}
	if t.state == Out {
		t.OverQuota = false
	}
	t.NotBefore, t.Unlisted, t.ReholdAgain = time.Time{}, 0, false
	switch e {
	case Passed:
		t.Sent = now
	case Release, ReleaseVouched:
		t.Sent, t.Deferred, t.Throttled, t.Retrying = now, false, false, nil
	case Moved:
		t.Misses = 0
	}
	return true
}

// InDoubt reports whether it has waited too long for proof that the hold is only ours.
func (t *Ticket) InDoubt(now time.Time) bool {
	return t.state == Unconfirmed && now.Sub(t.since) > DoubtAfter
}

// Deadline is when the message is returned to its sender, or zero for never.
func (t *Ticket) Deadline(cfg *config.Config) time.Time {
	if t.Labels.Exempt {
		return time.Time{}
	}
	window := cfg.Priorities[t.Labels.Priority].RetryWindow
	end, expires := t.Arrived.Add(window), t.Labels.Expires
	if window == 0 || !expires.IsZero() && expires.Before(end) {
		return expires
	}
	return end
}

// Expired reports whether it is due to be returned to its sender.
func (t *Ticket) Expired(cfg *config.Config, now time.Time) bool {
	deadline := t.Deadline(cfg)
	return !cfg.Observe && !deadline.IsZero() && !now.Before(deadline)
}

// Finished strikes off a recipient whose mail was delivered or bounced. The last
// one stays, since an alias may have added others and the message must count for something.
func (t *Ticket) Finished(recipient email.Address) {
	if i := slices.Index(t.Recipients, recipient); i >= 0 && len(t.Recipients) > 1 {
		t.Recipients = slices.Delete(slices.Clone(t.Recipients), i, i+1)
	}
}

// WillRetry notes a recipient that was deferred.
func (t *Ticket) WillRetry(recipient email.Address) {
	t.Deferred, t.Misses = true, 0
	if !slices.Contains(t.Retrying, recipient) {
		t.Retrying = append(slices.Clip(t.Retrying), recipient)
	}
}

// CountRehold notes that it is back on hold. If an alias has changed its
// recipients, it waits for those that were really deferred.
func (t *Ticket) CountRehold() {
	t.Reholds, t.Misses = t.Reholds+1, 0
	if slices.ContainsFunc(t.Retrying, func(r email.Address) bool { return !slices.Contains(t.Recipients, r) }) {
		t.Recipients = t.Retrying
	}
}

// Report records one event for each recipient.
func (t *Ticket) Report(log *event.Log, cfg *config.Config, action event.Action, why string) {
	for _, address := range t.Recipients {
		m := event.For(t.ID, email.Recipient{Address: cfg.Person(address), Labels: t.Labels}, action, t.Limit, why)
		m.Origin = t.Origin
		log.Record(m)
	}
}
