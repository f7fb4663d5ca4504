package cluster

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/limit"
	"postweir/internal/rig"
)

const shortTimeout = "redis.timeout = \"1500ms\"\n"

func TestWithoutRedisTheSharesAddUpToTheLimit(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	hosts := startHosts(t, hourlyCeiling, server.URL(), server.URL(), server.URL())
	server.Kill()
	waitAll(t, hosts, "the alert", isDisconnected)
	for want, c := range map[int]limit.Claim{
		60: hosts[0].ceiling(), 5: capOf("ada", "5/1h"), 2: capOf("bob", "2/1h"), 1: capOf("eve", "1/1h"),
		10: claim("google", "6/1h burst 10"), 100: claim("relayhost", "1000/24h", "100/1h"),
	} {
		if got := storm(c, hosts[0], hosts[1], hosts[2]); got != want {
			t.Errorf("%q admitted %d, want %d", c.Key, got, want)
		}
	}
	for _, h := range hosts {
		if got := takeAll(h, claim("small", "1/1h")); got != 1 {
			t.Errorf("a provider's rate smaller than the number of hosts admitted %d on one", got)
		}
	}
}

func TestAnOutageDoesNotOpenWhatWasSpent(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	hosts := startHosts(t, hourlyCeiling, server.URL(), server.URL())
	a, b := hosts[0], hosts[1]
	person, quota := capOf("ada", "5/1h"), claim("relayhost", "100/24h")
	takeAll(a, person)
	takeUpTo(a, quota, 80)
	b.Look(person, quota)
	spent := takeUpTo(a, a.ceiling(), 50)
	server.Kill() // before the other host's next report
	if got := [...]int{storm(person, a, b), storm(quota, a, b)}; got != [...]int{0, 20} {
		t.Errorf("the cap and the quota admitted %v more, want 0 and 20", got)
	}
	if more := storm(a.ceiling(), a, b); spent != 50 || more > 10 {
		t.Errorf("the ceiling of 60 admitted %d and then %d", spent, more)
	}
}

func TestTheCeilingHoldsWhenOneHostIsCutOff(t *testing.T) {
	t.Parallel()
	for _, ceiling := range []string{"60/1h", "1/1h burst 60"} {
		t.Run(ceiling, func(t *testing.T) {
			t.Parallel()
			server := rig.StartRedis(t)
			line := layCable(t, server)
			hosts := startHosts(t, fmt.Sprintf("%spolicy.global = %q", shortTimeout, ceiling), server.URL(), line.url())
			line.cut.Store(true)
			// The host that is connected goes first, before it can know.
			if got := [...]int{takeAll(hosts[0], hosts[0].ceiling()), takeAll(hosts[1], hosts[1].ceiling())}; got != [...]int{30, 30} {
				t.Errorf("the hosts were granted %v", got)
			}
			line.cut.Store(false)
			waitAll(t, hosts, "the host to rejoin", isBack)
			if got := storm(hosts[0].ceiling(), hosts[0], hosts[1]); got != 0 {
				t.Errorf("rejoining made room for %d", got)
			}
		})
	}
}

func TestAHungServerIsWaitedForOnceAndNothingIsSentTwice(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	line := layCable(t, server)
	h, witness := startHost(t, line.url(), shortTimeout), connect(t, server)
	waitAll(t, []*host{h}, "the host to join", isBack)
	bucket, window := claim("bucket", "1/1h burst 500"), capOf("ada", "5/1h")
	h.Look(bucket) // the server has the script from here on
	line.mute.Store(true)
	must(t, witness.ConfigResetStat(t.Context()).Err())

	// Waiting each time would take far longer than a test may.
	if got := storm(bucket, h, h, h, h, h, h, h, h); got != 500 || !isDisconnected(h) {
		t.Errorf("%d were granted, with %+v", got, h.Status())
	}
	takeUpTo(h, window, 3)
	if stats := witness.Info(t.Context(), "commandstats").Val(); strings.Contains(stats, "cmdstat_set:") && !strings.Contains(stats, "cmdstat_set:calls=1,") {
		t.Errorf("the script ran again:\n%s", stats)
	}
	line.mute.Store(false)
	waitAll(t, []*host{h}, "the host to rejoin", isBack)
	if got := takeAll(startHost(t, server.URL(), ""), window); got != 2 || h.alerted(lossSubject) {
		t.Errorf("after 3 of 5 during the outage another host was granted %d, with alerts %v", got, h.alerts.Active())
	}
}

func TestAfterALossOfDataHostsKeepToTheirShares(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *rig.Redis){
		"flush":   func(t *testing.T, r *rig.Redis) { must(t, connect(t, r).FlushAll(t.Context()).Err()) },
		"restart": func(_ *testing.T, r *rig.Redis) { r.Kill(); r.Start() },
		"old copy": func(t *testing.T, r *rig.Redis) {
			must(t, connect(t, r).Do(t.Context(), "debug", "reload", "nosave").Err())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := rig.StartRedis(t, "enable-debug-command local")
			hosts := startHosts(t, hourlyCeiling, server.URL(), server.URL())
			if a := hosts[0]; a.alerted(lossSubject) {
				t.Error("an empty server at the first start was taken for a loss")
			}
			if name == "old copy" {
				must(t, connect(t, server).Save(t.Context()).Err())
			}
			a, b, person := hosts[0], hosts[1], capOf("ada", "6/1h")
			spent := takeUpTo(a, a.ceiling(), 40)
			takeUpTo(a, person, 3)
			takeUpTo(b, person, 3)
			lose(t, server)
			spent += storm(a.ceiling(), a, b)
			waitAll(t, hosts, "the loss to be noticed", sawLoss)
			rig.WaitFor(t, "the rest of the ceiling", func() bool { spent += storm(a.ceiling(), a, b); return spent >= 60 })
			if got := [...]int{spent, storm(person, a, b), takeAll(a, claim("new", "10/1h"))}; got != [...]int{60, 0, 5} {
				t.Errorf("the ceiling, a spent cap and one host's part of a new limit admitted %v, want 60, 0 and 5", got)
			}
			// A cap may stop short if one host gets ahead of the other, but not if they take turns.
			inTurn, fresh := 0, capOf("bob", "5/1h")
			for range 5 {
				inTurn += takeUpTo(a, fresh, 1) + takeUpTo(b, fresh, 1)
			}
			if atOnce := storm(capOf("eve", "5/1h"), a, b); inTurn != 5 || atOnce < 3 || atOnce > 5 {
				t.Errorf("a cap of 5 admitted %d from hosts in turn, and %d from both at once", inTurn, atOnce)
			}
			n := 0
			rig.WaitFor(t, "a short window to be whole again", func() bool {
				n++
				one := []limit.Claim{capOf(fmt.Sprint(n), "2/200ms")}
				return a.Take(one, one)[1].Granted
			})
		})
	}
}

func TestALossDoesNotFreeAnAbsentHostsShare(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	hosts := startHosts(t, hourlyCeiling, server.URL(), server.URL())
	hosts[1].stop()
	must(t, connect(t, server).FlushAll(t.Context()).Err())
	waitAll(t, hosts[:1], "the loss to be noticed", sawLoss)
	if shares := startHost(t, server.URL(), hourlyCeiling).Status().Shares; shares != 3 {
		t.Errorf("a new host counts %d shares, want 3", shares)
	}
}

func TestStartingWhileRedisIsUnreachable(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	known := startHosts(t, hourlyCeiling, server.URL(), server.URL())[0]
	takeUpTo(known, known.ceiling(), 4)
	server.Kill()
	known.stop()
	known.start()
	stranger := startHost(t, server.URL(), hourlyCeiling+"\nredis.hosts = 7")
	if got := [...]int{takeAll(known, known.ceiling()), takeAll(stranger, known.ceiling())}; got != [...]int{26, 8} {
		t.Errorf("a host that had joined, and one told of 7 hosts, were granted %v, want 26 and 8", got)
	}
	waitAll(t, []*host{known, stranger}, "the alert", isDisconnected)
	server.Start()
	waitAll(t, []*host{known, stranger}, "the hosts to join", sawLoss)
}

func TestADisconnectedHostGetsItsWholeShareAfterOneWindow(t *testing.T) {
	t.Parallel()
	window := limit.Limit{Count: 60, Period: time.Minute}
	a := newCeiling(ceilingKey, nil, nil, 0, allotments{}).current()
	for _, c := range []struct {
		allotted int
		after    time.Duration
		want     int
	}{{5, 0, 5}, {5, time.Minute, 5}, {5, time.Minute + a.settling, 30}, {55, 0, 30}} {
		a.Allotted = amounts{time.Minute: c.allotted}
		if got := a.of(window, situation{disconnected: true, place: place{0, 2}, now: micros(0).add(c.after)}).Count; got != c.want {
			t.Errorf("allotted %d, after %v it may use %d, want %d", c.allotted, c.after, got, c.want)
		}
	}
}

func TestAMessageBiggerThanAShareGoesWhenIdleAndLeavesADebt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		sim := newSimulation(limit.Limit{Count: 60, Period: time.Minute}, 2)
		s := sim.hosts[0].counters
		s.link.setProblem(errSlow)
		one := limit.Claim{Key: ceilingKey, Limits: sim.cfg.Policy.Global, N: 1}
		big := one
		if big.N = 50; takeAll(s, big) != 1 {
			t.Fatal("want one big message to go")
		}
		for minute, want := range []int{0, 10, 30} {
			if got := takeAll(s, one); got != want {
				t.Errorf("minute %d admitted %d, want %d", minute, got, want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestAServerThatAnswersJustInTimeIsLeft(t *testing.T) {
	t.Parallel()
	line := layCable(t, rig.StartRedis(t))
	hosts := startHosts(t, `redis.timeout = "400ms"`, line.url())
	line.delay.Store(int64(110 * time.Millisecond))
	waitAll(t, hosts, "the alert", isDisconnected)
	line.delay.Store(0)
	waitAll(t, hosts, "the host to rejoin", isBack)
}
