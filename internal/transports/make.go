// Package transports works out the Postfix lines that enforce each provider's
// connections, messages per connection and recipients per message, and a status
// filter that keeps a 5xx throttling reply from bouncing mail.
//
// Planning changes nothing, and gives the same lines whether or not they are
// installed already. No line changes where mail goes: a limit that could only be
// had by overriding one of the site's routes is left out, with a note. Make fails
// if Postfix's files are too broken or too private to tell.
package transports

import (
	"path/filepath"
	"slices"
	"strings"

	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// Options describes the lines that are wanted.
type Options struct {
	// TableDir is where the tables will be. If it is "", they stay where they
	// are, or go beside main.cf.
	TableDir string
	// Remove plans to take out all that an earlier plan put in.
	Remove bool
}

// Make plans the lines for the Postfix whose main.cf is in dir.
func Make(dir string, providers *provider.Directory, o Options) (Plan, error) {
	s, err := readSite(dir, o.TableDir)
	if err != nil {
		return Plan{}, err
	}
	p := &planner{site: s, providers: providers, Plan: Plan{
		ConfigDir: s.conf.Dir, Transports: []Transport{}, Settings: []Setting{}, Tables: []Table{},
		ObsoleteServices: []string{}, ObsoleteSettings: []string{}, Notes: []string{},
	}}
	var routes, filter, ordinary string
	if !o.Remove {
		routes, ordinary, err = p.planTransports()
		if err != nil {
			return Plan{}, err
		}
		filter = statusFilter()
		p.noteOwnFilters()
	}
	p.setDefaultTransport(ordinary)
	p.setTable(routeTable, routes)
	p.setTable(statusTable, filter)
	p.findObsolete()
	p.Installed = p.isInstalled()
	return p.Plan, nil
}

// setTable plans a table with this text, or none if it is "".
func (p *planner) setTable(k tableKind, text string) {
	if text != "" {
		p.Tables = append(p.Tables, Table{filepath.Join(p.tableDir, k.file), text})
		p.set(k.parameter, strings.Join(p.withOurs(k, p.conf.Scope), ", "))
	} else if slices.ContainsFunc(p.conf.List(k.parameter), k.is) {
		p.restore(k.parameter, strings.Join(k.others(p.conf.Scope), ", "), k.inherited)
	}
}

// setDefaultTransport changes the transport and keeps the next hop. With "" it
// gives the mail back to the site's service.
func (p *planner) setDefaultTransport(transport string) {
	const parameter = "default_transport"
	value := p.conf.Value(parameter)
	current := postfix.TransportOf(value)
	setting, _ := p.conf.Setting(parameter)
	nexthop, spelt := strings.CutPrefix(setting.Raw, current)
	if !spelt {
		nexthop = postfix.Literal(strings.TrimPrefix(value, current))
	}
	if transport != "" {
		p.set(parameter, transport+nexthop)
	} else if isOurs(current) {
		p.restore(parameter, baseOf(current)+nexthop, stockSMTP)
	}
}

func (p *planner) restore(name, value, builtin string) {
	if value == builtin {
		p.ObsoleteSettings = append(p.ObsoleteSettings, name)
	} else {
		p.set(name, value)
	}
}

// noteOwnFilters finds the services that main.cf's status filter does not reach.
func (p *planner) noteOwnFilters() {
	for _, service := range p.conf.Running("smtp") {
		if service.Sets(statusTable.parameter) && !isOurs(service.Name) && !slices.ContainsFunc(p.conf.For(service).List(statusTable.parameter), statusTable.is) {
			p.note("The service %s has a status filter of its own, so a 5xx block still bounces its mail. In master.cf, give it %s",
				service.Name, strings.TrimSpace(p.statusOption(service).optionLine()))
		}
	}
}
