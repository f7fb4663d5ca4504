// Package check finds what is wrong with a Postfix configuration's limits and
// hooks, from its files and from its log.
//
// A Checker reads the files into siteFacts and the log into logFacts, traffic and
// ownLimits. Each check is a function that reads some of those and adds to a report.
//
// No check fails. One that lacks what it needs (an SQL table, postconf) says so
// in a note with the code "not-checked", and claims nothing.
package check

import (
	"context"
	"strings"

	"postweir/internal/config"
	"postweir/internal/maillog"
	"postweir/internal/postfix"
	"postweir/internal/route"
)

// Checker takes a log's events and then concludes, once. It is for one goroutine.
type Checker struct {
	// OnDefaults tells that postweir has no configuration file on this site, and
	// ReadsJournal that its log is the journal. Set them before Conclude.
	OnDefaults, ReadsJournal bool

	site    *siteFacts
	log     *logFacts
	traffic *traffic
	// ownLimits may be nil: see newOwnLimits.
	ownLimits *ownLimits
}

// New reads Postfix's configuration from dir, unless dir is empty. own is postweir's configuration, or nil.
func New(dir string, own *config.Config) (*Checker, error) {
	site, err := readSite(dir, own)
	if err != nil {
		return nil, err
	}
	log := &logFacts{lastRun: map[loggedWarning]int{}}
	if site.conf != nil {
		log.arrivals.period = seconds(site.conf.Program("anvil"), "anvil_rate_time_unit")
	}
	return &Checker{site: site, log: log, traffic: newTraffic(site), ownLimits: newOwnLimits(site)}, nil
}

func readSite(dir string, own *config.Config) (*siteFacts, error) {
	site := &siteFacts{own: own, configured: own != nil, router: route.New(nil), byName: map[string]*transport{}}
	if own == nil {
		site.own, _ = config.Parse("", nil) // an empty file is valid
	}
	if dir == "" {
		return site, nil
	}
	conf, err := postfix.Load(dir)
	if err != nil {
		return nil, err
	}
	conf.ReturnServices = site.own.Postfix.ReturnServices
	site.conf, site.qmgr, site.router = conf, conf.QueueManager(), route.New(conf)
	site.entrances, site.returnPorts, site.receivesMail = route.Entrances(conf), route.ReturnPorts(conf), receivesMail(conf)
	site.readSettings()
	site.readHooks()
	site.filterRules, site.unread = conf.FilterRules()
	routes, unread := findRoutes(site)
	site.routes, site.unread = routes, append(site.unread, unread...)
	site.limited = limitedTransports(conf)
	for _, t := range site.limited {
		site.byName[t.Name] = t
	}
	for _, r := range routes {
		if t := site.byName[r.transport]; t != nil {
			t.routes = append(t.routes, r)
			t.routed = t.routed || r.dead == ""
		}
	}
	return site, nil
}

// Routes is the routing of the audited configuration. It is never nil.
func (c *Checker) Routes() *route.Routes { return c.site.router }

// Wants reports whether Observe has a use for an event. It is safe for concurrent use.
func (c *Checker) Wants(e *maillog.Event) bool {
	switch e.Kind {
	case maillog.Active, maillog.Removed:
		return c.traffic.senders != nil || c.ownLimits != nil
	case maillog.Received:
		return c.site.conf != nil || c.ownLimits != nil
	case maillog.Other:
		return strings.HasPrefix(e.Text, "warning: ") || strings.HasPrefix(e.Text, "fatal: ") || c.ownLimits != nil && isRefusal(e)
	}
	return true
}

// Observe takes the log's events in order. It keeps none of their memory.
func (c *Checker) Observe(e *maillog.Event) {
	c.log.observe(e)
	c.traffic.observe(e)
	if c.ownLimits != nil {
		c.ownLimits.observe(e)
	}
}

// Conclude runs the checks. The findings come worst first. The order of the checks
// matters, since a setting that one has explained gets no finding from a later one.
func (c *Checker) Conclude(ctx context.Context) ([]Finding, []LimitProof) {
	site, log, tr := c.site, c.log, c.traffic
	out := &report{reported: map[Finding]bool{}, explained: map[string]bool{}}
	proofs, postconfRan := []LimitProof{}, false
	if site.conf != nil {
		checkSyntax(site, out)
		checkValues(site, out)
		checkOverridden(site, out)
		checkQueueLifetime(site, out)
		checkTables(ctx, site, out)
	}
	if site.hasMaster() {
		checkMisplaced(site, out)
		checkMemoryLimits(site, out)
		checkRouting(site, tr, out)
		checkInterplay(site, out)
		rateLimitIdle := checkInbound(site, out)
		checkHookSyntax(site, out)
		checkPolicyHooks(site, out)
		checkSendmailBypass(site, log, out)
		checkMilters(site, log, out)
		checkWiring(site, out)
		checkSigner(site, out)
		checkLogPath(site, out, c.ReadsJournal)
		postconfRan = checkUnused(ctx, site, log, out)
		proofs = append(proofs, proveTransports(site, log, tr, out)...)
		proofs = append(proofs, proveInbound(site, log, rateLimitIdle)...)
		proofs = append(proofs, out.uselessLimits...)
	} else if site.conf != nil {
		out.notChecked(postfix.Place{}, "Transports, routes, hooks and unused parameters", "the folder has no master.cf",
			"Copy master.cf next to main.cf.")
	}
	if c.ownLimits != nil {
		proofs = append(proofs, c.ownLimits.prove(out)...)
	}
	checkUrgentFrom(site, log, out, c.OnDefaults)
	reportLog(site, log, out, postconfRan)
	fitAdvice(site, log, out)
	for i := range proofs {
		p := &proofs[i]
		p.Limit, p.Configured, p.Evidence, p.File = printable(p.Limit), printable(p.Configured), printable(p.Evidence), printable(p.File)
	}
	return out.sorted(), proofs
}
