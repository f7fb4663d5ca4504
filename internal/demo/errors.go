package main

import (
	"fmt"
	"slices"
	"strings"

	"postweir/internal/rig"
)

const (
	ops = "ops@example.net"
	// errorCopies of one error are sent, and one other error in the middle of them.
	errorCopies = 100
)

// errorStorm shows that a new error gets through a storm, and that the storm makes a short digest.
func (d *demo) errorStorm(s site) {
	d.step("Sending %d reports of one error, with a new error in the middle", errorCopies)
	d.Logf("With presets = [\"django\"], the first report of each error is news, and goes outside the cap.")
	var reports []rig.Message
	for n := range errorCopies {
		reports = append(reports, rig.ErrorReport(ops, 1001+n, "KeyError", "'country'"))
	}
	client := rig.Dial(d, s.smtp)
	client.MustSend(slices.Insert(reports, errorCopies/2, rig.ErrorReport(ops, 77, "ZeroDivisionError", "division by zero"))...)
	client.Close()
	s.settle()

	var errors []string
	for _, mail := range s.receiver.To(ops) {
		first, _, _ := strings.Cut(mail.Text(), "\n")
		errors = append(errors, strings.TrimSpace(first))
	}
	slices.Sort(errors)
	d.Logf("%s got %d at once:", ops, len(errors))
	d.quote(strings.Join(errors, "\n"))
	if len(errors) != lowCap+2 || !strings.HasPrefix(errors[lowCap+1], "ZeroDivisionError") {
		d.Fatalf("%s should have got both errors, and %d repeats", ops, lowCap)
	}

	s.daemon.Run("digest", "flush")
	s.settle()
	rest := s.receiver.To(ops)[len(errors):]
	repeats := errorCopies - lowCap - 1
	if len(rest) != 1 || !strings.Contains(rest[0].Text(), fmt.Sprintf("%d times", repeats)) {
		d.Fatalf("one digest of %d repeats should have arrived, but %d messages did", repeats, len(rest))
	}
	d.Logf("The other %d, of %d KB, make one digest of %d KB:", repeats, repeats*len(reports[0].Bytes())/1000, len(rest[0].Data)/1000)
	report, differences, _ := strings.Cut(rest[0].Text(), "What differs")
	d.quote(fmt.Sprintf("%s\n[the rest of that one report]\n\nWhat differs%s\n[and so on]", firstLines(report, 10), firstLines(differences, 3)))
}
