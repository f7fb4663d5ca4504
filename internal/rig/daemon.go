package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/pelletier/go-toml/v2"
)

// DaemonOptions describes a postweir daemon.
type DaemonOptions struct {
	// Config is TOML, laid key by key over the rig's own settings.
	Config string
	// Postfix is the instance that it serves. Without one it has no log, and
	// reinjects to an address where nothing listens.
	Postfix *Postfix
	// Env holds NAME=value pairs for it and its commands.
	Env []string
	// User, such as "nobody", runs it and its commands. Group replaces the user's own.
	User, Group string
	// Binary is another postweir than the one built from this checkout.
	Binary string
}

// Daemon is `postweir serve`. A data race or a panic in it fails the test.
type Daemon struct {
	// Process is the latest run, with Stop, Kill and Signal.
	*Process
	// These are host:port. PagesAddr is only reserved: set pages.listen to use it.
	MilterAddr, PolicyAddr, HTTPAddr, PagesAddr string
	// Dir holds ConfigFile and StateDir.
	Dir, ConfigFile, StateDir string
	// Log is the standard error of all its runs.
	Log Log
	// Env is used from the next start or command.
	Env []string

	t          T
	binary     string
	credential *syscall.Credential
	settings   map[string]any
}

// StartDaemon makes a daemon and starts it.
func StartDaemon(t T, o DaemonOptions) *Daemon {
	t.Helper()
	d := NewDaemon(t, o)
	d.Start()
	return d
}

// NewDaemon writes the configuration of a daemon that is not running yet.
func NewDaemon(t T, o DaemonOptions) *Daemon {
	t.Helper()
	dir := TempDir(t)
	d := &Daemon{
		t: t, binary: o.Binary, Env: o.Env, settings: map[string]any{},
		MilterAddr: FreeAddress(t), PolicyAddr: FreeAddress(t), HTTPAddr: FreeAddress(t), PagesAddr: FreeAddress(t),
		Dir: dir, ConfigFile: dir + "/postweir.toml", StateDir: dir + "/state", Log: Log(dir + "/postweir.log"),
	}
	if o.User != "" {
		Need(t, Root)
		uid, gid := account(t, o.User, o.Group)
		d.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		check(t, os.Chown(dir, uid, gid))
	}
	d.Log.showOnFailure(t, "postweir")
	t.Cleanup(func() {
		if d.Running() {
			d.Stop()
		}
		checkNoCrash(t, d.Log.String())
	})
	d.Configure(d.baseConfig(o.Postfix))
	d.Configure(o.Config)
	return d
}

func (d *Daemon) baseConfig(p *Postfix) string {
	if p == nil {
		p = &Postfix{t: d.t, ConfigDir: TempDir(d.t), Addr: FreeAddress(d.t)}
		p.WriteFile("main.cf", "myhostname = mail.example.org\nmydestination =\nmynetworks = 127.0.0.0/8\n")
		p.WriteFile("master.cf", "")
	}
	return fmt.Sprintf(`
		state_dir = %q
		postfix = {config_dir = %q, log = %q, reinject = %q, queue_helper = %q}
		milter = {listen = "inet:%s"}
		policy = {listen = "inet:%s", resolve_mx = false}
		http = {listen = %q}`,
		d.StateDir, p.ConfigDir, string(p.Log), p.Addr, d.Dir+"/queue-helper.sock", d.MilterAddr, d.PolicyAddr, d.HTTPAddr)
}

// Configure lays TOML over the configuration file, for the next start or reload.
func (d *Daemon) Configure(config string) {
	d.t.Helper()
	var changes map[string]any
	if err := toml.Unmarshal([]byte(config), &changes); err != nil {
		d.t.Fatalf("%v in:\n%s", err, config)
	}
	merge(d.settings, changes)
	text, err := toml.Marshal(d.settings)
	check(d.t, err)
	writeFile(d.t, d.ConfigFile, string(text), 0o644)
}

func merge(table, changes map[string]any) {
	for key, change := range changes {
		inner, isTable := table[key].(map[string]any)
		if innerChanges, ok := change.(map[string]any); ok && isTable {
			merge(inner, innerChanges)
		} else {
			table[key] = change
		}
	}
}

// Start returns when the daemon says that it is ready.
func (d *Daemon) Start() {
	d.t.Helper()
	ready := d.Log.expect("postweir is ready")
	d.Process = startProcess(d.t, d.Command("serve"), d.Log)
	d.waitReady(ready)
}

// Restart stops the daemon with SIGTERM, if it runs, and starts it.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Stop()
	d.Start()
}

// Reload sends SIGHUP. It does not wait for the outcome.
func (d *Daemon) Reload() { d.Signal(syscall.SIGHUP) }

// Command prepares `postweir --config FILE ARGS`, as the daemon's user.
func (d *Daemon) Command(args ...string) *exec.Cmd {
	d.t.Helper()
	if d.binary == "" {
		d.binary = Binary(d.t)
	}
	cmd := exec.Command(d.binary, slices.Concat([]string{"--config", d.ConfigFile}, args)...)
	cmd.Dir = d.Dir
	// The race detector would sleep for a second at each exit.
	cmd.Env = slices.Concat(os.Environ(), []string{"GORACE=atexit_sleep_ms=0", "EMAIL_GLOBAL_MAX_PER_MINUTE="}, d.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: d.credential}
	return cmd
}

// Run runs a postweir command that must succeed, and returns its standard output.
func (d *Daemon) Run(args ...string) string {
	d.t.Helper()
	return Run(d.t, d.Command(args...))
}

// Try runs a postweir command that may fail.
func (d *Daemon) Try(args ...string) Result {
	d.t.Helper()
	return Try(d.t, d.Command(args...))
}

// JSON runs a postweir command with --json and decodes its output.
func (d *Daemon) JSON(into any, args ...string) {
	d.t.Helper()
	check(d.t, json.Unmarshal([]byte(d.Run(append(slices.Clone(args), "--json")...)), into))
}
