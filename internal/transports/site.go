package transports

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"postweir/internal/postfix"
	"postweir/internal/provider"
	"postweir/internal/route"
)

const (
	prefix    = "postweir-"
	stockSMTP = "smtp"
	// maxName keeps private/NAME well inside the length of a socket's path.
	maxName = 80
)

// nameFor names a provider's transport. The name also records which service it
// copies, since default_transport no longer does once it points here. No
// provider's name has an underscore.
func nameFor(name provider.Name, base string) string {
	if base == stockSMTP {
		return prefix + string(name)
	}
	return prefix + string(name) + "_" + base
}

// baseOf is the site's service behind a transport, which may be the transport itself.
func baseOf(transport string) string {
	if !isOurs(transport) {
		return transport
	}
	_, base, _ := strings.Cut(transport, "_")
	return cmp.Or(base, stockSMTP)
}

func isOurs(transport string) bool { return strings.HasPrefix(transport, prefix) }

// site is the Postfix that the lines are for.
type site struct {
	conf *postfix.Config
	// own is the configuration without our table of routes, and router its routing.
	own    *postfix.Config
	router *route.Routes
	// ordinary is the route of mail that no table names.
	ordinary route.Route
	// nexthop is where all ordinary mail goes, or "" if it goes by MX.
	nexthop  string
	tableDir string
}

func readSite(dir, tableDir string) (*site, error) {
	conf, err := postfix.Load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no main.cf in %s: name Postfix's folder with --postfix-config", dir)
	} else if err != nil {
		return nil, err
	} else if !conf.HasMaster {
		return nil, fmt.Errorf("there is no master.cf in %s, and the transports are copies of its smtp service", conf.Dir)
	}
	for _, fault := range conf.Faults {
		if fault.Fatal {
			return nil, fmt.Errorf("%s, line %d: %s", fault.File, fault.Line, fault.Problem)
		}
	}
	s := &site{conf: conf, own: conf.With(routeTable.parameter, strings.Join(routeTable.others(conf.Scope), ", "))}
	s.router = route.New(s.own)
	s.ordinary, s.nexthop = s.router.Ordinary(), s.router.OrdinaryNexthop()
	for _, table := range s.router.TransportTables() {
		if errors.Is(table.Err, fs.ErrPermission) {
			return nil, fmt.Errorf("cannot tell which routes to keep: %w (run this as root)", table.Err)
		}
	}
	s.tableDir, err = filepath.Abs(cmp.Or(tableDir, statusTable.installedIn(conf), routeTable.installedIn(conf), conf.Dir))
	if s.tableDir != conf.Dir && (strings.ContainsAny(s.tableDir, ",${}") || strings.ContainsFunc(s.tableDir, unicode.IsSpace)) {
		return nil, fmt.Errorf("main.cf cannot name a table in %q: choose a folder without blanks, commas, braces or $", s.tableDir)
	}
	return s, err
}

// routesTo reports whether one of the site's own lines sends mail to a transport.
func (s *site) routesTo(transport string) bool {
	names := func(target string) bool { return postfix.TransportOf(target) == transport }
	filters, _ := s.own.FilterRules()
	relay, _ := s.own.Setting("relay_transport")
	followsDefault := slices.Contains(postfix.References(relay.Raw), "default_transport")
	return names(s.own.Value("relay_transport")) && !followsDefault ||
		slices.ContainsFunc(filters, func(rule postfix.FilterRule) bool { return names(rule.Target) }) ||
		slices.ContainsFunc(s.router.TransportTables(), func(table *postfix.Table) bool {
			return slices.ContainsFunc(table.Entries, func(entry postfix.Entry) bool { return names(entry.Value) })
		})
}

// withOurs lists a parameter's tables with ours last, so that the site's answer for a key wins.
func (s *site) withOurs(k tableKind, scope postfix.Scope) []string {
	dir := s.tableDir
	if dir == s.conf.Dir {
		dir = "$config_directory"
	}
	return append(k.others(scope), k.format+":"+filepath.Join(dir, k.file))
}

// statusOption is the -o that adds our status filter to a service's own.
func (s *site) statusOption(service *postfix.Service) Setting {
	return Setting{statusTable.parameter, strings.Join(s.withOurs(statusTable, s.conf.For(service)), ",")}
}

// obstacleToCopying tells why ordinary mail cannot move to copies of its transport.
func (s *site) obstacleToCopying(base string) string {
	service, manager := s.conf.Transport(base), s.conf.QueueManager()
	if service == nil || service.Command != "smtp" {
		return fmt.Sprintf("outbound mail takes the transport %q, which is not an SMTP client in master.cf.", base)
	}
	for _, suffix := range []string{postfix.DestinationDelay, postfix.TransportDelay} {
		if delay := manager.Value(base + suffix); strings.ContainsAny(delay, "123456789") {
			setting, _ := manager.Limit(base, suffix)
			return fmt.Sprintf("%s = %s allows one delivery at a time, and would count afresh in each new transport. "+
				"Remove it, and set rates in postweir.toml instead.", setting.Name, delay)
		}
	}
	if manager.Has("defer_transports", base) {
		return fmt.Sprintf("defer_transports keeps the mail of %s waiting, and new transports would send it.", base)
	}
	for _, name := range []string{routeTable.parameter, "default_transport"} {
		if setting, _ := s.conf.Resolver().Setting(name); setting.Service != nil {
			return fmt.Sprintf("master.cf sets %s for the service %s, which outranks main.cf. Move it there.", name, setting.Service.Name)
		}
	}
	if filters := route.ContentFilters(s.conf); s.conf.Value("content_filter") != "" && len(filters) > 0 && s.router.KeepsMail(filters[0]) {
		return fmt.Sprintf("content_filter = %s takes all mail, and no service in master.cf takes it back to be routed.", filters[0])
	}
	return ""
}

// obstacleToRoutes tells why transport_maps must not get our table.
func (s *site) obstacleToRoutes() string {
	for _, name := range []string{route.SenderTransportMaps, route.SenderRelayMaps} {
		if len(s.conf.Resolver().List(name)) > 0 {
			return fmt.Sprintf("an entry in transport_maps would outrank %s, and send those senders' mail the wrong way. "+
				"The limits of provider.default, or with a relayhost provider.relayhost, do work beside it.", name)
		}
	}
	for _, setting := range s.conf.Assignments() {
		harmless := setting.Name == "proxy_read_maps" || setting.Name == "address_verify_transport_maps"
		if !harmless && slices.Contains(postfix.References(setting.Raw), routeTable.parameter) {
			return fmt.Sprintf("%s refers to $transport_maps, so it would list those domains too, and Postfix might relay to them for anyone. "+
				"Name your tables there in its place.", setting.Name)
		}
	}
	return ""
}

// siteLimit is the queue manager's limit for a transport if the site has set one, else 0.
func (s *site) siteLimit(transport, suffix string) int {
	manager := s.conf.QueueManager()
	if _, set := manager.Limit(transport, suffix); !set {
		return 0
	}
	limit, _ := strconv.Atoi(manager.Value(transport + suffix))
	return limit
}
