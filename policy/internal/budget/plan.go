package budget

import (
	"slices"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/provider"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/lane"
)

// Plan is all that a message needs in order to go.
type Plan struct {
	Routes []Route
	// Budgets begins with the ceiling, if there is one.
	Budgets []Budget
	// Gates are where it must not overtake mail that waits.
	Gates []backlog.Gate
	// LaneStop is set if a lane's pause or block keeps it, whatever room there is.
	LaneStop *Obstacle
	// Probe, if set, is the stopped lane that it would test.
	Probe *lane.ID

	class backlog.Class
	lanes *lane.Table
}

// Plan lists the limits that a message counts against, and any pause that keeps it.
// It charges nothing. A limit that is added here must be added to LineKey too.
func (rt Router) Plan(cfg *config.Config, d *Demand, now time.Time) Plan {
	routes := rt.Routes(cfg, d.From, d.Recipients)
	stops := rt.findLaneStops(routes, d, now)
	p := Plan{
		Routes: routes, Budgets: make([]Budget, 0, 2), Gates: make([]backlog.Gate, 0, 4),
		LaneStop: stops.obstacle, Probe: stops.probe, class: d.class(), lanes: rt.Lanes,
	}
	if len(cfg.Policy.Global) > 0 {
		p.Budgets = append(p.Budgets, rt.ceiling(cfg, d, now))
	}
	first := len(p.Budgets)
	for _, r := range p.Routes {
		p.Budgets = rt.appendBudgets(p.Budgets, cfg, d, r)
		if !d.urgent() && !d.NoBackoff && !slices.Contains(stops.ignored, r.Lane) {
			window := r.WindowGate()
			p.addGate(backlog.Gate{Kind: laneKind, Name: window.Name})
			p.addGate(window)
		}
	}
	if len(p.Routes) > 1 {
		p.Budgets = append(p.Budgets[:first], merge(p.Budgets[first:], func(b *Budget) (string, *int) { return string(b.Key), &b.N })...)
	}
	if rate := campaignRate(cfg, d.Campaign); len(rate) > 0 {
		name := string(d.Campaign)
		p.Budgets = append(p.Budgets, newBudget(campaignKind, name, rate, d.Count(), backlog.Gate{Kind: campaignKind, Name: name, Shared: true}))
	}
	for _, b := range p.Budgets {
		if !b.Debt {
			p.addGate(b.Gate)
		}
	}
	if d.Admitted != nil {
		p.Waive(d.Admitted)
	}
	return p
}

func (rt Router) ceiling(cfg *config.Config, d *Demand, now time.Time) Budget {
	b := Budget{Claim: limit.Claim{Key: ceilingKey, Limits: cfg.Policy.Global, N: d.Count(), Reserve: d.reserve(cfg)}, kind: globalKind, Gate: CeilingGate}
	if d.NoReserve {
		return b
	}
	if headroom := rt.Floods.headroom(cfg, d.class(), now); headroom > 0 {
		b.Reserve, b.Gate = b.Reserve+headroom, FloodGate
	}
	return b
}

// appendBudgets adds the limits of one route. Urgent mail owes them instead of
// waiting, except for a relay's rate, which is a contract and so keeps a reserve.
func (rt Router) appendBudgets(budgets []Budget, cfg *config.Config, d *Demand, r Route) []Budget {
	add := func(kind, name string, limits limit.Set, gate backlog.Gate) {
		if len(limits) > 0 {
			budgets = append(budgets, newBudget(kind, name, limits, r.Recipients, gate))
			budgets[len(budgets)-1].Debt = d.urgent()
		}
	}
	addProvider := func(name provider.Name, behindRelay bool) {
		settings, _ := cfg.Providers.Get(name)
		gate, rate := ProviderGate(name), settings.RateInForce(behindRelay)
		gate.Shared = settings.IsRelay()
		add(providerKind, string(name), rate, gate)
		if settings.IsRelay() && len(rate) > 0 {
			budgets[len(budgets)-1].Debt, budgets[len(budgets)-1].Reserve = false, d.reserve(cfg)
		}
		if settings.WarmsUp(r.Lane.Transport) {
			gate.Kind = warmupKind
			add(warmupKind, string(name), rt.Lanes.Get(lane.WarmupOf(cfg.Providers, name)).Ramp.Limit(settings.Warmup), gate)
		}
	}
	addProvider(r.Provider, r.Relayed())
	if r.Relayed() {
		addProvider(r.Lane.Provider, false)
	}
	for _, id := range slices.Compact([]lane.ID{r.Lane.WayOut(), r.Lane}) {
		if b, slowed := rt.ReducedRate(id, r.Recipients); slowed && !d.NoBackoff {
			// Much refused urgent mail, retried all at once, would only be refused again.
			b.Debt = d.urgent() && !d.Retry
			budgets = append(budgets, b)
		}
	}
	add(domainKind, string(r.Domain), cfg.Policy.Domains[r.Domain], backlog.Gate{Kind: domainKind, Name: string(r.Domain)})
	return budgets
}

// ReducedRate is the limit of a lane that has been slowed.
func (rt Router) ReducedRate(id lane.ID, recipients int) (_ Budget, slowed bool) {
	reduced := rt.Lanes.Get(id).Backoff.Limit()
	if len(reduced) == 0 {
		return Budget{}, false
	}
	b := newBudget(backoffKind, id.String(), reduced, recipients, LaneGate(id))
	b.name = rt.Lanes.Name(id)
	return b, true
}

func campaignRate(cfg *config.Config, campaign email.Campaign) limit.Set {
	if rate, named := cfg.Policy.Campaigns[campaign]; named || campaign == "" {
		return rate
	}
	return cfg.Policy.Campaigns["default"]
}

func (p *Plan) addGate(gate backlog.Gate) {
	if !slices.Contains(p.Gates, gate) {
		p.Gates = append(p.Gates, gate)
	}
}

// Waive lets the message through these gates, in debt if there is no room.
func (p *Plan) Waive(match func(backlog.Gate) bool) {
	p.Gates = slices.DeleteFunc(p.Gates, match)
	for i := range p.Budgets {
		p.Budgets[i].Debt = p.Budgets[i].Debt || match(p.Budgets[i].Gate)
	}
}

// Behind describes a gate at which earlier mail waits.
func (p *Plan) Behind(gate backlog.Gate) *Obstacle {
	title := strings.TrimSpace(gate.Kind + " " + gate.Name)
	if gate.Kind == laneKind || gate.Kind == windowKind || gate.Kind == hostedWindowKind {
		title = providerKind + " " + p.lanes.Name(lane.Parse(gate.Name))
	} else if IsCeiling(gate) {
		title = globalKind
	}
	o := &Obstacle{Gate: gate, Wait: time.Second, Limit: title, Why: "earlier mail is waiting", Reason: "earlier mail is waiting for the " + title + " limit"}
	if i := slices.IndexFunc(p.Budgets, func(b Budget) bool { return b.Gate == gate }); i >= 0 {
		o.Limit = p.Budgets[i].Title() + " " + p.Budgets[i].Limits.String()
	}
	return o
}
