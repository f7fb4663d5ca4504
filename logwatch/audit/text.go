package audit

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"postweir/internal/email"
)

// WriteJSON writes the whole report for scripts.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteText writes the report for a terminal, leading with what to fix. It
// wraps sentences at a width, or with 0 leaves each on one line for grep.
func (r *Report) WriteText(w io.Writer, width int) error {
	t := &textReport{view: view{r}, width: width}
	t.say(0, t.Headline()+".")
	for _, f := range r.Findings {
		t.heading(strings.TrimSpace(fmt.Sprintf("%s [%s] %s", f.Severity, f.Code, place(f.File, f.Line))))
		message, reply := cutQuote(f)
		t.say(2, message)
		if reply != "" {
			t.say(4, reply)
		}
		if f.Fix != "" {
			t.say(2, "Fix: "+f.Fix)
		}
	}
	t.limits()
	t.providers()
	t.failures()
	t.recipients()
	t.heading("What was read")
	for _, line := range t.Scope() {
		t.say(2, line)
	}
	for _, line := range r.Unparsed {
		t.say(2, "Unreadable, "+place(line.File, line.Line)+": "+line.Text)
	}
	_, err := io.WriteString(w, t.out.String())
	return err
}

// textReport makes all text printable on its way out.
type textReport struct {
	view
	width int
	out   strings.Builder
}

func (t *textReport) heading(text string) {
	t.out.WriteString("\n" + email.Printable(text) + "\n")
}

func (t *textReport) say(indent int, text string) {
	margin := strings.Repeat(" ", indent)
	t.out.WriteString(margin)
	column := indent
	for word := range strings.SplitSeq(email.Printable(text), " ") {
		length := utf8.RuneCountInString(word)
		if column > indent && t.width > 0 && column+1+length > t.width {
			t.out.WriteString("\n" + margin)
			column = indent
		} else if column > indent {
			word, length = " "+word, length+1
		}
		t.out.WriteString(word)
		column += length
	}
	t.out.WriteString("\n")
}

// table aligns the first column to the left and the others to the right.
func (t *textReport) table(rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	widths[0] = -min(widths[0], 48)
	for _, row := range rows {
		for i, cell := range row {
			fmt.Fprintf(&t.out, "  %*s", widths[i], email.Printable(cell))
		}
		t.out.WriteString("\n")
	}
}

func (t *textReport) limits() {
	if len(t.Limits) > 0 {
		t.heading("Limits")
	}
	for _, l := range t.Limits {
		t.say(2, fmt.Sprintf("%s: %s", l.Limit, l.Outcome))
		rates := "Configured: " + l.Configured + "."
		if l.Measured != "" {
			rates += " Measured: " + l.Measured + "."
		}
		t.say(4, rates+" "+l.Evidence)
	}
}

func (t *textReport) providers() {
	if len(t.Logs) == 0 {
		return
	}
	t.heading(fmt.Sprintf("Providers: %s sent, %s deferred, %s bounced", number(t.Totals.Sent), number(t.Totals.Deferred), number(t.Totals.Bounced)))
	shown := t.shown()
	if len(shown) == 0 {
		return
	}
	rows := [][]string{providerColumns}
	for _, p := range shown {
		rows = append(rows, p.cells())
	}
	t.table(rows)
	if t.Totals.Filtered > 0 {
		t.say(2, "Not counted: "+counted(t.Totals.Filtered, "hop", "hops")+" to a content filter.")
	}
	if t.Conclusion != "" {
		t.heading(fmt.Sprintf("Deferrals: %s. Complaints: %s.", percent(t.DeferralRate), t.complaintText))
		t.say(2, t.Conclusion)
	}
	for _, p := range shown {
		episodes, earlier := p.latestEpisodes()
		if len(episodes) == 0 {
			if len(p.Advice) > 0 { // any other advice is in a finding
				t.heading("Room at " + string(p.Name))
				t.say(2, strings.Join(p.Advice, " "))
			}
			continue
		}
		t.heading(fmt.Sprintf("Throttling by %s: %s", p.Name, counted(p.EpisodeCount, "episode", "episodes")))
		if earlier > 0 {
			t.say(2, number(earlier)+" earlier, then:")
		}
		for _, episode := range episodes {
			t.say(2, t.EpisodeText(episode))
		}
	}
}

func (t *textReport) failures() {
	if len(t.Causes) > 0 {
		t.heading("Why mail was deferred or bounced")
		t.out.WriteString("  Deferred  Bounced  Expired  Cause\n")
	}
	for _, c := range t.ShownCauses() {
		fmt.Fprintf(&t.out, "  %8s  %7s  %7s  %s\n", number(c.Deferred), number(c.Bounced), number(c.Expired), email.Printable(causeText(c)))
	}
	if len(t.Expiries) > 0 {
		t.heading(t.ExpiryHeading())
	}
	for _, expiry := range t.LatestExpiries() {
		t.say(2, t.ExpiryText(expiry))
	}
}

func (t *textReport) recipients() {
	if len(t.Recipients) == 0 {
		return
	}
	if t.Recipients[0].Sent == 1 && t.WhatIf == nil && !t.Approximate {
		t.heading("No recipient got more than one message.")
		return
	}
	t.heading("Who got the most mail")
	columns := 2
	if t.WhatIf != nil {
		columns++
	}
	rows := [][]string{[]string{"Recipient", "Sent", "Over the cap"}[:columns]}
	for _, person := range t.Recipients[:min(len(t.Recipients), shownPeople/2)] {
		rows = append(rows, []string{string(person.Address), number(person.Sent), number(person.OverCap)}[:columns])
	}
	t.table(rows)
	t.say(2, t.WhatIfText())
	if t.Approximate {
		t.say(2, approximateText)
	}
}
