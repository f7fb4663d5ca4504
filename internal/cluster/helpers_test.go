package cluster

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/counter"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/rig"
)

var ceilingKey = limit.NewKey("global")

// host is a Cluster with what a daemon would give it.
type host struct {
	*Counters
	*Hosts
	cluster *Cluster
	t       testing.TB
	cfg     *config.Config
	alerts  *alert.Board
	local   *counter.Saved
	stop    func()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func quietBoard() *alert.Board { return alert.NewBoard(slog.New(slog.DiscardHandler)) }

func openLocal(t testing.TB, dir string, alerts *alert.Board) *counter.Saved {
	local, err := counter.Open(dir, alerts)
	must(t, err)
	t.Cleanup(func() { _ = local.Close() }) // a restart has closed it already
	return local
}

// startHost takes more lines of configuration, with dotted keys. The timeout is
// long unless they set one, so that a busy machine does not look like an outage.
func startHost(t testing.TB, url, more string) *host {
	t.Helper()
	cfg, err := config.Parse("test.toml", fmt.Appendf(nil, "state_dir = %q\nredis.url = %q\n%s", t.TempDir(), url, more))
	must(t, err)
	if cfg.Redis.Timeout == 500*time.Millisecond {
		cfg.Redis.Timeout = 5 * time.Second
	}
	h := &host{t: t, cfg: cfg}
	h.start()
	return h
}

func (h *host) start() {
	h.t.Helper()
	h.alerts = quietBoard()
	local := openLocal(h.t, h.cfg.StateDir, h.alerts)
	cluster, err := Open(Options{
		Config: func() *config.Config { return h.cfg }, Ceiling: ceilingKey, PerGroup: []string{"backoff"},
		Local: local, Alerts: h.alerts, Log: slog.New(slog.DiscardHandler),
	})
	must(h.t, err)
	h.cluster, h.Counters, h.Hosts, h.local = cluster, cluster.Counters, cluster.Hosts, local
	h.stop = sync.OnceFunc(func() {
		must(h.t, cluster.Close())
		must(h.t, local.Close())
	})
	h.t.Cleanup(h.stop)
}

// startHosts starts a host for each URL, and waits until the ceiling is evenly divided.
func startHosts(t *testing.T, more string, urls ...string) (hosts []*host) {
	t.Helper()
	for i, url := range urls {
		hosts = append(hosts, startHost(t, url, fmt.Sprintf("redis.name = \"relay%d\"\n%s", i+1, more)))
	}
	for _, h := range hosts {
		rig.WaitFor(t, "the hosts to meet", func() bool {
			s := h.situation()
			ceiling := asWindow(h.cfg.Policy.Global[0])
			return !s.disconnected && len(h.Status().Hosts) == len(hosts) && h.Counters.ceiling.current().of(ceiling, s).Count == s.place.part(ceiling.Count)
		})
	}
	return hosts
}

func (h *host) ceiling() limit.Claim {
	return limit.Claim{Key: ceilingKey, Limits: h.cfg.Policy.Global, N: 1}
}

func (h *host) alerted(subject string) bool {
	return slices.ContainsFunc(h.alerts.Active(), func(a alert.Alert) bool { return a.Kind == alert.RedisUnreachable && a.Subject == subject })
}

func waitAll(t *testing.T, hosts []*host, what string, condition func(*host) bool) {
	t.Helper()
	for _, h := range hosts {
		rig.WaitFor(t, what, func() bool { return condition(h) })
	}
}

func isDisconnected(h *host) bool { return !h.Status().Connected && h.alerted("") }

func isBack(h *host) bool { return h.Status().Connected && !h.alerted("") }

func sawLoss(h *host) bool { return isBack(h) && h.alerted(lossSubject) }

func claim(name string, limits ...string) limit.Claim {
	return limit.Claim{Key: limit.NewKey("provider", name), Limits: limit.MustParse(limits...), N: 1}
}

func capOf(who string, limits ...string) limit.Claim {
	return limit.Claim{Key: limit.PersonKey(email.Address(who+"@example.org"), "cap"), Limits: limit.MustParse(limits...), N: 1}
}

func takeUpTo(store limit.Counters, c limit.Claim, most int) (granted int) {
	for granted < most && store.Take([]limit.Claim{c})[0].Granted {
		granted++
	}
	return granted
}

func takeAll(store limit.Counters, c limit.Claim) int { return takeUpTo(store, c, 10_000) }

func connect(t testing.TB, server *rig.Redis) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: rig.Patience})
	t.Cleanup(func() { client.Close() })
	return client
}

// cable is the network between a host and a server. While it is cut, or mute in
// the server's direction, bytes vanish and connections stay open.
type cable struct {
	addr      string
	cut, mute atomic.Bool
	// delay holds up each reply, in nanoseconds.
	delay atomic.Int64
}

func layCable(t *testing.T, server *rig.Redis) *cable {
	c := &cable{addr: rig.FreeAddress(t)}
	listener := rig.Listen(t, c.addr)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", server.Addr)
			if err != nil {
				near.Close()
				continue
			}
			go carry(far, near, c.cut.Load)
			go carry(near, far, func() bool {
				time.Sleep(time.Duration(c.delay.Load()))
				return c.cut.Load() || c.mute.Load()
			})
		}
	}()
	return c
}

func (c *cable) url() string { return "redis://" + c.addr }

// carry hangs up once a mended cable has left a hole in the stream.
func carry(to io.WriteCloser, from io.Reader, broken func() bool) {
	defer to.Close()
	buffer, hole := make([]byte, 32<<10), false
	for {
		n, err := from.Read(buffer)
		if err == nil && broken() {
			hole = true
		} else if err != nil || hole {
			return
		} else if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
