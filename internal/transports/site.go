package transports

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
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
