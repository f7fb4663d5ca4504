package budget

import (
	"slices"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/provider"
	"postweir/internal/route"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/mx"
)

// Route is the part of a message that goes to one domain.
type Route struct {
	Domain     email.Domain
	Recipients int
	// Provider has the mailboxes. The Lane's provider is the one whose servers
	// answer us, and differs if the mail leaves through a relay.
	Provider provider.Name
	Lane     lane.ID
	// Hosted is set where only the domain's MX ties it to the lane.
	Hosted bool
}

// Relayed reports whether the mail leaves through a relay.
func (r Route) Relayed() bool { return r.Lane.Provider != r.Provider }

// Router finds the provider and the lane for each recipient and each reply, and from those a message's Plan.
type Router struct {
	Exchangers *mx.Cache
	Lanes      *lane.Table
	Senders    Senders
	Floods     *Floods
}

// Routes returns one route for each of the recipients' domains.
func (rt Router) Routes(cfg *config.Config, from Sender, recipients []email.Address) []Route {
	routes := make([]Route, len(recipients))
	for i, address := range recipients {
		routes[i] = Route{Domain: address.Domain(), Recipients: 1}
	}
	routes = merge(routes, func(r *Route) (string, *int) { return string(r.Domain), &r.Recipients })
	for i, r := range routes {
		routes[i] = rt.To(cfg, from, r.Domain)
		routes[i].Recipients = r.Recipients
	}
	return routes
}

// To returns the route to one domain, as far as it is known without waiting for DNS.
func (rt Router) To(cfg *config.Config, from Sender, domain email.Domain) Route {
	way := rt.wayOut(cfg, from, domain)
	name, named := cfg.Providers.ByDomain(domain)
	r := Route{Domain: domain, Provider: name, Lane: lane.ID{Transport: way.Transport, Domain: rt.Senders.laneDomain(from)}}
	if !named {
		r.Provider = cfg.Providers.Lone(domain)
		r.Lane.Provider = r.Provider
		// A domain whose own server has objected stays apart from its host.
		if host, found := rt.hostOf(cfg, domain); found && !rt.Troubled(r.Lane) {
			r.Provider, r.Hosted = host, true
		}
	}
	r.Lane.Provider = r.Provider
	if relay := cfg.Routes().RelayName(cfg.Providers, way.Relay, domain); relay != "" {
		r.Lane.Provider, r.Hosted = relay, false
	}
	return r
}

// Troubled reports whether a lane, or its whole way out, is stopped or slowed.
func (rt Router) Troubled(id lane.ID) bool {
	return rt.Lanes.Get(id).Troubled() || rt.Lanes.Get(id.WayOut()).Troubled()
}

func (rt Router) wayOut(cfg *config.Config, from Sender, domain email.Domain) route.WayOut {
	way, _ := cfg.Routes().Predict(from.Address, domain)
	if cfg.Routes().BySender() {
		return rt.Senders.correct(from.Address, way)
	}
	return way
}

// hostOf finds the provider to which all of a domain's best servers belong.
func (rt Router) hostOf(cfg *config.Config, domain email.Domain) (host provider.Name, found bool) {
	for _, server := range rt.Exchangers.Hosts(domain, cfg.Policy.ResolveMX, time.Now()) {
		name, listed := cfg.Providers.ByMX(server)
		if !listed || found && name != host {
			return "", false
		}
		host, found = name, true
	}
	return host, found
}

// ProvidersOf names all the providers on these routes, relays too.
func ProvidersOf(routes []Route) (names []provider.Name) {
	for _, r := range routes {
		names = append(names, r.Provider, r.Lane.Provider)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// merge sorts the items by key, and adds up the counts of those that share one.
func merge[T any](items []T, parts func(*T) (key string, count *int)) []T {
	if len(items) < 2 {
		return items
	}
	slices.SortStableFunc(items, func(a, b T) int {
		keyA, _ := parts(&a)
		keyB, _ := parts(&b)
		return strings.Compare(keyA, keyB)
	})
	merged := items[:1]
	for i := 1; i < len(items); i++ {
		lastKey, total := parts(&merged[len(merged)-1])
		if key, count := parts(&items[i]); key == lastKey {
			*total += *count
		} else {
			merged = append(merged, items[i])
		}
	}
	return merged
}

// WindowGate is where a lane's mail waits while too many released messages are unanswered.
func (r Route) WindowGate() backlog.Gate {
	gate := LaneGate(r.Lane)
	gate.Kind, gate.Shared = windowKind, r.Relayed()
	if r.Hosted {
		gate.Kind = hostedWindowKind
	}
	return gate
}
