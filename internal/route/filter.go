package route

import (
	"slices"
	"strings"

	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// contentFilters knows the filters that take mail from Postfix and hand it back.
type contentFilters struct {
	conf *postfix.Config
	// comesBack is set if the site has a return port, and piped if a filter runs through pipe(8).
	comesBack, piped bool
	filters          []filter
	// detours holds the targets of content_filter and FILTER from which no mail
	// comes back. Those are only routes.
	detours []string
}

// filter is a content filter as the log names it after "relay=".
type filter struct {
	provider.Relay
	transport string
}

func findFilters(conf *postfix.Config, relayhosts []provider.Relay) contentFilters {
	f := contentFilters{conf: conf, comesBack: len(ReturnPorts(conf)) > 0}
	for _, target := range filterTargets(conf) {
		name, nexthop, _ := strings.Cut(target, ":")
		hop := postfix.ParseNexthop(strings.TrimPrefix(nexthop, "inet:"), conf.Value("smtp_tcp_port"))
		switch service := conf.Transport(name); {
		case service != nil && service.Command == "pipe": // it hands mail back with sendmail
			f.filters = append(f.filters, filter{provider.Relay{Host: name}, name})
			f.piped = true
		case f.comesBack && nexthop != "" && !slices.Contains(relayhosts, hop):
			f.filters = append(f.filters, filter{hop, name})
		default:
			f.detours = append(f.detours, target)
		}
	}
	return f
}

// filterTargets lists, once each, what content_filter and the FILTER actions send mail to.
func filterTargets(conf *postfix.Config) []string {
	targets := ContentFilters(conf)
	rules, _ := conf.FilterRules()
	for _, rule := range rules {
		targets = append(targets, rule.Target)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// IsFilter reports whether a next hop in the log is a content filter, whose
// answer says nothing of the recipient's provider.
func (f *contentFilters) IsFilter(relay provider.Relay) bool { return f.FilterTransport(relay) != "" }

// FilterTransport names the transport that leads to a content filter. It is ""
// for a next hop that is no filter.
func (f *contentFilters) FilterTransport(relay provider.Relay) string {
	for _, filter := range f.filters {
		if sameServer(filter.Relay, relay) {
			return filter.transport
		}
	}
	return ""
}

// HasFilter reports whether any mail goes through a content filter.
func (f *contentFilters) HasFilter() bool { return len(f.filters) > 0 }

// HasDetour reports whether content_filter or a FILTER action sends mail off the
// site, where Resolve does not follow it.
func (f *contentFilters) HasDetour() bool { return len(f.detours) > 0 }

// PipesToFilter reports whether a filter runs through pipe(8), and so hands mail
// back with sendmail, as the simple filter of FILTER_README does.
func (f *contentFilters) PipesToFilter() bool { return f.piped }

// ReturnsOnlyBySendmail is PipesToFilter on a site that has no return port.
func (f *contentFilters) ReturnsOnlyBySendmail() bool { return !f.comesBack && f.piped }

// KeepsMail reports whether the mail that content_filter or a FILTER action sends
// to "transport:nexthop" has no way back, by a return port or by sendmail, to be routed.
func (f *contentFilters) KeepsMail(target string) bool {
	service := f.conf.Transport(postfix.TransportOf(target))
	return service != nil && service.Command != "pipe" && !f.comesBack
}

// IsUsualFilter is for a log that comes without its configuration. It knows the
// loopback ports that FILTER_README and the common filters use.
func IsUsualFilter(relay provider.Relay) bool {
	return relay.Port >= 10024 && relay.Port <= 10030 && postfix.Loopback(relay.Host)
}

// sameServer allows for "localhost" being logged as its address. Other loopback
// addresses can be different servers.
func sameServer(configured, logged provider.Relay) bool {
	return configured.Port == logged.Port && (strings.EqualFold(configured.Host, logged.Host) ||
		(configured.Host == "localhost" || logged.Host == "localhost") && postfix.Loopback(configured.Host) && postfix.Loopback(logged.Host))
}
