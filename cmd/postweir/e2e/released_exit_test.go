package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"postweir/internal/rig"
)

// Scripts, systemd and Postfix's local(8) act on these codes.
func TestReleasedExitCodesAreKept(t *testing.T) {
	t.Parallel()
	site := rig.StartSite(t, rig.SiteOptions{Binary: *releaseBinary, Config: "priority.low.cap = '1/1h'\ndomain.'slow.example'.rate = '1/1h'"})
	const attempt = "2026-03-04T09:15:02Z mx1 postfix/smtp[1]: A1: to=<ada@gmail.com>, relay=aspmx.l.google.com[192.0.2.1]:25, " +
		"delay=1, delays=0/0/0/1, dsn=4.0.0, status=%s\n"
	for name, text := range map[string]string{
		"bad.toml":      "no_such_key = 1\n",
		"clean.log":     fmt.Sprintf(attempt, "sent (250 ok)"),
		"throttled.log": fmt.Sprintf(attempt, "deferred (421 4.7.28 rate limited)"),
		"blocked.log":   fmt.Sprintf(attempt, "bounced (554 5.7.1 blocked using zen.spamhaus.org)"),
	} {
		must(t, os.WriteFile(filepath.Join(site.Daemon.Dir, name), []byte(text), 0o644))
	}
	want := func(code int, command, input string) {
		t.Helper()
		cmd := site.Daemon.Command(strings.Fields(command)...)
		cmd.Dir, cmd.Stdin = site.Daemon.Dir, strings.NewReader(input)
		if got := rig.Try(t, cmd); got.ExitCode != code {
			t.Errorf("postweir %s: %+v, want the exit code %d", command, got, code)
		}
	}
	const letter = "From: ada@example.net\n\nThis is no feedback report.\n"

	want(0, "--help", "")
	want(1, "no-such-command", "")
	want(1, "status --no-such-flag", "")
	want(0, "status", "")
	want(0, "check", "")
	want(1, "--config bad.toml check", "")
	want(78, "--config bad.toml serve", "")
	want(1, "serve", "") // one is running

	want(0, "audit --config /dev/null clean.log", "")
	want(1, "audit --config /dev/null throttled.log", "")
	want(2, "audit --config /dev/null blocked.log", "")
	want(3, "audit no-such.log", "")
	want(3, "audit --no-such-flag", "")

	want(0, "complaint --address ada@example.net", "")
	want(0, "complaint", letter)
	want(65, "complaint", "")
	want(65, "complaint --address nobody", "")
	want(75, "complaint --no-such-flag", letter)
	want(75, "--config bad.toml complaint", letter)

	held := site.Send(rig.Message{To: []string{"bob@slow.example"}}.Series(3)...)[1:]
	rig.WaitFor(t, "the holds to be confirmed", func() bool { return strings.Count(site.Daemon.Run("queue", "list"), " held ") == 2 })
	want(0, "queue keep "+held[0], "")
	want(1, "queue release --all", "") // the kept message is left
	for _, command := range []string{"release", "expire", "keep"} {
		want(1, "queue "+command+" 4NoSuchMessage", "")
	}

	site.Send(comments("ada@example.net", 2)...)
	site.Daemon.Run("provider", "pause", "example.net")
	want(0, "digest flush", "") // it only waits for room
	site.Postfix.Stop()
	site.Daemon.Run("provider", "resume", "example.net")
	want(1, "digest flush", "")
	want(1, "setup --undo", "") // mail is left

	site.Daemon.Stop()
	want(1, "status", "")
	want(75, "complaint --address ada@example.net", "")
}
