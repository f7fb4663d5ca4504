package audit

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/limit"
	"postweir/internal/loggen"
	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const (
	gmailMX   = "gmail-smtp-in.l.google.com[192.0.2.1]:25"
	tooFast   = "421 4.7.28 Your mail has been rate limited"
	blocklist = "554 5.7.1 Service unavailable; client host blocked using zen.spamhaus.org"
)

var logStart = time.Date(2026, 3, 4, 9, 0, 0, 0, time.UTC)

// script builds a log by hand.
type script struct {
	strings.Builder
	messages int
}

func (s *script) line(at time.Duration, daemon, format string, args ...any) {
	fmt.Fprintf(s, "%s mx1 postfix/%s[1]: %s\n", logStart.Add(at).Format(time.RFC3339Nano), daemon, fmt.Sprintf(format, args...))
}

func (s *script) attempt(at time.Duration, to, relay, status, reply string) {
	s.messages++
	s.line(at, "smtp", "A%05X: to=<%s>, relay=%s, delay=1, delays=0/0/0/1, dsn=4.0.0, status=%s (%s)", s.messages, to, relay, status, reply)
}

func (s *script) send(from, gap time.Duration, n int, to, relay string) {
	for i := range time.Duration(n) {
		s.attempt(from+i*gap, to, relay, "sent", "250 ok")
	}
}

func auditOf(t testing.TB, log string, o Options) *Report {
	t.Helper()
	if o.Own == nil {
		o.Own, _ = config.Parse("", nil)
	}
	if log != "" {
		o.Logs, o.Stdin = append(o.Logs, "-"), strings.NewReader(log)
	}
	report, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func trafficOf(r *Report, name provider.Name) (p ProviderTraffic) {
	if i := slices.IndexFunc(r.Providers, func(p ProviderTraffic) bool { return p.Name == name }); i >= 0 {
		p = r.Providers[i]
	}
	return p
}

func codesOf(r *Report) string {
	var codes []string
	for _, f := range r.Findings {
		codes = append(codes, fmt.Sprintf("%s %s", f.Severity, f.Code))
	}
	return strings.Join(codes, ", ")
}

func textOf(r *Report) string {
	var text strings.Builder
	_ = r.WriteText(&text, 0)
	return text.String()
}

func TestTotalsOfAGeneratedLog(t *testing.T) {
	var log strings.Builder
	truth, _ := loggen.Site{Lines: 20_000}.Write(&log)
	r := auditOf(t, log.String(), Options{})
	var sum ProviderTraffic
	for _, p := range r.Providers {
		sum.merge(&p)
	}
	want := Counts{truth.Sent, truth.Deferred, truth.Bounced}
	if r.Totals != (Totals{Lines: truth.Lines, Counts: want}) || sum.Counts != want || sum.throttled() != truth.Throttled {
		t.Errorf("totals %+v, providers %+v with %d throttled; want %+v", r.Totals, sum.Counts, sum.throttled(), truth)
	}
}

func TestProvidersAreRolledUpByMX(t *testing.T) {
	var s script
	s.send(0, time.Second, 2, "ada@hosted.example", "aspmx.l.google.com[2001:db8::1]:25")
	s.send(0, time.Second, 1, "ada@gmail.com", "127.0.0.1[127.0.0.1]:10024")
	s.line(0, "local", "A1: to=<root@example.org>, relay=local, delay=0, dsn=2.0.0, status=sent (delivered to mailbox)")
	s.line(0, "local", "A2: to=<root@example.org>, relay=local, delay=0, dsn=2.0.0, status=sent (forwarded as A3)")
	s.line(0, "error", "A4: to=<bo@gmail.com>, relay=none, delay=0, dsn=4.7.28, status=deferred (delivery temporarily suspended: %s)", tooFast)
	s.line(0, "smtp", "A5: host mx1.small.example[192.0.2.7] said: %s - gsmtp", tooFast)
	s.line(0, "smtp", "A5: to=<cy@small.example>, relay=mx2.small.example[192.0.2.8]:25, delay=0, dsn=2.0.0, status=sent (250 ok)")
	r := auditOf(t, s.String(), Options{})
	google, small := trafficOf(r, "google"), trafficOf(r, "small.example")
	if google.Counts != (Counts{Sent: 2, Deferred: 1}) || google.throttled() != 0 || small.Sent != 1 || small.throttled() != 1 {
		t.Errorf("google %+v, small %+v", google, small)
	}
	if trafficOf(r, localMail).Sent != 2 || r.Totals.Forwarded != 1 || len(r.Recipients) != 3 {
		t.Errorf("got %+v", r)
	}
}

func TestEpisodesAndTheRateAtWhichTheyBegan(t *testing.T) {
	var s script
	for i, gap := range []time.Duration{time.Second / 2, time.Second / 4} {
		start := time.Duration(i) * 2 * time.Hour
		s.send(start, gap, int(2*time.Minute/gap), "ada@gmail.com", gmailMX)
		for retry := range time.Duration(6) {
			s.attempt(start+2*time.Minute-gap+retry*5*time.Minute, "ada@gmail.com", gmailMX, "deferred", tooFast)
		}
	}
	r := auditOf(t, s.String(), Options{})
	p := trafficOf(r, "google")
	if len(p.Episodes) != 2 || p.PeakPerMinute != 240 || p.Delay != (Delays{1, 1, 1}) {
		t.Fatalf("got %+v", p)
	}
	for i, rate := range []int{120, 240} {
		if e := p.Episodes[i]; e.RatePerMinute != rate || e.Replies != 6 || e.Class != maillog.RateLimited || e.End.Sub(e.Start) != 25*time.Minute {
			t.Errorf("episode %d: %+v", i, e)
		}
	}
	if codesOf(r) != "warning provider-rate-limited" || r.ExitStatus() != 1 || !strings.Contains(r.Findings[0].Fix, `rate = "96/1m burst 9" under [provider.google]`) {
		t.Errorf("findings %+v", r.Findings)
	}
}

func TestSeverityAndAdviceFollowTheReplies(t *testing.T) {
	for _, c := range []struct {
		domain, reply    string
		refusals         int
		findings, advice string
	}{
		{"gmail.com", blocklist, 10, "error provider-blocked", "delisted"},
		{"gmail.com", tooFast, 1, "note provider-rate-limited", "Throttling began at about"},
		{"gmail.com", "421 4.7.0 Too many concurrent connections", 10, "warning provider-rate-limited", "connections = 2 under [provider.google]"},
		{"gmail.com", "421 Too many messages in this connection", 10, "note provider-rate-limited", "messages_per_connection = 25"},
		{"gmail.com", "452 4.5.3 Too many recipients", 10, "warning provider-rate-limited", "recipients_per_message = 25"},
		{"gmail.com", "450 4.2.0 Greylisted", 50, "", ""},
		{"small.example", blocklist, 1, "note small-domains-throttle", "delisted"},
		{"small.example", tooFast, 10, "warning provider-rate-limited", `[provider."small.example"], with domains = ["small.example"]`},
	} {
		var s script
		relay := "mx." + c.domain + "[192.0.2.1]:25"
		s.send(0, time.Second, 200, "ada@"+c.domain, relay)
		for range c.refusals {
			s.attempt(200*time.Second, "ada@"+c.domain, relay, "deferred", c.reply)
		}
		r := auditOf(t, s.String(), Options{})
		advice := strings.Join(r.Providers[0].Advice, " ")
		if codesOf(r) != c.findings || !strings.Contains(advice, c.advice) || (advice == "") != (c.advice == "") {
			t.Errorf("%+v: findings %q, advice %q", c, codesOf(r), advice)
		}
	}
}

func TestAdviceToRaiseLimitsThatHoldMailBack(t *testing.T) {
	var s script
	for i := range 200 {
		s.line(0, "smtp", "A%d: to=<u%d@gmail.com>, relay=%s, conn_use=50, delay=91, delays=0/90/0/1, dsn=2.0.0, status=sent (250 ok)", i/50, i, gmailMX)
	}
	text := textOf(auditOf(t, s.String(), Options{}))
	for _, want := range []string{"connections = 6", "messages_per_connection = 75", "recipients_per_message = 75"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestWhatIf(t *testing.T) {
	var s script
	s.send(0, time.Minute, 40, "Ada@example.org", gmailMX)
	s.send(0, time.Hour, 8, "bo@example.org", gmailMX)
	perHour := limit.Limit{Count: 5, Period: time.Hour}
	r := auditOf(t, s.String(), Options{WhatIf: perHour})
	if *r.WhatIf != (WhatIf{Cap: perHour, Of: 48, OverCap: 35, People: 1, Digests: 1, Saved: 34}) ||
		!slices.Equal(r.Recipients, []RecipientTraffic{{"ada@example.org", 40, 35}, {"bo@example.org", 8, 0}}) {
		t.Errorf("got %+v for %+v", r.WhatIf, r.Recipients)
	}
}

func TestComplaintsStandBesideDeferrals(t *testing.T) {
	var s script
	s.send(0, time.Second, 1000, "ada@gmail.com", gmailMX)
	feedOf := func(complaints int) complaint.Summary {
		rows := []complaint.Row{{Name: "google", Count: complaint.Count{Sent: 1000, Complaints: complaints}}}
		return complaint.Summary{HasFeed: true, Total: rows[0].Count, Providers: rows, Types: rows}
	}
	for _, c := range []struct {
		feed           complaint.Summary
		findings, text string
	}{
		{complaint.Summary{}, "", "Complaints: no feed."},
		{feedOf(0), "", "Complaints: none reported."},
		{feedOf(1), "warning complaint-rate", "a cap is too loose"},
		{feedOf(3), "error complaint-rate", "Complaints: 0.30%."},
	} {
		r := auditOf(t, s.String(), Options{Complaints: func(_, _ time.Time) complaint.Summary { return c.feed }})
		if codesOf(r) != c.findings || !strings.Contains(textOf(r), c.text) || (r.Complaints != nil) != c.feed.HasFeed {
			t.Errorf("feed %v:\n%s", c.feed, textOf(r))
		}
	}
}

func TestDoubtfulLogsAreNeverClean(t *testing.T) {
	var s script
	s.send(0, time.Minute, 5, "ada@gmail.com", gmailMX)
	save := func(text string) []string {
		path := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{path}
	}
	const sshd = "Mar  4 09:15:02 postfix sshd[1]: hello\n"
	for want, o := range map[string]Options{
		"":                       {Logs: save("")},
		"note not-a-postfix-log": {Logs: save(sshd)},
		"note logs-overlap":      {Logs: save(s.String())},
		"note unparsed-lines":    {Logs: save("A1B2C3: removed\n???\n")},
		"warning empty-period":   {Until: logStart},
	} {
		if got := codesOf(auditOf(t, s.String(), o)); !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	own, _ := config.Parse("", nil)
	for _, logs := range [][]string{save(""), save(sshd), {t.TempDir()}, {"no-such-file"}} {
		if _, err := Run(t.Context(), Options{Own: own, Logs: logs}); err == nil || !strings.Contains(err.Error(), logs[0]) {
			t.Errorf("%v: error %v", logs, err)
		}
	}
}

func TestALoggersNoticeOfLostLines(t *testing.T) {
	for notice, want := range map[string]string{
		"rsyslogd[9]: imjournal: 635 messages lost due to rate-limiting (20000 allowed within 600 seconds)": "warning log-drops-lines",
		"rsyslogd-2177: imuxsock begins to drop messages from pid 81 due to rate-limiting":                  "warning log-drops-lines",
		"systemd-journald[3]: Suppressed 1183 messages from postfix@-.service":                              "warning log-drops-lines",
		"systemd-journald[3]: Suppressed 1183 messages from sshd.service":                                   "",
		"rsyslogd[9]: imudp(*/514): 3 messages lost due to rate-limiting":                                   "",
		"sshd[9]: imjournal: 635 messages lost due to rate-limiting":                                        "",
	} {
		var s script
		s.send(0, time.Second, 1, "ada@gmail.com", gmailMX)
		r := auditOf(t, s.String()+"2026-03-04T09:00:01Z mx1 "+notice+"\n", Options{})
		if codesOf(r) != want || want != "" && r.Findings[0].Line != 2 {
			t.Errorf("%s: got %+v, want %q", notice, r.Findings, want)
		}
	}
}

func TestStrangersTextStaysText(t *testing.T) {
	const nasty = "<script>alert(1)</script>\x1b[2J\u202e"
	var s script
	s.attempt(0, `"`+nasty+`"@gmail.com`, gmailMX, "sent", "250 ok")
	s.attempt(0, "ada@\x1b[2J.example", "x[192.0.2.1]:25", "deferred", tooFast+" https://x.example/"+nasty)
	r := auditOf(t, s.String()+nasty, Options{})
	var page, data strings.Builder
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if err := r.WriteJSON(&data); err != nil || !json.Valid([]byte(data.String())) {
		t.Fatal(err)
	}
	html := page.String()
	if strings.ContainsAny(html+textOf(r), "\x1b\u202e") || strings.Contains(html, "<script") || !strings.Contains(html, "&lt;script&gt;") {
		t.Errorf("unsafe output:\n%s\n%s", textOf(r), html)
	}
	if strings.Contains(html, "href=") || strings.Contains(html, "src=") || strings.Contains(html, "ZgotmplZ") || !strings.Contains(html, `<rect class="deferred"`) {
		t.Errorf("the page is not self-contained, or has no chart:\n%s", html)
	}
}

func TestManyDomainsKeepTheTotalsAndTheBusiest(t *testing.T) {
	var s script
	s.attempt(0, "ada@strict.example", "mx[192.0.2.1]:25", "deferred", tooFast)
	const domains = 3 * maxDomains
	for i := range domains {
		s.send(0, 0, 1, fmt.Sprintf("u@d%d.example", i), "mx[192.0.2.1]:25")
		if i > domains/2 && i%20 == 0 {
			s.send(0, 0, 1, "u@late.example", "mx[192.0.2.1]:25")
		}
	}
	r := auditOf(t, s.String(), Options{})
	var sum Counts
	for _, p := range (view{r}).shown() {
		sum.add(p.Counts)
	}
	strict := trafficOf(r, "strict.example")
	if len(r.Providers) > maxDomains+1 || sum != r.Totals.Counts || strict.throttled() != 1 || trafficOf(r, "late.example").Sent != domains/40-1 {
		t.Errorf("%d providers with %+v of %+v; late %+v", len(r.Providers), sum, r.Totals, trafficOf(r, "late.example"))
	}
}

func TestGaugesAgreeWithPlainCounting(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		reach := rapid.Int64Range(1, 1e8).Draw(t, "reach")
		values := rapid.SliceOfN(rapid.Int64Range(0, reach), 1, 200).Draw(t, "seconds")
		var line timeline
		var delays durations
		for _, v := range values {
			line.add(v, Counts{Sent: 1})
			delays.add(time.Duration(v%500_000) * time.Second)
		}
		slices.Sort(values)
		between := func(from, to int64) int {
			first, _ := slices.BinarySearch(values, from)
			end, _ := slices.BinarySearch(values, to)
			return end - first
		}
		total := 0
		for _, b := range line.bars {
			if total += b.Sent; b.Sent != between(b.start, b.start+line.width) || len(line.bars) > maxBars {
				t.Fatalf("bar %+v of %d, %d wide", b, len(line.bars), line.width)
			}
		}
		var window lastMinute
		for i, v := range values {
			if got, want := window.add(v), i+1-between(0, v-59); got != want {
				t.Fatalf("%d in the minute to %d, want %d", got, v, want)
			}
		}
		for i := range values {
			values[i] %= 500_000
		}
		slices.Sort(values)
		if median := float64(values[(len(values)-1)/2]); math.Abs(delays.percentile(50)-median) > median/10 || total != len(values) {
			t.Fatalf("median %v, want %v; %d in bars", delays.percentile(50), median, total)
		}
	})
}

// The reader fills its buffers again, so a string that was kept without a copy would change.
func TestNothingKeptSharesTheReadBuffer(t *testing.T) {
	var s script
	s.line(0, "smtp", "A5: host mx1.small.example[192.0.2.7] said: %s https://small.example/help", tooFast)
	s.line(0, "smtp", "A5: to=<cy@small.example>, relay=mx2.small.example[192.0.2.8]:25, delay=0, dsn=2.0.0, status=sent (250 ok)")
	s.line(0, "qmgr", "fatal: bad time value")
	s.attempt(0, "ada@gmail.com", gmailMX, "deferred", blocklist)
	s.WriteString("postconf: warning: /etc/postfix/main.cf: unused parameter: foo_limit=5\nunreadable\n")
	written := func(log string) string {
		r := auditOf(t, log, Options{})
		r.Totals, r.Findings = Totals{}, slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Code == codeUnparsedLines })
		return textOf(r)
	}
	if alone, followed := written(s.String()), written(s.String()+strings.Repeat(strings.Repeat(" ", 999)+"\n", 3000)); alone != followed {
		t.Errorf("alone:\n%s\nbefore more lines:\n%s", alone, followed)
	}
}
