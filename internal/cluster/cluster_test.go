package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postweir/internal/limit"
	"postweir/internal/rig"
)

const hourlyCeiling = `policy.global = "60/1h"`

func TestHostsShareOneCount(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	hosts := startHosts(t, "", server.URL(), server.URL())
	if got := storm(capOf("ada", "5/1h"), hosts[0], hosts[1], hosts[0], hosts[1]); got != 5 {
		t.Errorf("%d were granted, want 5", got)
	}
	hosts[0].Take([]limit.Claim{claim("bucket", "1/1m burst 3")})
	client := connect(t, server)
	for _, key := range client.Keys(t.Context(), "*").Val() {
		longest := 30 * 24 * time.Hour
		if strings.HasPrefix(key, "postweir:n:") {
			longest = time.Hour + time.Second
		}
		if life := client.PTTL(t.Context(), key).Val(); life <= 0 || life > longest {
			t.Errorf("%q expires in %v", key, life)
		}
	}
}

func TestPrefixesAndGroupsKeepCountsApart(t *testing.T) {
	t.Parallel()
	url := rig.StartRedis(t).URL()
	here, otherGroup, otherSite := startHost(t, url, ""), startHost(t, url, `redis.group = "west"`), startHost(t, url, `redis.prefix = "other"`)
	rate, backoff := claim("google", "2/1h"), claim("google", "2/1h")
	backoff.Key = limit.NewKey("backoff", "google")
	takeAll(here, rate)
	takeAll(here, backoff)
	if got := [...]int{takeAll(otherGroup, rate), takeAll(otherGroup, backoff), takeAll(otherSite, rate)}; got != [...]int{0, 2, 2} {
		t.Errorf("the other group's rate and backoff, and the other site's rate, admitted %v", got)
	}
}

func TestOneHostMayUseTheWholeCeiling(t *testing.T) {
	t.Parallel()
	url := rig.StartRedis(t).URL()
	hosts := startHosts(t, hourlyCeiling, url, url, url)
	ordinary := hosts[0].ceiling()
	ordinary.Reserve = 10
	if got := [...]int{takeAll(hosts[0], ordinary), takeAll(hosts[1], hosts[1].ceiling())}; got != [...]int{54, 6} {
		t.Errorf("ordinary mail on one host and urgent mail on another got %v, want 54 and 6", got)
	}
}

func TestAMessageBiggerThanAShareBorrows(t *testing.T) {
	t.Parallel()
	url := rig.StartRedis(t).URL()
	for _, n := range []int{59, 200} {
		hosts := startHosts(t, hourlyCeiling+"\nredis.prefix = \"n"+strings.Repeat("x", n%7)+`"`, url, url)
		big := hosts[0].ceiling()
		big.N = n
		if got := [...]int{takeAll(hosts[0], big), takeAll(hosts[1], hosts[1].ceiling())}; got != [...]int{1, max(60-n, 0)} {
			t.Errorf("messages of %d recipients, and then of one, got %v", n, got)
		}
	}
}

func TestWaitingToBorrowFromASilentHostDoesNotFloodTheServer(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	hosts, witness := startHosts(t, hourlyCeiling, server.URL(), server.URL()), connect(t, server)
	big := hosts[0].ceiling()
	big.N = 50
	hosts[1].stop()
	must(t, witness.ConfigResetStat(t.Context()).Err())
	began := time.Now()
	hosts[0].Take([]limit.Claim{big})
	var scripts int
	_, err := fmt.Sscanf(witness.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha"), "calls=%d", &scripts)
	must(t, err)
	if most := 50 + 2*int(time.Since(began)/borrowPause); scripts > most { // a report runs two
		t.Errorf("%d scripts ran, want at most %d", scripts, most)
	}
}

func TestHostsWithBacklogsGetEqualParts(t *testing.T) {
	t.Parallel()
	url := rig.StartRedis(t).URL()
	hosts := startHosts(t, "", url, url)
	rate := claim("google", "40/1h")
	rate.Reserve = 10
	bulk := rate
	bulk.N = 36
	spent := hosts[0].Take([]limit.Claim{bulk})
	waitAll(t, hosts, "each to hear that the other waits", func(h *host) bool {
		takeAll(hosts[0], rate)
		takeAll(hosts[1], rate)
		return h.turns.hostsWaiting(rate) == 2
	})
	must(t, hosts[0].erasures.onServer(t.Context(), spent[0].Claims[0].Key)) // as if the hour had passed
	urgent := claim("google", "40/1h")
	if got := [...]int{takeAll(hosts[0], rate), takeAll(hosts[1], rate), takeAll(hosts[0], urgent)}; got != [...]int{18, 18, 4} {
		t.Errorf("the quicker host, the slower one and urgent mail got %v, want 18, 18 and 4", got)
	}
}

func TestAnAbsentHostsShareIsReservedUntilItIsRetired(t *testing.T) {
	t.Parallel()
	url := rig.StartRedis(t).URL()
	hosts := startHosts(t, hourlyCeiling, url, url)
	left := hosts[0]
	if _, err := left.Retire(t.Context(), "relay2"); err == nil || !strings.Contains(err.Error(), "still reporting") {
		t.Errorf("retiring a running host: %v", err)
	}
	hosts[1].stop()
	rig.WaitFor(t, "the host to be missed", func() bool {
		return left.Counters.ceiling.current().setAside
	})
	ordinary := left.ceiling()
	ordinary.Reserve = 10
	if got := [...]int{takeAll(left, ordinary), takeAll(left, left.ceiling())}; got != [...]int{27, 3} {
		t.Errorf("ordinary and urgent mail got %v, want 27 and 3", got)
	}
	_, err := left.Retire(t.Context(), "RELAY2")
	must(t, err)
	granted := 0
	rig.WaitFor(t, "the freed share", func() bool { granted += takeAll(left, left.ceiling()); return granted >= 30 })
	if granted != 30 || left.Status().Shares != 1 {
		t.Errorf("%d more were granted, with %+v", granted, left.Status())
	}
}

func TestAHostThatStaysAbsentRaisesAnAlert(t *testing.T) {
	t.Parallel()
	h := startHost(t, "redis://"+rig.FreeAddress(t), "")
	h.stop()
	r := newHostList([]record{{ID: "gone", Name: "relay2", Seen: 1}}, h.membership().ID, 1)
	watch := hostAlerts{board: h.alerts}
	for _, now := range []struct {
		after   time.Duration
		alerted bool
	}{{alertAbsentAfter / 2, false}, {2 * alertAbsentAfter, true}, {time.Second, false}} {
		r.now = micros(1).add(now.after)
		watch.update(r, 0)
		if h.alerted("host gone") != now.alerted {
			t.Errorf("after %v of silence the alerts are %v", now.after, h.alerts.Active())
		}
	}
}

func TestACopiedStateDirectoryGetsAShareOfItsOwn(t *testing.T) {
	t.Parallel()
	url := rig.StartRedis(t).URL()
	first, second := startHost(t, url, ""), startHost(t, "redis://"+rig.FreeAddress(t), "")
	first.stop()
	second.stop()
	image, err := os.ReadFile(filepath.Join(first.cfg.StateDir, format.File))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(second.cfg.StateDir, format.File), image, 0o600))
	second.cfg.Redis.URL = url
	first.start()
	second.start()
	waitAll(t, []*host{first, second}, "two shares", func(h *host) bool { return h.Status().Shares == 2 })
}

func TestDataOfANewerFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	client := connect(t, server)
	must(t, client.HSet(t.Context(), "postweir:site", "format", 2).Err())
	h := startHost(t, server.URL(), "")
	if got := takeAll(h, claim("google", "3/1h")); got != 3 || !strings.Contains(h.Status().Problem, "newer postweir") {
		t.Errorf("%d were granted, with %+v", got, h.Status())
	}
	if keys, fields := client.DBSize(t.Context()).Val(), client.HLen(t.Context(), "postweir:site").Val(); keys != 1 || fields != 1 {
		t.Errorf("there are %d keys and %d fields", keys, fields)
	}
}
