package main

import (
	"fmt"
	"slices"
	"strings"

	"postweir/internal/rig"
)

const (
	ada, bob = "ada@example.net", "bob@example.com"
	alert    = "Security alert: new sign-in to your account"

	comments = 40
	// Bob is on every tenth comment, so he stays under the cap.
	bobEvery = 10
	// digestLines is how much of the digest is shown.
	digestLines = 14
)

func commentText(n int) string { return fmt.Sprintf("This is comment %d of %d.", n, comments) }

func storm() (messages []rig.Message) {
	for n := 1; n <= comments; n++ {
		m := rig.Message{
			To: []string{ada}, Priority: "low", Type: "comment", Subject: "Re: Release planning", Body: commentText(n),
			Headers: []string{"From: Forum <forum@example.org>"},
		}
		if n%bobEvery == 0 {
			m.To = append(m.To, bob)
		}
		messages = append(messages, m)
	}
	urgent := rig.Message{To: []string{ada}, Priority: "urgent", Subject: alert, Body: "Was this you?"}
	return slices.Insert(messages, comments/2, urgent)
}

func (d *demo) show(s site) {
	d.step("Sending Ada %d low-priority comments, with an urgent alert in the middle", comments)
	d.Logf("Bob is on every %dth comment. The cap is the default: %d an hour for each person and type.", bobEvery, lowCap)
	client := rig.Dial(d, s.smtp)
	client.MustSend(storm()...)
	client.Close()
	s.settle()

	d.step("What arrived at once")
	d.arrived(s, ada, append(commentTexts(1, lowCap, 1), "Was this you?"))
	d.arrived(s, bob, commentTexts(bobEvery, comments, bobEvery))

	d.step("The rest is due in an hour, as one digest; `postweir digest flush` sends it now")
	before := len(s.receiver.All())
	s.daemon.Run("digest", "flush")
	s.settle()
	d.digest(s.receiver.All()[before:])

	d.errorStorm(s)

	d.step("`postweir audit`, on the mail log")
	d.quote(s.daemon.Run(s.audit...))
}

func commentTexts(first, last, step int) (texts []string) {
	for n := first; n <= last; n += step {
		texts = append(texts, commentText(n))
	}
	return texts
}

// arrived lists one person's mail, which must have exactly the promised texts.
func (d *demo) arrived(s site, to string, promised []string) {
	var texts, lines []string
	for _, mail := range s.receiver.To(to) {
		text := strings.TrimSpace(mail.Text())
		texts = append(texts, text)
		lines = append(lines, fmt.Sprintf("%-6s  %-*s  %s", mail.Header("X-Notification-Priority"), len(alert), mail.Subject(), text))
	}
	slices.Sort(lines) // Postfix delivers in parallel, so their order means nothing
	d.Logf("%s got %d:", to, len(lines))
	d.quote(strings.Join(lines, "\n"))
	slices.Sort(texts)
	if !slices.Equal(texts, slices.Sorted(slices.Values(promised))) {
		d.Fatalf("%s should have got these %d: %q", to, len(promised), promised)
	}
}

// digest shows the start of the digest, which must hold just what Ada has not had.
func (d *demo) digest(arrived []rig.Mail) {
	if len(arrived) != 1 || !slices.Equal(arrived[0].To, []string{ada}) {
		d.Fatalf("one digest for %s should have arrived, but %d messages did", ada, len(arrived))
	}
	text := arrived[0].Text()
	d.quote(fmt.Sprintf("To: %s\nSubject: %s\n\n%s", ada, arrived[0].Subject(), firstLines(text, digestLines)))
	for n := 1; n <= comments; n++ {
		if times := strings.Count(text, commentText(n)); times > 1 || (times == 1) != (n > lowCap) {
			d.Fatalf("comment %d is in the digest %d times", n, times)
		}
	}
	d.Logf("    [and so on: it holds comments %d to %d, each once]", lowCap+1, comments)
}
