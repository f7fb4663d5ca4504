package policy

import (
	"maps"
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
)

// Status is the state of all sending.
type Status struct {
	Ceiling CeilingStatus `json:"ceiling"`
	// Overflow is the one in force. OverflowWhy is set if that is not the configured one.
	Overflow    config.Overflow `json:"overflow"`
	OverflowWhy string          `json:"overflow_why,omitempty"`
	// Providers has those that are built in or configured, and then the lone
	// domains that have had mail lately.
	Providers []ProviderStatus `json:"providers"`
	Queue     QueueStatus      `json:"queue"`
	// Frozen counts the frozen sources, and PausedCampaigns the campaigns that are paused.
	Frozen          int `json:"frozen_sources"`
	PausedCampaigns int `json:"paused_campaigns"`
	// HookCalls counts Postfix's policy requests.
	HookCalls    int64     `json:"hook_calls"`
	LastHookCall time.Time `json:"last_hook_call,omitzero"`
	// UntrustedOutbound counts the outside recipients of untrusted clients.
	UntrustedOutbound int64 `json:"untrusted_outbound"`
}

// CeilingStatus describes the global limit. Capacity and Left are those of its
// tightest part, and zero if the limit is "none".
type CeilingStatus struct {
	Limit    string `json:"limit"`
	Capacity int    `json:"capacity"`
	Left     int    `json:"left"`
	Reserve  int    `json:"urgent_reserve"`
	Source   string `json:"source"`
}

// QueueStatus counts our messages on the hold queue.
type QueueStatus struct {
	// Held includes InDoubt and Kept, which wait for the operator.
	Held    int `json:"held"`
	InDoubt int `json:"in_doubt"`
	Kept    int `json:"kept"`
	// OverQuota is the part of Kept that came from sendmail, over a quota.
	OverQuota int `json:"over_quota"`
	// OldestSeconds is the age of the oldest.
	OldestSeconds float64 `json:"oldest_seconds"`
	Paused        bool    `json:"paused"`
	// Problem is why nothing can be released.
	Problem string `json:"problem,omitempty"`
}

// Status takes time in step with the mail that is held.
func (e *Engine) Status() Status {
	cfg := e.parts.Config()
	level := e.parts.Charger.Ceiling.Level(cfg)
	status := Status{
		Ceiling: CeilingStatus{
			Limit: cfg.Policy.Global.String(), Capacity: level.Limit.Capacity(), Left: max(level.Left, 0),
			Reserve: max(cfg.Policy.UrgentReserve.Of(level.Limit.Capacity()), 0), Source: cfg.Policy.GlobalSource,
		},
		Overflow: cfg.Policy.Overflow, Providers: e.providerReport().all(), Queue: queueStatus(e.parts, cfg),
		UntrustedOutbound: e.decider.UntrustedOutbound.Load(),
	}
	for _, stop := range e.parts.Stops.InForce() {
		switch stop.State {
		case source.Frozen:
			status.Frozen++
		case source.Paused:
			status.PausedCampaigns++
		}
	}
	status.HookCalls, status.LastHookCall = e.hook.Calls()
	if obstacle := e.parts.Holding.WhyNot(); obstacle != nil && cfg.Policy.Overflow == config.OverflowHold {
		status.Overflow, status.OverflowWhy = config.OverflowDefer, obstacle.Error()
	}
	return status
}

func queueStatus(p *pacer.Parts, cfg *config.Config) QueueStatus {
	status, now := QueueStatus{Paused: p.Health.Paused()}, time.Now()
	if err := p.Health.Failure(); err != nil {
		status.Problem = err.Error()
	}
	for t := range p.Tickets.AllOnHold() {
		status.Held++
		status.OldestSeconds = max(status.OldestSeconds, now.Sub(t.Arrived).Seconds())
		if t.State() == ticket.Releasing {
			continue // nothing keeps it any more
		}
		if t.InDoubt(now) {
			status.InDoubt++
		} else if t.State() == ticket.Kept || t.SourceStop(cfg, p.Stops).Keeps() {
			status.Kept++
		}
		if t.OverQuota {
			status.OverQuota++
		}
	}
	return status
}

// Explanation tells what ordinary mail to one address must pass.
type Explanation struct {
	// Local mail costs no send budget, and has no other fields.
	Local    bool            `json:"local,omitempty"`
	Provider *ProviderStatus `json:"provider,omitempty"`
	// Relayhost is set if the mail leaves through one.
	Relayhost *ProviderStatus `json:"relayhost,omitempty"`
	Limits    []LimitStatus   `json:"limits,omitempty"`
}

// LimitStatus is one budget, such as "provider google", by its tightest limit.
type LimitStatus struct {
	Name  string      `json:"name"`
	Limit limit.Limit `json:"limit"`
	Left  int         `json:"left"`
	// WaitSeconds is the time until there is room for one more recipient.
	WaitSeconds float64 `json:"wait_seconds"`
}

// Explain charges nothing. Quotas and campaigns depend on the message, and are left out.
func (e *Engine) Explain(address email.Address) Explanation {
	cfg := e.parts.Config()
	if cfg.IsLocal(address.Domain()) {
		return Explanation{Local: true}
	}
	p := e.parts.Router.Plan(cfg, &budget.Demand{Recipients: []email.Address{address}}, time.Now())
	route, report := p.Routes[0], e.providerReport()
	x := Explanation{Provider: new(report.of(route.Provider))}
	if route.Relayed() {
		x.Relayhost = new(report.of(route.Lane.Provider))
	}
	for _, id := range slices.SortedFunc(maps.Keys(report.lanes[route.Lane.Provider]), lane.Compare) {
		if b, slowed := e.parts.Router.ReducedRate(id, 1); slowed && id != route.Lane {
			p.Budgets = append(p.Budgets, b)
		}
	}
	for i, level := range e.parts.Charger.Counters.Look(budget.Claims(p.Budgets)...) {
		x.Limits = append(x.Limits, LimitStatus{p.Budgets[i].Title(), level.Limit, level.Left, level.Wait.Seconds()})
	}
	return x
}
