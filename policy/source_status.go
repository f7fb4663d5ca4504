package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/limit"
	"postweir/policy/internal/admit"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/source"
	"postweir/policy/internal/traffic"
)

// sourceCommands describe the sources and campaigns, and carry out the operator's word on them.
type sourceCommands struct {
	parts   *pacer.Parts
	orders  *pacer.Orders
	results *traffic.Results
	quotas  admit.QuotaWatch
}

// SourceStatus counts a source's recipients on this host, in the last 24 hours.
type SourceStatus struct {
	Source
	// Recipients were accepted. Refused counts each attempt anew.
	Recipients int `json:"recipients"`
	Refused    int `json:"refused"`
	Sent       int `json:"sent"`
	// Bounced includes Unknown, the recipients who do not exist.
	Bounced int `json:"bounced"`
	Unknown int `json:"unknown"`
	// Held counts its messages that are on hold now.
	Held     int       `json:"held"`
	LastSeen time.Time `json:"last_seen,omitzero"`

	Frozen      bool      `json:"frozen"`
	FrozenSince time.Time `json:"frozen_since,omitzero"`
	// FrozenFor is the quota that froze it, and is empty if the operator did.
	FrozenFor string        `json:"frozen_for,omitempty"`
	Quotas    []QuotaStatus `json:"quotas"`
}

// QuotaStatus is one quota, by its tightest limit.
type QuotaStatus struct {
	Name     string      `json:"name"`
	Pool     config.Pool `json:"pool"`
	Limit    string      `json:"limit"`
	Capacity int         `json:"capacity"`
	Used     int         `json:"used"`
}

// Percent is the share that is used. A quota that allows no mail is full.
func (q QuotaStatus) Percent() int {
	if q.Capacity == 0 {
		return 100
	}
	return 100 * q.Used / q.Capacity
}

// QuotaPercent is the share that is used of its fullest quota.
func (s SourceStatus) QuotaPercent() (percent int) {
	for _, q := range s.Quotas {
		percent = max(percent, q.Percent())
	}
	return percent
}

// SourceRanking is the figure by which sources are listed.
type SourceRanking string

// The rankings.
const (
	ByRecipients SourceRanking = "recipients"
	ByRefusals   SourceRanking = "refusals"
	ByBounces    SourceRanking = "bounces"
	ByQuota      SourceRanking = "quota"
)

var rankings = map[SourceRanking]func(SourceStatus) int{
	ByRecipients: func(s SourceStatus) int { return s.Recipients },
	ByRefusals:   func(s SourceStatus) int { return s.Refused },
	ByBounces:    func(s SourceStatus) int { return s.Bounced },
	ByQuota:      SourceStatus.QuotaPercent,
}

// SourceQuery asks for a list. Its zero value ranks all sources by recipients.
type SourceQuery struct {
	By SourceRanking `json:"by,omitempty"`
	// Top bounds the sources of each kind. Frozen ones are listed beyond it.
	Top int `json:"top,omitempty"`
}

// Sources lists the logins, then the senders, then the clients, each with the frozen ones first.
func (c sourceCommands) Sources(query SourceQuery) ([]SourceStatus, error) {
	figure, known := rankings[cmp.Or(query.By, ByRecipients)]
	if !known {
		return nil, fmt.Errorf("sources cannot be ranked by %.20q: use recipients, refusals, bounces or quota", query.By)
	}
	report, all := c.sourceReport(), []SourceStatus{}
	for _, kind := range config.QuotaKinds {
		var sources []SourceStatus
		for name := range report.names(source.Kind(kind)) {
			sources = append(sources, report.of(name))
		}
		if query.By == ByQuota {
			report.addQuotas(sources)
		}
		slices.SortFunc(sources, func(a, b SourceStatus) int {
			return cmp.Or(trueFirst(a.Frozen, b.Frozen), figure(b)-figure(a), b.Recipients-a.Recipients, b.Refused-a.Refused, cmp.Compare(a.Name, b.Name))
		})
		if frozen := slices.IndexFunc(sources, func(s SourceStatus) bool { return !s.Frozen }); query.Top > 0 && frozen >= 0 {
			sources = sources[:min(len(sources), max(query.Top, frozen))]
		}
		report.addQuotas(sources)
		all = append(all, sources...)
	}
	return all, nil
}

// Source describes one source, whether or not it has sent anything.
func (c sourceCommands) Source(s Source) (SourceStatus, error) {
	report := c.sourceReport()
	name, err := s.name(report.cfg)
	if err != nil {
		return SourceStatus{}, err
	}
	sources := []SourceStatus{report.of(name)}
	report.addQuotas(sources)
	return sources[0], nil
}

func quotasOf(cfg *config.Config, name source.Name) []budget.Quota {
	return budget.Quotas(cfg, &source.Names{name}, strings.Trim(name.Value, "<>"), 0)
}

// sourceReport describes sources as they are at one moment.
type sourceReport struct {
	sourceCommands
	cfg  *config.Config
	held map[source.Name]int
}

func (c sourceCommands) sourceReport() sourceReport {
	r := sourceReport{c, c.parts.Config(), map[source.Name]int{}}
	for t := range c.parts.Tickets.AllOnHold() {
		for _, name := range t.Names(r.cfg) {
			if name.Value != "" {
				r.held[name]++
			}
		}
	}
	return r
}

// names has those of a kind that have counts, held mail or a stop.
func (r sourceReport) names(kind source.Kind) map[source.Name]bool {
	names := map[source.Name]bool{}
	for _, name := range r.results.Counts.Names(kind) {
		names[name] = true
	}
	for _, stop := range r.parts.Stops.InForce() {
		names[stop.Name] = true
	}
	for name := range r.held {
		names[name] = true
	}
	maps.DeleteFunc(names, func(name source.Name, _ bool) bool { return name.Kind != kind })
	return names
}

func (r sourceReport) of(name source.Name) SourceStatus {
	count := r.results.Counts.Get(name)
	s := SourceStatus{
		Source: Source{config.QuotaKind(name.Kind), name.Value}, Recipients: count.Accepted, Refused: count.Refused,
		Sent: count.Sent, Bounced: count.Bounced, Unknown: count.Unknown, Held: r.held[name], LastSeen: count.Last,
	}
	if stop := r.parts.Stops.Get(name); stop.State == source.Frozen {
		s.Frozen, s.FrozenSince, s.FrozenFor = true, stop.Since, stop.Cause
	}
	return s
}

// lookBatch keeps one look at the counters, which may be in Redis, from holding up decisions.
const lookBatch = 50

func (r sourceReport) addQuotas(sources []SourceStatus) {
	for batch := range slices.Chunk(sources, lookBatch) {
		var claims []limit.Claim
		quotas := make([][]budget.Quota, len(batch))
		for i, s := range batch {
			quotas[i] = quotasOf(r.cfg, s.exactName())
			claims = append(claims, budget.Claims(budget.BudgetsOf(quotas[i]))...)
		}
		levels := r.parts.Charger.Counters.Look(claims...)
		for i := range batch {
			batch[i].Quotas = []QuotaStatus{}
			for _, q := range quotas[i] {
				batch[i].Quotas = append(batch[i].Quotas, quotaStatus(&q, levels[0]))
				levels = levels[1:]
			}
		}
	}
}

func quotaStatus(q *budget.Quota, level limit.Level) QuotaStatus {
	status := QuotaStatus{Name: q.Budget.Title(), Pool: q.Pool, Limit: "0"}
	if !q.Closed {
		status.Limit, status.Capacity, status.Used = level.Limit.String(), level.Limit.Capacity(), level.Limit.Capacity()-level.Left
	}
	return status
}
