package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxHosts bounds how many hosts share one set of limits.
const maxHosts = 100

// Redis is the [redis] table.
type Redis struct {
	// URL is "" on a host that shares nothing. With master_name in its query it
	// names Sentinels, as go-redis writes them.
	URL string
	// Prefix begins the name of every key, so that several sites can use one server.
	Prefix string
	// Group names the hosts that send from the same addresses, and so share backoffs.
	Group string
	// Name is what this host is called in alerts and in the list of hosts.
	Name string
	// Hosts is how many hosts to leave room for, although some have yet to register.
	Hosts   int
	Timeout time.Duration

	PasswordFile, SentinelPasswordFile string
	CAFile, CertFile, KeyFile          string
}

func (r *Redis) read(t *table) {
	*r = Redis{Prefix: "postweir", Group: "default", Hosts: 1, Timeout: 500 * time.Millisecond}
	r.Name, _ = os.Hostname() // only a label
	parsed(t, "url", &r.URL, parseRedisURL)
	parsed(t, "prefix", &r.Prefix, parseRedisName)
	parsed(t, "group", &r.Group, parseRedisName)
	parsed(t, "name", &r.Name, parseRedisName)
	t.number("hosts", &r.Hosts, 1, maxHosts)
	t.duration("timeout", &r.Timeout)
	if r.Timeout < 10*time.Millisecond || r.Timeout > 5*time.Second {
		t.fail("timeout", `mail waits this long when Redis hangs: choose from "10ms" to "5s"`)
	}
	t.file("password_file", &r.PasswordFile)
	t.file("sentinel_password_file", &r.SentinelPasswordFile)
	t.file("ca_file", &r.CAFile)
	t.file("cert_file", &r.CertFile)
	t.file("key_file", &r.KeyFile)

	if (r.CertFile == "") != (r.KeyFile == "") {
		t.fail("cert_file", "set both cert_file and key_file, or neither")
	}
	if r.URL != "" && r.CAFile+r.CertFile != "" && !strings.HasPrefix(r.URL, "rediss:") {
		t.fail("url", `a certificate is named, but TLS is off: begin the URL with "rediss://"`)
	}
	if r.URL != "" && r.SentinelPasswordFile != "" && !r.Sentinel() {
		t.fail("sentinel_password_file", `the URL names no Sentinel: add "?master_name=NAME" to it`)
	}
}

// Sentinel reports whether the URL names Sentinels and not the server itself.
func (r Redis) Sentinel() bool {
	u, err := url.Parse(r.URL)
	return err == nil && u.Query().Get("master_name") != ""
}

// parseRedisURL never quotes the URL, which may hold a password.
func parseRedisURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err == nil {
		u.Scheme = strings.Replace(u.Scheme, "valkey", "redis", 1)
	}
	switch {
	case err == nil && u.Scheme == "unix" && u.Path != "":
	case err != nil, u.Scheme != "redis" && u.Scheme != "rediss", u.Hostname() == "", u.Fragment != "",
		strings.Trim(strings.TrimPrefix(u.Path, "/"), "0123456789") != "":
		return "", errors.New(`expected "redis://HOST:PORT/DB", "rediss://..." for TLS, or "unix:///PATH"; ` +
			"a password with punctuation must be percent-encoded, or go in password_file")
	}
	// go-redis knows more options, but its retries would charge a message twice.
	options := []string{"db", "skip_verify"}
	if (Redis{URL: text}).Sentinel() {
		options = append(options, "master_name", "addr", "username", "password")
	}
	for option := range u.Query() {
		if !slices.Contains(options, option) {
			return "", errors.New("the URL has an unknown option: after the ? may stand db, skip_verify, " +
				"and for Sentinel master_name with addr, username and password")
		}
	}
	return u.String(), nil
}

var redisNameForm = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

func parseRedisName(text string) (string, error) {
	if !redisNameForm.MatchString(text) {
		return "", fmt.Errorf("%.80q must be 1 to 64 letters, digits, dots, hyphens or underscores", text)
	}
	return text, nil
}

// Passwords reads the password files; one that is not named gives "". Only the
// daemon calls it, so other commands need no right to read them.
func (r Redis) Passwords() (server, sentinel string, err error) {
	server, err = readPassword("redis.password_file", r.PasswordFile, "\r\n")
	if err == nil {
		sentinel, err = readPassword("redis.sentinel_password_file", r.SentinelPasswordFile, "\r\n")
	}
	return server, sentinel, err
}

// Authorities reads ca_file. Without one it returns nil, which means the system's.
func (r Redis) Authorities() (*x509.CertPool, error) {
	return readAuthorities("redis.ca_file", r.CAFile)
}
