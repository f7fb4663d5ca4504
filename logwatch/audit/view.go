package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"postweir/internal/complaint"
	"postweir/internal/maillog"
)

// view picks and words what the text and the page both show of a report. The page's
// template calls the exported methods.
type view struct{ *Report }

const (
	// shownProviders is how many of the busiest providers are shown. As many
	// again are added for having throttled.
	shownProviders = 12
	// shownEpisodes is how many of a provider's latest episodes are shown.
	shownEpisodes = 5
	shownExpiries = 5
)

func (v view) Headline() string {
	counts := map[Severity]int{}
	for _, f := range v.Findings {
		counts[f.Severity]++
	}
	var parts []string
	if v.ExitStatus() == 0 {
		parts = append(parts, "Nothing to fix")
	}
	for _, severity := range []Severity{Error, Warning, Note} {
		if n := counts[severity]; n > 0 {
			parts = append(parts, counted(n, string(severity), string(severity)+"s"))
		}
	}
	return strings.Join(parts, ", ")
}

// Scope says what was read, and what was not.
func (v view) Scope() []string {
	configuration := "No Postfix configuration was read, so no limit was checked: name one with --postfix-config."
	if v.PostfixDir != "" {
		configuration = "Configuration: " + v.PostfixDir
	}
	if len(v.Logs) == 0 {
		return []string{configuration, "No log was read, so nothing is proved from traffic."}
	}
	t := v.Totals
	logs := fmt.Sprintf("Log: %s; %s, %s unreadable", firstFew(v.Logs), counted(t.Lines, "line", "lines"), number(t.Unparsed))
	if t.Foreign > 0 {
		logs += ", " + number(t.Foreign) + " from other programs"
	}
	if t.Outside > 0 {
		logs += ", " + number(t.Outside) + " outside the period"
	}
	if v.From.IsZero() {
		return []string{configuration, logs}
	}
	return []string{configuration, logs, "Period: " + v.period() + v.From.Format(" -07:00")}
}

// period writes the first and last time of the logs, naming a day once.
func (v view) period() string {
	start, end := v.From.Format(time.DateTime), v.To.In(v.From.Location()).Format(time.DateTime)
	if start == end {
		return start
	}
	return start + " to " + strings.TrimPrefix(end, v.From.Format(time.DateOnly+" "))
}

func (v view) EpisodeText(e Episode) string {
	what := string(e.Class)
	if e.Dimension != "" && e.Dimension != maillog.Rate {
		what += " (" + string(e.Dimension) + ")"
	}
	return fmt.Sprintf("%s, %s: %s", what, counted(e.Replies, "reply", "replies"), v.episodeCourse(e))
}

// episodeSentence is for a finding, which names only the worst of a provider's episodes.
func (v view) episodeSentence(e Episode, episodes int) string {
	switch {
	case e.Start.IsZero():
		return ""
	case episodes > 1:
		return " The worst episode " + v.episodeCourse(e) + "."
	}
	return " It " + v.episodeCourse(e) + "."
}

// episodeCourse says when an episode began and ended, and how fast mail was going then.
func (v view) episodeCourse(e Episode) string {
	if e.Start.IsZero() {
		return "time unknown"
	}
	began := fmt.Sprintf("began %s with mail going at %s a minute", v.clock(e.Start, time.Time{}), number(e.RatePerMinute))
	switch {
	case v.hasEnded(e):
		return fmt.Sprintf("%s, and ended %s at %s a minute", began, v.clock(e.End, e.Start), number(e.EndRatePerMinute))
	case e.Resumed.IsZero():
		return fmt.Sprintf("%s; no mail was accepted after the last refusal (%s)", began, v.clock(e.End, e.Start))
	}
	return fmt.Sprintf("%s, and was still going on at the end of the log, at %s a minute", began, number(e.EndRatePerMinute))
}

// hasEnded needs accepted mail and a quiet minute, since a provider that
// throttles takes some mail between its refusals.
func (v view) hasEnded(e Episode) bool {
	return !e.Resumed.IsZero() && v.To.Sub(e.End) >= time.Minute
}

// clock writes a time on the log's own clock, without its day if that is the day of another.
func (v view) clock(t, other time.Time) string {
	t, other = t.In(v.From.Location()), other.In(v.From.Location())
	if t.Format(time.DateOnly) == other.Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("Jan 2 15:04:05")
}

func (v view) ExpiryText(x Expiry) string {
	text := fmt.Sprintf("%s from <%s>", x.QueueID, x.Sender)
	if !x.Time.IsZero() {
		text = v.clock(x.Time, time.Time{}) + " " + text
	}
	if x.Recipient != "" {
		text += " to <" + string(x.Recipient) + ">"
	}
	if x.Forced {
		text += ", expired early"
	}
	if x.Reason != "" {
		text += ": " + x.Reason
	}
	return text
}

func (v view) ExpiryHeading() string {
	heading := "Expired: " + counted(v.Totals.Expired+v.Totals.ForceExpired, "message", "messages")
	if v.Totals.Expired+v.Totals.ForceExpired > shownExpiries {
		heading += fmt.Sprintf(", the last %d shown", shownExpiries)
	}
	return heading
}

func (v view) LatestExpiries() []Expiry { return v.Expiries[max(len(v.Expiries)-shownExpiries, 0):] }

// ShownCauses picks the most frequent causes, and sums up the rest in one more.
func (v view) ShownCauses() []Cause {
	const most = 10
	if len(v.Causes) <= most {
		return v.Causes
	}
	rest := Cause{Reason: "other causes, which --format json lists"}
	for _, c := range v.Causes[most:] {
		rest.Deferred, rest.Bounced, rest.Expired = rest.Deferred+c.Deferred, rest.Bounced+c.Bounced, rest.Expired+c.Expired
	}
	return append(slices.Clone(v.Causes[:most]), rest)
}

func (p *ProviderTraffic) latestEpisodes() (latest []Episode, earlier int) {
	latest = p.Episodes[max(len(p.Episodes)-shownEpisodes, 0):]
	return latest, p.EpisodeCount - len(latest)
}

// shown picks the providers worth a row, and sums up the rest in one more.
func (v view) shown() []ProviderTraffic {
	shown := slices.Clone(v.Providers[:min(len(v.Providers), shownProviders)])
	var rest ProviderTraffic
	var complaints complaint.Count
	for _, p := range v.Providers[len(shown):] {
		if (p.listed || p.throttled() >= maillog.SeriousReplies) && len(shown) < 2*shownProviders {
			shown = append(shown, p)
			continue
		}
		rest.merge(&p)
		complaints.Complaints += v.feed.Provider(p.Name).Complaints
		complaints.Sent += v.feed.Provider(p.Name).Sent
	}
	if len(shown) < len(v.Providers) {
		rest.Name = otherDomains
		if i := slices.IndexFunc(shown, func(p ProviderTraffic) bool { return p.Name == otherDomains }); i >= 0 {
			rest.merge(&shown[i])
			shown = slices.Delete(shown, i, i+1)
		}
		rest.Rates = ratesOf(v.feed, rest.Counts, complaints)
		shown = append(shown, rest)
	}
	return shown
}

var providerColumns = []string{"Provider", "Sent", "Deferred", "Bounced", "Throttled", "Deferrals", "Complaints", "Peak/min", "Median delay", "95% within"}

func (p *ProviderTraffic) cells() []string {
	peak, median, p95 := "-", "-", "-"
	if p.PeakPerMinute > 0 {
		peak = number(p.PeakPerMinute)
	}
	if p.Sent > 0 && p.Name != otherDomains {
		median, p95 = seconds(p.Delay.Median), seconds(p.Delay.P95)
	}
	return []string{
		string(p.Name), number(p.Sent), number(p.Deferred), number(p.Bounced), number(p.throttled()),
		percent(p.DeferralRate), p.complaintText, peak, median, p95,
	}
}

func (v view) WhatIfText() string {
	w := v.WhatIf
	switch {
	case w == nil:
		return "To see what a cap per person would save, add --what-if 5/1h."
	case w.Of == 0:
		return fmt.Sprintf("There is no dated delivery to replay against a cap of %s.", w.Cap)
	case w.OverCap == 0:
		return fmt.Sprintf("A cap of %s would have changed nothing: nobody went over it.", w.Cap)
	}
	return fmt.Sprintf("A cap of %s on all mail would have put %s for %s into %s, saving %s of %s (%s).",
		w.Cap, counted(w.OverCap, "message", "messages"), counted(w.People, "person", "people"),
		counted(w.Digests, "digest", "digests"), number(w.Saved), counted(w.Of, "delivery", "deliveries"), percent(share(w.Saved, w.Of)))
}

const approximateText = "There were too many recipients to follow them all, so these figures are lower bounds."

// quoteLead introduces the reply that ends a finding's message.
const quoteLead = " Postfix logged: "

// cutQuote splits a finding's message from the quoted reply, which reads better on its own line.
func cutQuote(f Finding) (message, reply string) {
	message, reply, _ = strings.Cut(f.Message, quoteLead)
	return message, reply
}
