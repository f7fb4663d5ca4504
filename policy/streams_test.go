package policy

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/alert"
	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/postfix/queue"
	"postweir/internal/provider"
)

// atSite is inWorld beside a Postfix with this main.cf.
func atSite(t *testing.T, mainCF, masterCF, settings string, test func(*world)) {
	t.Helper()
	dir := t.TempDir()
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "main.cf"), []byte(mainCF), 0o600),
		os.WriteFile(filepath.Join(dir, "master.cf"), []byte("smtp unix - - n - - smtp\n"+masterCF), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, fmt.Sprintf("postfix.config_dir = %q\n%s", dir, settings))
		if _, err := w.cfg.Load().ReadSite(); err != nil {
			t.Fatal(err)
		}
		defer w.end()
		w.up()
		test(w)
	})
}

// from sends n messages of one sender, to as many people at a domain.
func (w *world) from(sender string, n int, labels email.Labels, domain email.Domain) (ids []email.QueueID) {
	w.Helper()
	for range n {
		id := w.newID()
		env := envelope(labels, email.Address(fmt.Sprintf("u%s@%s", id, domain)))
		env.QueueID, env.Sender = id, sender
		if _, err := w.submit(env); err != nil {
			w.Fatal(err)
		}
		ids = append(ids, id)
	}
	return ids
}

// refusingSenders gives this reply to senders that contain the text.
func (w *world) refusingSenders(text string, r reply) {
	w.change(func() {
		w.bySender = func(sender string, _ email.Address) reply {
			if strings.Contains(sender, text) {
				return r
			}
			return reply{}
		}
	})
}

func (w *world) wantArrived(what string, ids []email.QueueID) {
	w.Helper()
	if i := slices.IndexFunc(ids, func(id email.QueueID) bool { return !w.arrived(id) }); i >= 0 {
		w.Fatalf("at %s, number %d of the %s is in %q", time.Since(w.start), i+1, what, w.place(ids[i]))
	}
}

func (w *world) googleLanes() string {
	var states []string
	for _, l := range w.provider("google").Lanes {
		states = append(states, fmt.Sprintf("%s %s %d", l.Name, l.State, l.Held))
	}
	return strings.Join(states, ", ")
}

var normal, urgent, mailing = email.Labels{}, email.Labels{Priority: email.Urgent}, email.Labels{Bulk: true}

func TestBlockOfOneSendingDomainStopsNoOther(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.refusingSenders("@news.test", blocklisted)
		news := w.from("list@news.test", 50, normal, "gmail.com")
		time.Sleep(time.Second)
		w.wantState("google", StateBlocked) // it is the only stream so far
		resets := w.from("reset@app.test", 5, urgent, "gmail.com")
		receipts := w.from("shop@app.test", 5, normal, "gmail.com")
		time.Sleep(time.Second)
		w.wantArrived("resets and receipts", append(resets, receipts...))

		w.down()
		w.up()
		w.from("shop@app.test", 1, normal, "gmail.com")
		time.Sleep(time.Second)
		w.wantState("google", StateNormal)
		if a := w.alerts(alert.Blocked); w.googleLanes() != "google/news.test blocked 50" || len(a) != 1 || !strings.HasPrefix(a[0].Message, "google/news.test ") {
			w.Errorf("lanes %q, alerts %v", w.googleLanes(), a)
		}
		before := len(w.tried(func(attempt) bool { return true }))
		time.Sleep(3 * time.Minute)
		if probes := w.tried(func(attempt) bool { return true })[before:]; len(probes) != 1 || !slices.Contains(news, probes[0].id) {
			w.Errorf("probes %v", probes)
		}
		if held := w.Held(Selection{Provider: "google/news.test"}); len(held) != 50 || len(w.Held(Selection{Provider: "google/app.test"})) != 0 {
			w.Errorf("%d are listed for the lane", len(held))
		}
		w.refusingSenders("nobody", reply{})
		w.overrule(Reset, "Gmail.com/News.test")
		time.Sleep(time.Minute)
		w.wantDrained(61)
		if a := w.alerts(alert.Blocked); len(a) != 0 {
			w.Errorf("alerts %v", a)
		}
	})
}

func TestBlockOfTheAddressIsLearntOnceForAllDomains(t *testing.T) {
	t.Parallel()
	inWorld(t, "", func(w *world) {
		w.refusingSenders("@", blocklisted)
		for i := range 1000 {
			w.from(fmt.Sprintf("app@d%d.test", i), 1, normal, "gmail.com")
			time.Sleep(200 * time.Millisecond)
		}
		w.wantState("google", StateBlocked)
		if tries := len(w.tried(func(attempt) bool { return true })); tries > 10 || len(w.alerts(alert.Blocked)) > 6 {
			w.Errorf("%d attempts, alerts %v", tries, w.alerts(alert.Blocked))
		}
		w.refusingSenders("nobody", reply{})
		time.Sleep(15 * time.Minute)
		w.wantDrained(1000)
	})
}

func TestSeveralBlockedDomainsDoNotStopAHealthyOne(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.refusingSenders("@bad", blocklisted)
		for i := range 30 {
			w.from(fmt.Sprintf("list@bad%d.test", i%6), 1, normal, "gmail.com")
		}
		time.Sleep(10 * time.Minute)
		ids := w.from("reset@app.test", 1, urgent, "gmail.com")
		time.Sleep(time.Second)
		ids = append(ids, w.from("shop@app.test", 20, normal, "gmail.com")...)
		time.Sleep(time.Second)
		w.wantArrived("healthy domain's messages", ids)
	})
}

func TestSeveralThrottledDomainsDoNotSlowAHealthyOne(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.refusingSenders("@bad", tooFast)
		for range 10 {
			w.from("shop@app.test", 1, normal, "gmail.com")
			time.Sleep(6 * time.Second)
		}
		for i := range 3 {
			w.from(fmt.Sprintf("list@bad%d.test", i), 5, normal, "gmail.com")
		}
		time.Sleep(time.Second)
		ids := w.from("shop@app.test", 100, normal, "gmail.com")
		time.Sleep(8 * time.Second)
		w.wantArrived("healthy domain's messages", ids)
	})
}

func TestSlowlyAnsweredLaneKeepsNoOtherWaiting(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.overrule(Pause, "google")
		w.refusingSenders("@news.test", reply{after: 2 * time.Minute})
		w.from("list@news.test", 30, normal, "gmail.com")
		time.Sleep(time.Second)
		w.overrule(Resume, "google")
		time.Sleep(time.Second)
		w.overrule(Pause, "google")
		ids := w.from("shop@app.test", 10, normal, "gmail.com")
		w.overrule(Resume, "google")
		time.Sleep(time.Second)
		w.wantArrived("receipts", ids)
	})
}

func TestSiteWithOneStreamSeesNoLanes(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.refusing("gmail.com", tooFast)
		w.many(60, email.Normal, "gmail.com")
		bounce := w.newID()
		w.change(func() {
			w.files[bounce] = &queueFile{to: []email.Address{"ada@gmail.com"}}
			w.deliver(bounce)
		})
		time.Sleep(time.Second)
		w.wantState("google", StatePaused)
		w.answering(nil)
		for w.provider("google").State != StateRecovering {
			time.Sleep(time.Second)
		}
		ticket, _ := w.Ticket(w.mail(email.Normal, "bob@gmail.com"))
		explained := slices.ContainsFunc(w.Explain("bob@gmail.com").Limits, func(l LimitStatus) bool { return l.Name == "backoff google" })
		if !strings.HasPrefix(ticket.Limit, "backoff google ") || !explained || w.googleLanes() != "" || w.output.count("home.test") > 0 {
			w.Errorf("it waits for %q; limits %+v; lanes %q", ticket.Limit, w.Explain("bob@gmail.com").Limits, w.googleLanes())
		}
	})
}

func TestBulkIsNotStarvedAtALongCeiling(t *testing.T) {
	t.Parallel()
	for _, sources := range []int{1, 50} {
		inWorld(t, "policy.global = '100/1m'"+noProviderRate, func(w *world) {
			var bulk []email.QueueID
			for i := range 700 {
				if i == 150 {
					bulk = w.from("app@s0.test", 5, mailing, "b.test")
				}
				w.from(fmt.Sprintf("app@s%d.test", i%sources), 1, normal, "a.test")
				time.Sleep(600 * time.Millisecond)
			}
			w.wantArrived("bulk messages", bulk[:1])
		})
	}
}

func TestEachTransportWithItsOwnAddressIsAWayOut(t *testing.T) {
	const mainCF = "sender_dependent_default_transport_maps = inline:{ list@home.test=bulk }\n"
	const masterCF = "bulk unix - - n - - smtp -o smtp_bind_address=192.0.2.2\n"
	atSite(t, mainCF, masterCF, "", func(w *world) {
		w.refusingSenders("list@", blocklisted)
		w.from("list@home.test", 10, normal, "gmail.com")
		time.Sleep(time.Second)
		w.wantArrived("receipts", w.from("shop@home.test", 5, normal, "gmail.com"))
		if got := w.googleLanes(); got != "google/home.test/bulk blocked 10" {
			w.Errorf("lanes %q", got)
		}
		w.overrule(PauseAll, "yahoo/all/bulk")
		paused, other := w.from("list@home.test", 1, urgent, "yahoo.com"), w.from("shop@home.test", 1, normal, "yahoo.com")
		if w.arrived(paused[0]) || !w.arrived(other[0]) {
			w.Error("the pause does not keep exactly that transport's mail")
		}
		for _, name := range []string{"google/typo.test", "google/all/typo", "gogle/home.test", "[relay.test]:587"} {
			if _, err := w.Overrule(Pause, name); err == nil {
				w.Errorf("%s was taken", name)
			}
		}
		if _, err := w.Overrule(Resume, "typo.test"); err == nil {
			w.Error("a domain with nothing to resume was taken")
		}
	})
	atSite(t, mainCF, masterCF, "[provider.google]\nwarmup = [3]\nwarmup_transport = 'bulk'", func(w *world) {
		w.from("list@home.test", 10, normal, "gmail.com")
		time.Sleep(time.Second)
		w.from("shop@home.test", 10, normal, "gmail.com")
		w.wantArrivals("", 13)
		typo := *w.cfg.Load()
		typo.Providers = provider.NewDirectory([]provider.Provider{{Name: "google", Warmup: []int{3}, WarmupTransport: "bluk"}})
		if err := w.Check(&typo); err == nil || !strings.Contains(err.Error(), "direct, bulk") {
			w.Errorf("a misspelt transport: %v", err)
		}
	})
}

func TestEachRelayIsItsOwnDestination(t *testing.T) {
	const relays = "sender_dependent_relayhost_maps = inline:{ @a.test=[a.relay.test]:587, @b.test=[b.relay.test]:587 }\n"
	for _, mainCF := range []string{relays, relays + "relayhost = [site.relay.test]\n"} {
		atSite(t, mainCF, "", "[provider.second]\nrelay = '[b.relay.test]:587'\nrate = '10/1h'", func(w *world) {
			w.change(func() {
				w.bySender = func(sender string, _ email.Address) reply {
					if strings.HasSuffix(sender, "@a.test") {
						return reply{verdict: tooFast.verdict, host: "a.relay.test", port: 587}
					}
					return reply{host: "b.relay.test", port: 587}
				}
			})
			w.from("app@a.test", 5, normal, "gmail.com")
			time.Sleep(time.Second)
			w.wantState("a.relay.test:587", StatePaused)
			w.wantState("google", StateNormal)
			w.wantState(provider.Relayhost, StateNormal)
			w.from("app@b.test", 12, normal, "gmail.com")
			w.wantArrivals("", 9) // its own rate, less the urgent reserve
			for typed, name := range map[string]provider.Name{"A.relay.test": "a.relay.test:587", "[b.relay.test]:587": "second"} {
				w.overrule(Pause, typed)
				w.wantState(name, StateSuspended)
			}
			if _, err := w.Overrule(Pause, "relayhost"); (err != nil) != (mainCF == relays) {
				w.Errorf("pausing the relayhost with\n%s: %v", mainCF, err)
			}
		})
	}
}

func TestWayOutIsLearntFromTheLogWhereItsTableCannotBeRead(t *testing.T) {
	atSite(t, "sender_dependent_relayhost_maps = mysql:/etc/postfix/relays.cf\n", "", "", func(w *world) {
		w.change(func() {
			w.bySender = func(sender string, _ email.Address) reply {
				if strings.HasSuffix(sender, "@a.test") {
					return reply{verdict: tooFast.verdict, host: "a.relay.test", port: 587}
				}
				return reply{host: "gmail-smtp-in.l.google.com", port: 25}
			}
		})
		w.from("app@a.test", 3, normal, "gmail.com")
		time.Sleep(time.Second)
		w.wantState("a.relay.test:587", StatePaused)
		if id := w.from("other@a.test", 1, normal, "yahoo.com")[0]; len(w.tried(func(a attempt) bool { return a.id == id })) > 0 {
			w.Error("the same sender's next message went to the paused relay")
		}
		w.wantArrived("other sender's messages", w.from("app@b.test", 3, normal, "gmail.com"))
	})
}

func TestRewrittenSenderIsStillBackedOff(t *testing.T) {
	const rewriting = "sender_canonical_maps = inline:{ @inside.test=@a.test }\n"
	atSite(t, rewriting+"sender_dependent_relayhost_maps = inline:{ @a.test=[a.relay.test]:587 }\n", "", "", func(w *world) {
		w.answering(func(email.Address) reply { return reply{verdict: tooFast.verdict, host: "a.relay.test", port: 587} })
		w.from("app@inside.test", 3, normal, "gmail.com")
		time.Sleep(time.Second)
		if id := w.from("app@inside.test", 1, normal, "gmail.com")[0]; w.place(id) != queue.Incoming {
			w.Error("mail went to the paused relay")
		}
	})
	atSite(t, rewriting, "", "", func(w *world) { // with the policy hook alone
		for _, to := range []email.Address{"ada@gmail.com", "bob@gmail.com"} {
			id := w.newID()
			w.change(func() {
				w.answer, w.files[id] = func(email.Address) reply { return tooFast }, &queueFile{sender: "app@a.test", to: []email.Address{to}}
				w.deliver(id)
			})
		}
		time.Sleep(time.Second)
		if got := w.connect().ask("sender=app@inside.test recipient=eve@gmail.com"); got != "450" {
			w.Errorf("the hook answered %s", got)
		}
	})
}

func TestNewcomerWaitsOneTurnAndNotAWholeBacklog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings       string
		flood, mine    email.Labels
		floodFrom      string
		floodToDomains int
	}{
		"at a provider":            {"", normal, normal, "list@news.test", 1},
		"behind its own bulk mail": {"", mailing, normal, "shop@app.test", 1},
		"at the ceiling":           {"policy.global = '10/1s'", normal, normal, "list@news.test", 100},
		"in the urgent reserve":    {"policy.global = '10/1s'", urgent, urgent, "list@news.test", 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, c.settings, func(w *world) {
				var flood []email.QueueID
				for i := range c.floodToDomains {
					flood = append(flood, w.from(c.floodFrom, 400/c.floodToDomains, c.flood, email.Domain(fmt.Sprintf("d%d.test", i)))...)
				}
				time.Sleep(2 * time.Second)
				mine := w.from("shop@app.test", 10, c.mine, "d0.test")
				time.Sleep(time.Second + 100*time.Millisecond)
				w.wantArrived("newcomer's first messages", mine[:1])
				time.Sleep(3500 * time.Millisecond)
				w.wantArrived("newcomer's messages", mine)
				time.Sleep(2 * time.Minute)
				w.wantDrained(410)
				left := slices.DeleteFunc(idsOf(w.arrivals("d0.test")), func(id email.QueueID) bool { return !slices.Contains(flood, id) })
				if !slices.IsSorted(left) {
					w.Error("one source's mail left out of order")
				}
			})
		})
	}
}

func TestFloodLeavesRoomUnderTheDefaultCeiling(t *testing.T) {
	for name, c := range map[string]struct {
		login       string
		flood, mine email.Labels
		floodGets   int
	}{
		"a mailing":           {"", mailing, normal, 425},
		"a login's flood":     {"stolen", normal, normal, 425},
		"one that is urgent":  {"stolen", urgent, urgent, 475},
		"the site's only one": {"", normal, urgent, 450},
	} {
		inWorld(t, noProviderRate, func(w *world) {
			for range 600 {
				env := envelope(c.flood, "ada@a.test")
				env.Login = c.login
				if _, err := w.submit(env); err != nil {
					w.Fatal(err)
				}
			}
			time.Sleep(5 * time.Second)
			w.wantArrivals("", c.floodGets)
			w.wantArrived("messages beside "+name, w.from("shop@app.test", 20, c.mine, "b.test"))
			time.Sleep(2 * time.Minute)
			w.wantDrained(620)
			w.wantAtMost(500, time.Minute, w.arrivals(""))
		})
	}
}

func TestTurnsAreInRecipientsAndBulkIsNotStarved(t *testing.T) {
	t.Parallel()
	inWorld(t, "policy.global = '100/1s burst 10'"+noProviderRate, func(w *world) {
		w.from("list@news.test", 200, mailing, "bulk.test")
		w.from("shop@app.test", 600, normal, "single.test")
		for range 200 {
			w.mail(email.Normal, "a@triple.test", "b@triple.test", "c@triple.test")
		}
		time.Sleep(8 * time.Second)
		bulk, single, triple := len(w.arrivals("bulk.test")), len(w.arrivals("single.test")), len(w.arrivals("triple.test"))
		if single < 300 || max(single, triple)-min(single, triple) > 15 || bulk < single/10 || bulk > single/6 {
			w.Errorf("%d bulk recipients, and %d and %d of the two other sources", bulk, single, triple)
		}
	})
}

func TestFullBacklogRefusesTheLeastImportantMailFirst(t *testing.T) {
	inWorld(t, "[policy]\nglobal = '1/1h'\nmax_held = 20", func(w *world) {
		w.from("list@news.test", 16, normal, "a.test")
		time.Sleep(time.Second)
		below := len(w.alerts(alert.BacklogFilling))
		w.from("list@news.test", 5, normal, "a.test")
		time.Sleep(time.Second)
		if below != 0 || len(w.alerts(alert.BacklogFilling)) != 1 {
			w.Errorf("%d alerts at 75%%, and %v when full", below, w.alerts(alert.BacklogFilling))
		}
		accepts := func(sender string, labels email.Labels) bool {
			env := envelope(labels, "ada@a.test")
			env.Sender = sender
			_, err := w.submit(env)
			return err == nil
		}
		if accepts("list@news.test", normal) || accepts("shop@app.test", mailing) || accepts("shop@app.test", email.Labels{Priority: email.Low}) {
			w.Error("the source that fills the backlog, or low or bulk mail, was accepted")
		}
		receipts := 0
		for receipts < 100 && accepts(fmt.Sprintf("shop@s%d.test", receipts), normal) {
			receipts++
		}
		if receipts != 10 {
			w.Errorf("%d receipts were accepted, want half of max_held", receipts)
		}
	})
}

func TestMailIsFollowedThroughAContentFilter(t *testing.T) {
	const mainCF = "content_filter = smtp:[127.0.0.1]:10024\n"
	for _, logged := range []string{"orig_queue_id", "queued as", "queued as, late"} {
		t.Run(logged, func(t *testing.T) {
			atSite(t, mainCF, "smtp inet n - n - - smtpd\n127.0.0.1:10025 inet n - n - - smtpd -o content_filter= -o receive_override_options=no_milters\n", "priority.low.retry_window = '1m'", func(w *world) {
				w.change(func() {
					w.filter = func(oldID, newID email.QueueID, deliver func()) {
						hop := maillog.Event{
							Kind: maillog.Delivery, QueueID: oldID, Recipient: w.files[newID].to[0], Status: maillog.Sent,
							Relay: provider.Relay{Host: "127.0.0.1", Port: 10024},
						}
						if logged == "orig_queue_id" {
							w.write(maillog.Event{Kind: maillog.Received, QueueID: newID, OrigQueueID: oldID})
						} else {
							hop.QueuedAs = newID
						}
						w.after(map[bool]time.Duration{true: 200 * time.Millisecond}[strings.HasSuffix(logged, "late")], func() {
							w.write(hop)
							w.write(maillog.Event{Kind: maillog.Removed, QueueID: oldID})
						})
						deliver()
					}
				})
				w.refusing("gmail.com", tooFast)
				w.many(3, email.Low, "gmail.com")
				w.many(3, email.Normal, "gmail.com")
				w.mail(email.Urgent, "reset@gmail.com")
				w.many(2, email.Normal, "a.test")
				time.Sleep(2 * time.Second)
				if held := w.Held(Selection{}); len(held) != 7 || held[0].Priority != email.Urgent {
					w.Fatalf("held %+v", held)
				}
				time.Sleep(70 * time.Second)
				w.answering(nil)
				time.Sleep(10 * time.Minute)
				w.wantDrained(6)
				if len(w.returned) != 3 {
					w.Errorf("%d of the low messages were returned", len(w.returned))
				}
			})
		})
	}
}

// forward plays inbound mail for a local alias.
func (w *world) forward(to email.Address) email.QueueID {
	env := envelope(normal, "alias@home.test")
	env.QueueID, env.Sender, env.Trusted = w.newID(), "stranger@far.test", false
	if route, err := w.Admit(env, nil); route != email.Deliver || err != nil {
		w.Fatalf("inbound mail was not let in: %v, %v", route, err)
	}
	w.change(func() {
		w.files[env.QueueID] = &queueFile{to: []email.Address{to}, sender: env.Sender, origTo: "alias@home.test"}
		w.deliver(env.QueueID)
	})
	return env.QueueID
}

func TestForwardedMailCountsAndIsReheldButNeverExpires(t *testing.T) {
	inWorld(t, "policy.global = '10/1h'\nprovider.google.rate = '5/1h'\npriority.normal.retry_window = '1m'", func(w *world) {
		for range 20 {
			w.forward("ada@gmail.com")
		}
		time.Sleep(time.Second)
		if limits := w.Explain("ada@gmail.com").Limits; limits[0].Left != 1 || limits[1].Left != -15 {
			w.Errorf("want the urgent reserve free and a debt at google: %+v", limits)
		}
		w.refusing("yahoo.com", tooFast)
		ids := []email.QueueID{w.forward("ada@yahoo.com"), w.forward("bob@yahoo.com")}
		time.Sleep(30 * time.Minute)
		if w.place(ids[0]) != queue.Hold || w.place(ids[1]) != queue.Hold {
			w.Fatalf("they are in %q and %q", w.place(ids[0]), w.place(ids[1]))
		}
		w.answering(nil)
		time.Sleep(time.Hour)
		w.wantDrained(22)
	})
}

func TestLossyOrLateLogStrandsNothingWhereTheConfigurationIsProof(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, tightCeiling)
		random := rand.New(rand.NewPCG(1, 2))
		w.options.proof, w.lose = proofOf(""), func() bool { return random.IntN(10) == 0 }
		defer w.end()
		w.up()
		w.many(200, email.Normal, "a.test")
		time.Sleep(3 * time.Minute)
		w.wantDrained(200)

		w.change(func() { w.lose, w.lag = nil, time.Minute })
		ids := w.many(25, email.Urgent, "a.test")
		time.Sleep(2100 * time.Millisecond)
		w.wantArrived("urgent messages", ids)
		time.Sleep(2 * time.Minute)
		w.wantDrained(225)
	})
}

func TestLateLogDoesNotSlowABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "policy.global = '6000/1m'\nprovider.google.rate = '6000/1m'")
		w.options.proof, w.lag = proofOf(""), time.Minute
		defer w.end()
		w.up()
		w.overrule(Pause, "google")
		w.many(400, email.Normal, "gmail.com")
		w.overrule(Resume, "google")
		time.Sleep(20 * time.Second)
		w.wantArrivals("", 400)
	})
}

func TestMailCanBeKeptBeforeTheLogShowsItsHold(t *testing.T) {
	inWorld(t, onePerSecond, func(w *world) {
		w.change(func() { w.lag = time.Minute })
		ids := w.many(2, email.Normal, "a.test")[1:]
		if result, err := w.Act(w.Context(), Keep, Selection{IDs: ids}); err != nil || result.Done != 1 {
			w.Fatalf("%+v, %v", result, err)
		}
		time.Sleep(2 * time.Minute)
		if place := w.place(ids[0]); place != queue.Hold {
			w.Errorf("the kept message is in %q", place)
		}
	})
}

func TestMailInDoubtNamesTheSettingAndIsReleasedAsOneBatch(t *testing.T) {
	inWorld(t, onePerSecond, func(w *world) {
		ids := w.many(2, email.Normal, "a.test")
		if _, err := w.Act(w.Context(), Keep, Selection{IDs: ids[1:]}); err != nil {
			w.Fatal(err)
		}
		w.change(func() { w.logLost = true })
		w.many(5, email.Normal, "a.test")
		time.Sleep(time.Minute)
		if a := w.alerts(alert.MailStuck); len(a) != 1 || !strings.Contains(a[0].Message, "header_checks may hold mail") {
			w.Errorf("alerts %v", a)
		}
		if result, err := w.Act(w.Context(), Release, Selection{InDoubt: true}); err != nil || result.Done != 5 || w.place(ids[1]) != queue.Hold {
			w.Errorf("%+v, %v; the kept message is in %q", result, err, w.place(ids[1]))
		}
	})
}

func TestMailThatIsHandedBackIsNotHeldAgain(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.refusing("gmail.com", tooFast)
		ids := w.many(200, email.Normal, "gmail.com")
		time.Sleep(5 * time.Second)
		if err := w.HandBack(); err != nil {
			w.Fatal(err)
		}
		w.down()
		w.up()
		time.Sleep(time.Minute)
		if i := slices.IndexFunc(ids, func(id email.QueueID) bool { return w.place(id) != queue.Deferred }); i >= 0 {
			w.Errorf("message %d is in %q", i, w.place(ids[i]))
		}
		w.wantAtMost(70, time.Second, w.tried(func(attempt) bool { return true })) // Google's rate and burst
	})
}
