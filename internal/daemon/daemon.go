// Package daemon assembles the four parts and runs them. It and the packages
// below it are the only ones that see more than one part.
//
// If any part cannot be opened, those already open are closed and nothing runs.
// A reload that is refused leaves the old configuration in force.
package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"postweir/digest"
	"postweir/internal/alert"
	"postweir/internal/cluster"
	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/counter"
	"postweir/internal/daemon/api"
	"postweir/internal/daemon/console"
	"postweir/internal/daemon/metrics"
	"postweir/internal/daemon/parts"
	"postweir/internal/daemon/status"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/history"
	"postweir/internal/holds"
	"postweir/internal/limit"
	"postweir/internal/maillog"
	"postweir/internal/pages"
	"postweir/internal/prefs"
	"postweir/internal/provider"
	"postweir/internal/store"
	"postweir/internal/wake"
	"postweir/logwatch"
	"postweir/milter"
	"postweir/policy"
)

// Options are what a daemon needs.
type Options struct {
	// ConfigFile is --config as given, for reloads. Config is what LoadConfig read from it.
	ConfigFile string
	Config     *config.Config
	Version    string
	Log        *event.Log
	// Output is what Log writes to.
	Output *event.Output
}

// Daemon opens the parts in order and connects them. It does no work once they run.
type Daemon struct {
	parts.Parts
	reloader reloader
	runner   runner
	// peers and stopPeers are nil without Redis.
	peers, stopPeers policy.Peers
	holds            *holds.Register
}

// Start opens every part and socket, and starts the background jobs. They stop in the
// reverse order: the mailer while the hooks can still recognise its last digest, and
// the counters last.
func Start(o Options) (*Daemon, error) {
	d := &Daemon{}
	d.reloader = reloader{file: o.ConfigFile, parts: &d.Parts}
	d.reloader.current.Store(o.Config)
	d.Parts = parts.Parts{
		Version: o.Version, Started: time.Now(), Config: d.reloader.current.Load, Log: o.Log, Output: o.Output, Alerts: alert.NewBoard(o.Log.Logger),
	}
	d.runner.start(tuneCollector) // at once, since loading the counters makes garbage too
	for _, step := range []func() error{
		d.openCounters, d.openHistory, d.openPreferences, d.openRedis, d.openLog, d.openPolicy, d.openMailer,
		d.followLog, d.openMilter, d.openPolicyHook, d.openPages, d.openOperator, d.openWatchdog,
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	d.runner.run(d.Mailer.Run)
	d.runner.run(func(ctx context.Context) { alertOnDamage(ctx, d.Alerts, d.Stores) })
	d.runner.startJobs()
	return d, nil
}

// Reload reads the configuration again, and logs the result.
func (d *Daemon) Reload() { _, _ = d.reloader.reload() }

// Close stops the jobs, and closes the sockets and files.
func (d *Daemon) Close() error { return d.runner.close() }

// fileOwner is a part with files in the state directory.
type fileOwner interface {
	Close() error
	Stores() []*store.DB
}

// keep sees to it that a part's files are backed up and closed.
func (d *Daemon) keep(part fileOwner) {
	d.Stores = append(d.Stores, part.Stores()...)
	d.runner.atClose(part.Close)
}

// openCounters comes first, so its file's lock keeps a second daemon out.
func (d *Daemon) openCounters() error {
	saved, err := counter.Open(d.Config().StateDir, d.Alerts)
	if err != nil {
		return err
	}
	d.runner.run(func(ctx context.Context) {
		d.Alerts.Deliver(ctx, d.Config().Redis.Name, func() string { return d.Config().Alerts.Webhook })
	})
	d.keep(saved)
	d.runner.run(saved.Run)
	d.Counters = saved
	return nil
}

// openHistory falls back on memory, since no trouble with the history may keep mail from flowing.
func (d *Daemon) openHistory() error {
	d.History = &history.Memory{Config: d.Config}
	if d.Config().History.Keep == 0 {
		d.HistoryProblem = history.Remove(d.Config().StateDir)
	} else if file, err := history.Open(d.Config, d.Log.Logger); err != nil {
		d.HistoryProblem = err
	} else {
		d.keep(file)
		d.runner.run(file.Run)
		d.History = file
	}
	if d.HistoryProblem != nil {
		d.Log.Error("the history is kept only in memory", "error", d.HistoryProblem)
	}
	d.Log.Subscribe(d.History)
	return nil
}

// openPreferences runs before the mailer and the policy engine are open, but
// nothing calls its options until the jobs start.
func (d *Daemon) openPreferences() (err error) {
	d.Preferences, err = prefs.Open(prefs.Options{
		Config: d.Config, Log: d.Log,
		Changed: func(address email.Address) { d.Mailer.Reconsider(address) },
	})
	if err != nil {
		return err
	}
	d.keep(d.Preferences)
	d.runner.run(d.Preferences.Run)
	d.Log.Subscribe(d.Preferences.Types)

	d.Complaints, err = complaint.Open(complaint.Options{
		Config: d.Config, Log: d.Log.Logger, MoveToDigest: d.Preferences.MoveToDigest,
		AboutCampaign: func(campaign email.Campaign) { d.Engine.CountComplaint(campaign) },
		ProviderOf:    func(domain email.Domain) provider.Name { return d.Engine.ProviderOf(domain) },
	})
	if err != nil {
		return err
	}
	d.keep(d.Complaints)
	d.runner.run(d.Complaints.Run)
	d.Log.Subscribe(d.Complaints)
	return nil
}

// openRedis runs once the local counters and the preferences are open, and before
// the parts that use the counters.
func (d *Daemon) openRedis() error {
	if d.Config().Redis.URL == "" {
		return nil
	}
	site, err := cluster.Open(cluster.Options{
		Config: d.Config, Local: d.Counters, Alerts: d.Alerts, Log: d.Log.Logger,
		Ceiling: limit.NewKey("global"), PerGroup: []string{"backoff", "warm-up"}, // as package policy stores them
	})
	if err != nil {
		return err
	}
	d.keep(site)
	d.Hosts, d.Counters, d.peers, d.stopPeers = site.Hosts, site.Counters, site.ShareBackoffs(), site.ShareStops()
	d.runner.run(func(ctx context.Context) {
		site.SharePreferences(ctx, d.Preferences.Replica, func(person email.Address) error { return d.ForgetForPeer(ctx, person) })
	})
	return nil
}

// openLog takes our place in the log before any mail is accepted.
func (d *Daemon) openLog() (err error) {
	d.Watcher, err = logwatch.NewWatcher(logwatch.WatchOptions{Config: d.Config, Log: d.Log.Logger, Resume: true})
	if errors.Is(err, logwatch.ErrNoLog) {
		d.Log.Warn("not following a mail log, so there is no backoff, and mail that another filter holds can reach a digest", "why", err)
		return nil
	}
	return err
}

func (d *Daemon) openPolicy() (err error) {
	d.holds = holds.NewRegister()
	d.Engine, err = policy.Open(policy.Options{
		Config: d.Config, Counters: d.Counters, Log: d.Log, Alerts: d.Alerts,
		HasLog: d.Watcher != nil, Peers: d.peers, StopPeers: d.stopPeers, Holds: d.holds,
	})
	if err != nil {
		return err
	}
	d.keep(d.Engine)
	d.runner.run(d.Engine.Run)
	return nil
}

func (d *Daemon) openMailer() (err error) {
	options := digest.Options{
		Config: d.Config, Log: d.Log, Alerts: d.Alerts, Counters: d.Counters, Budget: d.Engine, Holds: d.holds, HeldSince: d.Engine.HeldSince,
		Preferences: prefs.ForDigests{Store: d.Preferences, History: d.Complaints},
	}
	if d.Watcher != nil {
		options.LogCaughtUp = d.Watcher.CaughtUp
	}
	d.Mailer, err = digest.Open(options)
	if err != nil {
		return err
	}
	d.keep(d.Mailer)
	return nil
}

func (d *Daemon) followLog() error {
	if d.Watcher != nil {
		d.runner.run(func(ctx context.Context) {
			deliveries := history.NewDeliveries(d.Config, d.History)
			d.Watcher.Run(ctx, func(line *maillog.Event) {
				deliveries.Observe(line) // first, since the line is the cause of what the others then report
				d.Engine.Observe(line)
				d.Mailer.Observe(line)
			})
		})
	}
	return nil
}

func (d *Daemon) openMilter() error {
	d.Milter = milter.NewServer(milter.Options{
		Config: d.Config, Log: d.Log, Counters: d.Counters, Budget: d.Engine, Spool: d.Mailer, Preferences: d.Preferences,
	})
	return d.runner.listen(d.Config(), "milter.listen", d.Config().Milter.Listen, d.Milter.Serve)
}

func (d *Daemon) openPolicyHook() error {
	decidedElsewhere := func(client netip.AddrPort) bool { return d.Milter.Watches(client) || d.Mailer.OwnsConnection(client) }
	return d.runner.listen(d.Config(), "policy.listen", d.Config().Policy.Listen, func(ctx context.Context, listener net.Listener) {
		d.Engine.ServePolicy(ctx, listener, decidedElsewhere)
	})
}

// openPages serves the readers, the application and Postfix's alias for complaints.
func (d *Daemon) openPages() error {
	cfg := d.Config()
	if path := cfg.Preferences.ComplaintSocket; path != "" {
		err := d.runner.listen(cfg, "preferences.complaint_socket", config.Endpoint("unix:"+path), func(ctx context.Context, listener net.Listener) {
			complaint.Serve(ctx, listener, d.Log.Logger, d.Complaints.Complain)
		})
		if err != nil {
			return err
		}
	}
	if cfg.Pages.PublicURL != "" && cfg.Pages.Listen == "" {
		d.Log.Warn("digests link to pages.public_url, but pages.listen is not set: the links work only if another host that shares the keys serves them")
	}
	if strings.HasPrefix(cfg.Pages.PublicURL, "http:") {
		d.Log.Warn("pages.public_url is not https, so mail programs will not offer one-click unsubscription")
	}
	return d.runner.listenHTTP(cfg, "pages.listen", cfg.Pages.Listen, pages.Handler(pages.Options{
		Config: d.Config, Log: d.Log.Logger, Preferences: d.Preferences, Complaints: d.Complaints, Waiting: d.Mailer.Mutable,
	}))
}

// openOperator serves the commands, the console, the metrics and the health check.
func (d *Daemon) openOperator() error {
	cfg := d.Config()
	if err := api.RemoveBackupScratch(cfg.StateDir); err != nil {
		return err
	}
	listener, err := control.Listen(cfg.StateDir)
	if err != nil {
		return err
	}
	d.runner.serveOn(listener, serveHTTP(&http.Server{Handler: api.Handler(&d.Parts, d.reloader.reload)}))
	if err := d.runner.listenHTTP(cfg, "console.listen", cfg.Console.Listen, console.Handler(d.Config, d.Log.Logger)); err != nil {
		return err
	}
	return d.runner.listenHTTP(cfg, "http.listen", cfg.HTTP.Listen, metrics.Handler(&d.Parts))
}

// openWatchdog comes last, so that it stops before the sockets close.
func (d *Daemon) openWatchdog() error {
	timeout, err := systemd.SdWatchdogEnabled(false)
	if err != nil || timeout == 0 {
		return err
	}
	t := trial{hooks: d.Config(), readParts: func() { status.FromMemory(&d.Parts) }}
	d.runner.run(func(ctx context.Context) {
		feedWatchdog(ctx, d.Log.Logger, timeout/5, t.decide, func() {
			_, _ = systemd.SdNotify(false, systemd.SdNotifyWatchdog) // if this fails, systemd says so
		})
	})
	return nil
}

// alertOnDamage tells what damaged files cost at the start. The alerts last a
// day, since nothing else can end them.
func alertOnDamage(ctx context.Context, alerts *alert.Board, stores []*store.DB) {
	for _, db := range stores {
		if loss := db.Loss(); loss != "" {
			alerts.Raise(alert.StoreDamaged, db.Name(), loss)
		}
	}
	if wake.Sleep(ctx, 24*time.Hour) {
		for _, db := range stores {
			alerts.Clear(alert.StoreDamaged, db.Name(), "a day has passed since "+db.Name()+" was found damaged")
		}
	}
}
