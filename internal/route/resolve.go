package route

import (
	"cmp"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
)

// The parameters that list the tables by which mail is routed.
const (
	TransportMaps       = "transport_maps"
	SenderTransportMaps = "sender_dependent_default_transport_maps"
	SenderRelayMaps     = "sender_dependent_relayhost_maps"
)

// Route is where the queue manager sends one recipient's mail.
type Route struct {
	Transport string
	// Nexthop is the queue manager's "destination": its limits count per next hop.
	Nexthop string
	Class   postfix.Class
	// Entry is the table line that chose the transport, if one did.
	Entry postfix.Entry
}

// resolver routes addresses as trivial-rewrite(8) does.
type resolver struct {
	own                            postfix.Domains
	transports                     map[postfix.Class]string
	byRecipient, bySender, relayBy []*postfix.Table
	relayhost                      string
	origin                         email.Domain
	delimiters                     string
	bareParents                    bool
}

func newResolver(conf *postfix.Config) resolver {
	s := conf.Resolver()
	own, _ := s.OwnDomains()
	return resolver{
		own: own,
		transports: map[postfix.Class]string{
			postfix.DefaultClass:        s.Value("default_transport"),
			postfix.RelayClass:          s.Value("relay_transport"),
			postfix.LocalClass:          s.Value("local_transport"),
			postfix.VirtualMailboxClass: s.Value("virtual_transport"),
		},
		byRecipient: s.Tables(TransportMaps),
		bySender:    s.Tables(SenderTransportMaps),
		relayBy:     s.Tables(SenderRelayMaps),
		relayhost:   s.Value("relayhost"),
		origin:      email.DomainOf(s.Value("myorigin")),
		delimiters:  s.Value("recipient_delimiter"),
		bareParents: s.Has("parent_domain_matches_subdomains", TransportMaps),
	}
}

// Resolve routes one recipient. It leaves out a content filter, which outranks
// all of this on a message's first pass.
func (r *resolver) Resolve(sender, recipient email.Address) Route {
	domain := string(recipient.Domain())
	route := Route{Class: r.own.Class(recipient.Domain())}
	if route.Class == postfix.VirtualAliasClass {
		route.Transport = "error"
		return route
	}
	target := r.transports[route.Class]
	if entry, found := r.lookupSender(r.bySender, sender); found && route.Class == postfix.DefaultClass {
		target, route.Entry = entry.Value, entry
	}
	route.Transport, route.Nexthop, _ = strings.Cut(target, ":")
	if route.Nexthop == "" && (route.Class == postfix.DefaultClass || route.Class == postfix.RelayClass) {
		entry, _ := r.lookupSender(r.relayBy, sender)
		route.Nexthop = cmp.Or(entry.Value, r.relayhost)
	}
	route.Nexthop = cmp.Or(route.Nexthop, domain)
	if entry, found := r.lookupRecipient(recipient); found {
		// transport(5): naming a transport resets the next hop to the domain.
		transport, nexthop, _ := strings.Cut(entry.Value, ":")
		if transport != "" {
			route.Transport, route.Nexthop = transport, domain
		}
		route.Nexthop, route.Entry = cmp.Or(nexthop, route.Nexthop), entry
	}
	return route
}

// ResolveDomain routes a domain's mail where no table names its sender or its recipient.
func (r *resolver) ResolveDomain(domain email.Domain) Route { return r.Resolve("", anyoneAt(domain)) }

func anyoneAt(domain email.Domain) email.Address { return email.Address("nobody@" + domain) }

// BySender reports whether any table routes mail by its sender.
func (r *resolver) BySender() bool { return len(r.bySender)+len(r.relayBy) > 0 }

// TransportTables lists the tables whose entries name a transport.
func (r *resolver) TransportTables() []*postfix.Table {
	return slices.Concat(r.byRecipient, r.bySender)
}

// Class tells which of the site's lists has a domain.
func (r *resolver) Class(domain email.Domain) postfix.Class { return r.own.Class(domain) }

// SenderTransport is the transport that the sender's table asks for, whether or
// not a recipient's entry outranks it.
func (r *resolver) SenderTransport(sender email.Address) string {
	entry, _ := r.lookupSender(r.bySender, sender)
	return postfix.TransportOf(entry.Value)
}

// lookupRecipient tries each key in every table before the next key, so the
// more specific key wins whatever the order of the tables.
func (r *resolver) lookupRecipient(recipient email.Address) (postfix.Entry, bool) {
	if len(r.byRecipient) == 0 {
		return postfix.Entry{}, false
	}
	if entry, found := r.lookupAddress(r.byRecipient, recipient); found {
		return entry, true
	}
	for key := string(recipient.Domain()); key != ""; key = postfix.ParentKey(key, r.bareParents) {
		if entry, found := lookup(r.byRecipient, key, false); found {
			return entry, true
		}
	}
	return lookup(r.byRecipient, "*", true)
}

func (r *resolver) lookupSender(tables []*postfix.Table, sender email.Address) (postfix.Entry, bool) {
	if len(tables) == 0 {
		return postfix.Entry{}, false
	}
	entry, found := r.lookupAddress(tables, cmp.Or(sender, postfix.Stranger))
	if domain := sender.Domain(); !found && domain != "" && (domain == r.origin || r.own.Class(domain) == postfix.LocalClass) {
		entry, found = r.lookupAddress(tables, sender[:len(sender)-len(domain)-1])
	}
	if !found {
		entry, found = lookup(tables, "@"+string(sender.Domain()), false)
	}
	if !found || strings.EqualFold(entry.Value, "DUNNO") {
		return postfix.Entry{}, false
	}
	return entry, true
}

// lookupAddress tries an address, or a local part, with its extension and without.
func (r *resolver) lookupAddress(tables []*postfix.Table, address email.Address) (postfix.Entry, bool) {
	key := string(address)
	end := strings.LastIndexByte(key, '@')
	if entry, found := lookup(tables, key, end >= 0); found {
		return entry, true
	}
	if end < 0 {
		end = len(key)
	}
	if extension := strings.IndexAny(key[:end], r.delimiters); extension > 0 {
		return lookup(tables, key[:extension]+key[end:], false)
	}
	return postfix.Entry{}, false
}

// lookup asks a table of patterns only for a whole address, never for its parts.
func lookup(tables []*postfix.Table, key string, whole bool) (entry postfix.Entry, found bool) {
	for _, table := range tables {
		if !table.Patterns() {
			entry, found = table.Lookup(key)
		} else if whole {
			entry, found = table.MatchLiteral(key)
		}
		if found {
			break
		}
	}
	return entry, found
}
