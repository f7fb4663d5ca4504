package audit

import (
	"time"

	"postweir/internal/complaint"
	"postweir/internal/email"
	"postweir/logwatch/audit/internal/check"
)

// Report is the result of an audit.
type Report struct {
	Totals Totals `json:"totals"`
	// Findings has the worst first.
	Findings []Finding    `json:"findings"`
	Limits   []LimitProof `json:"limits"`
	// Providers has the busiest first. Its counts add up to the totals.
	Providers []ProviderTraffic `json:"providers"`
	// Causes tells why mail was deferred or bounced, the most frequent first.
	Causes []Cause `json:"causes"`
	// Expiries holds the latest messages that expired.
	Expiries []Expiry `json:"expiries"`
	Rates
	Conclusion string             `json:"conclusion,omitempty"`
	Recipients []RecipientTraffic `json:"recipients"`
	// Approximate is set if there were too many recipients to count them all.
	// Their counts, and the what-if, are then lower bounds.
	Approximate bool    `json:"recipients_approximate"`
	WhatIf      *WhatIf `json:"what_if,omitempty"`

	PostfixDir string    `json:"postfix_config,omitempty"`
	Logs       []string  `json:"logs"`
	From       time.Time `json:"from,omitzero"`
	To         time.Time `json:"to,omitzero"`
	// Unparsed holds the first unreadable lines of each log.
	Unparsed []UnparsedLine `json:"unparsed_lines,omitempty"`

	// zone is the offset from UTC by which the timelines are kept.
	zone int64
	feed complaint.Summary
}

// Totals counts lines and delivery attempts.
type Totals struct {
	Lines    int `json:"lines"`
	Unparsed int `json:"unparsed"`
	// Foreign lines are other programs', and Outside ones out of the period.
	Foreign int `json:"other_programs"`
	Outside int `json:"outside_period"`
	Counts
	// Forwarded is mail that local(8) passed on under a new id. It is counted
	// as sent when that copy is.
	Forwarded int `json:"forwarded"`
	// Filtered is mail that a content filter took. It is counted as sent when it leaves.
	Filtered int `json:"filtered"`
	// Expired counts the messages that Postfix gave up on, and ForceExpired those
	// that postweir or an operator did.
	Expired      int `json:"expired"`
	ForceExpired int `json:"force_expired"`
}

// UnparsedLine is the start of a line that could not be read.
type UnparsedLine struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// ExitStatus is 0 for notes at worst, 1 for warnings and 2 for errors.
func (r *Report) ExitStatus() int {
	if len(r.Findings) == 0 {
		return 0
	}
	return r.Findings[0].Severity.Rank()
}

// outbound counts the attempts that were not for the site's own mailboxes.
func (r *Report) outbound() (counts Counts) {
	for i := range r.Providers {
		if r.Providers[i].Name != localMail {
			counts.add(r.Providers[i].Counts)
		}
	}
	return counts
}

func (r *Report) find(code check.Code, severity Severity, message, fix string) {
	r.findAt("", 0, code, severity, message, fix)
}

func (r *Report) findAt(file string, line int, code check.Code, severity Severity, message, fix string) {
	r.Findings = append(r.Findings, Finding{
		Code: code, Severity: severity, File: email.Printable(file), Line: line, Message: email.Printable(message), Fix: email.Printable(fix),
	})
}

type (
	// Finding is one thing to fix or to know.
	Finding = check.Finding
	// Severity is how much a finding matters.
	Severity = check.Severity
	// LimitProof sets one configured limit against the traffic in the log.
	LimitProof = check.LimitProof
)

// The severities.
const (
	Note    = check.Note
	Warning = check.Warning
	Error   = check.Error
)

// The outcomes of a LimitProof.
const (
	Working    = check.Working
	NotWorking = check.NotWorking
	TooLittle  = check.TooLittle
)
