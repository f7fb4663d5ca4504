// Package config reads postweir.toml, its environment file, and the few facts
// about the site that come from Postfix's own configuration.
//
// An unknown key or a bad value fails the whole load, with the file, line and
// fix of each problem. A Config is never changed once it is in use: a reload
// makes a new one.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/postfix"
	"postweir/internal/provider"
	"postweir/internal/route"
)

const (
	// DefaultFile is read when no other is named. It need not exist.
	DefaultFile = "/etc/postweir/postweir.toml"

	systemStateDir = "/var/lib/postweir"
)

// Config is everything that the operator can set.
type Config struct {
	// File is where it was read from, or "" for the defaults.
	File     string
	StateDir string
	// Observe decides, logs and counts, but lets all mail through.
	Observe       bool
	TrustSendmail bool
	// UrgentFrom is nil when the key is left out.
	UrgentFrom *UrgentFrom
	Rules      label.Rules
	Priorities map[email.Priority]Priority
	// Types has the types that the site or a preset has settings for.
	Types map[email.Type]Type

	Postfix Postfix
	Milter  Milter
	Policy  Policy
	// Providers has the built-in providers with the site's changes.
	Providers   *provider.Directory
	Backoff     Backoff
	Digest      Digest
	Pages       Pages
	Console     Console
	Preferences Preferences
	HTTP        HTTP
	History     History
	Alerts      Alerts
	Redis       Redis

	foldPlusTags bool
	// These two are nil when they are left to Postfix's configuration.
	trustedNetworks []netip.Prefix
	localDomains    []email.Domain
	site            site
}

// site holds what ReadSite learnt from Postfix. The zero value is a host with
// no Postfix configuration: it trusts loopback and receives no mail.
type site struct {
	postfix    *postfix.Config
	mynetworks postfix.Networks
	domains    postfix.Domains
	// domainsUnknown is set when a table of the site's domains cannot be read.
	domainsUnknown bool
	routes         *route.Routes
	origin         email.Domain
}

// Live returns the configuration in force. Call it once per decision, so that
// a reload never shows half of each.
type Live func() *Config

// Load reads a file, or for "" DefaultFile if there is one, and applies the
// environment. It does not look at Postfix: see ReadSite.
func Load(file string) (*Config, error) {
	named := file != ""
	if !named {
		file = DefaultFile
	}
	text, err := readText(file)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && (named || !missing) {
		return nil, err
	}
	c, err := Parse(file, text)
	if err != nil {
		return nil, err
	}
	if err := c.Policy.applyEnvironment(filepath.Dir(file)); err != nil {
		return nil, err
	}
	if missing {
		c.File = ""
	}
	return c, nil
}

// StateDirOf finds the daemon of a file that Load refuses for its other keys.
func StateDirOf(file string) (dir string, found bool) {
	file = cmp.Or(file, DefaultFile)
	text, err := readText(file)
	dir = defaultStateDir()
	doc, _ := decode(file, text, func(t *table) { t.file("state_dir", &dir) }) // all other keys count as unknown
	return dir, err == nil && doc != nil
}

// Parse reads a configuration from text, as if it were the named file.
func Parse(file string, text []byte) (*Config, error) {
	c := &Config{File: file}
	if _, err := decode(file, text, c.read); err != nil {
		return nil, err
	}
	return c, nil
}

// read sets each default and then reads the key that may replace it.
func (c *Config) read(t *table) {
	c.StateDir = defaultStateDir()
	t.file("state_dir", &c.StateDir)
	if c.StateDir == "" {
		t.fail("state_dir", "name a folder, or leave the key out")
	}
	mode := "enforce"
	parsed(t, "mode", &mode, oneOf("enforce", "observe"))
	c.Observe = mode == "observe"
	parsedList(t, "trusted_networks", &c.trustedNetworks, parseNetwork)
	c.TrustSendmail = true
	t.flag("trust_sendmail", &c.TrustSendmail)
	c.UrgentFrom = readUrgentFrom(t)
	parsedList(t, "local_domains", &c.localDomains, parseDomain)
	t.flag("fold_plus_tags", &c.foldPlusTags)

	var presets []label.Preset
	t.repeated("rule", func(t *table) { c.Rules = append(c.Rules, readRule(t)) })
	parsedList(t, "presets", &presets, label.ParsePreset)
	c.Rules = append(c.Rules, label.PresetRules(presets)...) // the site's own rules come first

	c.Priorities = readPriorities(t)
	t.section("postfix", c.Postfix.read)
	t.section("milter", c.Milter.read)
	c.Policy.read(t)
	c.Providers = readProviders(t)
	t.section("backoff", c.Backoff.read)
	t.section("digest", c.Digest.read)
	c.Types = presetTypes(presets, c.Priorities[email.Low].Cap, c.Digest.After)
	readTypes(t, c.Types, c.Digest.Enabled)
	t.section("pages", c.Pages.read)
	t.section("console", func(t *table) { c.Console.read(t, c.Pages.Listen) })
	t.section("preferences", c.Preferences.read)
	t.section("http", c.HTTP.read)
	t.section("history", c.History.read)
	t.section("alerts", c.Alerts.read)
	t.section("redis", c.Redis.read)
	c.checkListeners(t)
}

func (c *Config) checkListeners(t *table) {
	owners := map[string]string{}
	for _, listener := range [][2]string{
		{"milter.listen", string(c.Milter.Listen)}, {"policy.listen", string(c.Policy.Listen)},
		{"http.listen", c.HTTP.Listen}, {"pages.listen", c.Pages.Listen}, {"console.listen", c.Console.Listen},
	} {
		key, address := listener[0], strings.TrimPrefix(listener[1], "inet:")
		if other := owners[address]; other != "" && address != "" && !strings.HasSuffix(address, ":0") {
			t.doc.report(key, fmt.Sprintf("%s: %s is taken by %s: give each its own", key, address, other))
		}
		owners[address] = key
	}
}

// defaultStateDir is the system's for root and for the service's own user, who
// can open it. Anyone else gets one under their home (XDG Base Directory).
func defaultStateDir() string {
	if _, err := os.ReadDir(systemStateDir); err == nil || os.Geteuid() == 0 {
		return systemStateDir
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "postweir")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "postweir")
	}
	return systemStateDir
}
