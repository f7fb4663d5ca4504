package policy

import (
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/alert"
	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const quickBackoff = `
[policy]
global = "none"
[backoff]
first = "2s"
max = "10s"
[provider.big]
domains = ["big.test", "big2.test"]
mx = [".big.test"]
rate = "20/1s burst 5"
`

func (w *world) triedAtBig() []attempt {
	return w.tried(func(a attempt) bool { return a.to.Domain() == "big.test" })
}

func TestThrottlingPausesProbesAndRecovers(t *testing.T) {
	t.Parallel()
	inWorld(t, quickBackoff, func(w *world) {
		w.refusing("big.test", tooFast)
		w.many(100, email.Normal, "big.test")
		time.Sleep(time.Second)
		w.wantState("big", StatePaused)
		underWay := len(w.triedAtBig())
		if underWay > 6 || len(w.alerts(alert.Throttled)) != 1 || w.provider("big").Held != 100 {
			w.Errorf("%d attempts, alerts %v, status %+v", underWay, w.alerts(alert.Throttled), w.provider("big"))
		}
		if !w.arrived(w.mail(email.Normal, "ada@other.test")) {
			w.Error("another provider had to wait")
		}
		time.Sleep(39 * time.Second)
		probes := w.triedAtBig()[underWay-1:]
		for i, pause := range []time.Duration{2 * time.Second, 4 * time.Second, 8 * time.Second, 8 * time.Second} {
			if gap := probes[i+1].at - probes[i].at; gap < pause-100*time.Millisecond || gap > pause*5/4+100*time.Millisecond {
				w.Errorf("pause %d lasted %s, want about %s", i+1, gap, pause)
			}
		}
		w.answering(nil)
		for w.provider("big").State != StateRecovering {
			time.Sleep(100 * time.Millisecond)
		}
		if rate := w.provider("big").PerSecond; rate > 10 || len(w.alerts(alert.Throttled)) != 0 {
			w.Errorf("resumed at %v a second, alerts %v", rate, w.alerts(alert.Throttled))
		}
		w.many(700, email.Normal, "big.test")
		time.Sleep(70 * time.Second)
		w.wantDrained(801)
		w.wantState("big", StateNormal)
		w.wantAtMost(25, time.Second, w.arrivals("big.test"))
	})
}

func TestRepliesThatAreNotAboutPaceSlowNobody(t *testing.T) {
	for name, verdict := range map[string]maillog.Verdict{
		"mailbox":        {Class: maillog.Recipient},
		"greylisting":    {Class: maillog.Greylisted},
		"other":          {Class: maillog.Unrelated},
		"per connection": {Class: maillog.RateLimited, Dimension: maillog.MessagesPerConnection},
		"per message":    {Class: maillog.RateLimited, Dimension: maillog.RecipientsPerMessage},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, quickBackoff, func(w *world) {
				w.refusing("big.test", reply{verdict: verdict})
				w.many(20, email.Normal, "big.test")
				time.Sleep(2 * time.Minute)
				w.wantState("big", StateNormal)
				if p := w.provider("big"); p.Held != 0 || p.Deferred != 20 || p.Replies[verdict.Class] != 20 {
					w.Errorf("status %+v", p)
				}
			})
		})
	}
}

func TestOneMailboxCannotPauseASharedProvider(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		w.answering(func(to email.Address) reply { return map[email.Address]reply{"odd@big.test": tooFast}[to] })
		w.mail(email.Normal, "odd@big.test")
		time.Sleep(20 * time.Second)
		w.wantState("big", StateNormal)
		if tries := w.triedAtBig(); len(tries) != 4 { // after 0, 2, 4 and 8 seconds
			w.Errorf("tried at %v", tries)
		}
	})
}

func TestUrgentMailSkipsAPauseButIsNotRetriedInALoop(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		w.refusing("big.test", tooFast)
		w.many(5, email.Normal, "big.test")
		time.Sleep(time.Second)
		urgent := w.mail(email.Urgent, "ada@big.test")
		time.Sleep(5 * time.Second)
		if tries := w.tried(func(a attempt) bool { return a.id == urgent }); len(tries) != 2 || tries[0].at != time.Second {
			w.Errorf("tried at %v", tries)
		}
	})
}

func TestBlockStopsAllUntilAProbeIsAccepted(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		w.refusing("big.test", blocklisted)
		w.many(2, email.Normal, "big.test")
		w.mail(email.Normal, "ada@big2.test")
		time.Sleep(100 * time.Millisecond)
		w.mail(email.Normal, "ada@big2.test")
		time.Sleep(100 * time.Millisecond)
		w.mail(email.Normal, "third@big.test")
		time.Sleep(100 * time.Millisecond)
		w.wantState("big", StateNormal) // there was a success between
		time.Sleep(3 * time.Second)
		w.wantState("big", StateBlocked)

		w.down()
		w.up()
		if a := w.alerts(alert.Blocked); len(a) != 1 || !strings.Contains(a[0].Message, "go away") || !strings.Contains(a[0].Message, "https://delist.example/") {
			w.Errorf("alerts %v", a)
		}
		before := len(w.triedAtBig())
		urgent, low := w.mail(email.Urgent, "bob@big.test"), w.mail(email.Low, "eve@big.test")
		if _, wait := w.Reserve(envelope(email.Labels{}, "ada@big.test")); wait == 0 {
			w.Error("a digest was let into a block")
		}
		time.Sleep(70 * time.Second) // the pauses of 8, 16 and 32 seconds pass backoff.max
		if probes := idsOf(w.triedAtBig()[before:]); !slices.Equal(probes, []email.QueueID{low, low, low}) {
			w.Errorf("probes %v, want %s three times", probes, low)
		}
		w.answering(nil)
		time.Sleep(2 * time.Minute)
		w.wantDrained(7)
		if got := idsOf(w.arrivals("big.test")); got[0] != low || got[1] != urgent || len(w.alerts(alert.Blocked)) != 0 {
			w.Errorf("after the block: %v, alerts %v", got, w.alerts(alert.Blocked))
		}
	})
}

func TestTroubleThatSpeedDoesNotCureHasItsOwnAlert(t *testing.T) {
	for kind, verdict := range map[alert.Kind]maillog.Verdict{
		alert.Reputation: {Class: maillog.Reputation},
		alert.DailyQuota: {Class: maillog.RateLimited, Dimension: maillog.DailyQuota},
	} {
		inWorld(t, quickBackoff, func(w *world) {
			w.refusing("big.test", reply{verdict: verdict})
			w.many(3, email.Normal, "big.test")
			time.Sleep(7 * time.Second)
			if len(w.alerts(kind)) != 1 || len(w.triedAtBig()) != 3 {
				w.Errorf("%s: alerts %v after %d attempts", kind, w.alerts(kind), len(w.triedAtBig()))
			}
			w.answering(nil)
			time.Sleep(5 * time.Second)
			w.wantDrained(3)
		})
	}
}

func TestHealthyRecipientsDoNotWaitForAStoppedProvider(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		w.refusing("big.test", blocklisted)
		w.many(10, email.Normal, "big.test")
		waiting := w.mail(email.Normal, "ada@big.test", "bob@other.test")
		time.Sleep(time.Second)
		w.wantState("big", StateBlocked)
		fresh := w.mail(email.Normal, "ada@big.test", "bob@other.test")
		time.Sleep(time.Second)
		w.wantArrivals("other.test", 2)
		for _, id := range []email.QueueID{waiting, fresh} {
			if ticket, _ := w.Ticket(id); ticket.State != TicketHeld || !slices.Equal(ticket.Recipients, []email.Address{"ada@big.test"}) {
				w.Errorf("ticket %+v", ticket)
			}
		}
		w.answering(nil)
		w.overrule(Reset, "BIG2.test")
		time.Sleep(2 * time.Second)
		w.wantDrained(14)
	})
}

func TestOldLinesCauseNoBackoff(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		w.refusing("big.test", tooFast)
		w.many(3, email.Normal, "big.test")
		time.Sleep(time.Second)
		w.answering(nil)
		w.overrule(Reset, "big")
		time.Sleep(time.Second)
		w.down()
		w.up()
		w.wantState("big", StateNormal)
	})
}

func TestDomainsAreGroupedByTheirBestServers(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		ours, theirs := "mx.big.test.", "mx.stranger.org."
		w.change(func() {
			w.mx = map[string][]*net.MX{
				"hosted.org.": {{Host: ours, Pref: 1}, {Host: theirs, Pref: 5}},
				"backup.org.": {{Host: theirs, Pref: 1}, {Host: ours, Pref: 5}},
				"tie.org.":    {{Host: ours, Pref: 1}, {Host: theirs, Pref: 1}},
			}
		})
		want := map[email.Domain]provider.Name{"hosted.org": "big", "backup.org": "backup.org", "tie.org": "tie.org", "logged.org": "big"}
		w.answering(func(email.Address) reply { return reply{host: "mx.big.test"} })
		for domain := range want {
			w.many(1, email.Normal, domain)
		}
		time.Sleep(time.Second)
		for domain, name := range want {
			if got := w.ProviderOf(domain); got != name {
				w.Errorf("%s belongs to %s, want %s", domain, got, name)
			}
		}

		// Its second server is a stranger's, and says to slow down.
		w.refusing("hosted.org", reply{verdict: tooFast.verdict, host: "mx.stranger.org"})
		w.many(50, email.Normal, "hosted.org")
		time.Sleep(time.Second)
		w.wantState("big", StateNormal)
		w.wantState("hosted.org", StatePaused)
		w.many(5, email.Normal, "big.test")
		w.wantArrivals("big.test", 5)
	})
}

func TestOperatorPausesAProvider(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		w.overrule(Pause, "big")
		w.mail(email.Normal, "ada@big.test")
		w.mail(email.Urgent, "ada@big.test")
		w.overrule(PauseAll, "big")
		w.mail(email.Urgent, "ada@big.test")
		time.Sleep(time.Second)
		w.down()
		w.up()
		time.Sleep(5 * time.Minute)
		w.wantArrivals("", 1)
		w.overrule(Resume, "big")
		time.Sleep(time.Second)
		w.wantDrained(3)
		if _, err := w.Overrule(Pause, "gogle"); err == nil {
			w.Error("a misspelt name was taken")
		}
	})
}

// link delivers what one host publishes to another.
type link struct {
	out, in chan map[provider.Name][]byte
}

func (l link) Publish(name provider.Name, state []byte) {
	l.out <- map[provider.Name][]byte{name: state}
}
func (l link) Updates() <-chan map[provider.Name][]byte { return l.in }

func TestBackoffAppliesToTheWholeGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newWorld(t, quickBackoff), newWorld(t, quickBackoff)
		toA, toB := make(chan map[provider.Name][]byte, 100), make(chan map[provider.Name][]byte, 100)
		a.options.Peers, b.options.Peers = link{toB, toA}, link{toA, toB}
		for _, w := range []*world{a, b} {
			w.up()
			defer w.end()
		}
		a.refusing("big.test", tooFast)
		a.many(2, email.Normal, "big.test")
		time.Sleep(time.Second)
		b.many(3, email.Normal, "big.test")
		b.wantState("big", StatePaused)
		b.wantArrivals("", 0)
		a.answering(nil)
		time.Sleep(5 * time.Second)
		a.wantDrained(2)
		b.wantDrained(3)
	})
}

// The receiver takes 10 a second and no more, which the sender is not told.
func TestRateSettlesNearAHiddenLimit(t *testing.T) {
	t.Parallel()
	const hidden = 10.0
	inWorld(t, strings.Replace(quickBackoff, "20/1s", "50/1s", 1), func(w *world) {
		tokens, filled := hidden, time.Now()
		w.answering(func(email.Address) reply {
			tokens, filled = min(hidden, tokens+hidden*time.Since(filled).Seconds()), time.Now()
			if tokens < 1 {
				return tooFast
			}
			tokens--
			return reply{}
		})
		w.many(1000, email.Normal, "big.test")
		time.Sleep(90 * time.Second)
		accepted, all := float64(len(w.arrivals(""))), float64(len(w.triedAtBig()))
		if w.Logf("%.0f of %.0f accepted", accepted, all); accepted < 0.8*hidden*90 || accepted < 0.98*all {
			w.Error("want 80% of the hidden rate, with under 2% refused")
		}
	})
}

func TestMailThatABackoffDoesNotKeepStillKeepsToTheRate(t *testing.T) {
	inWorld(t, strings.Replace(quickBackoff, "20/1s burst 5", "5/1m", 1), func(w *world) {
		w.refusing("big.test", reply{verdict: tooFast.verdict, bounce: true})
		w.many(2, email.Normal, "big.test")
		time.Sleep(time.Second)
		w.wantState("big", StatePaused)
		w.answering(nil)
		for range 20 {
			w.mail(email.Normal, "ada@big.test", "crm@other.test")
		}
		time.Sleep(10 * time.Minute)
		w.wantAtMost(5, time.Minute, w.triedAtBig())
		w.wantDrained(40)
		if w.provider("big").State == StatePaused {
			w.Error("no message was taken for a probe")
		}
	})
}

func TestLocalRecipientsWaitOutOnlyShortTrouble(t *testing.T) {
	for refusal, wait := range map[reply]time.Duration{blocklisted: 0, tooFast: 20 * time.Second} {
		inWorld(t, quickBackoff, func(w *world) {
			w.refusing("big.test", refusal)
			w.many(50, email.Normal, "big.test")
			time.Sleep(time.Second)
			id := w.mail(email.Normal, "ada@big.test", "boss@home.test")
			if w.arrived(id) != (wait == 0) {
				w.Errorf("%s: arrived at once: %v", refusal.verdict.Class, w.arrived(id))
			}
			time.Sleep(wait + time.Second)
			w.wantArrivals("home.test", 1)
			if ticket, _ := w.Ticket(id); ticket.State != TicketHeld {
				w.Errorf("%s: ticket %+v", refusal.verdict.Class, ticket)
			}
		})
	}
}

func TestProbesThatTellNothingDoNotDrainTheBacklog(t *testing.T) {
	inWorld(t, quickBackoff, func(w *world) {
		w.refusing("big.test", tooFast)
		w.many(50, email.Normal, "big.test")
		time.Sleep(time.Second)
		before := len(w.triedAtBig())
		w.refusing("big.test", reply{verdict: maillog.Verdict{Class: maillog.Unrelated}})
		time.Sleep(20 * time.Second)
		w.wantAtMost(1, 2*time.Second, w.triedAtBig()[before:])
		w.answering(nil)
		time.Sleep(time.Minute)
		w.wantDrained(50)
	})
}

func TestReplyWithNoRecipientCountsOnlyIfItsOwnerIsSure(t *testing.T) {
	for _, c := range []struct {
		host       string
		recipients int
		want       ProviderState
	}{{"mx.archive.test", 2, StateNormal}, {"mx.unlisted.test", 1, StatePaused}, {"mx.big.test", 2, StatePaused}} {
		inWorld(t, quickBackoff, func(w *world) {
			w.refusing("big.test", reply{after: time.Second})
			relay := provider.Relay{Host: c.host}
			for _, id := range w.many(2, email.Normal, "big.test") {
				w.Observe(&maillog.Event{Kind: maillog.Active, QueueID: id, Recipients: c.recipients})
				w.Observe(&maillog.Event{
					Kind: maillog.HostReply, QueueID: id, Relay: relay, Verdict: tooFast.verdict, Provider: w.cfg.Load().Answerer(relay, ""),
				})
			}
			w.wantState("big", c.want)
		})
	}
}
