package pacer

import (
	"math/rand/v2"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/ticket"
)

// A message that needs several busy providers at once might never find them all
// free. After this many tries it waits for one and owes the others.
const maxDetours = 3

// grant is a message that is charged and about to be released.
type grant struct {
	id      email.QueueID
	receipt budget.Receipt
	why     string
}

// turns gives each waiting message its try at the limits.
type turns struct {
	*Parts
	large largeMail
}

func (ts *turns) join(cfg *config.Config, t *ticket.Ticket, now time.Time) {
	ts.Backlog.Join(t.ID, t.Position, budget.LineKey(cfg, ts.large.demandOf(t), ts.RoutesOf(cfg, t)), now)
}

// try charges the message whose turn it is, or moves its line to where it must wait.
func (ts *turns) try(cfg *config.Config, turn backlog.Turn, now time.Time) (_ grant, granted bool) {
	t, p, ready := ts.prepare(cfg, turn, now)
	if !ready {
		return grant{}, false
	}
	ts.large.useReserve(t.ID, &p, ts.Charger.Counters)
	receipt, obstacle := ts.Charger.Charge(cfg, &p)
	now = time.Now() // the counters may be in Redis
	if obstacle != nil {
		if t.Limit != obstacle.Limit {
			ts.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.Limit = obstacle.Limit })
		}
		wait := ts.large.refused(&t, obstacle, now)
		until := now.Add(wait).Add(jitter(cfg, wait))
		ts.Backlog.Wait(t.ID, obstacle.Gate, until, now)
		ts.Backlog.Wait(turn.ID, obstacle.Gate, until, now) // it differs if a probe stood in for it
		return grant{}, false
	}
	ts.Backlog.Released(t.ID, len(t.Recipients), p.Gates, now)
	ts.Windows.take(t.ID, &p, now)
	if p.Probe == nil {
		return grant{t.ID, receipt, "there is room"}, true
	}
	// If the probe fails, another message goes next: the fault may be this one's own.
	ts.Tickets.MoveToBack(t.ID)
	return grant{t.ID, receipt, "it goes as a probe of " + ts.Lanes.Name(*p.Probe)}, true
}

// prepare returns the message that may now ask the counters for room.
func (ts *turns) prepare(cfg *config.Config, turn backlog.Turn, now time.Time) (t ticket.Ticket, p budget.Plan, ready bool) {
	t, _ = ts.Tickets.Get(turn.ID)
	if t.State() != ticket.Held || t.Expired(cfg, now) {
		ts.Backlog.Leave(t.ID, now)
		ts.Tickets.Revisit(t.ID)
		return t, p, false
	}
	d := ts.large.demandOf(&t)
	p = ts.Router.Plan(cfg, d, now)
	if key := budget.LineKey(cfg, d, p.Routes); key != turn.Key {
		ts.Backlog.Join(t.ID, t.Position, key, now) // as when its domain has turned out to be hosted
		return t, p, false
	}
	if p.LaneStop != nil {
		ts.Backlog.Wait(t.ID, p.LaneStop.Gate, now.Add(p.LaneStop.Wait), now)
		return t, p, false
	}
	if turn.Key.Mixed && turn.Detours > maxDetours {
		p.Waive(func(gate backlog.Gate) bool { return gate != turn.Gate && !gate.Shared })
	}
	if ts.Backlog.Yield(t.ID, p.Gates, now) {
		return t, p, false
	}
	if gate, full := ts.Windows.full(cfg, &p, now); full {
		ts.Backlog.Wait(t.ID, gate, now.Add(budget.UntilOpened), now)
		return t, p, false
	}
	if p.Probe != nil && ts.Lanes.Get(*p.Probe).Backoff.Phase == backoff.Blocked {
		t, p = ts.probeForBlock(cfg, t, p, now)
	}
	return t, p, true
}

// probeForBlock picks the least important message, since the probe may well bounce.
func (ts *turns) probeForBlock(cfg *config.Config, t ticket.Ticket, p budget.Plan, now time.Time) (ticket.Ticket, budget.Plan) {
	id, _ := ts.Backlog.LeastImportant(budget.LaneGate(*p.Probe))
	other, _ := ts.Tickets.Get(id)
	if other.State() != ticket.Held || other.Labels.Priority >= t.Labels.Priority || other.Expired(cfg, now) {
		return t, p
	}
	plan := ts.PlanOf(cfg, &other, now)
	if plan.Probe == nil || *plan.Probe != *p.Probe {
		return t, p
	}
	plan.Waive(func(gate backlog.Gate) bool { return !budget.IsCeiling(gate) }) // a full campaign must not put the probe off
	return other, plan
}

// jitter lets hosts that wait for one shared counter win it equally often.
func jitter(cfg *config.Config, wait time.Duration) time.Duration {
	if cfg.Redis.URL == "" {
		return 0
	}
	return rand.N(min(wait/4, 50*time.Millisecond) + time.Millisecond)
}
