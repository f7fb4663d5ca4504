// Package route tells where a site's mail goes next: by which transport, through
// which relay or content filter, and from which address. The daemon, the audit
// and the transports command all ask here, so they cannot disagree about a site.
//
// It answers from Postfix's configuration, in memory, and does no DNS. Nothing
// fails: a table that cannot be read matches nothing, and an answer that rests
// on such a table is marked as uncertain.
package route

import (
	"cmp"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// Routes is one site's routing. It is read-only, so safe for concurrent use.
type Routes struct {
	resolver
	contentFilters
	services smtpServices

	// port is smtp_tcp_port, for a next hop that names none.
	port string
	// ordinary is the route of mail that no table names, and ordinaryWay its way out.
	ordinary    Route
	ordinaryWay WayOut
	relayhosts  []provider.Relay
	relays      []namedRelay
	ways        []WayOut

	// These are set where the way out depends on something that cannot be read.
	unsureOfSenders, unsureOfRecipients bool
	// routedByFilter is set if content_filter or a FILTER action picks a way out.
	routedByFilter  bool
	rewritesSenders bool
}

// WayOut is what a provider sees as the sender's address. The zero value is
// direct delivery from the site's own address.
type WayOut struct {
	// Relay is set if the mail leaves through a relay. It is spelt as in the
	// configuration, and is the first where that lists several to try in turn.
	Relay provider.Relay
	// Transport is set only if it sends from another address than the site's.
	Transport string
}

// String is "direct", "relay.example:587", "bulk" or "bulk/relay.example:587".
func (w WayOut) String() string {
	if w.Relay.Host == "" {
		return cmp.Or(w.Transport, "direct")
	}
	return strings.TrimPrefix(w.Transport+"/"+string(w.Relay.Name()), "/")
}

// namedRelay is one server in a next hop of the configuration.
type namedRelay struct {
	provider.Relay
	// first is the first of its list, which stands for them all in a WayOut.
	first provider.Relay
	byMX  bool
}

// Complete reports whether every routing table could be read, and none answers at random.
func (r *Routes) Complete() bool { return !r.unsureOfSenders && !r.unsureOfRecipients }

// RewritesSenders reports whether the log may show another sender than the hooks saw.
func (r *Routes) RewritesSenders() bool { return r.rewritesSenders }

// Ordinary is the route of mail that no table names.
func (r *Routes) Ordinary() Route { return r.ordinary }

// OrdinaryNexthop is where all ordinary mail goes, or "" if it goes to each recipient's MX.
func (r *Routes) OrdinaryNexthop() string {
	if r.ordinary.Nexthop == string(postfix.Stranger.Domain()) {
		return ""
	}
	return r.ordinary.Nexthop
}

// Relayhosts lists the servers that count as the provider "relayhost": the relay
// of ordinary mail, and the senders' own relays beside it. It is empty for a
// site whose ordinary mail goes by MX.
func (r *Routes) Relayhosts() []provider.Relay { return r.relayhosts }

// ViaRelayhost reports whether ordinary mail for a domain leaves through a
// relayhost. A transport entry such as "example.com slow:" goes around it.
func (r *Routes) ViaRelayhost(domain email.Domain) bool {
	if len(r.relayhosts) == 0 {
		return false
	}
	hop := firstHop(r.ResolveDomain(domain).Nexthop)
	return slices.Contains(r.relayhosts, postfix.ParseNexthop(hop, r.port))
}

// RelayhostByMX reports whether ordinary mail goes to a relay that is named without brackets.
func (r *Routes) RelayhostByMX() bool { return len(r.relayhosts) > 0 && byMX(r.ordinary.Nexthop) }

func byMX(hop string) bool { return !strings.HasPrefix(hop, "[") }

// firstHop picks from a list of next hops, of which Postfix tries the others only in need.
func firstHop(nexthop string) string {
	if end := strings.IndexAny(nexthop, ", \t"); end >= 0 {
		return nexthop[:end]
	}
	return nexthop
}
