// Package loggen writes made-up Postfix logs for tests and benchmarks: a site
// that sends notifications to the large providers and a long tail of domains,
// with a busy afternoon in which some providers throttle it.
//
// The same Site always gives the same log. The only failure is the writer's.
package loggen

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// Site describes a log. Every field but Lines has a default.
type Site struct {
	// Lines is its least length: the last message is written whole.
	Lines int
	Start time.Time
	Span  time.Duration
	// People and Domains bound the distinct recipients and small domains.
	People, Domains int
}

// Truth is what a log holds, for a reader to be checked against.
type Truth struct {
	Lines, Sent, Deferred, Bounced int
	// Throttled counts the replies that refuse mail for its rate or its source.
	Throttled int
}

type mailbox struct {
	domain, mx string
	// throttle is the reply in the busy hours. It takes a session's name.
	throttle string
}

// mailboxes lists a provider once for each tenth of the recipients that it has.
var (
	google = mailbox{"gmail.com", "gmail-smtp-in.l.google.com[2001:db8::1b]",
		"421-4.7.28 Gmail has detected an unusual rate of mail from your IP address. Mail has been temporarily rate limited. " +
			"421 4.7.28 https://support.google.com/mail/?p=UnsolicitedRateLimitError %s - gsmtp"}
	microsoft = mailbox{"outlook.com", "outlook-com.olc.protection.outlook.com[198.51.100.33]",
		"451 4.7.652 The mail server [192.0.2.25] has exceeded the maximum number of connections. (S3115) [%s.prod.outlook.com]"}
	yahoo = mailbox{"yahoo.com", "mta6.am0.yahoodns.net[198.51.100.73]",
		"421 4.7.0 [TSS04] Messages from 192.0.2.25 temporarily deferred due to unexpected volume or user complaints%.0s"}
	apple     = mailbox{"icloud.com", "mx01.mail.icloud.com[198.51.100.17]", ""}
	mailboxes = []mailbox{google, google, google, google, microsoft, microsoft, yahoo, apple, {}, {}}
)

type writer struct {
	Site
	Truth
	out    *bufio.Writer
	random *rand.Rand
	stamp  string
}

// Write writes the log.
func (s Site) Write(out io.Writer) (Truth, error) {
	if s.Start.IsZero() {
		s.Start = time.Date(2026, 3, 4, 0, 0, 0, 0, time.UTC)
	}
	s.Span = cmp.Or(s.Span, 24*time.Hour)
	s.People, s.Domains = cmp.Or(s.People, 50_000), cmp.Or(s.Domains, 3_000)
	w := writer{Site: s, out: bufio.NewWriterSize(out, 64<<10), random: rand.New(rand.NewPCG(0, 0))}
	for n := 0; w.Truth.Lines < s.Lines; n++ {
		// The middle 30% of the mail goes out in a tenth of the time.
		done := float64(w.Truth.Lines) / float64(s.Lines)
		busy := min(max(done-0.45, 0), 0.3)
		elapsed := busy/3 + (done-busy)*9/7
		w.stamp = s.Start.Add(time.Duration(elapsed * float64(s.Span))).Format(time.Stamp)
		w.message(n, busy > 0.03 && busy < 0.3)
	}
	return w.Truth, w.out.Flush()
}

func (w *writer) log(daemon string, pid int, format string, args ...any) {
	w.Truth.Lines++
	fmt.Fprintf(w.out, "%s mx1 postfix/%s[%d]: ", w.stamp, daemon, pid)
	fmt.Fprintf(w.out, format, args...)
	_ = w.out.WriteByte('\n') // Flush reports the first error
}

func (w *writer) message(n int, busy bool) {
	id, pid := fmt.Sprintf("%05X%06X", w.random.IntN(1_000_000), n), 2000+n%40
	if n%25 == 0 {
		w.log("smtpd", pid, "NOQUEUE: reject: RCPT from unknown[203.0.113.%d]: 554 5.7.1 <x@example.net>: Relay access denied; "+
			"from=<a@example.com> to=<x@example.net> proto=ESMTP helo=<pc>", n%250)
	}
	if n%3 == 0 {
		w.log("smtpd", pid, "connect from app.example.org[192.0.2.10]")
	}
	w.log("smtpd", pid, "%s: client=app.example.org[192.0.2.10]", id)
	w.log("cleanup", pid+100, "%s: message-id=<%016x@app.example.org>", id, w.random.Uint64())
	if n%3 == 2 {
		w.log("smtpd", pid, "disconnect from app.example.org[192.0.2.10] ehlo=1 mail=3 rcpt=3 data=3 quit=1 commands=11")
	}

	// A few people get far more than their share.
	person := w.random.IntN(w.People)
	if w.random.IntN(10) == 0 {
		person = w.random.IntN(1 + w.random.IntN(min(w.People, 200)))
	}
	box := mailboxes[person%len(mailboxes)]
	if box.domain == "" {
		box.domain = fmt.Sprintf("firm%d.example", person/len(mailboxes)%w.Domains)
		box.mx = "mx." + box.domain + "[203.0.113.9]"
	}
	for retry := 0; ; retry++ {
		w.log("qmgr", 900, "%s: from=<notify@example.org>, size=%d, nrcpt=1 (queue active)", id, 2000+n%9000)
		if w.attempt(id, pid+200, fmt.Sprintf("user%d@%s", person, box.domain), box, busy, retry) {
			break
		}
	}
	w.log("qmgr", 900, "%s: removed", id)
}

// attempt logs one delivery and reports whether it was the last.
func (w *writer) attempt(id string, pid int, to string, box mailbox, busy bool, retry int) bool {
	session := fmt.Sprintf("d%012x-%08xsi%d", w.random.Uint64()>>16, w.random.Uint32(), w.random.IntN(1e7))
	said := func(reply string) string {
		return "host " + box.mx + " said: " + reply + " (in reply to RCPT TO command)"
	}
	dsn, status, reply := "2.0.0", "sent", "250 2.0.0 OK "+session
	switch chance := w.random.IntN(100); {
	case busy && box.throttle != "" && chance < 25:
		dsn, status, reply = "4.7.0", "deferred", said(fmt.Sprintf(box.throttle, session))
		w.Deferred++
		w.Throttled++
	case chance == 99:
		dsn, status, reply = "5.1.1", "bounced", said("550 5.1.1 <"+to+">: Recipient address rejected: User unknown")
		w.Bounced++
	case chance > 88 && box.throttle == "":
		dsn, status, reply = "4.2.0", "deferred", said("450 4.2.0 <"+to+">: Recipient address rejected: Greylisted")
		w.Deferred++
	default:
		w.Sent++
	}
	sending := 0.2 + w.random.ExpFloat64()
	w.log("smtp", pid, "%s: to=<%s>, relay=%s:25, delay=%.2f, delays=%d/0/0/%.2f, dsn=%s, status=%s (%s)",
		id, to, box.mx, float64(300*retry)+sending, 300*retry, sending, dsn, status, reply)
	return status != "deferred"
}
