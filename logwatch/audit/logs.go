package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/logwatch"
	"postweir/logwatch/audit/internal/check"
)

// The codes of findings about the logs themselves.
const (
	codeLogNotRead    check.Code = "log-not-read"
	codeNotPostfixLog check.Code = "not-a-postfix-log"
	codeUnparsedLines check.Code = "unparsed-lines"
	codeLogsOverlap   check.Code = "logs-overlap"
	codeUndatedLog    check.Code = "undated-log"
	codeEmptyPeriod   check.Code = "empty-period"
)

// addLogs notes what was read. It fails if that was nothing of Postfix's.
func (r *Report) addLogs(tallies []logwatch.Tally) error {
	if !slices.ContainsFunc(tallies, func(t logwatch.Tally) bool { return t.Postfix > 0 }) {
		return noPostfixLine(tallies)
	}
	var deliveriesEnd time.Time
	for i, t := range tallies {
		r.Logs = append(r.Logs, email.Printable(t.Log))
		r.Totals.Lines += t.Lines
		r.Totals.Unparsed += t.Unreadable
		r.Totals.Foreign += t.Foreign
		r.Totals.Outside += t.Outside
		for _, sample := range t.Samples {
			r.Unparsed = append(r.Unparsed, UnparsedLine{r.Logs[i], sample.Line, email.Printable(sample.Text)})
		}
		r.judgeLog(t, deliveriesEnd)
		if t.Deliveries > 0 && t.Last.After(deliveriesEnd) {
			deliveriesEnd = t.Last
		}
		if !t.First.IsZero() && (r.From.IsZero() || t.First.Before(r.From)) {
			r.From = t.First
		}
		if t.Last.After(r.To) {
			r.To = t.Last
		}
	}
	if !slices.ContainsFunc(tallies, func(t logwatch.Tally) bool { return t.Postfix > t.Outside }) {
		r.find(codeEmptyPeriod, Warning, "The traffic was not checked: every line of Postfix's is outside the period asked for.",
			"Widen --since and --until. A date without a year is taken from the file's own date.")
	}
	return nil
}

func noPostfixLine(tallies []logwatch.Tally) error {
	var names []string
	lines := 0
	for _, t := range tallies {
		names, lines = append(names, t.Log), lines+t.Lines
	}
	return fmt.Errorf("no Postfix log line in %s (%s read)", strings.Join(names, ", "), counted(lines, "line", "lines"))
}

// judgeLog reports what makes one log's figures less than they seem. The
// earlier logs that hold deliveries reach up to deliveriesEnd.
func (r *Report) judgeLog(t logwatch.Tally, deliveriesEnd time.Time) {
	switch {
	case t.CopyOf != "":
		r.findAt(t.Log, 0, codeLogsOverlap, Note, "This file was left out, because syslog writes its lines to "+t.CopyOf+" too.", "Nothing.")
	case t.Postfix == 0 && t.Foreign+t.Unreadable > 0:
		r.findAt(t.Log, 0, codeNotPostfixLog, Note, "This file has no Postfix log line in it, so it adds nothing to the report.",
			"Nothing, unless you meant another file.")
	case t.Unreadable > 0:
		severity := Note
		if t.Unreadable > t.Postfix {
			severity = Warning
		}
		r.findAt(t.Log, t.Samples[0].Line, codeUnparsedLines, severity,
			fmt.Sprintf("%s of %s could not be read, so the figures leave them out.", number(t.Unreadable), counted(t.Lines, "line", "lines")),
			"Look at the samples at the end of this report. If they are Postfix's, pass the log as Postfix wrote it.")
	}
	if t.Losses > 0 {
		r.findAt(t.Log, t.LastLoss.Line, check.LogDropsLines, Warning,
			fmt.Sprintf("The logger said %s that it dropped lines, so these counts may be too low, and postweir may have missed replies. The last: %s",
				counted(t.Losses, "time", "times"), t.LastLoss.Text),
			`Switch its rate limit off (Ratelimit.Interval="0" in rsyslog, RateLimitBurst=0 in journald.conf), or have Postfix write its own log with maillog_file.`)
	}
	if t.Postfix > t.Outside && t.First.IsZero() && r.Totals.attempts() > 0 {
		r.findAt(t.Log, 0, codeUndatedLog, Note, "These lines have no time that can be read, so rates, charts, --since, --until and --what-if do not cover them.",
			"Export the log with times, as with docker logs --timestamps or journalctl -o short-iso.")
	}
	if t.Deliveries > 0 && !t.First.IsZero() && deliveriesEnd.Sub(t.First) > time.Minute {
		r.findAt(t.Log, 0, codeLogsOverlap, Note, "This log starts before an earlier one ends. Lines that are in both count twice, and peak rates are those of one log at a time.",
			"Name each line once: mail.log without mail.info or syslog, and one host at a time.")
	}
}
