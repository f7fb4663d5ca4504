package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"postweir/internal/config"
	"postweir/internal/rig"
)

func writeFile(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestPasswordsAndTLS(t *testing.T) {
	t.Parallel()
	cert, key := rig.Certificate(t)
	socket := rig.TempDir(t) + "/redis.sock"
	plain := rig.StartRedis(t, "requirepass s3cret/#", "unixsocket "+socket, "user mail on >0ther ~postweir:* &postweir:* "+aclCommands(t))
	secure := rig.StartRedis(t, "port 0", "tls-port PORT", "tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert)
	passwordFile := func(text string) string { return fmt.Sprintf("redis.password_file = %q", writeFile(t, text)) }
	authority, identity := fmt.Sprintf("redis.ca_file = %q\n", cert), fmt.Sprintf("redis.cert_file = %q\nredis.key_file = %q\n", cert, key)
	for _, c := range []struct{ url, more, problem string }{
		{url: "redis://:s3cret%2F%23@" + plain.Addr + "/2"},
		{url: "valkey://mail@" + plain.Addr, more: passwordFile("0ther\n")},
		{url: "unix://" + socket + "?db=3", more: passwordFile("\ufeff\r\n s3cret/#\r\n")},
		{url: "rediss://" + secure.Addr, more: authority + identity},
		{url: plain.URL(), problem: "NOAUTH"},
		{url: "redis://:n0t-this@" + plain.Addr, problem: "WRONGPASS"},
		{url: "rediss://" + secure.Addr, more: identity, problem: "unknown authority"},
	} {
		h := startHost(t, c.url, c.more)
		granted, status := takeAll(h, claim("google", "2/1h")), h.Status()
		if granted != 2 || status.Connected != (c.problem == "") || !strings.Contains(status.Problem, c.problem) {
			t.Errorf("%s: %d were granted, with %+v", c.url, granted, status)
		}
		if told := fmt.Sprint(status, h.alerts.Active()); strings.Contains(told, "n0t-this") {
			t.Errorf("the password is in %s", told)
		}
		h.stop()
	}
}

// aclCommands are those that the manual tells an operator to allow.
func aclCommands(t *testing.T) string {
	manual, err := os.ReadFile(rig.Repository(t) + "/docs/redis.md")
	must(t, err)
	_, rest, _ := strings.Cut(string(manual), "&postweir:* ")
	commands, _, _ := strings.Cut(rest, "\n")
	return commands
}

func TestBadFilesStopTheStart(t *testing.T) {
	t.Parallel()
	junk := writeFile(t, "one\ntwo\n")
	for want, c := range map[string]config.Redis{
		"redis.password_file: open": {URL: "redis://localhost", PasswordFile: junk + ".missing"},
		"the password alone":        {URL: "redis://localhost", PasswordFile: junk},
		"holds no certificate":      {URL: "rediss://localhost", CAFile: junk},
		"redis.cert_file":           {URL: "rediss://localhost?master_name=mail", CertFile: junk, KeyFile: junk},
	} {
		if err := Check(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// letReplicaCatchUp stops writes to the primary, and waits until the replica has all
// the earlier ones. A failover that lost even one report would be a loss of data.
func letReplicaCatchUp(t *testing.T, primary, replica *rig.Redis, settings config.Redis) {
	dial := func(server *rig.Redis) *redis.Client {
		settings.URL = "rediss://" + server.Addr
		client, err := newClient(settings)
		must(t, err)
		t.Cleanup(func() { client.Close() })
		return client
	}
	offset := func(client *redis.Client) int {
		n, err := strconv.Atoi(client.InfoMap(t.Context(), "replication").Item("Replication", "master_repl_offset"))
		must(t, err)
		return n
	}
	from, to := dial(primary), dial(replica)
	must(t, from.Do(t.Context(), "client", "pause", rig.Patience.Milliseconds(), "write").Err())
	written := offset(from)
	rig.WaitFor(t, "the replica to catch up", func() bool { return offset(to) >= written })
}

func TestSentinelWithTLSAndPasswordsFailsOverFromAHungPrimary(t *testing.T) {
	t.Parallel()
	cert, key := rig.Certificate(t)
	secure := func(more ...string) []string {
		return append(more, "port 0", "tls-port PORT", "tls-replication yes", "tls-auth-clients no",
			"tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert)
	}
	primary := rig.StartRedis(t, secure("requirepass data", "repl-diskless-sync-delay 0")...)
	replica := rig.StartRedis(t, secure("requirepass data", "masterauth data", "replicaof 127.0.0.1 "+primary.Port())...)
	replica.Log.Wait(t, "Finished with success")
	sentinel := rig.StartSentinel(t, secure("requirepass watch", "sentinel monitor mail 127.0.0.1 "+primary.Port()+" 1",
		"sentinel auth-pass mail data", "sentinel down-after-milliseconds mail 2000", "sentinel failover-timeout mail 5000")...)
	sentinel.Log.Wait(t, "+slave")
	url := "rediss://" + rig.FreeAddress(t) + "?master_name=mail&addr=" + sentinel.Addr
	hosts := startHosts(t, fmt.Sprintf("%s%s\nredis.ca_file = %q\nredis.password_file = %q\nredis.sentinel_password_file = %q",
		shortTimeout, hourlyCeiling, cert, writeFile(t, "data"), writeFile(t, "watch")), url, url)
	a, b := hosts[0], hosts[1]
	spent := takeUpTo(a, a.ceiling(), 20)

	letReplicaCatchUp(t, primary, replica, config.Redis{CAFile: cert, PasswordFile: writeFile(t, "data")})
	primary.Signal(syscall.SIGSTOP)
	spent += takeUpTo(b, a.ceiling(), 10)
	sentinel.Log.Wait(t, "+switch-master")
	waitAll(t, hosts, "the new primary", isBack)
	rig.WaitFor(t, "the rest of the ceiling", func() bool { spent += storm(a.ceiling(), a, b); return spent >= 60 })
	if got := storm(capOf("ada", "5/1h"), a, b); got != 5 || spent != 60 {
		t.Errorf("a cap of 5 admitted %d, and a ceiling of 60 %d", got, spent)
	}
}
