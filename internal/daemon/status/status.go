// Package status gathers what the running daemon is doing into one report. What
// cannot be read becomes a warning in the report.
package status

import (
	"fmt"
	"time"

	"postweir/digest"
	"postweir/internal/alert"
	"postweir/internal/cluster"
	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/daemon/parts"
	"postweir/internal/event"
	"postweir/logwatch"
	"postweir/milter"
	"postweir/policy"
)

// Report is the output of `postweir status --json`.
type Report struct {
	Version    string    `json:"version"`
	Mode       string    `json:"mode"`
	Started    time.Time `json:"started"`
	ConfigFile string    `json:"config_file"`
	// The sending side: ceiling, providers, held mail and the policy hook.
	policy.Status
	PolicyListen config.Endpoint `json:"policy_listen"`
	MilterListen config.Endpoint `json:"milter_listen"`
	Milter       milter.Status   `json:"milter"`
	Spool        digest.Status   `json:"spool"`
	// Log is null if none is followed.
	Log *logwatch.WatchStatus `json:"log"`
	// Redis is null on a host that shares nothing.
	Redis *cluster.Status `json:"redis"`
	// Recipients counts what happened since the start, and WouldHave what observe mode let pass.
	Recipients map[event.Action]int64 `json:"recipients"`
	WouldHave  map[event.Action]int64 `json:"would_have"`
	// Complaints covers the same days as the providers' counts.
	Complaints complaint.Summary `json:"complaints"`
	// LogLinesDropped counts the daemon's own log lines that standard error did not take.
	LogLinesDropped int64         `json:"log_lines_dropped"`
	Alerts          []alert.Alert `json:"alerts"`
	Warnings        []string      `json:"warnings"`
}

// Conclusion weighs the complaints and the deferrals in one sentence.
func (s Report) Conclusion() string {
	var deferrals []complaint.Deferrals
	for _, p := range s.Providers {
		deferrals = append(deferrals, complaint.Deferrals{
			Provider: p.Name, Deferred: int(p.Deferred), Attempts: int(p.Sent + p.Deferred + p.Bounced), TooFast: int(p.TooFast),
		})
	}
	return s.Complaints.ConclusionWith(deferrals)
}

// Full is the whole report.
func Full(p *parts.Parts) Report {
	s := FromMemory(p)
	s.Redis, s.Warnings = p.Sharing(), warningsOf(s)
	if p.HistoryProblem != nil {
		s.Warnings = append(s.Warnings, "the history is kept only in memory, and forget does not reach its file: "+p.HistoryProblem.Error())
	}
	var err error
	s.Complaints, err = p.Complaints.Summary(p.Started, time.Time{})
	if err != nil {
		s.Warnings = append(s.Warnings, "complaints cannot be read: "+err.Error())
	}
	return s
}

// FromMemory is the part of the report that needs no disk, which the metrics show too.
func FromMemory(p *parts.Parts) Report {
	cfg := p.Config()
	s := Report{
		Version: p.Version, Mode: Mode(cfg), Started: p.Started, ConfigFile: cfg.File,
		Status: p.Engine.Status(), PolicyListen: cfg.Policy.Listen, MilterListen: cfg.Milter.Listen,
		Milter: p.Milter.Status(), Spool: p.Mailer.Status(), Alerts: append([]alert.Alert{}, p.Alerts.Active()...),
		Recipients: map[event.Action]int64{}, WouldHave: map[event.Action]int64{}, LogLinesDropped: p.Output.Dropped(),
	}
	if p.Watcher != nil {
		s.Log = new(p.Watcher.Status())
	}
	for _, action := range event.Actions {
		s.Recipients[action] = 0
	}
	for tally, n := range p.Log.Counts() {
		if tally.Observed && tally.Action != event.Passed {
			s.WouldHave[tally.Action] += n
		} else {
			s.Recipients[tally.Action] += n
		}
	}
	return s
}

// warningsOf finds the signs that postweir is running but not protecting anyone.
func warningsOf(s Report) []string {
	warnings := []string{}
	warnIf := func(condition bool, format string, args ...any) {
		if condition {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	var attempts int64
	for _, p := range s.Providers {
		attempts += p.Sent + p.Deferred
	}
	milterCalls := s.Milter.SMTP + s.Milter.Sendmail
	// After a restart, mail that waited is delivered without a call of the milter.
	waited := s.Recipients[event.Released] + s.Recipients[event.Expired]
	warnIf(s.MilterListen != "" && milterCalls == 0 && attempts > waited,
		"Postfix is delivering mail but has not called the milter, so nothing is capped: run postweir setup")
	warnIf(s.PolicyListen != "" && s.HookCalls == 0 && s.Milter.SMTP > 0,
		"Postfix has called the milter but not the policy hook, so a session that loses its milter has no limits: run postweir audit")
	warnIf(s.Milter.Trusted > 0 && s.Milter.Capped == 0,
		"no mail has matched any cap yet (%d trusted messages): label notifications as low priority, by header, rule or preset", s.Milter.Trusted)
	warnIf(s.UntrustedOutbound > 0,
		"an untrusted client is relaying (%d outside recipients), and its mail has no labels or caps: if it is yours, add it to trusted_networks",
		s.UntrustedOutbound)
	warnIf(s.OverflowWhy != "", "mail over a limit is deferred with 4xx, not held: %s", s.OverflowWhy)
	warnIf(s.Queue.Problem != "", "held mail cannot be released: %s", s.Queue.Problem)
	warnIf(s.Queue.Paused, "releasing is paused: postweir queue resume")
	warnIf(s.Queue.InDoubt > 0, "%d held messages may have been held by someone else too, and stay: postweir queue list --in-doubt", s.Queue.InDoubt)
	warnIf(s.Frozen > 0, "frozen sources: %d. Their mail is refused or kept on hold: postweir source list", s.Frozen)
	warnIf(s.PausedCampaigns > 0, "paused campaigns: %d. Their mail is kept on hold: postweir campaign list", s.PausedCampaigns)
	warnIf(s.Queue.OverQuota > 0, "messages from sendmail that came over a quota and are kept on hold: %d. "+
		"See postweir queue list --client 127.0.0.1, then release or delete them", s.Queue.OverQuota)
	warnIf(s.Spool.Parked > 0, "%d spooled items are parked: postweir digest list", s.Spool.Parked)
	warnIf(s.LogLinesDropped > 0, "%d of postweir's log lines were dropped, since standard error did not take them: is journald stalled?", s.LogLinesDropped)
	if s.Log != nil {
		warnIf(s.Log.Problem != "", "the mail log cannot be read: %s", s.Log.Problem)
	}
	return warnings
}

// Mode is "observe" or "enforce".
func Mode(cfg *config.Config) string {
	if cfg.Observe {
		return "observe"
	}
	return "enforce"
}
