// Package api is what the operator's commands can ask of the daemon: each route
// on the control socket, its types, and how it is answered. Code in the daemon's
// own process can call the routes too.
//
// With no daemon, a route fails with control.ErrNoDaemon. A Task, and the backup,
// then work on the files instead.
package api

import (
	"time"

	"postweir/digest"
	"postweir/internal/cluster"
	"postweir/internal/complaint"
	"postweir/internal/control"
	"postweir/internal/daemon/explain"
	"postweir/internal/daemon/status"
	"postweir/internal/email"
	"postweir/internal/history"
	"postweir/internal/suggest"
	"postweir/policy"
)

// The routes that need a daemon.
const (
	Status  control.Route[control.None, status.Report]      = "/status"
	Explain control.Route[explain.Question, explain.Answer] = "/explain"
	// Suggest reads the history since a time, which may be zero.
	Suggest control.Route[time.Time, suggest.Suggestion]  = "/suggest"
	Traffic control.Route[TrafficPeriod, history.Traffic] = "/traffic"
	// Reload answers with the warnings.
	Reload control.Route[control.None, []string] = "/reload"
	// Forget answers with the number of spooled items that were deleted.
	Forget control.Route[email.Address, int] = "/forget"

	DigestList       control.Route[control.None, []digest.Pending]     = "/digest/list"
	DigestItems      control.Route[digest.Selection, []digest.Item]    = "/digest/items"
	DigestShow       control.Route[digest.Selection, []digest.Preview] = "/digest/show"
	DigestFlush      control.Route[email.Address, digest.Flushed]      = "/digest/flush"
	DigestResend     control.Route[digest.Selection, int]              = "/digest/resend"
	DigestDiscard    control.Route[digest.Selection, int]              = "/digest/discard"
	DigestCount      control.Route[digest.Selection, int]              = "/digest/count"
	DigestDiscardAll control.Route[digest.Selection, int]              = "/digest/discard-all"

	ProviderList     control.Route[control.None, []policy.ProviderStatus] = "/provider/list"
	ProviderOverrule control.Route[ProviderOrder, policy.ProviderStatus]  = "/provider/overrule"

	SourceList  control.Route[policy.SourceQuery, []policy.SourceStatus] = "/source/list"
	SourceShow  control.Route[policy.Source, policy.SourceStatus]        = "/source/show"
	SourceSteer control.Route[SourceOrder, policy.SourceStatus]          = "/source/steer"

	CampaignList  control.Route[control.None, []policy.CampaignStatus] = "/campaign/list"
	CampaignSteer control.Route[CampaignOrder, policy.CampaignStatus]  = "/campaign/steer"

	Complaint        control.Route[complaint.Report, complaint.Outcome] = "/complaint"
	ComplaintSummary control.Route[Period, complaint.Summary]           = "/complaint/summary"

	RedisHosts  control.Route[control.None, cluster.Status] = "/redis/hosts"
	RedisRetire control.Route[string, cluster.Host]         = "/redis/retire"
)

// Period is a span of time. A zero time leaves that end open.
type Period struct{ Since, Until time.Time }

// TrafficPeriod runs up to now.
type TrafficPeriod struct {
	Since time.Time
	Step  time.Duration
}

// ProviderOrder is a command for one provider or domain.
type ProviderOrder struct {
	Command policy.ProviderCommand
	Name    string
}

// SourceOrder is a command for one login, sender or client.
type SourceOrder struct {
	Command policy.SourceCommand
	Source  policy.Source
}

// CampaignOrder is a command for one campaign.
type CampaignOrder struct {
	Command policy.CampaignCommand
	Name    string
}
