package pacer

import (
	"context"
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/postfix/queue"
	"postweir/internal/wake"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
)

const (
	failurePause = time.Second
	// The clock can jump and the configuration change, so no sleep is longer.
	longestSleep = 250 * time.Millisecond
	// holdLineWait is how long a hold's log line is awaited before the configuration is asked instead.
	holdLineWait = 500 * time.Millisecond
	// overdue is how long the log may take to tell of a message before we stop counting on it.
	overdue = 3 * time.Second
)

// pacer is one goroutine's state, so it needs no lock.
type pacer struct {
	*Orders
	agenda agenda
	turns  turns
	// cfg is the configuration of the current round, and holding whether mail is held under it.
	cfg     *config.Config
	holding bool
	// interrupted is set after a round that failed, or a release that a crash cut short.
	interrupted bool
}

// Run works until ctx ends.
func Run(ctx context.Context, orders *Orders) {
	p := &pacer{
		Orders: orders,
		agenda: agenda{tickets: orders.Tickets, toConfirm: idSet{}, toRehold: idSet{}, toExpire: idSet{}, timers: map[email.QueueID]*time.Timer{}},
		turns:  turns{orders.Parts, largeMail{alerts: orders.Alerts, messages: map[email.QueueID]*largeMessage{}}},
	}
	p.interrupted = p.Tickets.Count(ticket.Releasing) > 0
	for ctx.Err() == nil {
		// An order that has begun is finished, so that a clean stop leaves no doubt.
		err := p.round(context.WithoutCancel(ctx))
		p.Health.setFailure(err)
		p.interrupted = err != nil
		if err != nil {
			wake.Sleep(ctx, failurePause)
		} else if wait := p.idleTime(); wait > 0 {
			wake.Wait(ctx, p.Work, wait)
		}
	}
	for id := range p.agenda.timers {
		p.agenda.clear(id)
	}
}

func (p *pacer) round(ctx context.Context) error {
	p.catchUp()
	p.confirmByConfiguration(ctx, p.agenda.toConfirm.take(len(p.agenda.toConfirm)))
	if p.interrupted && p.Tickets.OnHold() > 0 {
		if err := p.afterFailure(ctx); err != nil {
			return err
		}
	}
	if err := p.rehold(ctx, p.agenda.toRehold.take(queue.MaxOrder)); err != nil || p.Health.Paused() {
		return err
	}
	if _, err := p.Move(ctx, Request{Verb: queue.Expire, IDs: p.agenda.toExpire.take(BatchSize), Why: p.whyExpired}); err != nil {
		return err
	}
	p.catchUp()
	return p.release(ctx)
}

func (p *pacer) whyExpired(id email.QueueID) string {
	t, _ := p.Tickets.Get(id)
	if stop := t.SourceStop(p.cfg, p.Stops); stop.State == source.Cancelled {
		return stop.String()
	}
	return "its retry window or its own expiry time has passed"
}

// catchUp takes in what has changed in the configuration, the stops, the tickets, the lanes and the windows.
func (p *pacer) catchUp() {
	cfg, now := p.Config(), time.Now()
	everyLine := func(backlog.Key) bool { return true }
	if holding := p.Holding.On(cfg) && !cfg.Observe; cfg != p.cfg || holding != p.holding {
		p.cfg, p.holding = cfg, holding
		p.Backlog.Retry(everyLine, now)
		for t := range p.Tickets.All() {
			p.Tickets.Revisit(t.ID)
		}
	}
	if stops := p.Stops.Changes.Take(); len(stops) > 0 {
		for t := range p.Tickets.All() {
			if names := t.Names(cfg); t.Stored && slices.ContainsFunc(names[:], func(name source.Name) bool { return stops[name] }) {
				p.Tickets.Revisit(t.ID)
			}
		}
	}
	for _, t := range p.Tickets.Changes() {
		p.schedule(&t, now)
	}
	for change := range p.Lanes.Changes.Take() {
		id := change.Lane
		p.Backlog.Open(budget.LaneGate(id), now)
		switch change.Of {
		case lane.WarmupDay:
			p.Backlog.Retry(everyLine, now)
		case lane.Stopping:
			// Mail for several providers may wait at another's gate, or no longer need this
			// one. And mail at the gate of a whole way out may now be kept by its own lane.
			p.Backlog.Open(budget.LaneGate(id.WayOut()), now)
			p.Backlog.Retry(func(key backlog.Key) bool { return key.Mixed && budget.NeedsProvider(key, id.Provider) }, now)
		}
	}
	for gate := range p.Windows.freed.Take() {
		p.Backlog.Open(gate, now)
	}
}

// schedule works out from a ticket alone what the pacer has to do for it, and when.
func (p *pacer) schedule(t *ticket.Ticket, now time.Time) {
	state, stop, due := t.State(), t.SourceStop(p.cfg, p.Stops), !t.NotBefore.After(now)
	stopped := stop.Keeps()
	expired := !stopped && (t.Expired(p.cfg, now) || stop.State == source.Cancelled)
	p.agenda.clear(t.ID)
	if state == ticket.Held && due && !expired && !stopped {
		p.turns.join(p.cfg, t, now)
	} else {
		p.Backlog.Leave(t.ID, now)
		p.turns.large.forget(t.ID)
	}
	if state != ticket.Unconfirmed || now.Sub(t.Since()) >= overdue {
		p.Expected.Remove(t.ID)
	}
	if state != ticket.Releasing && state != ticket.Out {
		p.Windows.Free(t.ID)
	}
	switch {
	case state == ticket.Unconfirmed:
		if now.Sub(t.Since()) >= holdLineWait {
			p.agenda.toConfirm[t.ID] = true
		}
		p.agenda.revisit(t.ID, now, t.Since().Add(holdLineWait), t.Since().Add(overdue))
	case state == ticket.Held && expired && (due || t.Misses == 0):
		// Expiry does not wait for a retry time, except after postsuper has missed the message.
		p.agenda.toExpire[t.ID] = true
	case state == ticket.Out && t.Deferred && due && !t.LeftToPostfix && (expired || stopped || t.Throttled && p.holding),
		state == ticket.Reholding && t.ReholdAgain:
		// Deferred mail goes back on hold to be expired, to stay while its source is stopped, or to wait out its provider.
		p.agenda.toRehold[t.ID] = true
	case state == ticket.Held, state == ticket.Out && t.Deferred:
		p.agenda.revisit(t.ID, now, t.NotBefore, t.Deadline(p.cfg))
	}
}

func (p *pacer) release(ctx context.Context) error {
	grants := map[email.QueueID]grant{}
	var ids []email.QueueID
	for tries := 0; len(ids) < BatchSize && tries < 100*BatchSize; tries++ {
		now := time.Now()
		turn, waiting := p.Backlog.Next()
		if !waiting || turn.At.After(now) {
			break
		}
		if g, granted := p.turns.try(p.cfg, turn, now); granted {
			grants[g.id], ids = g, append(ids, g.id)
		}
	}
	moved, err := p.Move(ctx, Request{Verb: queue.Release, IDs: ids, Why: func(id email.QueueID) string { return grants[id].why }})
	var used, unused []budget.Receipt
	for _, id := range ids {
		switch receipt := grants[id].receipt; {
		case moved[id]:
			used = append(used, receipt)
		case !outcomeUnknown(err):
			unused = append(unused, receipt)
		default: // it may have left, so its charge must stay
			p.Charger.ReturnProbe(receipt)
		}
	}
	p.Charger.Redate(used)
	p.Charger.Refund(unused...)
	return err
}

func (p *pacer) idleTime() time.Duration {
	paused := p.Health.Paused()
	if len(p.agenda.toRehold)+len(p.agenda.toConfirm) > 0 || len(p.agenda.toExpire) > 0 && !paused {
		return 0
	}
	if turn, waiting := p.Backlog.Next(); waiting && !paused {
		return min(time.Until(turn.At), longestSleep)
	}
	return longestSleep
}
