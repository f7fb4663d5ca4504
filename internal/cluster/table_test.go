package cluster

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/limit"
	"postweir/internal/prefs"
	"postweir/internal/provider"
	"postweir/internal/rig"
)

// reader is a host with preferences.
type reader struct {
	*host
	prefs  *prefs.Store
	erased chan email.Address
}

func openPreferences(t *testing.T, cfg config.Config) *prefs.Store {
	cfg.Pages.PublicURL = "https://mail.example.org"
	store, err := prefs.Open(prefs.Options{Config: func() *config.Config { return &cfg }, Log: event.NewLog(io.Discard)})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() }) // a test may have closed it already
	return store
}

func sharePreferences(t *testing.T, h *host) reader {
	r := reader{h, openPreferences(t, *h.cfg), make(chan email.Address, 10)}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		h.cluster.SharePreferences(ctx, r.prefs.Replica, func(person email.Address) error { r.erased <- person; return nil })
	})
	t.Cleanup(func() { cancel(); running.Wait() })
	return r
}

func (r reader) set(t *testing.T, who email.Address, frequency string) {
	edit, err := prefs.ParseEdit(map[prefs.Field]string{prefs.FieldFrequency: frequency})
	must(t, err)
	must(t, r.prefs.Apply(who, prefs.FromCommand, edit))
}

func (r reader) muted(who email.Address) bool {
	return r.prefs.Choice(who, "example.org", email.Labels{Priority: email.Low, Type: "likes", Explicit: true}, time.Now()).Muted
}

func TestPreferencesMoveInAndAreRestoredAfterAFlush(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	const people = 2*pageSize + 7
	file := "address,frequency\n"
	for i := range people {
		file += fmt.Sprintf("user%d@example.net,never\n", i)
	}
	first := startHost(t, server.URL(), "")
	before := *first.cfg
	before.Redis.URL = ""
	old := openPreferences(t, before)
	_, err := old.Transfer.Import(t.Context(), strings.NewReader(file))
	must(t, err)
	page, _ := (prefs.ForDigests{Store: old}).Links("ada@example.net", "example.org", nil)
	must(t, old.Close())

	hasAll := func(r reader) {
		rig.WaitFor(t, "every preference and the key", func() bool {
			entries, err := r.prefs.Replica.Entries("", 2*people)
			return err == nil && len(entries) == people+1
		})
		link, err := r.prefs.Links.Open(prefs.ForPage, page[strings.LastIndex(page, "/")+1:])
		if err != nil || link.Address != "ada@example.net" || !r.muted("user7@example.net") {
			t.Errorf("the other host's link gives %+v, %v; muted: %v", link, err, r.muted("user7@example.net"))
		}
	}
	sharePreferences(t, first)
	hasAll(sharePreferences(t, startHost(t, server.URL(), "")))
	must(t, connect(t, server).FlushAll(t.Context()).Err())
	hasAll(sharePreferences(t, startHost(t, server.URL(), "")))
}

func TestTheLaterChangeWinsAfterAnOutage(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	hosts := startHosts(t, "", server.URL(), server.URL())
	a, b := sharePreferences(t, hosts[0]), sharePreferences(t, hosts[1])
	a.set(t, "eve@example.net", "never")
	rig.WaitFor(t, "the change", func() bool { return b.muted("eve@example.net") })
	server.Kill()
	waitAll(t, hosts, "the alert", isDisconnected)
	if !b.muted("eve@example.net") {
		t.Error("the last known preference was not kept")
	}
	a.set(t, "ada@example.net", "all")
	b.set(t, "ada@example.net", "never")
	b.set(t, "bob@example.net", "all")
	a.set(t, "bob@example.net", "never")
	server.Start()
	for _, r := range []reader{a, b} {
		rig.WaitFor(t, "both later changes", func() bool { return r.muted("ada@example.net") && r.muted("bob@example.net") })
	}
}

func TestForgetReachesAHostThatWasStopped(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	hosts := startHosts(t, "", server.URL(), server.URL())
	a, person, cap := sharePreferences(t, hosts[0]), email.Address("ada@example.org"), capOf("ada", "4/1h")
	a.set(t, person, "never")
	takeAll(hosts[1], cap)
	hosts[1].stop()
	must(t, a.prefs.Forget(person))
	must(t, a.Forget(limit.PersonKey(person)))

	hosts[1].start()
	b := sharePreferences(t, hosts[1])
	rig.WaitFor(t, "the request", func() bool { return len(b.erased) > 0 })
	if erased, left := <-b.erased, b.local.Look(cap)[0].Left; erased != person || left != 4 || len(a.erased) > 0 {
		t.Errorf("the other host erased %q, and has %d of 4 left", erased, left)
	}
	client := connect(t, server)
	rig.WaitFor(t, "the address to leave the server", func() bool {
		all := fmt.Sprint(client.Keys(t.Context(), "*").Val(), client.HGetAll(t.Context(), "postweir:prefs").Val())
		return !strings.Contains(all, "ada@") && !strings.Contains(all, "forget:")
	})
}

func TestBackoffsReachTheGroupOnly(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	join := func(group string) *Peers {
		return startHost(t, server.URL(), "redis.group = \""+group+`"`).cluster.ShareBackoffs()
	}
	waitFor := func(p *Peers, name provider.Name, state string) map[provider.Name]string {
		heard := map[provider.Name]string{}
		rig.WaitFor(t, state, func() bool {
			for len(p.Updates()) > 0 {
				for name, state := range <-p.Updates() {
					heard[name] = string(state)
				}
			}
			return heard[name] == state
		})
		return heard
	}
	a, b, west := join("east"), join("east"), join("west")
	a.Publish("google", []byte("paused"))
	waitFor(b, "google", "paused")
	b.Publish("google", []byte("recovering"))
	waitFor(a, "google", "recovering")

	must(t, connect(t, server).FlushAll(t.Context()).Err())
	waitFor(join("east"), "google", "recovering")
	join("west").Publish("yahoo", []byte("blocked"))
	if heard := waitFor(west, "yahoo", "blocked"); len(heard) != 1 {
		t.Errorf("the other group heard %v", heard)
	}
}

func TestATableKeepsTheGreatestRowAndDropsOldOnes(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	h := startHost(t, server.URL(), "")
	table, client := newTable(h.cluster.link, h.membership(), "t", time.Hour), connect(t, server)
	must(t, client.Do(t.Context(), "zadd", "postweir:t:order", 1, "ancient").Err())
	must(t, client.HSet(t.Context(), "postweir:t", "ancient", "12345678").Err())
	must(t, table.push(t.Context(), []row{{"k", 256, []byte("B")}, {"k", 256, []byte("a")}, {"k", 256, []byte("B")}, {"k", 256, nil}, {"k", 255, []byte("z")}}))
	var got []row
	must(t, table.pull(t.Context(), func(rows []row) error { got = append(got, rows...); return nil }))
	if len(got) != 1 || got[0].changed != 256 || string(got[0].value) != "a" {
		t.Errorf("got %+v", got)
	}
}
