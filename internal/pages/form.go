package pages

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/prefs"
	"postweir/internal/words"
)

// reader is whom a link was made for.
type reader struct {
	// Language gives the templates T.
	words.Language
	Link   prefs.Link
	Person prefs.Person
}

// form is the values on the preferences page.
type form struct {
	words   words.Language
	Default menu
	Types   []menu
	// These show what is in force, whether the reader chose it or not.
	At, Day, Zone, QuietFrom, QuietUntil, Language string
	// Shown is the values that the reader was first shown. It comes back with
	// theirs, so that only what they changed is saved.
	Shown string
	// HasQuiet is set if quiet hours are in force, and QuietOff if the reader ticked them off.
	HasQuiet, QuietOff bool
}

// menu chooses the frequency for one scope.
type menu struct {
	// scope has a domain only on a page for all domains, for a choice that was made for one.
	scope        prefs.Scope
	Label, Value string
	// Waiting counts the spooled messages that "never" would delete.
	Waiting int
	// unset is the wording of the choice that leaves it to a wider preference.
	unset string
}

// form shows only the link's sending domain, and what the reader set for all domains.
func (r reader) form(o Options) form {
	cfg, domain := o.Config(), r.Link.Domain
	p := r.Person.Effective(prefs.Scope{Domain: domain})
	from, until := p.Quiet.Ends()
	f := form{
		words: r.Language, Default: r.menuFor("", r.T("Your default"), r.T("The usual amount")),
		At: string(cmp.Or(p.At, prefs.DefaultClock)), Day: string(cmp.Or(p.Day, prefs.DefaultDay)),
		Zone: cmp.Or(string(p.Zone), cfg.Preferences.Zone.String()), Language: string(p.Language),
		QuietFrom: string(from), QuietUntil: string(until), HasQuiet: from != "",
	}
	for _, kind := range prefs.Mutable(cfg, r.types()) {
		label := r.TypeName(kind, domain)
		if own := (prefs.Scope{Domain: email.Domain(kind), Type: kind}); domain == "" && slices.Contains(r.Person.Types, own) {
			label = r.T("%s from %s", r.TypeName(kind, own.Domain), own.Domain)
		}
		f.Types = append(f.Types, r.menuFor(kind, label, r.T("Use my default")))
	}
	if len(f.Types) == 0 {
		f.Default.Label = r.T("All notifications")
	}
	for _, p := range r.Person.Preferences {
		if domain == "" && p.Domain != "" && p.Frequency != "" && !cfg.Types[p.Type].Immutable {
			f.Types = append(f.Types, r.menuForOneDomain(p))
		}
	}
	for waiting, n := range o.Waiting(r.Person.Address) {
		for i, m := range f.Types {
			if from := cmp.Or(m.scope.Domain, domain); m.scope.Type == waiting.Type && (from == "" || from == waiting.Domain) {
				f.Types[i].Waiting += n
			}
		}
	}
	f.Shown = f.encode()
	return f
}

func (r reader) menuFor(kind email.Type, label, unset string) menu {
	if wider := r.Person.For(prefs.Scope{Type: kind}).Frequency; wider != "" && r.Link.Domain != "" {
		unset = r.T("As before: %s", wording(r.Language, wider))
	}
	chosen := r.Person.For(prefs.Scope{Domain: r.Link.Domain, Type: kind}).Frequency
	return menu{scope: prefs.Scope{Type: kind}, Label: label, Value: string(chosen), unset: unset}
}

func (r reader) menuForOneDomain(p prefs.Preference) menu {
	name := r.T("All notifications")
	if p.Type != "" {
		name = r.TypeName(p.Type, p.Domain)
	}
	return menu{scope: p.Scope, Label: r.T("%s from %s", name, p.Domain), Value: string(p.Frequency), unset: r.T("Same as from others")}
}

func (r reader) types() []email.Type {
	types, scopes := slices.Clone(r.Link.Types), slices.Clone(r.Person.Types)
	for _, p := range r.Person.Preferences {
		scopes = append(scopes, p.Scope)
	}
	for _, scope := range scopes {
		if scope.Domain == r.Link.Domain || scope.Domain == "" || r.Link.Domain == "" {
			types = append(types, scope.Type)
		}
	}
	slices.Sort(types)
	return slices.DeleteFunc(slices.Compact(types), func(kind email.Type) bool { return kind == "" })
}

// controls has the value of each control, by its name.
func (f *form) controls() map[string]*string {
	controls := map[string]*string{
		f.Default.Name(): &f.Default.Value, "at": &f.At, "day": &f.Day, "zone": &f.Zone,
		"quiet_from": &f.QuietFrom, "quiet_until": &f.QuietUntil, "language": &f.Language,
	}
	for i := range f.Types {
		controls[f.Types[i].Name()] = &f.Types[i].Value
	}
	return controls
}

func (f form) encode() string {
	values := url.Values{}
	for name, value := range f.controls() {
		values.Set(name, *value)
	}
	return values.Encode()
}

// filledIn returns the form with the posted values. A control that was not posted keeps its own.
func (f form) filledIn(posted url.Values) form {
	f.Types, f.QuietOff = slices.Clone(f.Types), posted.Has("quiet_off")
	for name, value := range f.controls() {
		if posted.Has(name) {
			*value = strings.TrimSpace(posted.Get(name))
		}
	}
	return f
}

// editsSince holds only what the reader altered, so that saving pins no default.
func (f form) editsSince(before form, domain email.Domain) (edits []prefs.Edit, err error) {
	if f.QuietOff {
		f.QuietFrom, f.QuietUntil = "", ""
	}
	if (f.QuietFrom == "") != (f.QuietUntil == "") || f.QuietFrom != "" && f.QuietFrom == f.QuietUntil {
		return nil, errors.New(f.words.T("Quiet hours need a start and a different end"))
	}
	add := func(m menu, now, was map[prefs.Field]string) {
		maps.DeleteFunc(now, func(field prefs.Field, value string) bool { return value == was[field] })
		edit, bad := prefs.ParseEdit(now)
		edit.Scope = prefs.Scope{Domain: cmp.Or(m.scope.Domain, domain), Type: m.scope.Type}
		err = cmp.Or(err, bad)
		if !edit.IsEmpty() {
			edits = append(edits, edit)
		}
	}
	add(f.Default, f.fields(), before.fields())
	for i, m := range f.Types {
		add(m, m.fields(), before.Types[i].fields())
	}
	return edits, err
}

func (f form) fields() map[prefs.Field]string {
	quiet := string(prefs.NoQuiet)
	if f.QuietFrom != "" {
		quiet = f.QuietFrom + "-" + f.QuietUntil
	}
	return map[prefs.Field]string{
		prefs.FieldFrequency: f.Default.Value, prefs.FieldAt: f.At, prefs.FieldDay: f.Day, prefs.FieldZone: f.Zone, prefs.FieldQuiet: quiet,
		prefs.FieldLanguage: f.Language,
	}
}

func (m menu) fields() map[prefs.Field]string {
	return map[prefs.Field]string{prefs.FieldFrequency: m.Value}
}

// Name is the name of the menu's control.
func (m menu) Name() string {
	switch {
	case m.scope.Domain != "":
		return "from:" + string(m.scope.Domain) + ":" + string(m.scope.Type)
	case m.scope.Type == "":
		return "frequency"
	}
	return "type:" + string(m.scope.Type)
}

func wording(w words.Language, f prefs.Frequency) string {
	switch f {
	case prefs.All:
		return w.T("Every message")
	case prefs.Hourly:
		return w.T("Hourly digest")
	case prefs.Daily:
		return w.T("Daily digest")
	case prefs.Weekly:
		return w.T("Weekly digest")
	case prefs.Never:
		return w.T("Never: unsubscribe")
	}
	l, isLimit := f.Limit()
	if !isLimit {
		return string(f) // posted, and refused
	}
	switch l.Period {
	case time.Minute:
		return w.T("At most %d a minute", l.Count)
	case time.Hour:
		return w.T("At most %d an hour", l.Count)
	case 24 * time.Hour:
		return w.T("At most %d a day", l.Count)
	case 7 * 24 * time.Hour:
		return w.T("At most %d a week", l.Count)
	}
	return w.T("At most %d in %s", l.Count, limit.FormatDuration(l.Period))
}
