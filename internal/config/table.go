package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
)

// table is one TOML table being read. Each accessor leaves its target alone
// when the key is absent, and records a problem when the value is bad.
type table struct {
	doc *document
	// path locates the table, as in "rule.2"; form names it in the manual, as in "provider.NAME".
	path, form string
	values     map[string]any
	// known has the keys that were asked for, and inner the tables that were read inside this one.
	known []string
	inner []*table
}

// decode reads a TOML text with the given reader, and names the file and line of every problem.
func decode(file string, text []byte, read func(*table)) (*document, error) {
	var values map[string]any
	if err := toml.Unmarshal(text, &values); err != nil {
		return nil, syntaxError(file, text, err)
	}
	doc := &document{file: file, lines: indexLines(text), keys: map[string]bool{}}
	root := &table{doc: doc, values: values}
	read(root)
	root.refuseUnknownKeys()
	return doc, doc.err(text)
}

// fail records a problem with one key.
func (t *table) fail(key, format string, args ...any) {
	name := t.form // which leaves out the table's place in a list, as the file does
	if strings.HasSuffix(t.form, ".NAME") {
		name = t.path
	}
	t.doc.report(join(t.path, key), join(name, key)+": "+fmt.Sprintf(format, args...))
}

// failTable records a problem with the table as a whole.
func (t *table) failTable(format string, args ...any) {
	t.doc.report(t.path, fmt.Sprintf(format, args...))
}

func (t *table) line() int { return t.doc.lineOf(t.path) }

func (t *table) has(key string) bool { return t.values[key] != nil }

// lookup returns a key's value if it is set and has the type T.
func lookup[T any](t *table, key, expected string) (value T, ok bool) {
	t.known = append(t.known, key)
	t.doc.keys[join(t.form, key)] = true
	value, ok = t.values[key].(T)
	if !ok && t.has(key) {
		t.fail(key, "expected %s", expected)
	}
	return value, ok
}

// parsed reads a string and converts it.
func parsed[T any](t *table, key string, into *T, parse func(string) (T, error)) {
	if text, ok := lookup[string](t, key, "a string in double quotes"); ok {
		if value, err := parse(text); err != nil {
			t.fail(key, "%v", err)
		} else {
			*into = value
		}
	}
}

// parsedList reads a list of strings, or one string, and converts each.
func parsedList[T any](t *table, key string, into *[]T, parse func(string) (T, error)) {
	texts, ok := t.strings(key)
	if !ok {
		return
	}
	*into = []T{}
	for _, text := range texts {
		if value, err := parse(text); err != nil {
			t.fail(key, "%v", err)
		} else {
			*into = append(*into, value)
		}
	}
}

func (t *table) strings(key string) ([]string, bool) {
	const expected = "a string in double quotes, or a list of them"
	if text, single := t.values[key].(string); single {
		t.values[key] = []any{text}
	}
	items, ok := lookup[[]any](t, key, expected)
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i], ok = item.(string)
		if !ok {
			t.fail(key, "expected %s", expected)
			return nil, false
		}
	}
	return texts, ok
}

func (t *table) text(key string, into *string) {
	parsed(t, key, into, func(text string) (string, error) { return text, nil })
}

func (t *table) flag(key string, into *bool) {
	if value, ok := lookup[bool](t, key, "true or false, without quotes"); ok {
		*into = value
	}
}

func (t *table) number(key string, into *int, least, most int) {
	value, ok := lookup[int64](t, key, "a whole number, without quotes")
	if ok && (value < int64(least) || value > int64(most)) {
		t.fail(key, "%d is not from %d to %d", value, least, most)
	} else if ok {
		*into = int(value)
	}
}

// section reads the table [key], which may be absent.
func (t *table) section(key string, read func(*table)) {
	t.child(key, join(t.form, key), read)
}

func (t *table) child(key, form string, read func(*table)) {
	t.known = append(t.known, key)
	values, ok := t.values[key].(map[string]any)
	if !ok && t.has(key) {
		t.fail(key, "expected a table, begun with [%s]", join(t.path, key))
		return
	}
	read(t.enter(join(t.path, key), form, values))
}

// named reads each table [key.NAME].
func (t *table) named(key string, read func(name string, t *table)) {
	t.section(key, func(parent *table) {
		for _, name := range slices.Sorted(maps.Keys(parent.values)) {
			if _, ok := parent.values[name].(map[string]any); !ok {
				parent.known = append(parent.known, name)
				parent.fail(name, "settings here belong to a name: begin them with [%s.NAME]", key)
				continue
			}
			parent.child(name, key+".NAME", func(t *table) { read(name, t) })
		}
	})
}

// repeated reads each table [[key]].
func (t *table) repeated(key string, read func(*table)) {
	t.known = append(t.known, key)
	items, ok := t.values[key].([]any)
	for i, item := range items {
		var values map[string]any
		values, ok = item.(map[string]any)
		if !ok {
			break
		}
		read(t.enter(join(key, strconv.Itoa(i)), key, values))
	}
	if !ok && t.has(key) {
		t.fail(key, "begin each one with [[%s]], in double brackets", key)
	}
}

func (t *table) enter(path, form string, values map[string]any) *table {
	inner := &table{doc: t.doc, path: path, form: form, values: values}
	t.inner = append(t.inner, inner)
	return inner
}

// refuseUnknownKeys runs once all tables are read, so that a fix can name a key of another table.
func (t *table) refuseUnknownKeys() {
	for _, inner := range t.inner {
		inner.refuseUnknownKeys()
	}
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		if !slices.Contains(t.known, key) {
			t.fail(key, "unknown key: %s", fixForUnknown(t, key))
		}
	}
}

func fixForUnknown(t *table, key string) string {
	for _, known := range t.known {
		if levenshtein.ComputeDistance(strings.ToLower(key), known) <= max(1, len(known)/3) {
			return fmt.Sprintf("did you mean %q?", known)
		}
	}
	if t.doc.keys[key] {
		return "move it above the first [table]"
	}
	if _, nested := t.values[key].(map[string]any); nested && (t.form == "domain.NAME" || t.form == "type.NAME") {
		return fmt.Sprintf(`quote a name that has dots, as in [%s."example.org"]`, strings.TrimSuffix(t.form, ".NAME"))
	}
	return "the keys here are " + strings.Join(t.known, ", ")
}
