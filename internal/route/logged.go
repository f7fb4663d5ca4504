package route

import (
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// ProviderOf tells whose reply a Delivery or a HostReply holds: a relay's, or
// that of the recipient's provider.
func (r *Routes) ProviderOf(providers *provider.Directory, line *maillog.Event) provider.Name {
	domain := line.Recipient.Domain()
	if name, configured := providers.ByRelay(line.Relay); configured {
		return name
	}
	if len(r.relays) == 0 && r.Complete() {
		return providers.OfReply(line.Relay, domain)
	}
	way, _ := r.FromLog(line)
	if name := r.RelayName(providers, way.Relay, domain); name != "" {
		return name
	}
	return r.Answerer(providers, line.Relay, domain)
}

// Answerer tells whose reply a delivery line holds. A relayhost that is found by
// MX is logged under its servers' names, so there the route has to tell.
func (r *Routes) Answerer(providers *provider.Directory, relay provider.Relay, recipient email.Domain) provider.Name {
	if r.RelayhostByMX() && relay.Port != 0 && recipient != "" && r.ViaRelayhost(recipient) && !r.IsFilter(relay) {
		return provider.Relayhost
	}
	return providers.OfReply(relay, recipient)
}

// RelayName is the provider that a WayOut's Relay is, or "" if it stands for the domain's
// own servers, as when transport_maps sends everyone's mail for a domain to one host.
func (r *Routes) RelayName(providers *provider.Directory, relay provider.Relay, domain email.Domain) provider.Name {
	if relay.Host == "" {
		return ""
	}
	if name, configured := providers.ByRelay(relay); configured {
		return name
	}
	if r.IsSiteRelay(relay) {
		return provider.Relayhost
	}
	if anyones, _ := r.Predict("", domain); r.BySender() && relay != anyones.Relay || slices.Contains(r.relayhosts, relay) {
		return relay.Name()
	}
	return ""
}

// FromLog tells by which way a Delivery or a HostReply left, from its relay= and
// its service's syslog_name. That is not known for a line that names no server,
// for local delivery, for the hop to a content filter, and where two ways out
// are logged alike.
func (r *Routes) FromLog(line *maillog.Event) (way WayOut, known bool) {
	otherAgent := line.Daemon != "smtp" && line.Daemon != line.Tag
	if otherAgent || line.Relay.Port == 0 || r.IsFilter(line.Relay) {
		return WayOut{}, false
	}
	// Where the sender plays no part, the route settles what the line leaves open.
	domain := line.Recipient.Domain()
	predicted, certain := r.Predict("", domain)
	certain = certain && domain != "" && !r.BySender()

	way.Relay, known = r.loggedRelay(line, predicted.Relay)
	transports := r.services.logged[line.Tag]
	switch {
	case !known && certain:
		return predicted, true
	case !known:
		return WayOut{}, false
	case len(transports) == 1:
		way.Transport = transports[0]
	case certain:
		way.Transport = predicted.Transport
	case len(r.services.bound) > 0:
		return r.onlyWayThrough(way.Relay, transports)
	}
	return way, true
}

// onlyWayThrough picks among transports that log under one name, if the
// configuration pairs only one of them with the relay.
func (r *Routes) onlyWayThrough(relay provider.Relay, transports []string) (only WayOut, known bool) {
	count := 0
	for _, way := range r.ways {
		if way.Relay == relay && (transports == nil || slices.Contains(transports, way.Transport)) {
			only = way
			count++
		}
	}
	if count != 1 || !r.Complete() {
		return WayOut{}, false
	}
	return only, true
}

// loggedRelay gives the zero Relay for one of the recipient's own servers.
// ordinary is the relay, if any, of the recipient's mail from an ordinary sender.
func (r *Routes) loggedRelay(line *maillog.Event, ordinary provider.Relay) (relay provider.Relay, known bool) {
	server := provider.Relay{Host: strings.ToLower(line.Relay.Host), Port: line.Relay.Port}
	// A relay that is found by MX is logged under its servers' names.
	var foundByMX []provider.Relay
	for _, named := range r.relays {
		if sameServer(named.Relay, server) {
			return named.first, true
		}
		if named.byMX && named.Port == server.Port && !slices.Contains(foundByMX, named.first) {
			foundByMX = append(foundByMX, named.first)
		}
	}
	for _, relay := range foundByMX {
		if within(server.Host, email.Domain(relay.Host)) {
			return relay, true
		}
	}
	domain := line.Recipient.Domain()
	hostedBy, hosted := builtinProviders.ByMX(server.Host)
	owner, owned := builtinProviders.ByDomain(domain)
	otherPort := server.Port != postfix.ParseNexthop("", r.port).Port
	switch {
	case slices.Contains(foundByMX, ordinary) && (len(foundByMX) == 1 || !r.BySender()) && !r.unsureOfSenders:
		return ordinary, true
	case len(foundByMX) == 0 && r.Complete():
		return provider.Relay{}, true
	case !otherPort && (hosted && (!owned || owner == hostedBy) || within(server.Host, domain)):
		return provider.Relay{}, true
	case len(foundByMX) == 0 && (otherPort || owned || ordinary.Host != "" && !r.unsureOfRecipients):
		// It is no server of the recipient's, so a table that cannot be read has named it.
		return provider.Relay{Host: strings.Clone(server.Host), Port: server.Port}, true
	}
	return provider.Relay{}, false
}

var builtinProviders = provider.NewDirectory(provider.Builtin())

func within(host string, domain email.Domain) bool {
	rest, found := strings.CutSuffix(host, string(domain))
	return found && domain != "" && (rest == "" || strings.HasSuffix(rest, "."))
}
