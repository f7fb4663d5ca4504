package transports

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

const (
	cacheOnDemand     = "smtp_connection_cache_on_demand"
	cacheDestinations = "smtp_connection_cache_destinations"
	reuseLimit        = "smtp_connection_reuse_count_limit"
)

// addTransport copies the site's service. oneHop tells that all of the mail that
// shares the connection limit has the same next hop.
func (p *planner) addTransport(settings provider.Provider, baseName string, domains []email.Domain, oneHop bool) {
	base := p.conf.Transport(baseName)
	t := Transport{
		Name: nameFor(settings.Name, baseName), Provider: settings.Name, Domains: append([]email.Domain{}, domains...),
		Connections: settings.Connections, MessagesPerConnection: settings.MessagesPerConnection,
		RecipientsPerMessage: p.stricter(settings.RecipientsPerMessage, baseName, postfix.RecipientLimit),
	}
	processes, perDomain := base.MaxProc, settings.Name == provider.Default
	// Postfix's concurrency limit counts per next hop. Only the process limit spans them.
	concurrency := p.stricter(t.Connections, baseName, postfix.ConcurrencyLimit)
	switch {
	case t.Connections == 0:
	case !perDomain:
		processes = strconv.Itoa(t.Connections)
	case cmp.Or(t.RecipientsPerMessage, p.siteLimit(baseName, postfix.RecipientLimit)) == 1:
		p.note("provider.default.connections is not enforced: with one recipient a message, Postfix counts connections per recipient, " +
			"not per domain. Allow 2 recipients or more.")
		t.Connections, concurrency = 0, 0
	default:
		t.Connections = concurrency
	}

	options := []Setting{{"syslog_name", postfix.Literal(p.conf.Value("syslog_name")) + "/" + t.Name}}
	options = append(options, p.connectionOptions(&t, p.conf.For(base), oneHop)...)
	if base.Sets(statusTable.parameter) {
		options = append(options, p.statusOption(base))
	}
	t.Master = serviceLines(t.Name, base, processes, options)
	p.Transports = append(p.Transports, t)
	p.setLimits(t.Name, baseName, map[string]int{postfix.ConcurrencyLimit: concurrency, postfix.RecipientLimit: t.RecipientsPerMessage})
}

// connectionOptions sets how connections are reused, and lowers the transport's
// messages per connection to what results.
func (p *planner) connectionOptions(t *Transport, base postfix.Scope, oneHop bool) (options []Setting) {
	if reuses, _ := strconv.Atoi(base.Value(reuseLimit)); reuses > 0 && t.MessagesPerConnection > 0 {
		t.MessagesPerConnection = min(t.MessagesPerConnection, reuses+1)
	}
	switch {
	case t.Connections+t.MessagesPerConnection == 0:
		return nil
	case !base.Enabled(cacheOnDemand) && base.Value(cacheDestinations) == "":
		t.MessagesPerConnection = 1
	case t.Connections > 0 && t.MessagesPerConnection != 1 && (!oneHop || base.Enabled("smtp_sender_dependent_authentication")):
		// A cached connection belongs to no process, and serves one next hop and login.
		t.MessagesPerConnection = 1
		p.oneMessageEach = append(p.oneMessageEach, string(t.Provider))
	}
	if t.MessagesPerConnection == 1 {
		options = []Setting{{cacheOnDemand, "no"}, {cacheDestinations, ""}}
	} else if t.Connections > 0 {
		// On demand, a new burst would connect anew while the last one's connections idle.
		options = []Setting{{cacheDestinations, "static:all"}}
	}
	if t.MessagesPerConnection > 1 {
		// The first message is no reuse.
		options = append(options, Setting{reuseLimit, strconv.Itoa(t.MessagesPerConnection - 1)})
	}
	if t.Connections > 0 {
		// Otherwise the next connection opens while the server still counts the last.
		options = append(options, Setting{"smtp_skip_quit_response", "no"}, Setting{"smtp_quit_timeout", "5s"})
	}
	return options
}

// stricter keeps a limit of the site's that is below ours.
func (p *planner) stricter(wanted int, base, suffix string) int {
	if own := p.siteLimit(base, suffix); own > 0 && own < wanted {
		p.note("Your %s of %d is kept wherever a provider allows more.", base+suffix, own)
		return own
	}
	return wanted
}

// setLimits writes the queue manager's limits, which do nothing as -o options.
// Those that the site gave the service that is copied go along.
func (p *planner) setLimits(transport, base string, limits map[string]int) {
	for _, suffix := range []string{postfix.ConcurrencyLimit, postfix.RecipientLimit} {
		if limits[suffix] > 0 {
			p.set(transport+suffix, strconv.Itoa(limits[suffix]))
		}
	}
	for _, setting := range p.conf.Settings {
		owner, suffix, ok := postfix.CutTransport(setting.Name)
		if last, _ := p.conf.Setting(setting.Name); ok && owner == base && limits[suffix] == 0 && last.Place == setting.Place {
			p.set(transport+suffix, setting.Raw)
		}
	}
}

// serviceLines keeps the base's chroot and options, such as its address and TLS policy.
func serviceLines(name string, base *postfix.Service, processes string, options []Setting) []string {
	lines := []string{fmt.Sprintf("%s unix - %s %s - %s smtp", name, base.Unprivileged, base.Chroot, processes)}
	for _, own := range base.Overrides {
		if !slices.ContainsFunc(options, func(ours Setting) bool { return ours.Name == own.Name }) {
			lines = append(lines, Setting{own.Name, own.Raw}.optionLine())
		}
	}
	for _, option := range options {
		lines = append(lines, option.optionLine())
	}
	for _, arg := range base.Args {
		lines = append(lines, "  "+arg.Text)
	}
	return lines
}
