package pacer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/postfix/queue"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
)

const (
	// BatchSize keeps one order short enough for urgent mail to wait for.
	BatchSize = 50

	// An order misses a message whose file Postfix has not finished with, since
	// the log tells of a hold or a deferral before the file is moved.
	FirstRetry   = 25 * time.Millisecond
	longestRetry = 5 * time.Second
	// staleCharge is the age at which a charge may be out of the ceiling's window.
	staleCharge = 30 * time.Second
	// After so many misses in a row, the queue is listed to find the message.
	missesToList = 5
)

// Orders gives Postfix one order at a time, and notes on the tickets what came of it.
type Orders struct {
	*Parts
	// mu is held from the note of an intent to the note of its result, so that
	// whoever holds it finds Releasing and Reholding only where an order failed.
	mu sync.Mutex
	// secondCharges are those that chargeAgain has made.
	secondCharges map[email.QueueID]budget.Receipt
}

// NewOrders has no order under way.
func NewOrders(parts *Parts) *Orders {
	return &Orders{Parts: parts, secondCharges: map[email.QueueID]budget.Receipt{}}
}

// Request asks for held messages to be released, or returned to their senders.
type Request struct {
	Verb queue.Verb
	IDs  []email.QueueID
	// ByOperator passes a paused queue. Vouched takes mail that is kept or in doubt too.
	ByOperator, Vouched bool
	// Why gives the reason for each message's log line.
	Why func(email.QueueID) string
}

// Move releases or expires, and returns the messages that left the hold queue. If
// postsuper could not be started, all go back to Held or Kept. After any other error
// all stay Releasing, the moved ones too, until the queue has been listed.
func (o *Orders) Move(ctx context.Context, r Request) (moved map[email.QueueID]bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	begin, done, action := ticket.Release, ticket.Moved, event.Released
	if r.Vouched {
		begin = ticket.ReleaseVouched
	}
	if r.Verb == queue.Expire {
		done, action = ticket.Returned, event.Expired
	}
	var tickets []ticket.Ticket
	for _, id := range r.IDs {
		if !r.ByOperator && (o.Health.Paused() || o.stopped(id, r.Verb)) {
			o.Tickets.Revisit(id)
		} else if t, begun := o.Tickets.Apply(id, begin); begun {
			tickets = append(tickets, t)
		}
	}
	if len(tickets) == 0 {
		return nil, nil
	}
	moved, err = o.do(ctx, r.Verb, tickets)
	for _, t := range tickets {
		if moved[t.ID] {
			t.Report(o.Log, o.Config(), action, r.Why(t.ID))
		}
		switch {
		case outcomeUnknown(err):
			o.failed(t.ID)
		case moved[t.ID]:
			o.Tickets.Apply(t.ID, done)
		default:
			o.missed(t.ID)
		}
	}
	return moved, err
}

// stopped catches a freeze, a pause or a cancellation that came after the pacer chose the message.
func (o *Orders) stopped(id email.QueueID, verb queue.Verb) bool {
	t, _ := o.Tickets.Get(id)
	stop := t.SourceStop(o.Config(), o.Stops)
	return stop.Keeps() || stop.State == source.Cancelled && verb == queue.Release
}

// rehold puts deferred messages back on hold.
func (o *Orders) rehold(ctx context.Context, ids []email.QueueID) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var tickets []ticket.Ticket
	// An earlier order for these may yet take effect, so a miss proves nothing.
	failedBefore := map[email.QueueID]bool{}
	for _, id := range ids {
		before, _ := o.Tickets.Get(id)
		failedBefore[id] = before.State() == ticket.Reholding
		if before.LeftToPostfix && !failedBefore[id] {
			continue
		}
		if t, begun := o.Tickets.Apply(id, ticket.Rehold); begun {
			tickets = append(tickets, t)
		}
	}
	if len(tickets) == 0 {
		return nil
	}
	moved, err := o.do(ctx, queue.Rehold, tickets)
	for _, t := range tickets {
		switch {
		case moved[t.ID]:
			o.backOnHold(t.ID, ticket.Moved)
		case outcomeUnknown(err), failedBefore[t.ID]:
			o.failed(t.ID)
		default:
			o.missed(t.ID)
		}
	}
	// If Reholding stayed on disk, a restart would take the operator's next hold for ours.
	return cmp.Or(err, o.File.Save())
}

// afterFailure comes before any other order. postsuper works on a stopped
// Postfix, which would then start with a flood, so an empty order must succeed first.
// Whatever the failed order had moved is then about to leave.
func (o *Orders) afterFailure(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := o.do(ctx, queue.Release, nil); err != nil {
		return err
	}
	for t := range o.Tickets.All() {
		if t.State() == ticket.Releasing {
			o.chargeAgain(&t)
		}
	}
	return nil
}

// chargeAgain is for a message whose release was cut short, and which may be leaving
// now. If its first charge may have run out, it owes the ceiling a second. A later
// call moves that second charge to its own time, and adds no third.
func (o *Orders) chargeAgain(t *ticket.Ticket) {
	if time.Since(t.Sent) <= staleCharge {
		return
	}
	earlier, charged := o.secondCharges[t.ID]
	o.secondCharges[t.ID] = o.Charger.OweCeiling(o.Config(), len(t.Recipients))
	if charged {
		o.Charger.Refund(earlier)
	}
}

// forgetSecondCharges lets the charges stand of the messages whose release is settled.
func (o *Orders) forgetSecondCharges() {
	maps.DeleteFunc(o.secondCharges, func(id email.QueueID, _ budget.Receipt) bool {
		t, _ := o.Tickets.Get(id)
		return t.State() != ticket.Releasing
	})
}

// Pause stops or resumes the pacer. No order is under way when it returns.
func (o *Orders) Pause(paused bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.Health.setPaused(paused)
	o.Work.Send()
	return o.File.Save()
}

// Settle returns when no order is under way, and all changes are on disk.
func (o *Orders) Settle() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.File.Save()
}

// do saves the intents and then acts.
func (o *Orders) do(ctx context.Context, verb queue.Verb, tickets []ticket.Ticket) (map[email.QueueID]bool, error) {
	order := queue.Order{Verb: verb}
	for _, t := range tickets {
		if t.Reholds > 0 {
			order.Tried = append(order.Tried, t.ID)
		} else {
			order.Fresh = append(order.Fresh, t.ID)
		}
	}
	if err := o.File.Save(); err != nil {
		return nil, queue.NotBegunError{Err: err}
	}
	done, err := o.Holding.Queue(o.Config()).Do(ctx, order)
	moved := make(map[email.QueueID]bool, len(done))
	for _, id := range done {
		moved[id] = true
	}
	return moved, err
}

// outcomeUnknown reports whether an order failed after it may have moved some mail.
func outcomeUnknown(err error) bool { return err != nil && !errors.As(err, new(queue.NotBegunError)) }

func (o *Orders) failed(id email.QueueID) {
	o.Tickets.Apply(id, ticket.OrderFailed)
	o.Health.WantListing()
}

func (o *Orders) missed(id email.QueueID) {
	now := time.Now()
	t := o.Tickets.Update(id, func(t *ticket.Ticket) {
		t.Apply(ticket.NotFound, now)
		t.Misses++
		t.NotBefore = now.Add(backoff.Doubled(FirstRetry, t.Misses, longestRetry))
	})
	if t.Misses >= missesToList {
		o.Health.WantListing()
	}
}

// backOnHold notes a re-hold that has taken effect.
func (o *Orders) backOnHold(id email.QueueID, how ticket.Event) {
	cfg, now := o.Config(), time.Now()
	next, found := o.Tickets.Get(id)
	if !found {
		return
	}
	next.CountRehold()
	delay := o.retryDelay(cfg, &next, now)
	t := o.Tickets.Update(id, func(t *ticket.Ticket) {
		t.Apply(how, now)
		t.CountRehold()
		t.NotBefore = now.Add(delay)
		if delay > 0 {
			t.Rests++
		}
	})
	why := "its provider deferred it, and objects to our sending"
	if stop := t.SourceStop(cfg, o.Stops); stop.State != source.Active {
		why = "it was deferred, and " + stop.String()
	} else if !t.Throttled {
		why = "it was deferred, and is to be returned to its sender"
	}
	t.Report(o.Log, cfg, event.Reheld, why)
}

// retryDelay is how long a re-held message waits by itself. It needs that if no pause
// keeps it, or it would be tried again at once.
func (o *Orders) retryDelay(cfg *config.Config, t *ticket.Ticket, now time.Time) time.Duration {
	if p := o.PlanOf(cfg, t, now); p.LaneStop != nil || p.Probe != nil {
		return 0
	}
	if t.Labels.Priority == email.Urgent {
		return backoff.UrgentRest(cfg.Backoff.First, t.Rests)
	}
	return backoff.Doubled(cfg.Backoff.First, t.Reholds-1, cfg.Backoff.Max)
}
