// Package follow reads what Postfix's log says of each message. It passes the
// providers' replies on to their lanes, and moves the tickets along.
//
// The log may be late, repeat itself or lose lines. A line that comes again
// changes nothing, and what a lost line would have told is learnt from the next
// listing of the queue.
package follow

import (
	"slices"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/maillog"
	"postweir/internal/postfix/queue"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/ticket"
)

// Follower takes in the log's lines, which must come in order.
type Follower struct {
	*pacer.Parts
	holds      *holds.Register
	deliveries *lane.Deliveries
	unfollowed unfollowed
}

// New returns a follower that notes others' holds in the register, and counts the replies in deliveries.
func New(parts *pacer.Parts, register *holds.Register, deliveries *lane.Deliveries) *Follower {
	return &Follower{parts, register, deliveries, newUnfollowed()}
}

// Observe takes in one line.
func (f *Follower) Observe(line *maillog.Event) {
	switch line.Kind {
	case maillog.Delivery, maillog.HostReply:
		f.attempt(f.Config(), line)
	case maillog.Received:
		f.cameBackFromFilter(line.OrigQueueID, line.QueueID)
	case maillog.RuleHold:
		// If the line may be about another message, keep the ticket. Were it about this
		// one, our own hold would not be logged, and so would stay in doubt.
		if f.holds.Note(line) != holds.Yes {
			return
		}
		if _, had := f.Tickets.Apply(line.QueueID, ticket.HeldByOthers); had {
			f.Log.Info("left on hold, since someone else held it", "queue_id", line.QueueID)
		}
	case maillog.MilterHold:
		f.Tickets.Apply(line.QueueID, ticket.HoldConfirmed)
	case maillog.Active:
		t := f.Tickets.Update(line.QueueID, func(t *ticket.Ticket) {
			t.OneRecipient = line.Recipients == 1
			t.Apply(ticket.Activated, time.Now())
		})
		if t.State() == ticket.None {
			f.unfollowed.noteSender(line)
		}
	case maillog.ReleasedFromHold:
		f.Tickets.Update(line.QueueID, func(t *ticket.Ticket) {
			if t.Reholds == 0 || line.Time.After(t.Since()) { // else it tells of our own, earlier release
				t.Apply(ticket.ReleasedByOthers, time.Now())
			}
		})
	case maillog.Aborted:
		f.Tickets.Update(line.QueueID, func(t *ticket.Ticket) {
			// The line may be a guess from a process id, too weak to give up deferred mail on.
			if t.State() != ticket.Out || !t.Stored {
				t.Apply(ticket.Aborted, time.Now())
			}
		})
	case maillog.Removed, maillog.Expired:
		f.Tickets.Apply(line.QueueID, ticket.Removed)
		f.Windows.Free(line.QueueID)
		f.unfollowed.removed(line.QueueID, f.Config().Routes().HasFilter())
	case maillog.Started:
		if f.Tickets.OnHold() > 0 {
			f.Health.WantListing()
		}
	}
}

// attempt takes in what a server answered.
func (f *Follower) attempt(cfg *config.Config, line *maillog.Event) {
	t, followed := f.Tickets.Get(line.QueueID)
	from := budget.SenderOf(&t.Origin)
	if !followed {
		from = f.unfollowed.senderOf(line.QueueID)
	}
	if !followed && cfg.Routes().RewritesSenders() && (!f.Holding.MilterInUse.Load() || f.Holding.WhyNot() != nil) {
		from.Source = "" // no mail has a ticket and the hooks know it by another sender, so the reply is its whole way out's
	}
	if isForwarded(cfg, line) {
		if !followed {
			from.Source = email.ForwardedSource
		}
		f.forwarded(cfg, line, &t, from)
		t, followed = f.Tickets.Get(line.QueueID)
	}
	if !line.Replayed {
		f.reply(cfg, line, &t, from)
	}
	switch {
	case line.Kind != maillog.Delivery:
	case followed:
		if line.Status == maillog.Sent && cfg.IsFilter(line.Relay) {
			f.cameBackFromFilter(t.ID, line.QueuedAs)
		}
		f.delivery(cfg, line, &t)
	case cfg.Routes().HasFilter():
		f.unfollowed.keep(line)
	}
}

// cameBackFromFilter gives a message's ticket to the queue id under which a content
// filter has handed it back. That may be logged after the new id's own lines.
func (f *Follower) cameBackFromFilter(oldID, newID email.QueueID) {
	old, followed := f.Tickets.Get(oldID)
	if !followed || !queue.IsLongID(newID) {
		return
	}
	newID = email.QueueID(strings.Clone(string(newID)))
	seen := f.unfollowed.note(newID)
	if seen.linked {
		return
	}
	seen.linked = true
	if seen.removed {
		return
	}
	m := old.Message
	m.Reholds, m.Deferred, m.Throttled = 0, false, false
	f.Tickets.Track(newID, m)
	if t := f.Tickets.Update(newID, func(t *ticket.Ticket) { t.Sent, t.Stored = old.Sent, t.Stored || old.Stored }); t.State() == ticket.None {
		return // too much mail is being followed
	}
	f.Windows.Transfer(oldID, newID)
	for i := range seen.deliveries {
		t, _ := f.Tickets.Get(newID)
		f.delivery(f.Config(), &seen.deliveries[i], &t)
	}
	seen.deliveries = nil
}

// isForwarded reports whether a local alias has sent mail on to an outside address.
func isForwarded(cfg *config.Config, line *maillog.Event) bool {
	return line.OrigRecipient != "" && cfg.IsLocal(line.OrigRecipient.Domain()) && !cfg.IsLocal(line.Recipient.Domain())
}

// forwarded charges such mail, which no hook could count, at its first attempt. If
// it is not delivered yet it gets a ticket, so that it can be put on hold when its
// provider defers it. It never expires, since it may be a stranger's.
func (f *Follower) forwarded(cfg *config.Config, line *maillog.Event, t *ticket.Ticket, from budget.Sender) {
	if slices.Contains(t.Recipients, line.Recipient) || slices.Contains(t.Retrying, line.Recipient) {
		return
	}
	to := []email.Address{email.Address(strings.Clone(string(line.Recipient)))}
	if !line.Replayed {
		p := f.Router.Plan(cfg, &budget.Demand{From: from, Recipients: to}, time.Now())
		f.Charger.Owe(&p)
	}
	if line.Status != maillog.Deferred && !cfg.IsFilter(line.Relay) || !queue.IsLongID(line.QueueID) || f.Holding.WhyNot() != nil {
		return
	}
	if t.State() != ticket.None {
		f.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.Recipients = slices.Concat(t.Recipients, to) })
		return
	}
	f.Tickets.Track(email.QueueID(strings.Clone(string(line.QueueID))), ticket.Message{
		Arrived: time.Now(), Labels: email.Labels{Exempt: true}, Recipients: to,
		Origin: event.Origin{Source: from.Source, Sender: from.Address}, LeftToPostfix: !f.Holding.MilterInUse.Load(),
	})
	f.Tickets.Update(line.QueueID, func(t *ticket.Ticket) { t.Sent = time.Now().Add(-line.Delay) })
}

// reply tells a lane what its provider answered. The ticket is empty for mail that we do not follow.
func (f *Follower) reply(cfg *config.Config, line *maillog.Event, t *ticket.Ticket, from budget.Sender) {
	r := lane.Reply{Line: line, Recipient: line.Recipient, Begun: t.Sent, Urgent: t.Labels.Priority == email.Urgent}
	// A HostReply names no recipient, and may be about one that an alias has added.
	if line.Kind == maillog.HostReply && len(t.Recipients) == 1 &&
		(t.OneRecipient || line.Provider == f.Router.To(cfg, from, t.Recipients[0].Domain()).Lane.Provider) {
		r.Recipient = t.Recipients[0]
	}
	domain := r.Recipient.Domain()
	if domain == "" || cfg.IsLocal(domain) || cfg.IsFilter(line.Relay) {
		return
	}
	if r.Begun.IsZero() {
		r.Begun = time.Now().Add(-line.Delay)
	}
	attempt := f.Router.AttemptOf(cfg, from, line, domain)
	f.Router.Learn(cfg, from, line, attempt)
	r.Lane = attempt.Lane
	remembered := f.Lanes.Hear(cfg, r)
	if !line.Echo {
		_, listed := cfg.Providers.Get(r.Lane.Provider)
		f.deliveries.Count(r.Lane.Provider, listed || remembered && r.Objects(), line)
	}
}

// delivery notes the result for one recipient on the message's ticket.
func (f *Follower) delivery(cfg *config.Config, line *maillog.Event, t *ticket.Ticket) {
	state := t.State()
	withPostfix := state == ticket.Out || state == ticket.Reholding || state == ticket.Releasing && !line.Replayed
	route := f.Router.To(cfg, budget.SenderOf(&t.Origin), line.Recipient.Domain())
	if withPostfix {
		var only *backlog.Gate // after an alias it cannot be told whose slot it is
		if len(t.Recipients) > 1 && slices.Contains(t.Recipients, line.Recipient) {
			only = new(route.WindowGate())
		}
		f.Windows.Answered(t.ID, only, line.Status == maillog.Sent)
	}
	retries := withPostfix && line.Status == maillog.Deferred && !cfg.IsLocal(route.Domain)
	waitsFor := ""
	if retries && (isThrottled(line, f.Lanes.Get(route.Lane)) || isThrottled(line, f.Lanes.Get(route.Lane.WayOut()))) {
		waitsFor = f.Router.LaneTitle(route.Lane)
	}
	f.Tickets.Update(t.ID, func(t *ticket.Ticket) {
		t.AlsoLocal = t.AlsoLocal && !withPostfix // they have had their turn
		if line.Status != maillog.Deferred && state != ticket.Unconfirmed {
			t.Finished(line.Recipient)
		}
		if retries {
			t.WillRetry(email.Address(strings.Clone(string(line.Recipient))))
		}
		if retries && t.State() == ticket.Out {
			t.NotBefore = time.Now().Add(pacer.FirstRetry) // the file is still in the active queue
		}
		if waitsFor != "" {
			t.Throttled, t.Limit = true, waitsFor
		}
	})
}

// isThrottled reports whether a deferral is part of its lane's trouble. An echo
// is mail that Postfix did not try, because the destination had just failed.
func isThrottled(line *maillog.Event, s lane.State) bool {
	return backoff.Slows(line.Verdict) || line.Echo && s.Troubled() || s.Backoff.Stopped() && line.Verdict.Class != maillog.Recipient
}
