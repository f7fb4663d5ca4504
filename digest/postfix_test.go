package digest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"postweir/digest/internal/reinject"
	"postweir/internal/rig"
)

func TestOriginalsSurvivePostfixsSubmissionService(t *testing.T) {
	receiver := rig.StartReceiver(t)
	postfix := rig.StartPostfix(t, rig.PostfixOptions{
		Receiver: receiver, Logins: map[string]string{"weir": "open sesame"},
		Main: []string{"message_size_limit = 60000", "smtputf8_enable = yes"},
	})
	s := newSite(t, fmt.Sprintf("attach = \"always\"\n[postfix]\nreinject = %q\nreinject_ca = %q\nreinject_login = \"weir\"\nreinject_password_file = %q",
		postfix.SubmissionAddr, postfix.CertFile, postfix.WriteFile("password", "open sesame\n")))
	if err := s.sender.turn.Acquire(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	s.sender.postfix = new(reinject.Client)
	s.sender.turn.Release(1)

	var originals [][]byte
	for n, body := range []string{
		".\r\n..dots\r\nFrom here \r\n", "Grüße\r\n", "NUL \x00\r\n", strings.Repeat("long ", 1000) + "\r\n", "--\r\n--b--\r\n\r\n\r\n",
		strings.Repeat("filler\r\n", 3000), strings.Repeat("filler\r\n", 3000),
	} {
		originals = append(originals, append(notification(n), body...))
		if err := s.Divert(envelope(n, `"Åda B"@example.net`), originals[n]); err != nil {
			t.Fatal(err)
		}
	}
	originals = append(originals, append([]byte("X-Name: Åda\r\nContent-Type: multipart/mixed; boundary=never\r\n"), notification(7)...))
	if err := s.Divert(envelope(7, `"Åda B"@example.net`), originals[7]); err != nil {
		t.Fatal(err)
	}
	if f, err := s.Flush(t.Context(), ""); err != nil || f != (Flushed{Messages: 2, Items: 8}) {
		t.Fatalf("the flush gave %+v, %v", f, err)
	}
	var parts []rig.Part
	for _, mail := range receiver.Wait(2) {
		parts = append(parts, mail.Parts()...)
	}
	for _, original := range originals {
		if !slices.ContainsFunc(parts, func(p rig.Part) bool { return bytes.Equal(p.Body, original) }) {
			t.Errorf("%.150q did not arrive unchanged", original)
		}
	}
}
