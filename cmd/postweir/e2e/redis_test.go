package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"postweir/internal/cluster"
	"postweir/internal/rig"
)

// pair is two Postfix hosts, each with a daemon, that share limits and deliver to one receiver.
type pair struct {
	t        *testing.T
	hosts    [2]*rig.Site
	receiver *rig.Receiver
}

func startPair(t *testing.T, url, config string) *pair {
	p := &pair{t: t, receiver: rig.StartReceiver(t)}
	for i := range p.hosts {
		p.hosts[i] = rig.StartSite(t, rig.SiteOptions{
			// The long timeout keeps a busy machine from looking like an outage.
			Config:  fmt.Sprintf("redis = {url = %q, name = \"relay%d\", timeout = \"5s\"}\n%s", url, i+1, config),
			Postfix: rig.PostfixOptions{Receiver: p.receiver, Direct: true},
		})
	}
	p.waitUntil("the hosts to meet", func(s cluster.Status) bool { return s.Connected && s.Shares == 2 })
	return p
}

func (p *pair) waitUntil(what string, condition func(cluster.Status) bool) {
	p.t.Helper()
	for _, host := range p.hosts {
		rig.WaitFor(p.t, what, func() bool {
			var s cluster.Status
			host.Daemon.JSON(&s, "redis", "hosts")
			return condition(s)
		})
	}
}

// split sends half of the messages through each host, both at once.
func (p *pair) split(messages []rig.Message) {
	p.t.Helper()
	var sending sync.WaitGroup
	for i, host := range p.hosts {
		client := host.Postfix.Dial()
		sending.Go(func() {
			defer client.Close()
			for _, m := range messages[i*len(messages)/2 : (i+1)*len(messages)/2] {
				if reply := client.Send(m); !reply.OK() {
					p.t.Errorf("%s was answered %v", m.Subject, reply)
				}
			}
		})
	}
	sending.Wait()
}

// arrivals flushes the digests and waits until each message has arrived, alone or in one.
func (p *pair) arrivals(messages []rig.Message) (alone, digests []rig.Mail) {
	p.t.Helper()
	for _, host := range p.hosts {
		host.Daemon.Run("digest", "flush")
	}
	to := messages[0].To[0]
	rig.WaitFor(p.t, "all mail for "+to, func() bool {
		var text string
		for _, mail := range p.receiver.To(to) {
			text += mail.Subject() + mail.Text()
		}
		return !slices.ContainsFunc(messages, func(m rig.Message) bool { return !strings.Contains(text, m.Subject) })
	})
	for _, mail := range p.receiver.To(to) {
		if mail.IsDigest() {
			digests = append(digests, mail)
		} else {
			alone = append(alone, mail)
		}
	}
	return alone, digests
}

// storm checks that a cap of 5 lets 5 through, however the mail is split.
func (p *pair) storm(to string, between func()) {
	p.t.Helper()
	messages := rig.Message{To: []string{to}, Subject: "Comment", Priority: "low", Type: "comments"}.Series(24)
	p.split(messages[:12])
	between()
	p.split(messages[12:])
	if alone, digests := p.arrivals(messages); len(alone) != 5 || len(digests) > 2 {
		p.t.Errorf("%s got %d messages and %d digests, want 5 and at most 2", to, len(alone), len(digests))
	}
}

func flushRedis(t *testing.T, server *rig.Redis) {
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	if err := client.FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
}

// This has a pair of its own: for a window after a loss of data, a new storm may get fewer than 5.
func TestTwoHostsKeepOneCapThroughAFlush(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	startPair(t, server.URL(), "").storm("flush@example.net", func() { flushRedis(t, server) })
}

func TestTwoHostsKeepOneCapThroughAnOutage(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	p := startPair(t, server.URL(), "")
	a, b := p.hosts[0], p.hosts[1]
	p.storm("calm@example.net", func() {})
	p.storm("kill@example.net", server.Kill)
	b.Daemon.Log.Wait(t, "alert=redis_away", "Redis is unreachable", "one of 2")
	b.Daemon.Restart()
	p.storm("away@example.net", func() {})
	server.Start()
	a.Daemon.Log.Wait(t, "Redis is back", "state=resolved")
	b.Daemon.Log.Wait(t, "Redis is back", "state=resolved")
	for line := range strings.Lines(a.Daemon.Log.String()) {
		if !strings.HasPrefix(line, "time=") {
			t.Errorf("a library wrote to the log: %s", line)
		}
	}

	b.Daemon.Kill()
	rig.WaitFor(t, "the host to be retired", func() bool { return a.Daemon.Try("redis", "retire", "relay2").ExitCode == 0 })
	rig.WaitFor(t, "the shorter list", func() bool { return strings.Contains(a.Daemon.Run("redis", "hosts"), "1 of 1 hosts") })
}

func TestKillingTheHostThatSendsADigestLosesNoMail(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.StartRedis(t).URL(), "")
	messages := rig.Message{To: []string{"ada@example.net"}, Subject: "Comment", Priority: "low"}.Series(20)
	p.split(messages)

	// The digest goes to a server that takes its content and never answers.
	victim, stalled, done := p.hosts[0].Daemon, make(chan struct{}, 1), make(chan struct{})
	defer close(done)
	tarpit := rig.StartReceiver(t)
	tarpit.Script(func(a rig.Attempt) string {
		if a.Stage == rig.AtData {
			stalled <- struct{}{}
			<-done
		}
		return ""
	})
	victim.Configure(fmt.Sprintf("postfix.reinject = %q", tarpit.Addr))
	victim.Restart()
	rig.StartProcess(t, victim.Command("digest", "flush"), rig.Log(victim.Dir+"/flush.log"))
	rig.WaitFor(t, "the digest to be on its way", func() bool { return len(stalled) > 0 })
	victim.Kill()

	victim.Configure(fmt.Sprintf("postfix.reinject = %q", p.hosts[0].Postfix.Addr))
	victim.Start()
	if alone, digests := p.arrivals(messages); len(alone) != 5 || len(digests) != 2 {
		t.Errorf("%d messages and %d digests arrived, want 5 and 2", len(alone), len(digests))
	}
}

func TestTwoHostsNeverPassTheCeilingThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	const ceiling, window = 12, 2 * time.Second
	primary := rig.StartRedis(t, "repl-diskless-sync-delay 0")
	rig.StartRedis(t, "replicaof 127.0.0.1 "+primary.Port()).Log.Wait(t, "Finished with success")
	sentinel := rig.StartSentinel(t, "sentinel monitor mail 127.0.0.1 "+primary.Port()+" 1",
		"sentinel down-after-milliseconds mail 2000", "sentinel failover-timeout mail 5000")
	sentinel.Log.Wait(t, "+slave")
	p := startPair(t, sentinel.URL()+"?master_name=mail", fmt.Sprintf(`policy = {global = "%d/%v", urgent_reserve = "0%%"}
		provider.default.rate = "none"`, ceiling, window))

	// Postfix may be slow to deliver what was let through, and then catch up. So
	// the bound is from the start: a window's worth for each window begun.
	began := time.Now()
	messages := rig.Message{To: []string{"ada@example.net"}, Subject: "Receipt"}.Series(5 * ceiling)
	p.split(messages)
	p.receiver.Wait(ceiling + 1)
	primary.Kill()
	alone, _ := p.arrivals(messages)
	for i, mail := range alone {
		if after := mail.At.Sub(began); after < time.Duration(i/ceiling)*window {
			t.Fatalf("message %d arrived after %v", i+1, after)
		}
	}
	if len(alone) != len(messages) {
		t.Errorf("%d of %d arrived", len(alone), len(messages))
	}
	for _, host := range p.hosts {
		host.Daemon.Log.Wait(t, "Redis is back")
	}
	p.storm("bob@example.net", func() {})
}

func TestTwoHostsKeepOneCeilingThroughAFlushAndAKill(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	p := startPair(t, server.URL(), `policy = {global = "20/1h", urgent_reserve = "0%"}`)
	messages := rig.Message{To: []string{"ada@example.net"}, Subject: "Receipt"}.Series(44)
	p.hosts[0].Send(messages[:14]...) // more than its share
	p.split(messages[14:24])
	p.receiver.Wait(20)
	flushRedis(t, server)
	p.split(messages[24:34])
	server.Kill()
	p.split(messages[34:])
	rig.WaitFor(t, "the rest to be held", func() bool {
		queued := append(p.hosts[0].Postfix.Queue(), p.hosts[1].Postfix.Queue()...)
		return !slices.ContainsFunc(queued, func(q rig.Queued) bool { return q.Queue != "hold" }) && len(queued)+len(p.receiver.All()) == len(messages)
	})
	if got := len(p.receiver.All()); got != 20 {
		t.Errorf("%d passed a ceiling of 20", got)
	}
}

func TestTwoHostsSharePreferencesBackoffsAndErasure(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.StartRedis(t).URL(), "provider.slow = {domains = [\"slow.example\"], rate = \"600/1m burst 50\"}")
	a, b := p.hosts[0], p.hosts[1]
	spooled := func() bool { return strings.Contains(b.Daemon.Run("digest", "list"), "ada@example.net") }
	a.Daemon.Run("prefs", "set", "--frequency", "daily", "ada@example.net")
	rig.WaitFor(t, "the preference", func() bool { return strings.Contains(b.Daemon.Run("prefs", "export"), "daily") })
	b.Send(rig.Message{To: []string{"ada@example.net"}, Priority: "low"})
	if !spooled() {
		t.Error("the other host did not keep the message for a daily digest")
	}
	a.Daemon.Run("forget", "ada@example.net")
	b.Daemon.Log.Wait(t, "forgotten at another host's request", "spooled_items=1")
	if left := b.Daemon.Run("prefs", "export"); spooled() || strings.Contains(left, "ada@") {
		t.Errorf("the other host still knows the person:\n%s", left)
	}

	p.receiver.Script(func(attempt rig.Attempt) string {
		if attempt.Stage == rig.AtRcpt {
			return "450 4.7.28 rate limited, slow down"
		}
		return ""
	})
	for i := range 5 {
		a.Send(rig.Message{To: []string{fmt.Sprintf("user%d@slow.example", i)}})
	}
	rig.WaitFor(t, "the other host to back off", func() bool { return strings.Contains(b.Daemon.Run("provider", "list", "--json"), "rate_limited\",") })
	b.Daemon.Log.Wait(t, "msg=held", b.Send(rig.Message{To: []string{"eve@slow.example"}})[0])
}
