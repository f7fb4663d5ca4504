// Package policy makes every decision about sending rates. It charges mail to
// the ceiling and the other budgets, answers Postfix's policy requests, keeps a
// ticket for each message that waits on the hold queue, releases those as room
// comes, and backs off when the log shows that a provider objects.
//
// Postfix keeps the mail, so no failure here can lose any:
//
//   - A ticket, and the intent to release or re-hold, is on disk before the act.
//     If it cannot be written, new mail is refused and held mail stays.
//   - Mail is released only if the log or Postfix's configuration shows that nobody
//     else has held it, or if we re-held it. Otherwise it stays on hold, with an alert.
//   - After a crash, a failed command or a gap in the log, the tickets are
//     compared with the real queue.
//   - While nothing can be released, new mail that has room still passes.
package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/limit"
	"postweir/internal/maillog"
	"postweir/internal/postfix/queue"
	"postweir/internal/provider"
	"postweir/internal/store"
	"postweir/internal/wake"
	"postweir/policy/internal/admit"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/follow"
	"postweir/policy/internal/hook"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/mx"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
	"postweir/policy/internal/ticketdb"
	"postweir/policy/internal/traffic"
)

// Options connects an Engine to the rest of the daemon.
type Options struct {
	Config   config.Live
	Counters limit.Counters
	Log      *event.Log
	Alerts   *alert.Board
	// HasLog promises that Observe is told what Postfix logs. Without it no mail is held.
	HasLog bool
	// Peers is nil on a host that shares no backoff.
	Peers Peers
	// StopPeers carries frozen sources and paused campaigns in the same way, and may be nil too.
	StopPeers Peers
	// Holds is shared with the digest mailer. If it is nil the engine keeps its own.
	Holds *holds.Register

	// Tests replace Postfix and DNS.
	queue    pacer.Queue
	lookupMX mx.Lookup
	proof    pacer.Proof
}

func (o Options) queueOf(cfg *config.Config) pacer.Queue {
	if o.queue != nil {
		return o.queue
	}
	return queue.Postfix{ConfigDir: cfg.Postfix.ConfigDir, Helper: cfg.Postfix.QueueHelper}
}

// Peers shares each provider's backoff between hosts that send from the same addresses.
type Peers interface {
	// Publish may take a round trip; no mail waits for it.
	Publish(name provider.Name, state []byte)
	// Updates may repeat states, this host's own too. The newer state wins.
	Updates() <-chan map[provider.Name][]byte
}

// Engine is the front of the packages under policy/internal, and has no state of
// its own. It is safe for concurrent use.
type Engine struct {
	// Its methods for the operator come in three groups.
	queueCommands
	providerCommands
	sourceCommands

	parts            *pacer.Parts
	orders           *pacer.Orders
	decider          *admit.Decider
	hook             *hook.Server
	follower         *follow.Follower
	results          *traffic.Results
	peers, stopPeers Peers
}

// Open loads the tickets. It fails if the configuration asks by name for mail to
// be held and that cannot be done safely.
func Open(options Options) (*Engine, error) {
	e, err := load(options)
	if err != nil {
		return nil, err
	}
	cfg := options.Config()
	if err := e.Check(cfg); err != nil {
		return nil, errors.Join(err, e.parts.File.Close())
	}
	e.parts.Holding.Update(context.Background(), cfg)
	return e, nil
}

// load reads tickets.db and connects the parts.
func load(o Options) (*Engine, error) {
	file, err := ticketdb.Open(o.Config().StateDir, o.Alerts)
	if err != nil {
		return nil, err
	}
	work := wake.New()
	tickets, ticketsErr := ticket.Load(file, work)
	lanes, lanesErr := lane.Load(file, o.Log.Logger, o.Alerts, work)
	health, healthErr := pacer.LoadHealth(file, o.Alerts)
	stops, stopsErr := source.LoadStops(file, work)
	counts, countsErr := traffic.LoadCounts(file)
	if err := errors.Join(ticketsErr, lanesErr, healthErr, stopsErr, countsErr); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if o.lookupMX == nil {
		o.lookupMX = net.DefaultResolver.LookupMX
	}
	if cfg := o.Config(); o.proof == nil {
		o.proof = holds.NewProof(cfg.Postfix.ConfigDir, cfg.StateDir, holds.Hooks{Milter: string(cfg.Milter.Listen), Policy: string(cfg.Policy.Listen)})
	}
	floods := new(budget.Floods)
	p := &pacer.Parts{
		Config: o.Config, Log: o.Log, Alerts: o.Alerts, Work: work, File: file, Tickets: tickets, Lanes: lanes, Stops: stops, Health: health,
		Backlog: backlog.New(work), Expected: new(backlog.Expected), Windows: pacer.NewWindows(work),
		Router:  budget.Router{Exchangers: mx.NewCache(o.lookupMX), Lanes: lanes, Senders: budget.NewSenders(), Floods: floods},
		Charger: budget.Charger{Counters: o.Counters, Lanes: lanes, Floods: floods, Ceiling: &budget.Ceiling{Counters: o.Counters, Alerts: o.Alerts}},
		Holding: &pacer.Holding{Queue: o.queueOf, HasLog: o.HasLog, Log: o.Log.Logger},
		Proof:   o.proof,
	}
	register := cmp.Or(o.Holds, holds.NewRegister())
	results := traffic.NewResults(traffic.Bounces{Counts: counts, Stops: stops, Alerts: traffic.NewEpisodes(o.Alerts, alert.Bounces)}, tickets)
	decider := &admit.Decider{
		Config: o.Config, Log: o.Log, Holds: register, Tickets: tickets, Backlog: p.Backlog, Expected: p.Expected,
		Router: p.Router, Charger: p.Charger, Holding: p.Holding, Health: health,
		Stops: stops, Results: results, Quotas: admit.QuotaWatch{Stops: stops, Alerts: traffic.NewEpisodes(o.Alerts, alert.Quota)},
	}
	orders, deliveries := pacer.NewOrders(p), new(lane.Deliveries)
	return &Engine{
		queueCommands:    queueCommands{p, orders},
		providerCommands: providerCommands{p, deliveries},
		sourceCommands:   sourceCommands{p, orders, results, decider.Quotas},

		parts: p, orders: orders, decider: decider, hook: hook.NewServer(decider),
		follower: follow.New(p, register, deliveries), results: results, peers: o.Peers, stopPeers: o.StopPeers,
	}, nil
}

// Check refuses a configuration for the same reason as Open.
func (e *Engine) Check(cfg *config.Config) error {
	if err := checkWarmups(cfg); err != nil {
		return err
	}
	if cfg.Policy.Overflow != config.OverflowHold || !cfg.Policy.OverflowNamed || cfg.Milter.Listen == "" {
		return nil
	}
	if err := e.parts.Holding.Check(context.Background(), cfg); err != nil {
		return fmt.Errorf(`policy.overflow is "hold", but %w. Or set it to "defer"`, err)
	}
	return nil
}

// checkWarmups refuses a warm-up that would apply to no mail.
func checkWarmups(cfg *config.Config) error {
	names := []string{provider.OwnAddress}
	for _, way := range cfg.Routes().WaysOut() {
		if way.Transport != "" && !slices.Contains(names, way.Transport) {
			names = append(names, way.Transport)
		}
	}
	for _, p := range cfg.Providers.All() {
		if p.WarmupTransport != "" && cfg.Site() != nil && !slices.Contains(names, p.WarmupTransport) {
			return fmt.Errorf("provider.%s.warmup_transport: no mail leaves by a transport %q with its own smtp_bind_address: use one of %s",
				p.Name, p.WarmupTransport, strings.Join(names, ", "))
		}
	}
	return nil
}

// Run releases held mail and does all other work in the background, until ctx ends.
func (e *Engine) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	jobs.Go(func() { pacer.Run(ctx, e.orders) })
	jobs.Go(func() { pacer.Reconciler{Orders: e.orders}.Run(ctx) })
	jobs.Go(func() { e.parts.File.Run(ctx) })
	jobs.Go(func() { e.parts.Router.Exchangers.Run(ctx) })
	jobs.Go(func() { maintain(ctx, e.parts, e.deliveries) })
	jobs.Go(func() { maintainSources(ctx, e.results.Bounces, e.decider.Quotas) })
	if e.stopPeers != nil {
		jobs.Go(func() { e.parts.Stops.Share(ctx, e.stopPeers) })
	}
	if e.peers != nil {
		jobs.Go(func() { e.parts.Lanes.Share(ctx, e.peers) })
	}
	jobs.Wait()
}

// Close saves what is unsaved. Call it after Run has returned.
func (e *Engine) Close() error {
	e.results.Counts.Tidy()
	return errors.Join(e.parts.File.Save(), e.parts.File.Close())
}

// Stores lists the files to back up.
func (e *Engine) Stores() []*store.DB { return []*store.DB{e.parts.File.DB} }

// Admit is the one decision about a whole message. It charges every limit, or
// writes a ticket, and then calls spool, which may be nil. If anything fails it
// is all undone. Mail that can neither go nor be held gets an *email.Refusal.
func (e *Engine) Admit(env email.Envelope, spool func() error) (email.Route, error) {
	return e.decider.Admit(&env, spool)
}

// Reserve charges a digest. If wait is above zero there is no room, nothing is
// charged, and the caller should ask again after that time. Behind a backlog,
// digests get up to one turn in four.
func (e *Engine) Reserve(env email.Envelope) (undo func(), wait time.Duration) {
	env.Trusted = true
	receipt, wait := e.decider.Digest(&env)
	return func() { e.parts.Charger.Refund(receipt) }, wait
}

// HeldSince is when the oldest notification of a type arrived that waits its turn
// to go to a person, or zero. Mail that waits for the operator does not count.
func (e *Engine) HeldSince(to email.Address, from email.Domain, kind email.Type) time.Time {
	cfg, now := e.parts.Config(), time.Now()
	return e.parts.Tickets.HeldSince(to, from, kind, func(t *ticket.Ticket) bool {
		return !t.InDoubt(now) && t.SourceStop(cfg, e.parts.Stops).State == source.Active
	})
}

// ServePolicy answers Postfix's check_policy_service until ctx ends. It leaves
// alone the SMTP sessions for which decidedElsewhere is true, which may be nil.
func (e *Engine) ServePolicy(ctx context.Context, listener net.Listener, decidedElsewhere func(client netip.AddrPort) bool) {
	e.hook.Serve(ctx, listener, decidedElsewhere)
}

// Observe takes in one line of Postfix's log. Lines must come in order; they may come again.
func (e *Engine) Observe(line *maillog.Event) {
	if line.Kind == maillog.Aborted && !line.Replayed {
		e.hook.Aborted(line.QueueID)
	}
	e.parts.Proof.Note(context.Background(), line)
	e.results.Observe(e.parts.Config(), line)
	e.follower.Observe(line)
}

// Forget erases a person from the tickets, the counts and the remembered replies. Their
// mail is still delivered, and paced by its domain.
func (e *Engine) Forget(person email.Address) error {
	cfg := e.parts.Config()
	isPerson := func(address email.Address) bool { return cfg.Person(address) == cfg.Person(person) }
	e.parts.Tickets.Forget(isPerson)
	e.results.Counts.Forget(source.OfSender(cfg, string(person)))
	e.results.Counts.Forget(source.OfLogin(string(person)))
	e.parts.Lanes.Forget(person, isPerson)
	return e.parts.File.Save()
}
