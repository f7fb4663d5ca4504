// Package audit tells a postmaster whether their throttling does anything. It
// checks Postfix's configuration, sets it against the traffic in the logs, and
// writes the result as text, JSON or one HTML page.
//
// It changes nothing and needs neither DNS nor the daemon. Run fails if something
// that it was told to read cannot be read, or if the logs hold no line of
// Postfix's. What it only looked for, and what it could not check, becomes a
// finding, so that silence never passes for health.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/limit"
	"postweir/internal/maillog"
	"postweir/internal/provider"
	"postweir/internal/route"
	"postweir/logwatch"
	"postweir/logwatch/audit/internal/check"
)

// Options says what to audit. With neither PostfixDir nor Logs it is this host.
type Options struct {
	PostfixDir string
	// Logs are paths in any order, "-" for Stdin, or "journal".
	Logs  []string
	Stdin io.Reader
	// Since and Until bound the period, unless they are zero.
	Since, Until time.Time
	// WhatIf, unless zero, is a cap per recipient to replay the logs against.
	WhatIf limit.Limit
	// Own is postweir's configuration. Without a File it is only the defaults,
	// and neither postweir's wiring nor its limits are checked against it.
	Own *config.Config
	// Rules is a file of reply rules to use instead of the one that Own names.
	Rules string
	// Complaints, if set, is asked about the period that the logs turn out to
	// cover. The zero Summary means that there is no feed.
	Complaints func(from, to time.Time) complaint.Summary
	// Progress, if set, is told the bytes read so far. The total is -1 if unknown.
	Progress func(done, total int64)
}

// auditor holds one run's state.
type auditor struct {
	Options
	report    Report
	checks    *check.Checker
	providers *providerLogs
	inboxes   inboxes
	causes    causes
	expiries  *expiries
}

// Run audits.
func Run(ctx context.Context, o Options) (*Report, error) {
	thisHost := o.PostfixDir == "" && len(o.Logs) == 0
	if thisHost {
		o.PostfixDir = o.Own.Postfix.ConfigDir
	}
	classifier, err := logwatch.NewClassifier(cmp.Or(o.Rules, o.Own.Postfix.ReplyRules))
	if err != nil {
		return nil, err
	}
	a, err := newAuditor(o)
	if err != nil {
		if thisHost {
			err = fmt.Errorf("%w (to audit copied files, name them: postweir audit --postfix-config DIR LOG...)", err)
		}
		return nil, err
	}
	if thisHost {
		err = a.readHost(ctx, classifier)
	} else if len(a.Logs) > 0 {
		err = a.read(ctx, classifier)
	}
	if err != nil {
		return nil, err
	}
	a.checks.OnDefaults, a.checks.ReadsJournal = thisHost && o.Own.File == "", slices.Contains(a.Logs, config.LogJournal)
	a.conclude(ctx)
	return &a.report, nil
}

func newAuditor(o Options) (*auditor, error) {
	installed := o.Own
	if installed.File == "" {
		installed = nil
	}
	checks, err := check.New(o.PostfixDir, installed)
	if err != nil {
		return nil, err
	}
	directory := provider.NewDirectory(o.Own.Providers.All(), checks.Routes().Relayhosts()...)
	a := &auditor{Options: o, checks: checks, providers: newProviderLogs(directory), causes: causes{}, expiries: newExpiries()}
	a.inboxes.people.limit = maxPeople
	if o.WhatIf.Count > 0 {
		a.inboxes.whatIf = &capReplay{WhatIf: WhatIf{Cap: o.WhatIf}, digestAfter: o.Own.Digest.After}
	}
	// Scripts get empty lists, never null.
	a.report = Report{PostfixDir: o.PostfixDir, Findings: []Finding{}, Limits: []LimitProof{}, Logs: []string{}}
	return a, nil
}

// readHost reads the log that it finds. The configuration is worth a report
// without one.
func (a *auditor) readHost(ctx context.Context, classifier *logwatch.Classifier) (err error) {
	a.Logs, err = logwatch.HostLogs(a.Own.Postfix)
	if err == nil {
		err = a.read(ctx, classifier)
	}
	if err != nil && a.report.Totals.attempts() == 0 {
		a.report.find(codeLogNotRead, Note, "The traffic was not checked: "+err.Error()+".",
			"Run the audit as a user who can read the mail log, or name it: postweir audit --postfix-config "+a.PostfixDir+" LOG")
		return ctx.Err()
	}
	return err
}

func (a *auditor) read(ctx context.Context, classifier *logwatch.Classifier) error {
	tallies, err := logwatch.Batch{
		Logs: a.Logs, Stdin: a.Stdin, Since: a.Since, Until: a.Until,
		Providers: a.providers.directory, Routes: a.checks.Routes(), Classify: classifier.Classify, Wants: a.checks.Wants, Progress: a.Progress,
	}.Read(ctx, a.observe)
	if err != nil {
		return err
	}
	return a.report.addLogs(tallies)
}

func (a *auditor) observe(e *maillog.Event) {
	a.checks.Observe(e)
	switch e.Kind {
	case maillog.HostReply:
		a.providers.hostReply(e)
	case maillog.Expired:
		a.expiries.expired(e)
	case maillog.Delivery:
		a.observeDelivery(e)
	}
}

func (a *auditor) observeDelivery(e *maillog.Event) {
	switch {
	case e.Relay.Host == "local" && strings.HasPrefix(e.Reply, "forwarded as "):
		a.report.Totals.Forwarded++
		return
	case e.ToFilter && e.Status == maillog.Sent:
		a.report.Totals.Filtered++
		return
	case e.Reply == forcedExpiry:
		a.expiries.deferred(e, nil)
		return
	}
	// What only looks like a filter is listed as local mail, and as nobody's message.
	filter := e.ToFilter || a.PostfixDir == "" && route.IsUsualFilter(e.Relay)
	name := e.Provider
	if filter || name == "" || isLocal(e) {
		name = localMail
	}
	a.report.Totals.add(countOf(e.Status))
	listed := a.providers.delivery(e, name)
	if e.Status != maillog.Sent {
		cause := a.causes.add(e, name, listed)
		if e.Status == maillog.Deferred {
			a.expiries.deferred(e, cause)
		}
	} else if !filter {
		a.inboxes.delivered(a.Own.Person(e.Recipient), e)
	}
}

func (a *auditor) conclude(ctx context.Context) {
	r := &a.report
	r.Providers, r.zone = a.providers.finish(), a.providers.zone
	r.Causes, r.Expiries = a.causes.sorted(), a.expiries.latest
	r.Totals.Expired, r.Totals.ForceExpired = a.expiries.aged, a.expiries.forced
	if a.inboxes.whatIf != nil {
		r.WhatIf = a.inboxes.whatIf.finish()
	}
	r.Recipients, r.Approximate = a.inboxes.top(), !a.inboxes.people.exact()
	if a.Complaints != nil && !r.From.IsZero() {
		r.feed = a.Complaints(r.From, r.To)
	}

	findings, proofs := a.checks.Conclude(ctx)
	r.Findings, r.Limits = slices.Insert(r.Findings, 0, findings...), append(r.Limits, proofs...)
	r.findThrottling()
	r.findFailures()
	r.findExpiries()
	r.compareRates()
	slices.SortStableFunc(r.Findings, func(x, y Finding) int { return cmp.Compare(y.Severity.Rank(), x.Severity.Rank()) })
}
