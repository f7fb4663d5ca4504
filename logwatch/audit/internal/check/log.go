package check

import (
	"regexp"
	"strings"
	"time"

	"postweir/internal/maillog"
	"postweir/internal/postfix"
)

// maxWarnings bounds how many different warnings are kept from a log.
const maxWarnings = 500

// logFacts is what the log says about the configuration, and about how mail arrives.
type logFacts struct {
	bySMTP, bySendmail, logins int
	// arrivals counts the mail that came by SMTP, and refusals what messageRateLimit turned away.
	arrivals peak
	refusals int
	// warnings holds each warning once, and lastRun the run of Postfix that last gave it.
	warnings []loggedWarning
	lastRun  map[loggedWarning]int
	// run counts starts and reloads.
	run int
	// version is that of the last start or reload.
	version postfix.Version
	// read is false if the audit has only files to go by.
	read bool
}

// unsupportedType is the text of a warning whose subject is a type of table.
const unsupportedType = "unsupported type"

type loggedWarning struct {
	code                Code
	file, subject, text string
}

func (l *logFacts) observe(e *maillog.Event) {
	l.read = true
	switch e.Kind {
	case maillog.Received:
		if e.Daemon == "pickup" {
			l.bySendmail++
		} else {
			l.bySMTP++
			l.arrivals.add(e.Time)
		}
		if e.Login != "" {
			l.logins++
		}
	case maillog.Started:
		l.run++
		_, version, _ := strings.Cut(e.Text, " version ")
		l.version = postfix.ParseVersion(version)
	case maillog.UnusedParameter:
		l.note(loggedWarning{code: unusedParameter, file: e.File, subject: e.Parameter})
	case maillog.ParameterWarning:
		l.note(loggedWarning{parameterWarning, e.File, e.Parameter, e.Text})
	case maillog.Other:
		l.observeWarning(e)
	}
}

var (
	staleWarning   = regexp.MustCompile(`^warning: database (\S+) is older than source file (\S+)$`)
	missingWarning = regexp.MustCompile(`^warning: (\w+:/\S+) is unavailable\. open `)
	typeWarning    = regexp.MustCompile(`^warning: (\w+):\S* is unavailable\. unsupported dictionary type`)
)

func (l *logFacts) observeWarning(e *maillog.Event) {
	routes := e.Daemon == "qmgr" || e.Daemon == "trivial-rewrite"
	if rest, found := strings.CutPrefix(e.Text, "warning: connect to transport private/"); found && routes {
		l.note(loggedWarning{code: missingTransport, subject: postfix.TransportOf(rest)})
	} else if text, found := strings.CutPrefix(e.Text, "fatal: "); found && routes {
		l.note(loggedWarning{code: daemonFatal, subject: e.Daemon, text: text})
	} else if strings.HasPrefix(e.Text, "warning: Message delivery request rate limit exceeded") {
		l.refusals++
	} else if match := typeWarning.FindStringSubmatch(e.Text); match != nil && e.Daemon != "" {
		l.note(loggedWarning{code: tableMissing, subject: match[1], text: unsupportedType})
	} else if !routes {
		return
	} else if match := staleWarning.FindStringSubmatch(e.Text); match != nil {
		l.note(loggedWarning{code: tableStale, file: match[2], subject: match[1]})
	} else if match := missingWarning.FindStringSubmatch(e.Text); match != nil {
		l.note(loggedWarning{code: tableMissing, subject: match[1]})
	}
}

func (l *logFacts) note(k loggedWarning) {
	run, seen := l.lastRun[k]
	if seen && run == l.run || !seen && len(l.warnings) >= maxWarnings || len(k.file)+len(k.subject)+len(k.text) > maxText {
		return
	}
	// Assigning to a map replaces its key too, so the copy is needed each time.
	k = loggedWarning{k.code, strings.Clone(k.file), strings.Clone(k.subject), strings.Clone(k.text)}
	l.lastRun[k] = l.run
	if !seen {
		l.warnings = append(l.warnings, k)
	}
}

// peak is the most events in one period, where a period starts with an event, as anvil's does.
type peak struct {
	period      time.Duration
	start       time.Time
	count, most int
}

func (p *peak) add(at time.Time) {
	if at.IsZero() {
		return
	}
	if since := at.Sub(p.start); since >= p.period || since < 0 {
		p.start, p.count = at, 0
	}
	p.count++
	p.most = max(p.most, p.count)
}
