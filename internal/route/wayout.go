package route

import (
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// Predict tells by which way mail will leave. The sender is the envelope's, and
// empty for a bounce. Mail that stays on the site has the zero WayOut. The answer
// is not certain where a table that decides cannot be read, or where a FILTER
// action or one port's content_filter sends some mail by another way.
func (r *Routes) Predict(sender string, recipient email.Domain) (way WayOut, certain bool) {
	certain = !r.unsureOfRecipients && !r.routedByFilter
	var from email.Address
	switch {
	case r.BySender():
		from = email.AddressOf(sender)
	case len(r.ways) == 1 && r.ordinaryWay == WayOut{}, len(r.byRecipient) == 0 && !r.own.Contains(recipient):
		return r.ordinaryWay, certain
	}
	route := r.Resolve(from, anyoneAt(recipient))
	if r.unsureOfSenders && certain {
		// A transport that transport_maps names outranks the sender's tables.
		entry, _ := r.lookupRecipient(anyoneAt(recipient))
		certain = postfix.TransportOf(entry.Value) != "" || route.Class != postfix.DefaultClass && route.Class != postfix.RelayClass
	}
	return r.wayOf(route, recipient), certain
}

// IsSiteRelay reports whether a WayOut's Relay is the one that ordinary mail uses.
func (r *Routes) IsSiteRelay(relay provider.Relay) bool {
	return relay.Host != "" && relay == r.ordinaryWay.Relay
}

// WaysOut lists the ways out that the configuration names, that of ordinary mail first.
func (r *Routes) WaysOut() []WayOut { return r.ways }

func (r *Routes) wayOf(route Route, recipient email.Domain) WayOut {
	if !r.services.speaksSMTP(route.Transport) {
		return WayOut{}
	}
	way := WayOut{Transport: r.services.bound[route.Transport]}
	if route.Nexthop == string(recipient) || route.Nexthop == "" {
		return way
	}
	hop := firstHop(route.Nexthop)
	if relay := postfix.ParseNexthop(hop, r.port); slices.Contains(r.relayhosts, relay) || !r.isRoutedDomain(hop) {
		way.Relay = relay
	}
	return way
}

// isRoutedDomain knows the next hop in "googlemail.com slow:gmail.com", which is
// no relay: sibling domains are given one next hop so that they share its limits.
func (r *Routes) isRoutedDomain(hop string) bool {
	if !byMX(hop) || strings.Contains(hop, ":") {
		return false
	}
	entry, found := r.lookupRecipient(anyoneAt(email.DomainOf(hop)))
	wildcard, _ := r.lookupRecipient(postfix.Stranger)
	return found && entry != wildcard
}
