package postfix

import (
	"net/netip"
	"slices"
	"strings"
)

// listItem is one pattern of a list such as mynetworks or mydestination.
type listItem struct {
	text    string
	table   *Table
	negated bool
}

// listReader flattens a list and the files that it names.
type listReader struct {
	config     *Config
	items      []listItem
	open       []string
	files      int
	incomplete bool
}

// maxListFiles bounds the files that one list may include.
const maxListFiles = 1000

func (s Scope) readList(name string) (items []listItem, complete bool) {
	value, err := s.Expand(s.raw(name))
	r := listReader{config: s.config, incomplete: err != nil}
	r.read(value, false)
	return r.items, !r.incomplete
}

func (r *listReader) read(list string, inverted bool) {
	for _, word := range Split(list) {
		text := strings.TrimLeft(word, "!")
		negated := inverted != ((len(word)-len(text))%2 == 1)
		switch {
		case strings.HasPrefix(word, "#"):
			return
		case strings.HasPrefix(text, "/"):
			r.include(r.config.Locate(text), negated)
		case strings.Contains(text, ":") && !strings.HasPrefix(text, "["):
			table := r.config.Table(text)
			r.incomplete = r.incomplete || table.Err != nil
			r.items = append(r.items, listItem{table: table, negated: negated})
		default:
			r.items = append(r.items, listItem{text: strings.ToLower(text), negated: negated})
		}
	}
}

func (r *listReader) include(path string, negated bool) {
	r.files++
	if r.files > maxListFiles || slices.Contains(r.open, path) {
		r.incomplete = true
		return
	}
	text, err := ReadFile(path)
	r.incomplete = r.incomplete || err != nil
	r.open = append(r.open, path)
	for line := range strings.Lines(text) {
		r.read(line, negated)
	}
	r.open = r.open[:len(r.open)-1]
}

// Networks is a list of clients, such as mynetworks. The zero value is empty.
type Networks struct {
	items    []listItem
	networks []netip.Prefix
}

// Networks reads mynetworks. It is not complete if it names a host or a table
// that cannot be read.
func (s Scope) Networks() (list Networks, complete bool) { return s.Clients("mynetworks") }

// Clients reads any parameter that has the syntax of mynetworks.
func (s Scope) Clients(name string) (list Networks, complete bool) {
	list.items, complete = s.readList(name)
	for _, item := range list.items {
		network := parseNetwork(item.text)
		list.networks = append(list.networks, network)
		complete = complete && (network.IsValid() || item.table != nil)
	}
	return list, complete
}

// Contains reports whether the first pattern that matches admits the client.
func (n Networks) Contains(client netip.Addr) bool {
	client = client.Unmap().WithZone("")
	for i, item := range n.items {
		found := n.networks[i].Contains(client)
		if item.table != nil {
			_, found = item.table.Lookup(client.String())
		} else if item.negated && !n.networks[i].IsValid() {
			return false
		}
		// An exception that cannot be read may be about this client.
		if found || item.negated && item.table != nil && item.table.Err != nil {
			return !item.negated
		}
	}
	return false
}
