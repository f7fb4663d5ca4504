package postfix

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Table is a lookup table as its source text has it. It is read-only.
type Table struct {
	// Spec is "type:name" as the parameter has it.
	Spec, Type string
	// Path is where the source is on this machine; empty if there is no file.
	Path string
	// Entries holds every line, so a key that is given twice is here twice.
	Entries []Entry
	Faults  []Fault
	// Err tells why some or all of the table is unknown.
	Err error

	index map[string]int
	rules []rule
	// conditional is set if a line's meaning depends on "if" or "!".
	conditional bool
}

// indexFiles gives the ending of the file that postmap builds for each type.
var indexFiles = map[string]string{
	"hash": ".db", "btree": ".db", "lmdb": ".lmdb", "cdb": ".cdb", "dbm": ".pag", "sdbm": ".pag",
}

// tableTypes are those of DATABASE_README, in any build of Postfix up to 3.11.
var tableTypes = strings.Fields(`btree cdb cidr dbm debug environ fail hash inline internal ldap lmdb memcache mongodb mysql
	netinfo nis nisplus pcre pgsql pipemap proxy randmap regexp sdbm socketmap sqlite static tcp texthash unionmap unix`)

// KnownType reports whether some build of Postfix has the table's type.
func (t *Table) KnownType() bool { return slices.Contains(tableTypes, t.Type) }

// IndexFile is the file that postmap builds and Postfix reads, if the type has one.
func (t *Table) IndexFile() string {
	if ending, found := indexFiles[t.Type]; found && t.Path != "" {
		return t.Path + ending
	}
	return ""
}

// Patterns reports whether the keys are patterns. Postfix asks such a table
// for a whole address only, never for its parts.
func (t *Table) Patterns() bool { return t.Type == "regexp" || t.Type == "pcre" || t.Type == "cidr" }

// Lookup finds the entry that answers a key.
func (t *Table) Lookup(key string) (Entry, bool) {
	switch {
	case t.Patterns():
		return firstMatch(t.rules, key, t.Type == "cidr", true)
	case t.Type == "static" || t.Type == "randmap":
		key = ""
	}
	if i, found := t.index[strings.ToLower(key)]; found {
		return t.Entries[i], true
	}
	return Entry{}, false
}

// MatchLiteral is Lookup in a table of patterns, without the entries that
// substitute part of the key. transport(5) forbids those.
func (t *Table) MatchLiteral(key string) (Entry, bool) {
	return firstMatch(t.rules, key, t.Type == "cidr", false)
}

// Substitutes reports whether a line's result uses $1 or the like. Postfix skips
// such a line in the tables that decide routes.
func (t *Table) Substitutes(e Entry) bool { return t.Patterns() && groupReference.MatchString(e.Value) }

// readTable takes locate to find the file that a table's name stands for.
func readTable(spec string, locate func(name string) string) *Table {
	kind, name, found := strings.Cut(strings.TrimPrefix(spec, "proxy:"), ":")
	t := &Table{Spec: spec, Type: kind, index: map[string]int{}}
	_, indexed := indexFiles[kind]
	switch {
	case !found:
		t.Type, t.Err = "", errors.New(`it is not of the form "type:name"`)
	case kind == "static":
		t.add(Entry{Value: ungroup(name)})
	case kind == "randmap":
		for _, value := range Split(ungroup(name)) {
			t.add(Entry{Value: ungroup(value)})
		}
	case kind == "inline":
		for _, item := range Split(ungroup(name)) {
			key, value, _ := cutAssignment(ungroup(item))
			t.index[strings.ToLower(key)] = len(t.Entries) // here the last of two equal keys counts
			t.add(Entry{Key: key, Value: value})
		}
	case t.Patterns() && strings.HasPrefix(name, "{"):
		for _, item := range Split(ungroup(name)) {
			t.addRule(Line{Text: ungroup(item)})
		}
	case indexed || kind == "texthash" || t.Patterns():
		t.Path = locate(name)
		var text string
		text, t.Err = ReadFile(t.Path)
		t.parse(text)
	default: // such as SQL or LDAP
		t.Err = errors.New("its content is not in a file")
	}
	closeBlocks(t.rules)
	return t
}

func (t *Table) parse(text string) {
	var lines []logicalLine
	lines, t.Faults = logicalLines(t.Path, text)
	for _, line := range lines {
		if t.Patterns() {
			t.addRule(Line{line[0].Place, line.text()})
			continue
		}
		key, value := cutKey(line.text())
		if value == "" {
			t.Faults = append(t.Faults, Fault{Place: line[0].Place, Problem: pasted(fmt.Sprintf("the key %s has no value", key), key)})
			continue
		}
		t.add(Entry{line[0].Place, key, value})
	}
}

// add keeps the first of two equal keys, as postmap does.
func (t *Table) add(e Entry) {
	key := strings.ToLower(e.Key)
	if _, taken := t.index[key]; !taken {
		t.index[key] = len(t.Entries)
	}
	t.Entries = append(t.Entries, e)
}

func (t *Table) addRule(line Line) {
	r, ok := parseRule(line, t.Type == "cidr")
	if !ok {
		t.Faults = append(t.Faults, Fault{Place: line.Place, Problem: fmt.Sprintf("the line does not begin with a %s pattern", t.Type)})
		return
	}
	if r.unknown {
		t.Err = fmt.Errorf("postweir cannot evaluate the pattern on line %d", r.Line)
	}
	t.rules = append(t.rules, r)
	t.conditional = t.conditional || r.negated || r.kind == ifRule
	if r.kind == answerRule {
		t.Entries = append(t.Entries, r.Entry)
	}
}

var quotedKey = regexp.MustCompile(`^(?:[^\s"\\]|\\.|"(?:[^"\\]|\\.)*")+`)

// cutKey is cutWord, except that blanks in quotes are part of the key.
func cutKey(text string) (key, value string) {
	key, value = cutWord(text)
	if strings.Contains(key, `"`) {
		if quoted := quotedKey.FindString(text); len(quoted) > len(key) {
			return quoted, strings.Trim(text[len(quoted):], blanks)
		}
	}
	return key, value
}
