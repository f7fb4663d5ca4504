package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"postweir/internal/rig"
)

// unwiredSite runs a Postfix that knows nothing of its daemon.
func unwiredSite(t *testing.T, config string, postfix rig.PostfixOptions) *rig.Site {
	postfix.Main = append(postfix.Main, "enable_long_queue_ids = no")
	return rig.StartSite(t, rig.SiteOptions{Config: config, NoMilter: true, NoPolicy: true, Postfix: postfix})
}

func TestSetupWiresProvesAndLeavesNoMailBehind(t *testing.T) {
	t.Parallel()
	site := unwiredSite(t, "priority.low.cap = '1/1h'\ndomain.'slow.example'.rate = '1/1h'", rig.PostfixOptions{Logins: map[string]string{"app": "secret"}})
	settings := func() string {
		// Postfix 3.10 leaves this line out while main.cf is fresh.
		main := strings.Replace(site.Postfix.Run("postconf", "-n"), "config_directory = "+site.Postfix.ConfigDir+"\n", "", 1)
		return main + site.Postfix.Run("postconf", "-M")
	}
	before := settings()
	wantAll(t, "the plan", site.Daemon.Run("setup"), "+ enable_long_queue_ids = yes", "Nothing was changed")
	if settings() != before {
		t.Error("printing the plan changed Postfix")
	}

	if output := site.Daemon.Run("setup", "--apply"); strings.Count(output, "Proved: ") != 3 {
		t.Errorf("setup printed:\n%s", output)
	}
	site.Postfix.WaitEmpty()
	if mail := site.Receiver.All(); len(mail) > 0 {
		t.Errorf("a probe reached %v", mail[0].To)
	}
	site.Postfix.Submit("app", "secret").MustSend(comments("ada@example.net", 3)...)
	site.Send(rig.Message{To: []string{"bob@slow.example"}}.Series(3)...)
	wantAll(t, "status", site.Daemon.Run("status"), "2 diverted, 2 held")
	rig.WaitFor(t, "the holds to be confirmed", func() bool { return strings.Count(site.Daemon.Run("queue", "list"), " held ") == 2 })

	site.Daemon.Stop()
	wantAll(t, "the undo", site.Daemon.Run("setup", "--undo"), "Held messages released: 2. Spooled items sent: 2.")
	site.Receiver.WaitTo("bob@slow.example", 3)
	wantAll(t, "the digest", site.Receiver.WaitTo("ada@example.net", 2)[1].Text(), "#0002", "#0003")
	if after := settings(); after != before {
		t.Errorf("before:\n%s\nafter the undo:\n%s", before, after)
	}
}

func TestUndoWithoutTheDaemonHeedsPreferences(t *testing.T) {
	t.Parallel()
	site := unwiredSite(t, "", rig.PostfixOptions{})
	site.Daemon.Run("setup", "--apply")
	for _, reader := range []string{"ada@example.net", "bob@example.net"} {
		site.Daemon.Run("prefs", "set", "--frequency", "weekly", reader)
		site.Send(comments(reader, 2)...)
	}
	site.Daemon.Stop()
	site.Daemon.Run("prefs", "set", "--frequency", "never", "ada@example.net")
	site.Daemon.Run("setup", "--undo")
	site.Receiver.WaitTo("bob@example.net", 1)
	site.Postfix.WaitEmpty()
	if mail := site.Receiver.To("ada@example.net"); len(mail) > 0 {
		t.Errorf("a reader who asked for no mail got %d", len(mail))
	}
}

func TestUndoKeepsABacklogWithinTheLimits(t *testing.T) {
	t.Parallel()
	site := unwiredSite(t, "policy.global = '30/1s'", rig.PostfixOptions{})
	site.Daemon.Run("setup", "--apply")
	site.Daemon.Log.Wait(t, "is held from now on")
	site.Daemon.Run("queue", "pause")
	const total = 200
	client := site.Postfix.Dial()
	site.Daemon.Run("provider", "pause", "example.net")
	client.MustSend(crowdAt("example.net", total)...)
	client.Close()
	site.Daemon.Run("provider", "resume", "example.net")
	wantAll(t, "an undo while nothing moves", site.Daemon.Try("setup", "--undo").Stderr, "are not moving", "queue release --all")

	site.Daemon.Run("queue", "resume")
	site.Daemon.Run("setup", "--undo")
	wantEachOnce(t, site, total)
	if paced := len(site.Daemon.Log.Lines("msg=released", "there is room")); paced < total-100 {
		t.Errorf("only %d of %d messages left within the limits", paced, total)
	}
}

func TestUndoDoesNotWaitForAPauseAndCountsAllThatIsLeft(t *testing.T) {
	t.Parallel()
	site := unwiredSite(t, "priority.low.cap = '1/1h'", rig.PostfixOptions{})
	site.Daemon.Run("setup", "--apply")
	site.Daemon.Log.Wait(t, "is held from now on")
	site.Daemon.Run("provider", "pause", "example.net")
	kept := site.Send(crowdAt("example.net", 110)...)[:3]
	site.Send(comments("ada@example.net", 3)...) // one is held, and two are spooled
	rig.WaitFor(t, "the holds to be confirmed", func() bool { return strings.Count(site.Daemon.Run("queue", "list"), " held ") == 111 })
	site.Daemon.Run(append([]string{"queue", "keep"}, kept...)...)
	wantRefusal := func(texts ...string) {
		t.Helper()
		began := time.Now()
		result := site.Daemon.Try("setup", "--undo")
		if took := time.Since(began); result.ExitCode != 1 || took > time.Minute {
			t.Errorf("after %s: %+v", took, result)
		}
		wantAll(t, "the undo", result.Stderr, texts...)
	}
	wantRefusal("111 messages are held", "example.net", "postweir provider resume", "2 items stay in the spool")

	site.Daemon.Run(append([]string{"queue", "release"}, kept...)...)
	site.Daemon.Run("queue", "release", "--all")
	wantRefusal("2 items stay in the spool", "example.net", "postweir provider resume")

	site.Daemon.Run("provider", "resume", "example.net")
	site.Daemon.Run("setup", "--undo")
	wantEachOnce(t, site, 112)
}

// The filter here is Postfix's own SMTP client, which hands mail straight back.
func TestMailThroughAContentFilterIsCountedOnceAndGainsNoTrust(t *testing.T) {
	t.Parallel()
	back := rig.FreeAddress(t)
	site := unwiredSite(t, "priority.low.cap = '1/1h'", rig.PostfixOptions{
		Main:   []string{"content_filter = smtp:[" + strings.Replace(back, ":", "]:", 1), "relay_domains = inbound.example"},
		Master: []string{fmt.Sprintf("%s inet n - n - - smtpd -o content_filter= -o myhostname=filtered.example.org", back)},
	})
	site.Daemon.Run("setup", "--apply")
	site.Send(comments("ada@example.net", 1)...)
	site.Postfix.Dial().As("ADDR=192.0.2.7").MustSend(comments("bob@inbound.example", 3)...)
	site.Receiver.Wait(4)
	wantAll(t, "status", site.Daemon.Run("status"), "499 of 500 left", "1 passed since")
}

// A container's start script feeds the lines to postconf, and nothing else of setup's is kept.
func TestOverrideLinesAloneWirePostfix(t *testing.T) {
	t.Parallel()
	site := unwiredSite(t, "", rig.PostfixOptions{Logins: map[string]string{"app": "secret"}})
	site.Postfix.Run("postconf", "-P", site.Postfix.SubmissionAddr+"/inet/smtpd_recipient_restrictions=permit_sasl_authenticated,reject")
	mainLines, masterLines, _ := strings.Cut(site.Daemon.Run("setup", "--overrides"), "# Lines for master.cf")
	for flag, lines := range map[string]string{"-e": mainLines, "-P": "#" + masterLines} {
		for line := range strings.Lines(lines) {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' {
				site.Postfix.Run("postconf", flag, line)
			}
		}
	}
	site.Postfix.Restart()
	wantAll(t, "the plan", site.Daemon.Run("setup"), "is set up for postweir already")
	site.Daemon.Run("setup", "--probe")

	site.Daemon.Configure(fmt.Sprintf("milter.listen = 'inet:%s'", rig.FreeAddress(t)))
	wantAll(t, "a probe after a move", site.Daemon.Try("setup", "--probe").Stderr, "Restart it now")
	wantAll(t, "a stray --observe", site.Daemon.Try("setup", "--overrides", "--observe").Stderr, "only with --apply")
}
