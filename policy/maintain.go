package policy

import (
	"context"
	"fmt"
	"time"

	"postweir/internal/alert"
	"postweir/internal/email"
	"postweir/internal/wake"
	"postweir/policy/internal/admit"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/ticket"
	"postweir/policy/internal/traffic"
)

const (
	alertInterval = 250 * time.Millisecond
	tidyInterval  = 10 * time.Second
)

// watchBacklog warns at 80% of policy.max_held, until the backlog is down to half.
func watchBacklog(alerts *alert.Board, held, most int) {
	switch {
	case held*5 >= most*4:
		alerts.Raise(alert.BacklogFilling, "", fmt.Sprintf("%d messages are held, and at policy.max_held (%d) low and bulk mail, "+
			"and the source that fills the backlog, get 451: see postweir queue list", held, most))
	case held*2 <= most:
		alerts.Clear(alert.BacklogFilling, "", "the backlog of held mail is down to half of policy.max_held")
	}
}

// maintain does what falls due with no mail to prompt it.
func maintain(ctx context.Context, p *pacer.Parts, deliveries *lane.Deliveries) {
	known, tidied := p.Config(), time.Now()
	for wake.Sleep(ctx, alertInterval) {
		cfg := p.Config()
		_, waitsForCeiling := p.Backlog.Occupied([]backlog.Gate{budget.CeilingGate, budget.FloodGate}, email.Low)
		p.Charger.Ceiling.Review(cfg, p.Tickets.Count(ticket.Held, ticket.Releasing) > 0, waitsForCeiling)
		watchBacklog(p.Alerts, p.Tickets.OnHold(), cfg.Policy.MaxHeld)
		if cfg == known && time.Since(tidied) < tidyInterval {
			continue
		}
		// Only a reload ends holding: a helper that is down for a while is no reason to refuse mail.
		if cfg != known || p.Holding.WhyNot() != nil {
			p.Holding.Update(ctx, cfg)
		}
		p.Backlog.Tidy()
		p.Windows.Tidy()
		p.Lanes.Tidy(cfg)
		deliveries.Tidy(cfg.Providers)
		known, tidied = cfg, time.Now()
	}
}

// maintainSources ends the alerts about sources and campaigns, and has their counts saved.
func maintainSources(ctx context.Context, bounces traffic.Bounces, quotas admit.QuotaWatch) {
	for wake.Sleep(ctx, tidyInterval) {
		quotas.Review()
		bounces.Review()
		bounces.Counts.Tidy()
		bounces.Stops.Tidy()
	}
}
