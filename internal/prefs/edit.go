package prefs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postweir/internal/words"
)

// Field names a part of a preference, the same in flags, files and the API.
type Field string

// The fields.
const (
	FieldAddress   Field = "address"
	FieldDomain    Field = "domain"
	FieldType      Field = "type"
	FieldFrequency Field = "frequency"
	FieldAt        Field = "at"
	FieldDay       Field = "day"
	FieldZone      Field = "zone"
	FieldQuiet     Field = "quiet"
	FieldLanguage  Field = "language"
)

// Fields lists them in the order of an export's columns.
var Fields = []Field{FieldAddress, FieldDomain, FieldType, FieldFrequency, FieldAt, FieldDay, FieldZone, FieldQuiet, FieldLanguage}

// Edit changes the preference for one scope. A nil value is kept as it is, and
// an empty one is cleared.
type Edit struct {
	Scope
	Frequency *Frequency      `json:"frequency,omitempty"`
	At        *Clock          `json:"at,omitempty"`
	Day       *Day            `json:"day,omitempty"`
	Zone      *Zone           `json:"zone,omitempty"`
	Quiet     *Quiet          `json:"quiet,omitempty"`
	Language  *words.Language `json:"language,omitempty"`
}

// ParseEdit reads the fields that a person or a program gave. "default" clears
// a value, as "" does.
func ParseEdit(fields map[Field]string) (edit Edit, err error) {
	edit.Scope, err = ParseScope(fields[FieldDomain], fields[FieldType])
	if err != nil {
		return Edit{}, err
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		switch text := fields[field]; field {
		case FieldDomain, FieldType:
		case FieldFrequency:
			edit.Frequency, err = parseValue(text, parseFrequency)
		case FieldAt:
			edit.At, err = parseValue(text, parseClock)
		case FieldDay:
			edit.Day, err = parseValue(text, parseDay)
		case FieldZone:
			edit.Zone, err = parseValue(text, parseZone)
		case FieldQuiet:
			edit.Quiet, err = parseValue(text, parseQuiet)
		case FieldLanguage:
			edit.Language, err = parseValue(text, words.Parse)
		default:
			err = fmt.Errorf("%.40q is not a field of a preference: they are %s", field, Fields[1:])
		}
		if err != nil {
			return Edit{}, err
		}
	}
	return edit, nil
}

func parseValue[T ~string](text string, parse func(string) (T, error)) (*T, error) {
	text = strings.TrimSpace(text)
	if text == "" || strings.EqualFold(text, "default") {
		return new(T), nil
	}
	value, err := parse(text)
	return &value, err
}

// IsEmpty reports whether the edit names no value.
func (e Edit) IsEmpty() bool { return e == Edit{Scope: e.Scope} }

// Replacing makes the edit clear each value that it does not name. The language
// stays, since an application that knows nothing of it must not undo the reader's choice.
func (e Edit) Replacing() Edit {
	replacing := e.applyTo(Preference{Scope: e.Scope}).asEdit()
	replacing.Language = e.Language
	return replacing
}

func (p Preference) asEdit() Edit {
	return Edit{Scope: p.Scope, Frequency: &p.Frequency, At: &p.At, Day: &p.Day, Zone: &p.Zone, Quiet: &p.Quiet, Language: &p.Language}
}

func (e Edit) applyTo(p Preference) Preference {
	assign(&p.Frequency, e.Frequency)
	assign(&p.At, e.At)
	assign(&p.Day, e.Day)
	assign(&p.Zone, e.Zone)
	assign(&p.Quiet, e.Quiet)
	assign(&p.Language, e.Language)
	return p
}

func assign[T ~string](into, value *T) {
	if value != nil {
		*into = *value
	}
}

// with returns the record after the edits, without preferences that set nothing.
func (r Record) with(edits ...Edit) (Record, error) {
	r.Preferences = append([]Preference{}, r.Preferences...)
	for _, edit := range edits {
		p := edit.applyTo(r.For(edit.Scope))
		i, found := r.find(edit.Scope)
		if found {
			r.Preferences = slices.Delete(r.Preferences, i, i+1)
		}
		if p != (Preference{Scope: p.Scope}) {
			r.Preferences = slices.Insert(r.Preferences, i, p)
		}
	}
	if len(r.Preferences) > MaxPreferences {
		return Record{}, ErrTooMany
	}
	return r, nil
}
