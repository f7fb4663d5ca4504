package check

import (
	"cmp"
	"fmt"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/route"
)

// checkInterplay finds settings that are each valid but undo one another.
func checkInterplay(site *siteFacts, out *report) {
	checkPacedInbound(site, out)
	for _, t := range site.limited {
		if !t.routed && (len(site.unread) == 0 || len(t.own) == 0) || t.Command != "smtp" {
			continue
		}
		if site.qmgr.Has("defer_transports", t.Name) {
			out.add(Warning, deferredTransport, site.where(site.qmgr, "defer_transports"),
				fmt.Sprintf("defer_transports lists %s, so its mail is not paced but waits until someone flushes the queue.", t.Name),
				"Take it out of defer_transports.")
		}
		checkConcurrency(site, out, t)
		checkRecipientLimit(out, t)
		checkMerging(site, out, t)
		checkBypass(site, out, t)
		checkRelayPort(site, out, t)
		checkSiblings(site, out, t)
		if delay := t.setting(postfix.DestinationDelay); t.destinationDelay > 0 && number(site.qmgr, t.Name+postfix.CohortLimit) == 1 {
			out.add(Warning, lowCohortLimit, delay.Place,
				fmt.Sprintf("With %s and %s%s at 1, a single refused connection defers all the mail that is queued for that destination.",
					delay.Name, t.Name, postfix.CohortLimit),
				fmt.Sprintf(`Set "%s%s = 10" in main.cf.`, t.Name, postfix.CohortLimit))
		}
	}
}

func checkConcurrency(site *siteFacts, out *report, t *transport) {
	limit := t.setting(postfix.ConcurrencyLimit)
	// A general limit is there for the transports that have no delay.
	if delay := t.delaySetting(); t.paced() && t.concurrency > 1 && (!inherited(limit) || inherited(delay)) {
		out.add(warnIf(!inherited(limit) || t.concurrency != 20), concurrencyIgnored, limit.Place,
			fmt.Sprintf("%s = %d has no effect: %s forces one delivery at a time.", limit.Name, t.concurrency, delay.Name),
			"Remove the concurrency limit or, if you want parallel deliveries, the delay.")
	}
	if !t.paced() && t.processes > 0 && t.concurrency > t.processes && !inherited(limit) {
		out.add(warnIf(!t.onlyFilters()), concurrencyIgnored, limit.Place,
			fmt.Sprintf("%s = %d has no effect: master.cf gives %s a process limit of %d, for all destinations together.", limit.Name, t.concurrency, t.Name, t.processes),
			"Remove the concurrency limit or, if you want that many deliveries at once, raise the process limit.")
	}
	if s := site.conf.For(t.Service); t.processes > 0 && !t.paced() && !t.onlyFilters() &&
		s.Enabled("smtp_connection_cache_on_demand") && number(s, "smtp_connection_reuse_count_limit") == 0 {
		out.add(Note, cachedConnections, t.Place,
			fmt.Sprintf("The service %s has at most %d processes, but idle cached connections do not count, so a provider can see more.", t.Name, t.processes),
			`To bound connections, add "-o smtp_connection_cache_on_demand=no" to it.`)
	}
}

func checkRecipientLimit(out *report, t *transport) {
	undone, found := t.perDestinationLimit()
	if !found || t.recipients != 1 || t.onlyFilters() {
		return
	}
	limit := t.setting(postfix.RecipientLimit)
	out.add(warnIf(t.destinationDelay > 0 || !inherited(undone) || inherited(limit)), perRecipientLimit, limit.Place,
		fmt.Sprintf("%s = 1 makes %s count per recipient instead of per domain, so mail for different people at one provider leaves all at once.",
			limit.Name, undone.Name),
		"Set it to 2 or more, or pace the whole transport with "+t.Name+postfix.TransportDelay+".")
}

// checkMerging finds a per-destination delay where all mail has one destination.
func checkMerging(site *siteFacts, out *report, t *transport) {
	if t.destinationDelay == 0 || t.recipients == 1 {
		return
	}
	delay := t.setting(postfix.DestinationDelay)
	if relay := site.router.OrdinaryNexthop(); relay != "" && site.router.Ordinary().Transport == t.Name {
		out.add(Warning, mergedDestinations, delay.Place,
			fmt.Sprintf("All ordinary mail goes to the relayhost %s, so %s is one delay for all mail, not one per domain: a backlog for one provider holds up the rest.",
				relay, delay.Name),
			fmt.Sprintf(`If one overall pace is meant, say so with %s%s. If not, give each slow domain a transport of its own, as in "example.com slow:%s".`,
				t.Name, postfix.TransportDelay, relay))
	}
	for _, r := range t.routes {
		if r.parameter == "content_filter" && r.nexthop != "" && len(site.returnPorts) > 0 && (inherited(delay) || !t.onlyFilters()) {
			out.add(Warning, mergedDestinations, delay.Place,
				fmt.Sprintf("%s also paces the way into content_filter %s:%s, which is one destination for all mail.", delay.Name, t.Name, r.nexthop),
				"Give the filter a transport of its own, with a delay of 0s.")
		}
	}
}

// checkBypass finds the entries that name a limited transport and so go around a relay.
func checkBypass(site *siteFacts, out *report, t *transport) {
	// "example.com smtp:" is the usual way to go direct on purpose.
	if t.Name == "smtp" || t.Name == "relay" || len(t.own) == 0 && t.processes <= 0 {
		return
	}
	var at postfix.Place
	var keys []string
	for _, r := range t.routes {
		_, toProvider := site.own.Providers.ByDomain(email.DomainOf(r.nexthop))
		if r.dead == "" && r.parameter == route.TransportMaps && (r.nexthop == "" || toProvider || strings.EqualFold(r.nexthop, r.key)) &&
			site.router.Resolve("", cmp.Or(r.example, postfix.Stranger)).Class == postfix.DefaultClass {
			at = cmp.Or(at, r.Place)
			keys = append(keys, cmp.Or(r.key, "every domain"))
		}
	}
	relayhost := site.router.OrdinaryNexthop()
	if len(site.router.Relayhosts()) == 0 {
		relayhost = site.conf.Value("relayhost")
	}
	const message = "Mail for %s goes straight to the recipient's servers and not through %s: an entry that names a transport (%s:) also resets the next hop."
	switch {
	case len(keys) == 0:
	case relayhost != "":
		out.add(Warning, relayhostBypassed, at, fmt.Sprintf(message, firstFew(keys), "the relayhost "+relayhost, t.Name),
			fmt.Sprintf(`Write "%s:%s" in each entry.`, t.Name, relayhost))
	case site.conf.Value(route.SenderRelayMaps) != "" && len(t.own) > 0:
		out.add(Warning, relayhostBypassed, at, fmt.Sprintf(message, firstFew(keys), "the relays in "+route.SenderRelayMaps, t.Name),
			fmt.Sprintf("Route by sender instead, with %s and results like %s:[relay.example.net]:587.", route.SenderTransportMaps, t.Name))
	}
}

// checkRelayPort finds a route that copies the relayhost's name, but not its port.
func checkRelayPort(site *siteFacts, out *report, t *transport) {
	relayhost, port := site.conf.Value("relayhost"), site.conf.For(t.Service).Value("smtp_tcp_port")
	relay := postfix.ParseNexthop(relayhost, site.conf.Value("smtp_tcp_port"))
	for _, r := range t.routes {
		hop := postfix.ParseNexthop(r.nexthop, port)
		if r.dead == "" && hop.Host != "" && strings.EqualFold(hop.Host, relay.Host) && hop.Port != relay.Port && !strings.Contains(r.nexthop, ":") {
			out.add(Warning, relayhostBypassed, r.Place,
				fmt.Sprintf("%s leaves out the relayhost's port, so its mail goes to port %d.", r, hop.Port), fmt.Sprintf(`Write "%s:%s".`, t.Name, relayhost))
		}
	}
}

// checkPacedInbound finds a delay for all transports that also holds up the site's own mailboxes.
func checkPacedInbound(site *siteFacts, out *report) {
	name := postfix.TransportOf(site.conf.Value("virtual_transport"))
	delay, found := site.qmgr.Limit(name, postfix.DestinationDelay)
	if found && inherited(delay) && seconds(site.qmgr, delay.Name) > 0 && site.conf.Value("virtual_mailbox_domains") != "" {
		out.add(Warning, mergedDestinations, delay.Place,
			fmt.Sprintf("%s also paces virtual_transport, so mail for your own mailboxes waits too.", delay.Name),
			fmt.Sprintf(`Use smtp%s instead, or set "%s%[1]s = 0s".`, postfix.DestinationDelay, name))
	}
}

// checkSiblings finds one provider's domains under a limit that counts per next hop.
func checkSiblings(site *siteFacts, out *report, t *transport) {
	limit, found := t.perDestinationLimit()
	if !found || !t.paced() && inherited(limit) {
		return
	}
	ordinary := site.router.Ordinary().Entry
	for _, p := range site.own.Providers.All() {
		var domains []string
		at, hops := limit.Place, map[string]bool{}
		for _, domain := range p.Domains {
			// An entry for all mail, or for all of .co.uk, says nothing about any one provider.
			r := site.router.ResolveDomain(domain)
			if r.Transport == t.Name && r.Entry.Key != "" && r.Entry != ordinary && !strings.HasPrefix(r.Entry.Key, ".") {
				if r.Entry.File != "" && (at == limit.Place || r.Entry.Line < at.Line) {
					at = r.Entry.Place
				}
				domains = append(domains, string(domain))
				hops[strings.ToLower(r.Nexthop)] = true
			}
		}
		if len(hops) > 1 {
			out.add(Warning, splitProvider, at,
				fmt.Sprintf("%s belong to one provider (%s) but have different next hops. %s counts per next hop, so the provider gets up to %d times what it allows.",
					firstFew(domains), p.Name, limit.Name, len(hops)),
				fmt.Sprintf(`Give the domains that share mail servers one next hop, as in "%s:%s", or pace the whole transport with %s%s.`,
					t.Name, domains[0], t.Name, postfix.TransportDelay))
		}
	}
}
