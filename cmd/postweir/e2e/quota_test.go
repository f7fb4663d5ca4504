package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"postweir/internal/rig"
)

func TestForgetErasesAPersonsOwnQuotaCounters(t *testing.T) {
	t.Parallel()
	const ada = "ada@example.org"
	site := rig.StartSite(t, rig.SiteOptions{
		Config: "quota = [{sender = '*', rate = '9/1h'}, {login = '*', rate = '9/1h'}, {login = '*', rate = '20/1h', pool = 'domain'}]",
	})
	site.Postfix.Dial().As("LOGIN=" + ada).MustSend(spam(ada, 0, 3))
	site.Daemon.Restart() // so that the counters are on disk
	site.Daemon.Run("forget", ada)
	wantAll(t, "the login", site.Daemon.Run("source", "show", "--login", ada), " 0 used of 9/1h", " 3 used of 20/1h")
	wantAll(t, "the queue", site.Daemon.Run("queue", "list", "--login", ada), "No such mail")
	site.Daemon.Stop()
	counters, err := os.ReadFile(site.Daemon.StateDir + "/counters.db")
	must(t, err)
	if bytes.Contains(counters, []byte(ada)) {
		t.Error("counters.db still has the address")
	}
}

func TestLoginIsNotFrozenForPassingAHostsShareOfItsQuota(t *testing.T) {
	t.Parallel()
	redis := rig.StartRedis(t)
	site := rig.StartSite(t, rig.SiteOptions{
		Config: fmt.Sprintf("redis = {url = %q, hosts = 2, timeout = '5s'}\nquota = [{login = '*', rate = '20/1h', freeze = true}]", redis.URL()),
	})
	wantRefusal := func(login string, recipients int, reason string) {
		t.Helper()
		if reply := site.Postfix.Dial().As("LOGIN=" + login).Send(spam("app@example.org", 0, recipients)); !strings.Contains(reply.Text, reason) {
			t.Errorf("%s was answered %+v, want %q", login, reply, reason)
		}
	}
	passShare := func(login string) {
		t.Helper()
		site.Postfix.Dial().As("LOGIN=" + login).MustSend(spam("app@example.org", 0, 7))
		wantRefusal(login, 7, "this host's share")
		site.Postfix.Dial().As("LOGIN=" + login).MustSend(spam("app@example.org", 0, 1))
	}
	site.Postfix.Dial().As("LOGIN=first").MustSend(spam("app@example.org", 0, 1))
	redis.Kill()
	site.Daemon.Log.Wait(t, "Redis is unreachable")
	passShare("ada")
	wantRefusal("thief", 21, "can never fit")
	wantRefusal("thief", 1, "is frozen")
	redis.Start()
	site.Daemon.Log.Wait(t, "Redis has lost data")
	site.Daemon.Log.Wait(t, "Redis is back")
	passShare("bob")
}
