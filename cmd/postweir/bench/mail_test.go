package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"postweir/internal/rig"
	"postweir/internal/setup"
)

var messages = flag.Int("messages", 2000, "messages in each turn of BenchmarkThroughPostfix")

// BenchmarkThroughPostfix sends 10 KB notifications, each to a person of their
// own, on 10 sessions. A turn ends when Postfix's queue is empty.
func BenchmarkThroughPostfix(b *testing.B) {
	rig.Need(b, "smtp-source")
	t := track{b, startSink(b), notificationFile(b)}

	emptyTCP, emptyUnix := rig.FreeAddress(b), rig.TempDir(b)+"/milter"
	startEmpty(b, "milter", "tcp", emptyTCP)
	startEmpty(b, "milter", "unix", emptyUnix)
	contenders := []contender{
		{"bare Postfix", t.behind("")},
		{"rspamd", t.behind("inet:" + startRspamd(b))},
		{"empty TCP", t.behind("inet:" + emptyTCP)},
		{"empty unix", t.behind("unix:" + emptyUnix)},
		{"postweir TCP", t.postweir(setting{})},
		{"postweir unix", t.postweir(setting{unix: true})},
		{"postweir TCP, both hooks", t.postweir(setting{policyOptions: "request_limit=0"})},
		{"postweir TCP, as by setup", t.postweir(setting{policyOptions: setup.PolicyTimeouts})},
		{"postweir TCP, diverted", t.postweir(setting{diverted: true})},
	}
	compete(contenders...).print(contenders, "bare Postfix", "rspamd", "empty TCP", "empty unix")
}

// track is what the contenders have in common.
type track struct {
	b             *testing.B
	sink, message string
}

func notificationFile(b *testing.B) string {
	header := "From: Forge <app@example.org>\nTo: reader@example.net\nSubject: A new comment on your change\n" +
		"MIME-Version: 1.0\nContent-Type: text/plain\nX-Notification-Priority: low\nX-Notification-Type: comment\n"
	for i := range 8 {
		header += fmt.Sprintf("X-Forge-Detail-%d: as much as such a header usually holds\n", i)
	}
	path := rig.TempDir(b) + "/message"
	must(b, os.WriteFile(path, []byte(header+"\n"+strings.Repeat(strings.Repeat("word ", 14)+"\n", 135)), 0o644))
	return path
}

func (t track) newPostfix() *rig.Postfix {
	host, port, _ := strings.Cut(t.sink, ":")
	return rig.NewPostfix(t.b, rig.PostfixOptions{Main: []string{
		"default_transport = smtp", "relayhost = [" + host + "]:" + port, "milter_default_action = tempfail",
	}})
}

func (t track) behind(milter string) func() float64 {
	postfix := t.newPostfix()
	postfix.Set("smtpd_milters = " + milter)
	postfix.Start()
	return func() float64 { return t.turn(postfix) }
}

func (t track) turn(postfix *rig.Postfix) float64 {
	began := time.Now()
	rig.Run(t.b, exec.Command(rig.Program("smtp-source"), "-d", "-N", "-s", "10", "-m", strconv.Itoa(*messages),
		"-M", "app.example.org", "-f", "app@example.org", "-t", "reader@example.net", "-F", t.message, postfix.Addr))
	postfix.WaitEmpty()
	return float64(*messages) / time.Since(began).Seconds()
}

type setting struct {
	unix, diverted bool
	// policyOptions, if set, adds the policy hook with them.
	policyOptions string
}

// postweir follows the log and keeps a cap and a ceiling, as it does in service.
func (t track) postweir(s setting) func() float64 {
	postfix := t.newPostfix()
	daemon := rig.NewDaemon(t.b, rig.DaemonOptions{Postfix: postfix, Config: `
		policy.global = "900000000/1m"
		priority.low.cap = "1000/1h"`})
	milter := "inet:" + daemon.MilterAddr
	if s.unix {
		milter = "unix:" + daemon.Dir + "/milter"
	}
	daemon.Configure(fmt.Sprintf("milter.listen = %q", milter))
	postfix.Set("smtpd_milters = " + milter)
	if s.policyOptions != "" {
		postfix.Set(fmt.Sprintf("smtpd_recipient_restrictions = check_policy_service { inet:%s, %s }", daemon.PolicyAddr, s.policyOptions))
	}
	if s.diverted {
		daemon.Configure(`priority.low.cap = "1/24h"`) // the warm-up spends it
	}
	postfix.Start()
	daemon.Start()
	t.b.Cleanup(func() {
		want := 0
		if s.diverted {
			want = *rounds * *messages
		}
		if got := len(daemon.Log.Lines("msg=diverted")); got != want {
			t.b.Errorf("with %+v, %d messages were diverted and not %d", s, got, want)
		}
	})
	return func() float64 { return t.turn(postfix) }
}

const rspamdConfig = `
options {
	pidfile = "${DBDIR}/pid"; hs_cache_dir = "${DBDIR}"; cache_file = "${DBDIR}/symbols"; filters = "";
	url_tld = "${SHAREDIR}/effective_tld_names.dat";
	dns { nameserver = ["%s"]; }
}
logging { type = "console"; level = "error"; }
actions { reject = 15; }
modules { path = "${PLUGINSDIR}/ratelimit.lua"; }
redis { servers = "%s"; }
ratelimit { rates { to { selector = "rcpts:addr"; bucket { burst = 1000; rate = "1000 / 1h"; } } } }
worker "rspamd_proxy" {
	bind_socket = "%s"; milter = yes; count = 2;
	upstream "local" { default = yes; self_scan = yes; }
}`

// startRspamd runs it with its ratelimit module alone, and a name server that never answers.
func startRspamd(b *testing.B) string {
	rig.Need(b, "rspamd")
	dir, address, server := rig.TempDir(b), rig.FreeAddress(b), rig.StartRedis(b)
	must(b, os.Chmod(dir, 0o777))
	config := fmt.Sprintf(rspamdConfig, rig.FreeAddress(b), server.Addr, address)
	must(b, os.WriteFile(dir+"/rspamd.conf", []byte(config), 0o644))
	cmd := exec.Command(rig.Program("rspamd"), "-f", "-u", "nobody", "-g", "nogroup", "-c", dir+"/rspamd.conf", "--var", "DBDIR="+dir)
	rig.StartProcess(b, cmd, rig.Log(dir+"/log")).WaitListening(address)
	b.Cleanup(func() {
		client := redis.NewClient(&redis.Options{Addr: server.Addr})
		defer client.Close()
		if buckets, err := client.DBSize(context.Background()).Result(); buckets < int64(*messages) {
			b.Errorf("rspamd counted for %d of %d people: %v\n%s", buckets, *messages, err, rig.Log(dir+"/log"))
		}
	})
	return address
}
