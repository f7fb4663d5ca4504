package pacer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"postweir/internal/alert"
	"postweir/internal/email"
	"postweir/internal/postfix/queue"
	"postweir/internal/wake"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/ticket"
)

const (
	routineListing = time.Minute
	// Listing a long queue is slow, and gets at most one part in this many of the time.
	listingShare = 10
	// commitTime is how long Postfix may take to finish a file that we had it hold.
	commitTime = 30 * time.Second
	// While the queue cannot be listed, a slot in a window is given up after the
	// first of these, and mail that passed is forgotten after the second.
	slotUnlisted   = 30 * time.Second
	passedUnlisted = time.Hour
)

// Reconciler corrects the tickets by listings of the real queue.
type Reconciler struct{ *Orders }

// Run lists the queue at once when something is amiss, and otherwise now and then, until ctx ends.
func (r Reconciler) Run(ctx context.Context) {
	started := time.Now()
	if r.Tickets.OnHold()+r.Tickets.Count(ticket.Out) > 0 {
		r.Health.WantListing()
	}
	for last := started; ctx.Err() == nil; wake.Sleep(ctx, time.Second) {
		if time.Since(started) > overdue { // by then the log has been read again
			r.reportDoubt(ctx)
		}
		if !r.listingDue(time.Since(last)) {
			continue
		}
		last = time.Now()
		places, err := r.Holding.Queue(r.Config()).List(ctx)
		took := time.Since(last)
		if err == nil {
			r.Alerts.Clear(alert.MailStuck, "listing", "Postfix's queue can be listed again")
			r.compare(context.WithoutCancel(ctx), places, last)
		} else if ctx.Err() == nil {
			r.queueUnreadable(err)
			wake.Sleep(ctx, overdue)
		}
		wake.Sleep(ctx, took*listingShare)
	}
}

// Once settles the orders that a crash cut short, if the queue can be listed.
func (r Reconciler) Once(ctx context.Context) {
	began := time.Now()
	if places, err := r.Holding.Queue(r.Config()).List(ctx); err == nil {
		r.compare(ctx, places, began)
	}
	r.confirmByConfiguration(ctx, r.unconfirmedFor(0))
}

// confirmByConfiguration stands in for the log lines of holds, where they are late
// or lost. It tells how many it could not confirm, and why.
func (p *Parts) confirmByConfiguration(ctx context.Context, ids []email.QueueID) (left int, why string) {
	if len(ids) == 0 {
		return 0, ""
	}
	verdict := p.Proof.Check(ctx)
	for _, id := range ids {
		t, _ := p.Tickets.Get(id)
		if setting := verdict.OtherHolder(t.SessionBegan); setting == "" {
			p.Tickets.Apply(id, ticket.HoldConfirmed)
		} else if t.State() == ticket.Unconfirmed {
			left, why = left+1, setting
		}
	}
	return left, why
}

func (r Reconciler) unconfirmedFor(age time.Duration) (ids []email.QueueID) {
	if r.Tickets.Count(ticket.Unconfirmed) == 0 {
		return nil
	}
	for t := range r.Tickets.All() {
		if t.State() == ticket.Unconfirmed && time.Since(t.Since()) >= age {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

func (r Reconciler) listingDue(sinceLast time.Duration) bool {
	wanted := r.Health.takeListingWanted()
	if wanted || sinceLast > overdue && len(r.Windows.Unanswered(overdue)) > 0 {
		return true
	}
	if sinceLast >= routineListing {
		for t := range r.Tickets.All() {
			if time.Since(t.Since()) > overdue {
				return true
			}
		}
	}
	return false
}

func (r Reconciler) reportDoubt(ctx context.Context) {
	// The proof may have come since the pacer asked, as when the line of a reload was late.
	inDoubt, why := r.confirmByConfiguration(ctx, r.unconfirmedFor(ticket.DoubtAfter))
	if inDoubt == 0 {
		r.Alerts.Clear(alert.MailStuck, "doubt", "no held mail is in doubt any more")
		return
	}
	r.Alerts.Raise(alert.MailStuck, "doubt", fmt.Sprintf(
		"held messages in doubt: %d. They stay, since the log does not show that only postweir held them, and the configuration "+
			"does not prove it (%s). Check postfix.log, and look at them with postweir queue list --in-doubt and postcat -q. "+
			"postweir queue release --in-doubt sends them all, even one that the other setting held", inDoubt, why))
}

// queueUnreadable keeps mail moving and memory bounded while the queue cannot be listed.
func (r Reconciler) queueUnreadable(cause error) {
	for _, id := range r.Windows.Unanswered(slotUnlisted) {
		r.Windows.Free(id)
	}
	for t := range r.Tickets.All() {
		if !t.Stored && time.Since(t.Since()) > passedUnlisted {
			r.Tickets.Apply(t.ID, ticket.Removed)
		}
	}
	if r.Tickets.OnHold() > 0 {
		r.Health.WantListing()
		r.Alerts.Raise(alert.MailStuck, "listing", "held mail cannot be checked against Postfix's queue. "+
			"If Postfix is running, give the daemon the primary group postdrop: "+cause.Error())
	}
}

// compare corrects the tickets by a listing that began then.
func (r Reconciler) compare(ctx context.Context, places map[email.QueueID]queue.Name, began time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.forgetSecondCharges()
	r.Windows.countGone(places, began)
	var toWake []ticket.Ticket
	for t := range r.Tickets.All() {
		place, listed := places[t.ID]
		switch {
		case !t.Since().Before(began): // the listing may be older than what we know
			if t.State() == ticket.Releasing || t.State() == ticket.Reholding {
				r.Health.WantListing()
			}
		case !listed:
			r.noteUnlisted(&t)
		default:
			after := r.noteListed(&t, place)
			if after == ticket.Releasing {
				toWake = append(toWake, t)
			}
		}
	}
	// postsuper -H only moves mail to the deferred queue. These got no further.
	slices.SortFunc(toWake, ticket.Compare)
	for batch := range slices.Chunk(toWake, BatchSize) {
		if _, err := r.do(ctx, queue.Release, batch); err != nil {
			r.Health.WantListing()
			return
		}
		for _, t := range batch {
			r.chargeAgain(&t)
			r.Tickets.Apply(t.ID, ticket.Moved)
		}
	}
}

// noteUnlisted waits for a second listing, since one misses a message that moves meanwhile.
func (r Reconciler) noteUnlisted(t *ticket.Ticket) {
	r.Windows.Free(t.ID)
	if (t.State() == ticket.Unconfirmed || t.State() == ticket.Held) && time.Since(t.Arrived) < commitTime {
		return
	}
	if t.Unlisted == 0 {
		r.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.Unlisted++ })
		r.Health.WantListing()
		return
	}
	if t.State() == ticket.Held || t.State() == ticket.Kept {
		r.Log.Info("held mail was taken out of the queue by someone else", "queue_id", t.ID)
	}
	r.Tickets.Apply(t.ID, ticket.Removed)
}

var listedIn = map[queue.Name]ticket.Event{
	queue.Hold: ticket.ListedOnHold, queue.Deferred: ticket.ListedDeferred, queue.Incoming: ticket.ListedIncoming,
}

// noteListed notes where a message is, and returns its state after that.
func (r Reconciler) noteListed(t *ticket.Ticket, place queue.Name) ticket.State {
	if t.Unlisted > 0 {
		r.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.Unlisted = 0 })
	}
	switch state := t.State(); {
	case state == ticket.Reholding && place == queue.Hold:
		r.backOnHold(t.ID, ticket.ListedOnHold)
	case state == ticket.Reholding:
		r.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.ReholdAgain = true })
	case state == ticket.Out && place == queue.Deferred && time.Since(t.Since()) > overdue:
		r.deferredUnseen(t)
	case place == queue.Hold && state != ticket.Out && state != ticket.Releasing: // where it should be
	default:
		if state == ticket.Out && place == queue.Hold {
			r.Log.Info("left on hold, since someone else held it", "queue_id", t.ID)
		}
		after, _ := r.Tickets.Apply(t.ID, cmp.Or(listedIn[place], ticket.ListedActive))
		return after.State()
	}
	return t.State()
}

// deferredUnseen follows a deferral whose log line may have been lost.
func (r Reconciler) deferredUnseen(t *ticket.Ticket) {
	r.Windows.Free(t.ID)
	if t.Deferred {
		return
	}
	throttled := slices.ContainsFunc(r.RoutesOf(r.Config(), t), func(route budget.Route) bool { return r.Router.Troubled(route.Lane) })
	r.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.Deferred, t.Throttled = true, t.Throttled || throttled })
}
