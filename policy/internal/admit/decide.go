package admit

import (
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/label"
	"postweir/internal/postfix/queue"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
	"postweir/policy/internal/traffic"
)

// Decider is safe for concurrent use.
type Decider struct {
	Config   config.Live
	Log      *event.Log
	Holds    *holds.Register
	Tickets  *ticket.Book
	Backlog  *backlog.Backlog
	Expected *backlog.Expected
	Router   budget.Router
	Charger  budget.Charger
	Holding  *pacer.Holding
	Health   *pacer.Health
	Stops    *source.Stops
	Quotas   QuotaWatch
	Results  *traffic.Results

	// UntrustedOutbound counts the outside recipients of untrusted clients.
	UntrustedOutbound atomic.Int64
}

// Verdict is a decision about new mail, with what was charged for it.
type Verdict struct {
	// Action is Passed, Held or Refused. The last two have an Obstacle.
	Action   event.Action
	Obstacle *budget.Obstacle
	Receipt  budget.Receipt
	// Gates are those that it needs.
	Gates []backlog.Gate
	// Stop is set if a freeze, a pause or a cancellation is in the way, and OverQuota if a quota is.
	Stop      source.State
	OverQuota bool
}

// request is one message, or for the policy hook one recipient.
type request struct {
	cfg   *config.Config
	env   email.Envelope
	d     budget.Demand
	names source.Names
	// mayHold is set if mail over a limit is held.
	mayHold bool
	// mustKeep is set on mail from sendmail, if mail can be held. When it is frozen, paused or
	// over a quota it is kept, since after a refusal it would circle unseen in the maildrop queue.
	mustKeep bool
}

func newRequest(cfg *config.Config, env *email.Envelope, d *budget.Demand) request {
	return request{cfg: cfg, env: *env, d: *d, names: source.NamesOf(cfg, env.Login, env.Sender, clientOf(env), d.Campaign)}
}

func clientOf(env *email.Envelope) netip.Addr {
	return label.ClientOrLoopback(env.Client.Addr())
}

// inbound mail is none of our business.
func (r *request) inbound() bool { return !r.env.Trusted && r.d.Count() == 0 }

// decide charges mail that passes to all its limits, and mail that is to be held to its quotas alone.
func (a *Decider) decide(r *request) Verdict {
	if r.inbound() {
		return Verdict{Action: event.Passed}
	}
	stop := a.Stops.Of(&r.names)
	switch {
	case stop.State == source.Frozen:
		return a.keepOrRefuse(r, stoppedBy(stop))
	case stop.State == source.Cancelled:
		return stoppedBy(stop)
	case stop.State == source.Active && r.d.Count() == 0:
		return Verdict{Action: event.Passed}
	}
	var quotas []budget.Quota
	if r.d.Count() > 0 {
		quotas = budget.Quotas(r.cfg, &r.names, r.env.Sender, r.d.Count())
	}
	var v Verdict
	switch {
	case slices.ContainsFunc(quotas, func(q budget.Quota) bool { return q.NeverFits() != nil }):
		v.Action = event.Refused
	case stop.State == source.Paused:
		v = stoppedBy(stop)
		if r.mayHold || r.mustKeep {
			a.holdIfPossible(r, &v, quotas)
		}
	default:
		v = a.byLimits(r, quotas)
	}
	if v.Action != event.Refused {
		return v
	}
	excess, found := a.Charger.Exceeded(quotas)
	if !found {
		return v
	}
	a.Quotas.exceeded(r.cfg, &excess, r.mustKeep)
	v = Verdict{Action: event.Refused, Obstacle: excess.Obstacle, OverQuota: true}
	if a.Stops.Of(&r.names).State == source.Frozen {
		v.Stop, v.OverQuota = source.Frozen, false // so that a thaw lets it go
	}
	return a.keepOrRefuse(r, v)
}

func stoppedBy(stop source.Stop) Verdict {
	obstacle := &budget.Obstacle{Limit: stop.Name.String(), Why: string(stop.State), Reason: stop.String()}
	return Verdict{Action: event.Refused, Obstacle: obstacle, Stop: stop.State}
}

func (a *Decider) byLimits(r *request, quotas []budget.Quota) Verdict {
	r.d.NoHold = !r.mayHold
	p := a.Router.Plan(r.cfg, &r.d, time.Now())
	v := Verdict{Action: event.Passed, Gates: p.Gates, Obstacle: a.mustWait(&p, r.d.Priority, a.Backlog.Occupied)}
	if v.Obstacle == nil {
		v.Obstacle = a.behindExpected(&p, r.d.Priority)
	}
	if v.Obstacle == nil {
		p.Budgets = append(p.Budgets, budget.BudgetsOf(quotas)...)
		v.Receipt, v.Obstacle = a.Charger.Charge(r.cfg, &p)
	}
	if v.Obstacle == nil {
		return v
	}
	v.Action = event.Refused
	if r.mayHold && v.Obstacle.Gate != budget.NoGate {
		a.holdIfPossible(r, &v, quotas)
	}
	return v
}

// keepOrRefuse is for the mail of a source that is frozen or over a quota.
func (a *Decider) keepOrRefuse(r *request, refusal Verdict) Verdict {
	if r.mustKeep {
		a.holdIfPossible(r, &refusal, nil)
	}
	return refusal
}

// holdIfPossible turns a refusal into a hold, and charges the quotas.
func (a *Decider) holdIfPossible(r *request, v *Verdict, quotas []budget.Quota) {
	switch {
	case len(r.env.Recipients) == 0: // all go into digests, so Postfix keeps no message
		*v = Verdict{Action: event.Passed}
	case !queue.IsLongID(r.env.QueueID):
		v.Obstacle.Why += ", and it cannot be held with a short queue id: reload Postfix"
	case a.backlogFull(r.cfg, &r.d):
		v.Obstacle.Why += fmt.Sprintf(", and policy.max_held (%d messages) is reached", r.cfg.Policy.MaxHeld)
		v.Obstacle.Reason += ", and too much mail is waiting"
	default:
		receipt, overQuota := a.Charger.Charge(r.cfg, &budget.Plan{Budgets: budget.BudgetsOf(quotas)})
		if overQuota != nil {
			v.Obstacle = overQuota
		} else {
			v.Action, v.Receipt = event.Held, receipt
		}
	}
}

// backlogFull refuses the least important mail first: low and bulk mail, and that
// of a source which has half the backlog. Other mail may add half as much again.
func (a *Decider) backlogFull(cfg *config.Config, d *budget.Demand) bool {
	held, most := a.Tickets.OnHold(), cfg.Policy.MaxHeld
	if held < most || d.Priority == email.Urgent {
		return false
	}
	return d.Bulk || d.Priority == email.Low || 2*a.Tickets.OnHoldFor(d.From.Source) >= most || 2*held >= 3*most
}

// mustWait tells what keeps new mail from even asking for room: a stopped lane, or earlier mail.
func (a *Decider) mustWait(p *budget.Plan, priority email.Priority, occupied func([]backlog.Gate, email.Priority) (backlog.Gate, bool)) *budget.Obstacle {
	if p.LaneStop != nil {
		return p.LaneStop
	}
	if gate, found := occupied(p.Gates, priority); found && a.Health.CanRelease() {
		return p.Behind(gate)
	}
	return nil
}

// behindExpected keeps new mail from taking the room of mail that was held a moment ago.
func (a *Decider) behindExpected(p *budget.Plan, priority email.Priority) *budget.Obstacle {
	var both []budget.Budget
	for _, b := range p.Budgets {
		if expected := a.Expected.At(b.Gate, priority); expected > 0 && !b.Debt {
			b.N += expected
			both = append(both, b)
		}
	}
	if len(both) == 0 {
		return nil
	}
	for i, level := range a.Charger.Counters.Look(budget.Claims(both)...) {
		if level.Wait > 0 || level.Left < both[i].N {
			return p.Behind(both[i].Gate)
		}
	}
	return nil
}
