package config

import (
	"fmt"
	"time"

	"postweir/internal/email"
	"postweir/internal/limit"
)

// Policy is the [policy] table, with the other tables that limit sending.
type Policy struct {
	Listen Endpoint
	Global limit.Set
	// GlobalSource tells an operator where Global came from.
	GlobalSource  string
	UrgentReserve limit.Percent
	Overflow      Overflow
	// OverflowNamed is false where Overflow is only the default.
	OverflowNamed bool
	ResolveMX     bool
	// MaxHeld is the backlog past which mail that is not urgent gets 451.
	MaxHeld int

	// Domains limits single domains, on top of their provider's rate.
	Domains map[email.Domain]limit.Set
	// Campaigns has an entry "default" for each campaign that is not named.
	Campaigns map[email.Campaign]limit.Set
	Quotas    []Quota

	maxBounces map[email.Campaign]limit.Percent
}

// Overflow is what happens to mail over a send limit.
type Overflow string

// The choices.
const (
	OverflowHold  Overflow = "hold"
	OverflowDefer Overflow = "defer"
)

func (p *Policy) read(root *table) {
	*p = Policy{
		Listen: "inet:127.0.0.1:10040", Global: limit.MustParse("500/1m"), GlobalSource: "the default",
		UrgentReserve: 10, Overflow: OverflowHold, ResolveMX: true, MaxHeld: 100_000,
		Domains: map[email.Domain]limit.Set{}, Campaigns: map[email.Campaign]limit.Set{}, maxBounces: map[email.Campaign]limit.Percent{},
	}
	root.section("policy", func(t *table) {
		parsed(t, "listen", &p.Listen, parseEndpoint)
		t.limits("global", &p.Global)
		if t.has("global") {
			p.GlobalSource = fmt.Sprintf("policy.global in %s, line %d", t.doc.file, t.doc.lineOf("policy.global"))
		}
		parsed(t, "urgent_reserve", &p.UrgentReserve, parsePercent)
		parsed(t, "overflow", &p.Overflow, oneOf(OverflowHold, OverflowDefer))
		p.OverflowNamed = t.has("overflow")
		t.flag("resolve_mx", &p.ResolveMX)
		t.number("max_held", &p.MaxHeld, 1, 1_000_000)
	})
	root.named("domain", func(name string, t *table) {
		domain, err := parseDomain(name)
		if err != nil {
			t.failTable("%v", err)
		}
		p.Domains[domain] = requiredRate(t)
	})
	root.named("campaign", p.readCampaign)
	root.repeated("quota", func(t *table) { p.Quotas = append(p.Quotas, readQuota(t, p.Quotas)) })
}

func requiredRate(t *table) (rate limit.Set) {
	t.limits("rate", &rate)
	requireRate(t)
	return rate
}

func (p *Policy) readCampaign(name string, t *table) {
	campaign := email.CampaignOf(name)
	var most limit.Percent
	parsed(t, "max_bounces", &most, parsePercent)
	if t.has("max_bounces") {
		p.maxBounces[campaign] = most
	}
	if t.has("rate") || !t.has("max_bounces") { // a table with only max_bounces needs no rate
		p.Campaigns[campaign] = requiredRate(t)
	}
}

// MaxBouncesOf is the share of bounces past which a campaign is paused, if it has one.
func (p *Policy) MaxBouncesOf(campaign email.Campaign) (most limit.Percent, limited bool) {
	most, limited = p.maxBounces[campaign]
	if !limited && campaign != "" {
		most, limited = p.maxBounces["default"]
	}
	return most, limited
}

// QuotaNotes names the quotas that may not do what their author expects.
func (p *Policy) QuotaNotes() (notes []string) {
	for _, quota := range p.Quotas {
		if quota.note != "" {
			notes = append(notes, quota.note)
		}
	}
	return notes
}

// Backoff is the [backoff] table.
type Backoff struct{ First, Max time.Duration }

func (b *Backoff) read(t *table) {
	*b = Backoff{First: 30 * time.Second, Max: time.Hour}
	t.duration("first", &b.First)
	t.duration("max", &b.Max)
	if b.First > b.Max && t.has("first") && t.has("max") {
		t.fail("max", "must be at least backoff.first, %s", limit.FormatDuration(b.First))
	} else if t.has("max") {
		b.First = min(b.First, b.Max)
	}
	b.Max = max(b.First, b.Max)
}
