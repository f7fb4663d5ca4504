package route

import (
	"cmp"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// New works out a site's routing. With nil it is that of a host with no Postfix
// configuration, where all mail goes straight to its recipients.
func New(conf *postfix.Config) *Routes {
	if conf == nil {
		conf = postfix.Parse("/", "mydestination =\nrelay_domains =", "")
	}
	r := &Routes{resolver: newResolver(conf), port: conf.Resolver().Value("smtp_tcp_port")}
	r.ordinary = r.Resolve("", postfix.Stranger)
	r.services = readServices(conf, r.ordinary.Transport)
	r.relayhosts = r.findRelayhosts()
	r.ordinaryWay = r.wayOf(r.ordinary, postfix.Stranger.Domain())
	r.contentFilters = findFilters(conf, r.relayhosts)
	r.unsureOfSenders = !predictable(r.bySender) || !predictable(r.relayBy)
	r.unsureOfRecipients = !predictable(r.byRecipient)
	r.rewritesSenders = conf.Value("sender_canonical_maps")+conf.Value("canonical_maps")+conf.Value("masquerade_domains") != ""
	r.findWays(conf)
	return r
}

func predictable(tables []*postfix.Table) bool {
	return !slices.ContainsFunc(tables, func(t *postfix.Table) bool { return t.Err != nil || t.Type == "randmap" })
}

// findRelayhosts goes by the route of ordinary mail, since a site may name its
// relay in relayhost, in default_transport or in a "*" entry.
func (r *Routes) findRelayhosts() (relays []provider.Relay) {
	if r.OrdinaryNexthop() == "" || !r.services.speaksSMTP(r.ordinary.Transport) {
		return nil
	}
	seen := map[provider.Relay]bool{}
	for _, nexthop := range append([]string{r.ordinary.Nexthop, r.relayhost}, answers(r.relayBy)...) {
		for _, hop := range postfix.Split(nexthop) {
			if relay := postfix.ParseNexthop(hop, r.port); !seen[relay] {
				seen[relay] = true
				relays = append(relays, relay)
			}
		}
	}
	return relays
}

// answers lists the different answers of some tables.
func answers(tables []*postfix.Table) (values []string) {
	seen := map[string]bool{}
	for _, table := range tables {
		for _, entry := range table.Entries {
			if !seen[entry.Value] && !strings.EqualFold(entry.Value, "DUNNO") {
				seen[entry.Value] = true
				values = append(values, entry.Value)
			}
		}
	}
	return values
}

// findWays tries every answer of the routing tables. A transport that names no
// next hop is tried with the relayhost, and with each relay that a sender of its
// own has.
func (r *Routes) findWays(conf *postfix.Config) {
	seen, listed := map[Route]bool{}, map[WayOut]bool{}
	add := func(transport, nexthop string) WayOut {
		route := Route{Transport: transport, Nexthop: nexthop}
		way := r.wayOf(route, postfix.Stranger.Domain())
		if !seen[route] && r.services.speaksSMTP(transport) || len(r.ways) == 0 {
			seen[route] = true
			r.nameRelays(way.Relay, nexthop)
			if !listed[way] {
				listed[way] = true
				r.ways = append(r.ways, way)
			}
		}
		return way
	}
	addTarget := func(target, otherwise string) WayOut {
		transport, nexthop, _ := strings.Cut(target, ":")
		return add(cmp.Or(transport, r.ordinary.Transport), cmp.Or(nexthop, otherwise))
	}
	add(r.ordinary.Transport, r.ordinary.Nexthop)
	for _, target := range answers(r.byRecipient) {
		if strings.Trim(target, " ") != ":" {
			addTarget(target, "")
		}
	}
	for _, target := range append(answers(r.bySender), r.transports[postfix.RelayClass], r.transports[postfix.VirtualMailboxClass]) {
		if target != r.transports[postfix.RelayClass] || conf.Value("relay_domains") != "" {
			addTarget(target, r.relayhost)
		}
	}
	for _, table := range r.relayBy {
		for _, entry := range table.Entries {
			if !strings.EqualFold(entry.Value, "DUNNO") {
				add(cmp.Or(r.SenderTransport(email.AddressOf(entry.Key)), r.ordinary.Transport), entry.Value)
			}
		}
	}
	for _, target := range r.detours {
		if way := addTarget(target, ""); way != r.ordinaryWay {
			r.routedByFilter = true
		}
	}
	for _, service := range conf.Running("smtp") {
		// A table that cannot be read may name any transport.
		if !r.Complete() && r.services.bound[service.Name] != "" {
			add(service.Name, r.relayhost)
		}
	}
}

func (r *Routes) nameRelays(first provider.Relay, nexthop string) {
	if first.Host == "" {
		return
	}
	for _, hop := range postfix.Split(nexthop) {
		r.relays = append(r.relays, namedRelay{postfix.ParseNexthop(hop, r.port), first, byMX(hop)})
	}
}
