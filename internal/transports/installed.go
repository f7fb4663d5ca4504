package transports

import (
	"os"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// findObsolete lists what is left of earlier plans. A service stays while one of
// the site's routes names it, since that mail would be stranded.
func (p *planner) findObsolete() {
	var kept []string
	for _, service := range p.conf.Running("smtp") {
		switch planned := slices.ContainsFunc(p.Transports, func(t Transport) bool { return t.Name == service.Name }); {
		case planned || !isOurs(service.Name):
		case p.routesTo(service.Name):
			kept = append(kept, service.Name)
			p.note("The service %s is left as it is, because one of your routes names it. Write %s there, and run this again.",
				service.Name, baseOf(service.Name))
		default:
			p.ObsoleteServices = append(p.ObsoleteServices, service.Name)
		}
	}
	for _, setting := range p.conf.Settings {
		transport, _, ok := postfix.CutTransport(setting.Name)
		planned := slices.ContainsFunc(p.Settings, func(s Setting) bool { return s.Name == setting.Name })
		if ok && isOurs(transport) && !planned && !slices.Contains(kept, transport) && !slices.Contains(p.ObsoleteSettings, setting.Name) {
			p.ObsoleteSettings = append(p.ObsoleteSettings, setting.Name)
		}
	}
}

// isInstalled compares what the lines mean and not their text, since postconf and people reformat them.
func (p *planner) isInstalled() bool {
	for _, t := range p.Transports {
		wanted := postfix.Parse(p.conf.Dir, "", strings.Join(t.Master, "\n")).Transport(t.Name)
		if found := p.conf.Transport(t.Name); found == nil || !slices.Equal(normalized(found), normalized(wanted)) {
			return false
		}
	}
	for _, wanted := range p.Settings {
		if found, set := p.conf.Setting(wanted.Name); !set || !slices.Equal(postfix.Split(found.Raw), postfix.Split(wanted.Value)) {
			return false
		}
	}
	for _, table := range p.Tables {
		if text, err := os.ReadFile(table.Path); err != nil || !slices.Equal(strings.Fields(string(text)), strings.Fields(table.Text)) {
			return false
		}
	}
	return len(p.ObsoleteServices)+len(p.ObsoleteSettings) == 0
}

// normalized lists a service's fields and options in a form that ignores their order and layout.
func normalized(s *postfix.Service) []string {
	words := []string{s.Private, s.Unprivileged, s.Chroot, s.MaxProc, s.Command}
	var options []string
	for _, option := range s.Overrides {
		last, _ := s.Override(option.Name)
		options = append(options, option.Name+"="+last.Raw)
	}
	slices.Sort(options)
	for _, arg := range s.Args {
		words = append(words, arg.Text)
	}
	return append(words, slices.Compact(options)...)
}
