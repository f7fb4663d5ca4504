package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/route"
)

func newRoute(site *siteFacts, s postfix.Scope, parameter string, entry postfix.Entry) routeLine {
	r := routeLine{Place: entry.Place, parameter: parameter, key: entry.Key}
	if r.File == "" {
		r.Place = site.where(s, parameter)
	}
	r.transport, r.nexthop, _ = strings.Cut(entry.Value, ":")
	return r
}

// findRoutes lists every route, and marks those that no mail takes. It also
// lists the tables of routes that cannot be read.
func findRoutes(site *siteFacts) (routes []routeLine, unread []*postfix.Table) {
	s := site.conf.Resolver()
	routes = classRoutes(site, s)
	for _, parameter := range []string{route.TransportMaps, route.SenderTransportMaps, "mailbox_transport_maps", "fallback_transport_maps"} {
		for _, table := range s.Tables(parameter) {
			if table.Err != nil {
				unread = append(unread, table)
			}
			for _, entry := range table.Entries {
				r := newRoute(site, s, parameter, entry)
				if parameter == route.TransportMaps || parameter == route.SenderTransportMaps {
					follow(site, &r, table, entry)
				}
				routes = append(routes, r)
			}
		}
	}
	if filter := finalFilter(site); filter != "" {
		for i := range routes {
			routes[i].dead = filter + " takes all mail first, and no service in master.cf takes it back in to be routed"
			routes[i].fix = "Remove the filter, or put the limit on the filter's transport."
		}
	}
	for _, service := range site.conf.Running("smtpd", "pickup", "qmqpd") {
		s := site.conf.For(service)
		routes = append(routes, newRoute(site, s, "content_filter", postfix.Entry{Value: s.Value("content_filter")}))
	}
	for _, rule := range site.filterRules {
		rule.Value = rule.Target
		r := newRoute(site, site.conf.Scope, rule.Table.Parameter, rule.Entry)
		// A site that receives mail may mean the filter for that mail alone.
		if rule.Table.SkippedBy != "" && !site.receivesMail {
			r.dead = fmt.Sprintf("%s keeps your own mail from the FILTER action in %s", rule.Table.SkippedBy, rule.Table.Parameter)
			r.fix = "Consult the table before any permit, and leave no_header_body_checks to the service by which a content filter hands mail back."
		}
		routes = append(routes, r)
	}
	routes = slices.DeleteFunc(routes, func(r routeLine) bool { return r.transport == "" || strings.EqualFold(r.transport, "DUNNO") })
	return routes, unread
}

func classRoutes(site *siteFacts, s postfix.Scope) (routes []routeLine) {
	// Each pair is a parameter that names a transport, and the list of the domains that take it, if it has one.
	for _, class := range [][2]string{
		{"default_transport"}, {"relay_transport", "relay_domains"}, {"local_transport", "mydestination"},
		{"virtual_transport", "virtual_mailbox_domains"}, {"mailbox_transport"}, {"fallback_transport"}, {"best_mx_transport"},
	} {
		parameter, domains := class[0], class[1]
		r := newRoute(site, s, parameter, postfix.Entry{Value: s.Value(parameter)})
		if domains != "" && s.Value(domains) == "" {
			r.dead, r.fix = domains+" is empty", "Put the limit on the transport that the mail takes: that is default_transport, unless a table says otherwise."
		}
		if won := site.router.Ordinary(); parameter == "default_transport" && won.Transport != r.transport {
			r.dead = fmt.Sprintf("%s sends all mail to %s", describe(won.Entry), won.Transport)
			r.fix = "Remove that entry, or put the limit on " + won.Transport + "."
		}
		routes = append(routes, r)
	}
	return routes
}

// finalFilter names a filter that takes all of the application's mail for good.
func finalFilter(site *siteFacts) string {
	servers := site.conf.Running("smtpd")
	for _, rule := range site.filterRules {
		if rule.Always && site.router.KeepsMail(rule.Target) && (len(servers) == 1 || strings.HasSuffix(rule.Table.Parameter, "_checks")) &&
			(len(site.filterRules) == 1 || rule.Table.Patterns() && len(rule.Table.Entries) == 1) {
			return fmt.Sprintf("FILTER %s in %s (%s)", rule.Target, rule.Table.Parameter, describe(rule.Entry))
		}
	}
	if len(servers) == 0 || slices.ContainsFunc(servers, func(s *postfix.Service) bool { return !site.router.KeepsMail(site.conf.For(s).Value("content_filter")) }) {
		return ""
	}
	return "content_filter = " + site.conf.For(servers[0]).Value("content_filter")
}

var (
	recipientKey = regexp.MustCompile(`^(\*|([^@\s*/]+@)?\.?([\pL\pN_-]+(\.[\pL\pN_-]+)*|\[[^\]]+\]))$`)
	senderKey    = regexp.MustCompile(`^([^@\s*/]*@[\pL\pN_.-]+|[^@\s*/.]+@?|[^@\s*/]+@)$`)
)

// follow routes an address that the entry is meant for, and marks the route as dead if another entry decides.
func follow(site *siteFacts, r *routeLine, table *postfix.Table, entry postfix.Entry) {
	var never bool
	switch {
	case table.Substitutes(entry):
		r.dead, r.fix = "Postfix skips a line with $1 or the like in a table that decides routes", "Write the result out, on one line for each domain."
	case table.Patterns():
		r.example, never = table.Example(entry)
		if never {
			r.dead = "Postfix asks a " + table.Type + " table only for whole addresses, and this pattern cannot match one"
			r.fix = `Match the end of the address, as in /@example\.com$/.`
		}
	case r.key == "" || r.key == "*" && r.parameter == route.TransportMaps:
		r.example = postfix.Stranger
	case strings.HasPrefix(r.key, "/"):
		r.dead, r.fix = "a "+table.Type+" table takes a pattern for plain text", "Put patterns in a regexp: or pcre: table."
	case r.parameter == route.TransportMaps && namesMailServer(site, r.key):
		r.dead = "the key names a provider's mail server, but Postfix looks up the recipient's domain"
		r.fix = `List the provider's domains instead, as "postweir transports" does.`
	case r.parameter == route.TransportMaps && !recipientKey.MatchString(r.key):
		r.dead, r.fix = "Postfix never looks up a key of that form", "Write user@example.com, example.com, .example.com for its subdomains, or *."
	case r.parameter == route.SenderTransportMaps && !senderKey.MatchString(r.key):
		r.dead, r.fix = "Postfix never looks up a sender in that form", "Write user@example.org, or @example.org for a whole domain."
	case strings.HasPrefix(r.key, "@"):
		r.example = email.AddressOf("nobody" + r.key)
	case strings.Contains(strings.TrimSuffix(r.key, "@"), "@"):
		r.example = email.Address(strings.ToLower(r.key))
	case r.parameter == route.TransportMaps && strings.HasPrefix(r.key, "."):
		r.example = email.Address("nobody@unlisted" + strings.ToLower(r.key))
	case r.parameter == route.TransportMaps:
		r.example = email.Address("nobody@" + strings.ToLower(r.key))
	}
	won := site.router.Resolve("", r.example)
	if r.parameter == route.SenderTransportMaps {
		won = site.router.Resolve(r.example, postfix.Stranger)
	}
	// An earlier, narrower pattern may take our one example and leave the rest.
	narrower := table.Patterns() && won.Entry.File == entry.File && !catchesAll(table, won.Entry)
	if r.example == "" || won.Transport == r.transport || won.Entry == entry ||
		narrower && !strings.HasPrefix(string(r.example), "nobody@") || table.Type == "randmap" {
		return
	}
	switch {
	case won.Class == postfix.VirtualAliasClass:
		r.dead, r.fix = "the domain is in virtual_alias_domains, whose mail is rewritten before it is routed", "Route the domains that the aliases lead to."
	case strings.HasPrefix(r.key, ".") && site.conf.Has("parent_domain_matches_subdomains", route.TransportMaps):
		r.dead, r.fix = "with transport_maps in parent_domain_matches_subdomains, keys have no leading dot", "Remove the dot."
	case won.Entry.Value != "":
		r.dead = fmt.Sprintf("%s answers first, with %s", describe(won.Entry), won.Entry.Value)
		r.fix = "Remove or narrow that entry."
	}
}

// serverZones are providers' domains that hold only the names of their servers.
var serverZones = []email.Domain{"yahoodns.net", "pphosted.com", "ppe-hosted.com", "smtp.goog", "mx.microsoft", "mimecast-offshore.com"}

// namesMailServer reports whether a key is an MX host, or a zone of them, below a provider's domain
// or in a domain that has no mailboxes.
func namesMailServer(site *siteFacts, key string) bool {
	name := email.DomainOf(strings.TrimPrefix(key, "."))
	_, isServer := site.own.Providers.ByMX("mx." + string(name))
	if !isServer {
		_, isServer = site.own.Providers.ByMX(string(name))
	}
	for _, p := range site.own.Providers.All() {
		isServer = isServer || slices.ContainsFunc(p.MX, func(mx string) bool { return strings.HasSuffix(mx, "."+string(name)) })
	}
	_, isDomain := site.own.Providers.ByDomain(name)
	registered, _ := publicsuffix.EffectiveTLDPlusOne(string(name))
	mayHaveMailboxes := isDomain || registered == string(name) && !slices.Contains(serverZones, name)
	return isServer && !mayHaveMailboxes && !strings.Contains(key, "@")
}

func catchesAll(table *postfix.Table, entry postfix.Entry) bool {
	answer, _ := table.Lookup(string(postfix.Stranger))
	return answer.Place == entry.Place
}
