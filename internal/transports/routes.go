package transports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// planTransports returns the text of our table of routes, and the transport that
// is to take all other mail. Either may be "".
func (p *planner) planTransports() (routes, ordinary string, err error) {
	base := baseOf(p.ordinary.Transport)
	if obstacle := p.obstacleToCopying(base); obstacle != "" {
		p.note("No transports were made: %s", obstacle)
		return "", "", nil
	}
	ordinary = p.planOrdinary(base)
	obstacle := p.obstacleToRoutes()
	var table strings.Builder
	var byMXOnly []string
	for _, settings := range p.limitedProviders() {
		name := nameFor(settings.Name, base)
		if len(name) > maxName {
			return "", "", fmt.Errorf("the transport %s would have a name of over %d characters: shorten the provider's name", name, maxName)
		}
		var domains []email.Domain
		switch {
		case p.nexthop != "" && !settings.TransportConfigured:
			p.note("Mail leaves through the relay %s, so the providers never see this host's connections and their built-in limits are off. "+
				"Limit the relay under [provider.relayhost].", p.nexthop)
		case len(settings.Domains) == 0:
			byMXOnly = append(byMXOnly, string(settings.Name))
		case obstacle != "":
			p.note("No provider's domains are routed to a transport: %s", obstacle)
		default:
			domains = p.unrouted(settings, name)
		}
		for _, domain := range domains {
			// transport(5): an entry that names no next hop goes around the relayhost.
			fmt.Fprintf(&table, "%-24s %s:%s\n", domain, name, p.nexthop)
		}
		if bySite := p.routesTo(name); bySite || len(domains) > 0 {
			oneHop := p.nexthop != "" || len(domains) == 1 && !p.conf.Has("parent_domain_matches_subdomains", routeTable.parameter)
			p.addTransport(settings, base, domains, oneHop && !bySite)
		}
	}
	p.noteGaps(table.Len() > 0, ordinary != "", byMXOnly)
	if table.Len() == 0 {
		return "", ordinary, nil
	}
	return generatedBy + table.String(), ordinary, nil
}

func limited(p provider.Provider) bool {
	return p.Connections+p.MessagesPerConnection+p.RecipientsPerMessage > 0
}

func (p *planner) limitedProviders() []provider.Provider {
	providers := slices.DeleteFunc(slices.Clone(p.providers.All()), func(settings provider.Provider) bool {
		return !limited(settings) || settings.Name == provider.Default || settings.Name == provider.Relayhost
	})
	slices.SortFunc(providers, func(a, b provider.Provider) int { return cmp.Compare(a.Name, b.Name) })
	return providers
}

// unrouted lists a provider's domains that take the ordinary route.
func (p *planner) unrouted(settings provider.Provider, transport string) (domains []email.Domain) {
	for _, domain := range settings.Domains {
		if owner, _ := p.providers.ByDomain(domain); owner != settings.Name || slices.Contains(domains, domain) {
			continue
		}
		switch route := p.router.ResolveDomain(domain); {
		case route.Transport == transport:
		case route.Class != postfix.DefaultClass:
			p.note("%s is in %s, so it keeps its route and has none of the limits of %s.", domain, route.Class, settings.Name)
		case route.Entry.Value != "" && route.Entry.Key != "*":
			p.noteOwnRoute(route.Entry, settings.Name, transport)
		default:
			domains = append(domains, domain)
		}
	}
	return domains
}

func (p *planner) noteOwnRoute(entry postfix.Entry, name provider.Name, transport string) {
	place := "main.cf"
	if entry.File != "" {
		place = fmt.Sprintf("%s, line %d,", entry.File, entry.Line)
	}
	route := strings.TrimSpace(entry.Key + " " + entry.Value)
	if entry.Key == "" || entry.Key[0] == '/' && p.ordinary.Entry == entry {
		p.note("Your route %q in %s takes all mail, so no provider's limits apply.", route, place)
	} else if base := baseOf(transport); baseOf(postfix.TransportOf(entry.Value)) != base {
		p.note("Your route %q in %s is kept, so that mail has none of the limits of %s.", route, place, name)
	} else {
		p.note("Your route %q in %s is kept, so that mail has none of the limits of %s. "+
			"To give it them, write %s in place of %s there, and run this again before you reload Postfix.", route, place, name, transport, postfix.TransportOf(entry.Value))
	}
}

// planOrdinary limits the mail that has no provider's transport. It goes by
// default_transport, which unlike a table keeps every relayhost and sender's route.
func (p *planner) planOrdinary(base string) (transport string) {
	name, idle, why := provider.Default, provider.Relayhost, "there is no relayhost for all mail"
	if p.nexthop != "" {
		name, idle, why = idle, name, "mail leaves through a relay"
	}
	if settings, _ := p.providers.Get(idle); limited(settings) {
		p.note("The limits of provider.%s are not used, since %s. Set them under [provider.%s].", idle, why, name)
	}
	settings, _ := p.providers.Get(name)
	if !limited(settings) {
		return ""
	}
	transport = nameFor(name, base)
	outranked := postfix.TransportOf(p.ordinary.Entry.Value) != ""
	if outranked && p.ordinary.Transport != transport {
		p.noteOwnRoute(p.ordinary.Entry, name, transport)
		return ""
	}
	// The default provider's limits are for each next hop anyway.
	oneHop := name == provider.Default || !p.router.BySender() && (outranked || !p.routesTo(transport))
	p.addTransport(settings, base, nil, oneHop)
	if outranked {
		return ""
	}
	return transport
}

// noteGaps tells where the limits that were planned end.
func (p *planner) noteGaps(routed, ordinary bool, byMXOnly []string) {
	if len(p.oneMessageEach) > 0 {
		p.note("One message a connection for %s: an idle connection escapes Postfix's limit unless all of a transport's mail can reuse it, "+
			"which takes one next hop and one login. To reuse connections instead, set connections = 0.", strings.Join(p.oneMessageEach, ", "))
	}
	if len(byMXOnly) > 0 {
		p.note("No domain is listed for %s, and Postfix picks a transport before it looks up the MX. "+
			"Add the hosted domains that you send most to under the provider's domains.", strings.Join(byMXOnly, ", "))
	}
	if !routed {
		return
	}
	if p.nexthop != "" {
		p.note("The table of routes names the relay %s. Run this again whenever the relay changes.", p.nexthop)
	}
	if p.nexthop != "" && ordinary {
		p.note("Each provider's connections to the relay come on top of those of provider.relayhost.")
	}
	for _, table := range p.own.Tables(routeTable.parameter) {
		if table.Err != nil && !table.Patterns() {
			p.note(`%s cannot be read. Its entries for an address or a domain outrank the generated ones, but "*" and keys such as ".com" do not. `+
				`Install the routes only if it has neither: ask with "postmap -q '*' TABLE".`, table.Spec)
		}
	}
}
