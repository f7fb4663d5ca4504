package setup

import (
	"fmt"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// Target is a parameter in main.cf or, with a Service, after its -o in master.cf.
type Target struct {
	// Service is "name/type", as postconf writes it.
	Service   string `json:"service,omitempty"`
	Parameter string `json:"parameter"`
}

// Change is one edit. A nil value means that the parameter is not set there.
type Change struct {
	Target
	Old *string `json:"old"`
	New *string `json:"new"`
	Why string  `json:"why,omitempty"`
}

// draft is a configuration with edits laid over it, in memory.
type draft struct {
	base *postfix.Config
	// conf is base as Postfix would read it after the edits.
	conf  *postfix.Config
	edits []Change
}

func newDraft(base *postfix.Config) *draft { return &draft{base: base, conf: base} }

func nameOf(s *postfix.Service) string { return s.Name + "/" + s.Type }

func findService(conf *postfix.Config, name string) *postfix.Service {
	if i := slices.IndexFunc(conf.Services, func(s *postfix.Service) bool { return nameOf(s) == name }); i >= 0 {
		return conf.Services[i]
	}
	return nil
}

// written is the value at exactly that place, before $expansion.
func written(conf *postfix.Config, t Target) *string {
	setting, found := conf.Setting(t.Parameter)
	if t.Service != "" {
		found = false
		if service := findService(conf, t.Service); service != nil {
			setting, found = service.Override(t.Parameter)
		}
	}
	if !found {
		return nil
	}
	return new(strings.Join(strings.Fields(setting.Raw), " "))
}

// inherited is the unexpanded value in force at a place: a service's own, else main.cf's.
func (d *draft) inherited(t Target) string {
	for _, place := range []Target{t, {Parameter: t.Parameter}} {
		if value := written(d.conf, place); value != nil {
			return *value
		}
	}
	return ""
}

func (d *draft) scope(service string) postfix.Scope { return d.conf.For(findService(d.conf, service)) }

func same(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

func (d *draft) set(t Target, value *string, why string) {
	d.edits = slices.DeleteFunc(d.edits, func(c Change) bool { return c.Target == t })
	if old := written(d.base, t); !same(old, value) {
		d.edits = append(d.edits, Change{t, old, value, why})
	}
	d.conf = postfix.Parse(d.base.Dir, d.assignments("", d.base.Settings, "%s = %s\n"), d.masterText())
	d.conf.ReturnServices = d.base.ReturnServices
}

// masterText writes out master.cf with the edits, less the arguments that no plan reads.
func (d *draft) masterText() string {
	var text strings.Builder
	for _, s := range d.base.Services {
		fmt.Fprintln(&text, s.Name, s.Type, s.Private, s.Unprivileged, s.Chroot, s.Wakeup, s.MaxProc, s.Command,
			d.assignments(nameOf(s), s.Overrides, " -o { %s = %s }"))
	}
	return text.String()
}

func (d *draft) assignments(service string, settings []postfix.Setting, format string) string {
	var text strings.Builder
	for _, s := range settings {
		if !slices.ContainsFunc(d.edits, func(c Change) bool { return c.Target == Target{service, s.Name} }) {
			fmt.Fprintf(&text, format, s.Name, s.Raw)
		}
	}
	for _, c := range d.edits {
		if c.Service == service && c.New != nil {
			fmt.Fprintf(&text, format, c.Parameter, *c.New)
		}
	}
	return text.String()
}

// targets lists every place where a configuration sets something.
func targets(conf *postfix.Config) (all []Target) {
	for _, setting := range conf.Settings {
		all = append(all, Target{Parameter: setting.Name})
	}
	for _, service := range conf.Services {
		for _, setting := range service.Overrides {
			all = append(all, Target{nameOf(service), setting.Name})
		}
	}
	return all
}
