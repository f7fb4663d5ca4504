package policy

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/provider"
)

// passes counts how many of n such messages get through at once.
func (w *world) passes(n int, env email.Envelope) (passed int) {
	for range n {
		if id, err := w.submit(env); err == nil && w.arrived(id) {
			passed++
		}
	}
	return passed
}

func TestWhatMailCosts(t *testing.T) {
	from := func(change func(*email.Envelope), to ...email.Address) email.Envelope {
		env := envelope(email.Labels{}, to...)
		change(&env)
		return env
	}
	untrusted := func(env *email.Envelope) { env.Trusted, env.Recipients[0].Labels.Priority = false, email.Urgent }
	for name, c := range map[string]struct {
		quota string
		env   email.Envelope
		want  int
	}{
		"normal mail leaves the reserve":  {env: envelope(email.Labels{}, "ada@a.test"), want: 9},
		"urgent mail uses it":             {env: envelope(email.Labels{Priority: email.Urgent}, "ada@a.test"), want: 10},
		"each recipient counts":           {env: envelope(email.Labels{}, "ada@a.test", "bob@a.test", "eve@b.test"), want: 3},
		"local recipients are free":       {env: envelope(email.Labels{}, "ada@home.test", "root"), want: 20},
		"inbound mail is free":            {env: from(untrusted, "ada@home.test"), want: 20},
		"a stranger's labels gain naught": {env: from(untrusted, "ada@a.test"), want: 9},
		"a login's quota":                 {"login = 'app*'", from(func(e *email.Envelope) { e.Login = "App1" }, "ada@a.test"), 2},
		"no login, no such quota":         {"login = '*'", envelope(email.Labels{}, "ada@a.test"), 9},
		"a sender's quota, urgent too":    {"sender = '*@home.test'", envelope(email.Labels{Priority: email.Urgent}, "ada@a.test"), 2},
		"sendmail's client quota":         {"client = '127.0.0.0/8'", envelope(email.Labels{}, "ada@a.test"), 2},
		"another network's quota": {"client = '10.0.0.0/8'",
			from(func(e *email.Envelope) { e.Client = netip.MustParseAddrPort("192.0.2.1:5") }, "ada@a.test"), 9},
	} {
		settings := "[policy]\nglobal = '10/1h'\noverflow = 'defer'\n"
		if c.quota != "" {
			settings += "[[quota]]\nrate = '2/1h'\n" + c.quota
		}
		inWorld(t, settings, func(w *world) {
			if got := w.passes(20, c.env); got != c.want {
				w.Errorf("%s: %d passed, want %d", name, got, c.want)
			}
		})
	}
}

func TestQuotaCountsHeldMailAndNeverHolds(t *testing.T) {
	inWorld(t, onePerSecond+"[[quota]]\nsender = '*'\nrate = '3/1h'", func(w *world) {
		w.many(3, email.Normal, "a.test")
		overSMTP := envelope(email.Labels{}, "ada@a.test")
		overSMTP.Client = smtpClient
		if _, err := w.submit(overSMTP); err == nil || !strings.Contains(err.Error(), "quota sender app@home.test") {
			w.Errorf("over the quota: %v", err)
		}
		time.Sleep(5 * time.Second)
		w.wantDrained(3)
	})
}

func TestRelayhostHasOneBudgetWithAReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "[postfix]\nconfig_dir = '"+relayingPostfix(t)+"'\n[provider.relayhost]\nrate = '100/1h'\n[provider.yahoo]\nrate = '2/1h'")
		if _, err := w.cfg.Load().ReadSite(); err != nil {
			t.Fatal(err)
		}
		w.up()
		defer w.end()
		yahoo, gmail := w.passes(3, envelope(email.Labels{}, "ada@yahoo.com")), w.passes(100, envelope(email.Labels{}, "ada@gmail.com"))
		urgent := w.passes(20, envelope(email.Labels{Priority: email.Urgent}, "ada@a.test"))
		if yahoo != 2 || gmail != 88 || urgent != 10 {
			t.Errorf("%d passed to yahoo, %d to gmail and %d urgent", yahoo, gmail, urgent)
		}
		if x := w.Explain("ada@yahoo.com"); x.Relayhost == nil || x.Provider.Name != "yahoo" || len(x.Limits) != 3 {
			t.Errorf("explanation %+v", x)
		}
		w.answering(func(email.Address) reply { return reply{verdict: tooFast.verdict, host: "relay.test"} })
		time.Sleep(time.Hour + time.Second)
		if w.provider(provider.Relayhost).Deferred == 0 || w.provider("google").Deferred != 0 {
			t.Errorf("the relay's replies are not its own: %+v", w.provider(provider.Relayhost))
		}
	})
}

func relayingPostfix(t *testing.T) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.cf"), []byte("relayhost = [relay.test]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestFailedSpoolUndoesAll(t *testing.T) {
	inWorld(t, "[policy]\nglobal = '1/1h'\n[[quota]]\nsender = '*'\nrate = '2/1h'", func(w *world) {
		full := errors.New("disk full")
		for range 2 { // with room, and then to be held
			env := envelope(email.Labels{}, "ada@a.test")
			env.QueueID = w.newID()
			if _, err := w.Admit(env, func() error { return full }); !errors.Is(err, full) {
				w.Fatal(err)
			}
			if _, found := w.Ticket(env.QueueID); found {
				w.Error("a ticket is left")
			}
			w.mail(email.Normal, "bob@a.test")
		}
		w.wantArrivals("", 1)
		env := envelope(email.Labels{}, "ada@a.test")
		if _, err := w.Admit(env, func() error { panic("refused mail was spooled") }); err == nil {
			w.Error("not refused")
		}
	})
}

func TestSpoolThatFailsSlowlyLeavesNoTicket(t *testing.T) {
	inWorld(t, onePerSecond, func(w *world) {
		w.down()
		w.options.proof = proofOf("")
		w.up()
		w.mail(email.Normal, "ada@a.test")
		env := envelope(email.Labels{}, "bob@a.test")
		env.QueueID = w.newID()
		_, err := w.Admit(env, func() error {
			time.Sleep(700 * time.Millisecond) // by now the configuration has confirmed the hold
			return errors.New("the disk is full")
		})
		if left, found := w.Ticket(env.QueueID); err == nil || found {
			w.Errorf("after %v there is %+v", err, left)
		}
	})
}

func TestCeilingHoldsAgainstManyClients(t *testing.T) {
	inWorld(t, "[policy]\nglobal = '50/1h'\nurgent_reserve = '0%'"+noProviderRate, func(w *world) {
		var passed atomic.Int64
		var clients sync.WaitGroup
		for range 50 {
			clients.Go(func() { passed.Add(int64(w.passes(4, envelope(email.Labels{}, "ada@a.test")))) })
		}
		if clients.Wait(); passed.Load() != 50 || w.Status().Queue.Held != 150 {
			w.Errorf("%d passed and %d are held", passed.Load(), w.Status().Queue.Held)
		}
	})
}

func TestCeilingWarnsOncePerEpisode(t *testing.T) {
	inWorld(t, "[policy]\nglobal = '10/1m'\noverflow = 'defer'", func(w *world) {
		for episode := 1; episode <= 2; episode++ {
			if w.passes(8, envelope(email.Labels{}, "ada@a.test")); len(w.alerts(alert.Ceiling)) != 0 {
				w.Error("a warning with 20% left")
			}
			if w.passes(8, envelope(email.Labels{}, "ada@a.test")); w.output.count("global limit") != episode {
				w.Errorf("%d warnings after %d episodes", w.output.count("global limit"), episode)
			}
			time.Sleep(61 * time.Second)
		}
	})
}

func TestObserveModeChangesNoMail(t *testing.T) {
	inWorld(t, "mode = 'observe'\n"+onePerSecond+"[priority.normal]\nretry_window = '1s'", func(w *world) {
		w.refusing("b.test", tooFast)
		deferred := w.mail(email.Normal, "ada@b.test")
		if passed := w.passes(5, envelope(email.Labels{}, "ada@a.test")); passed != 5 {
			w.Errorf("%d of 5 passed", passed)
		}
		time.Sleep(2 * time.Minute)
		if n := w.options.Log.Counts()[event.Tally{Action: event.Held, Observed: true}]; n != 5 || w.place(deferred) != "deferred" {
			w.Errorf("%d would be held; the deferred message is in %q", n, w.place(deferred))
		}
	})
}

func TestHoldingNeedsALog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, onePerSecond)
		w.options.HasLog = false
		w.up()
		defer w.end()
		w.mail(email.Normal, "ada@a.test")
		if _, err := w.submit(envelope(email.Labels{}, "ada@a.test")); err == nil {
			t.Error("mail was held")
		}
		if s := w.Status(); s.Overflow != config.OverflowDefer || !strings.Contains(s.OverflowWhy, "postfix.log") {
			t.Errorf("overflow %q because %q", s.Overflow, s.OverflowWhy)
		}
		w.down()
		w.configure("[policy]\noverflow = 'hold'")
		if _, err := Open(w.options); err == nil || !strings.Contains(err.Error(), "postfix.log") {
			t.Errorf("asked for by name: %v", err)
		}
	})
}
