// Package cluster lets several hosts keep one set of limits, backoffs and
// preferences in Redis or Valkey. Mail never goes there.
//
// Each thing that is shared has a type: Counters, Hosts, Peers (backoffs, freezes
// and pauses), the ceiling, the turns at a busy counter, the preferences and the
// erasures. One goroutine, the worker, makes all the calls that decide mail.
//
// If such a call fails or takes longer than the timeout, the host is disconnected:
// its callers are answered from the local counters, with this host's share of
// each limit, and nobody waits again. An alert is raised, and the host reconnects
// by itself. After the server has lost data, a decision must fit the host's share
// as well, for one window of each limit.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/prefs"
	"postweir/internal/store"
	"postweir/internal/wake"
)

// Options is what a Cluster needs.
type Options struct {
	// Config is read once for [redis] and the state directory, and at every
	// report for the ceiling.
	Config config.Live
	// Ceiling is the counter of the global ceiling.
	Ceiling limit.Key
	// PerGroup lists the kinds of counter that belong to the addresses that mail
	// is sent from, so that each group of hosts has its own.
	PerGroup []string
	// Local decides while the host is disconnected.
	Local  limit.Counters
	Alerts *alert.Board
	Log    *slog.Logger
}

// Cluster assembles the shared things, and starts and stops their goroutines.
type Cluster struct {
	Counters *Counters
	Hosts    *Hosts

	link    *link
	file    *stateFile
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open joins the other hosts, or starts on this host's share if the server cannot
// be reached. It fails only for a fault in the settings or in the state directory.
func Open(options Options) (*Cluster, error) {
	cfg := options.Config()
	client, err := newClient(cfg.Redis)
	if err != nil {
		return nil, err
	}
	file, saved, err := openStateFile(cfg.StateDir, cfg.Redis.Prefix, options.Alerts)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	link := newLink(client, cfg.Redis, options.PerGroup, options.Log)
	w := newWorker(options, link, saved)
	c := &Cluster{Counters: w.counters, Hosts: w.hosts, link: link, file: file}
	c.ctx, c.stop = context.WithCancel(context.Background())

	c.running.Go(func() { link.listen(c.ctx, w.reportNow) })
	c.running.Go(func() { file.keepSaved(c.ctx, c.Hosts.changed, c.state) })
	w.reconnect(c.ctx, 2*cfg.Redis.Timeout)
	c.running.Go(func() { w.run(c.ctx) })
	return c, nil
}

// newWorker connects the parts that decide mail.
func newWorker(o Options, link *link, saved savedState) *worker {
	server := newServer(link, saved.ID, saved.Stamp, saved.Lost)
	hosts, turns := newHosts(link, saved.membership), newTurns(link.keys)
	ceiling := newCeiling(o.Ceiling, o.Config, o.Local, link.settings.Timeout, saved.allotments)
	counters := &Counters{
		local: o.Local, link: link, hosts: hosts, ceiling: ceiling, turns: turns,
		erasures: erasures{link, hosts}, queued: wake.New(), unreported: unreported{},
	}
	reporter := &reporter{link: link, server: server, hosts: hosts, ceiling: ceiling, turns: turns, counters: counters, alerts: hostAlerts{board: o.Alerts}}
	return &worker{link: link, server: server, hosts: hosts, ceiling: ceiling, counters: counters, reporter: reporter, alerts: o.Alerts, reportNow: wake.New()}
}

func (c *Cluster) state() savedState {
	state := savedState{Prefix: c.link.settings.Prefix, membership: c.Hosts.membership(), allotments: c.Counters.ceiling.current()}
	if c.link.problem() == nil {
		state.Reported = state.Reported.add(idleSaveInterval) // it may report until the next save
	}
	return state
}

// Close leaves this host on the list, so its share stays reserved for its next start.
func (c *Cluster) Close() error {
	c.stop()
	err := c.link.client.Close()
	c.running.Wait()
	return errors.Join(err, c.file.save(c.state()), c.file.db.Close())
}

// Stores lists the files for a backup.
func (c *Cluster) Stores() []*store.DB { return []*store.DB{c.file.db} }

// ShareBackoffs starts sharing them, until the cluster is closed.
func (c *Cluster) ShareBackoffs() *Peers {
	return c.share("backoffs", "backoff:"+c.link.settings.Group+":states")
}

// ShareStops does the same for frozen sources and paused campaigns, with the hosts of every group.
func (c *Cluster) ShareStops() *Peers { return c.share("freezes and pauses", "stops") }

func (c *Cluster) share(what, table string) *Peers {
	p := newPeers(c.link, c.Hosts.membership(), table)
	c.running.Go(func() { c.link.repeat(c.ctx, what, p.published, p.sync) })
	return p
}

// SharePreferences keeps the local copy and the server's alike until ctx ends.
// At the start, and whenever the server has lost data, each gets all that the
// other has: that is how preferences move in, move out, and are restored.
// erase gets each person whom another host was told to forget.
func (c *Cluster) SharePreferences(ctx context.Context, local *prefs.Replica, erase func(email.Address) error) {
	preferences := &preferenceTable{table: newTable(c.link, c.Hosts.membership(), "prefs", 0), local: local}
	forget := func(prefix limit.Key) error {
		if err := c.Counters.forgetHere(prefix); err != nil || !prefix.AboutPerson() {
			return err
		}
		return erase(prefix.Person())
	}
	c.link.repeat(ctx, "preferences", local.Outgoing(), func(ctx context.Context) error {
		// Syncing comes second, so that erase finds the person's preferences gone already.
		asked, err := c.Counters.erasures.pending(ctx)
		if err := errors.Join(err, preferences.sync(ctx)); err != nil {
			return err
		}
		return c.Counters.erasures.carryOut(ctx, asked, forget)
	})
}
