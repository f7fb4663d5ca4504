package budget

import (
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/policy/internal/lane"
)

// Charger takes a plan's room from the counters, and gives it back.
type Charger struct {
	Counters limit.Counters
	Lanes    *lane.Table
	Ceiling  *Ceiling
	Floods   *Floods
}

// Receipt is what a message was charged. The zero Receipt is for nothing.
type Receipt struct {
	outcome limit.Outcome
	probe   *lane.ID
}

// Charge takes all the plan's budgets and its probe, or nothing and tells why.
func (c Charger) Charge(cfg *config.Config, p *Plan) (Receipt, *Obstacle) {
	var outcome limit.Outcome
	if len(p.Budgets) > 0 {
		outcome = c.Counters.Take(Claims(p.Budgets))[0]
		if IsCeiling(p.Budgets[0].Gate) {
			c.Ceiling.warnIfLow(outcome.Levels[0])
		}
		if !outcome.Granted {
			i := outcome.Blocker()
			if p.Budgets[i].kind == backoffKind {
				c.Lanes.Waited(lane.Parse(p.Budgets[i].Gate.Name))
			}
			return Receipt{}, p.Budgets[i].exhausted(outcome.Levels[i])
		}
	}
	if p.Probe != nil && !c.Lanes.TakeProbe(cfg, *p.Probe, p.class.Priority == email.Urgent) {
		c.Counters.Refund(outcome)
		return Receipt{}, p.Behind(LaneGate(*p.Probe))
	}
	if _, long := longWindow(cfg); long && outcome.Granted && IsCeiling(p.Budgets[0].Gate) {
		c.Floods.count(p.class, &p.Budgets[0])
	}
	outcome.Levels = nil // the policy hook keeps many receipts
	return Receipt{outcome, p.Probe}, nil
}

// Refund is for mail that was not sent after all.
func (c Charger) Refund(receipts ...Receipt) {
	if len(receipts) == 0 {
		return
	}
	outcomes := make([]limit.Outcome, len(receipts))
	for i, r := range receipts {
		outcomes[i] = r.outcome
		c.ReturnProbe(r)
	}
	c.Counters.Refund(outcomes...)
}

// ReturnProbe lets another message test the lane, and leaves the counters charged.
func (c Charger) ReturnProbe(r Receipt) {
	if r.probe != nil {
		c.Lanes.ReturnProbe(*r.probe)
	}
}

// Redate moves the ceiling's charges to now, when their mail has really left.
// Otherwise a slow release and a quick one after it could land within one window.
func (c Charger) Redate(receipts []Receipt) {
	var fresh [][]limit.Claim
	var stale []limit.Outcome
	for _, r := range receipts {
		if r.outcome.Granted && r.outcome.Claims[0].Key == ceilingKey {
			ceiling := r.outcome.Claims[0]
			ceiling.Debt = true
			fresh = append(fresh, []limit.Claim{ceiling})
			stale = append(stale, limit.Outcome{Granted: true, At: r.outcome.At, Claims: r.outcome.Claims[:1]})
		}
	}
	if len(fresh) > 0 {
		c.Counters.Take(fresh...)
		c.Counters.Refund(stale...)
	}
}

// Owe charges mail that has left without asking. It owes each provider what it
// finds no room for. At the ceiling it takes only room that is free, so that a
// flood of strangers' mail to an alias cannot use up the urgent reserve.
func (c Charger) Owe(p *Plan) {
	groups := make([][]limit.Claim, len(p.Budgets))
	for i, b := range p.Budgets {
		b.Debt = !IsCeiling(b.Gate)
		groups[i] = []limit.Claim{b.Claim}
	}
	c.Counters.Take(groups...)
}

// OweCeiling charges mail that leaves long after it was granted room, whether or not there is any now.
func (c Charger) OweCeiling(cfg *config.Config, recipients int) Receipt {
	if len(cfg.Policy.Global) == 0 || recipients == 0 {
		return Receipt{}
	}
	debt := limit.Claim{Key: ceilingKey, Limits: cfg.Policy.Global, N: recipients, Debt: true}
	return Receipt{outcome: c.Counters.Take([]limit.Claim{debt})[0]}
}
