package postfix

import (
	"net/netip"
	"regexp"
	"strings"
)

// rule is one line of a regexp, pcre or cidr table: regexp_table(5), cidr_table(5).
type rule struct {
	Entry
	kind    ruleKind
	negated bool
	pattern *regexp.Regexp
	// except is the second pattern of the old form "/pattern/!/except/ result".
	except  *regexp.Regexp
	network netip.Prefix
	// unknown is set if Go has no equal for one of the patterns, which then never matches.
	unknown bool
	// end is the index of the endif that closes an if.
	end int
}

type ruleKind uint8

const (
	answerRule ruleKind = iota
	ifRule
	endifRule
)

// parseRule fails for a line that does not begin with a pattern.
func parseRule(line Line, cidr bool) (r rule, ok bool) {
	r.Place = line.Place
	text := line.Text
	switch word, rest := cutWord(text); strings.ToLower(word) {
	case "endif":
		return rule{kind: endifRule}, true
	case "if":
		r.kind, text = ifRule, rest
	}
	for strings.HasPrefix(text, "!") {
		r.negated, text = !r.negated, strings.TrimLeft(text[1:], blanks)
	}
	if cidr {
		r.Key, r.Value = cutWord(text)
		r.network = parseNetwork(r.Key)
		return r, r.network.IsValid()
	}
	ok = r.compile(text)
	return r, ok
}

// compile reads "/pattern/flags result".
func (r *rule) compile(text string) bool {
	if name, _ := cutName(text); text == "" || name != "" {
		return false
	}
	end := 1
	for ; end < len(text) && text[end] != text[0]; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	if end >= len(text) {
		return false
	}
	flags, value := cutWord(text[end+1:])
	if own, _, found := strings.Cut(flags, "!"); found {
		var second rule
		if !second.compile(text[end+len(own)+2:]) {
			return false
		}
		flags, value = own, second.Value
		r.except, r.unknown = second.pattern, second.unknown
	}
	r.Key, r.Value = text[:end+1]+flags, value
	source := text[1:end]
	if strings.Count(flags, "i")%2 == 0 {
		source = "(?i)" + source
	}
	pattern, err := regexp.Compile(source)
	if err != nil || strings.Trim(flags, "ims") != "" {
		r.unknown, r.negated = true, false
		return true
	}
	r.pattern = pattern
	return true
}

func closeBlocks(rules []rule) {
	var open []int
	for i, r := range rules {
		switch {
		case r.kind == ifRule:
			rules[i].end = len(rules)
			open = append(open, i)
		case r.kind == endifRule && len(open) > 0:
			rules[open[len(open)-1]].end = i
			open = open[:len(open)-1]
		}
	}
}

var groupReference = regexp.MustCompile(`\$[({]?(\d+)[)}]?`)

// firstMatch skips the lines that use $1 or the like, unless substitute is set.
func firstMatch(rules []rule, key string, cidr, substitute bool) (Entry, bool) {
	address, err := netip.ParseAddr(key)
	if cidr && err != nil {
		return Entry{}, false
	}
	for i := 0; i < len(rules); i++ {
		r := &rules[i]
		matches := r.network.Contains(address) || r.pattern != nil && r.pattern.MatchString(key)
		// A network says nothing about the other address family, even when negated.
		applies := matches != r.negated && (!cidr || r.network.Addr().Is4() == address.Is4())
		switch {
		case r.kind == ifRule && !applies:
			i = r.end
		case r.kind != answerRule || !applies:
		case r.except != nil && r.except.MatchString(key), !substitute && groupReference.MatchString(r.Value):
		default:
			entry := r.Entry
			if matches && r.pattern != nil && strings.Contains(entry.Value, "$") {
				template := groupReference.ReplaceAllString(entry.Value, "$${$1}")
				entry.Value = string(r.pattern.ExpandString(nil, template, key, r.pattern.FindStringSubmatchIndex(key)))
			}
			return entry, true
		}
	}
	return Entry{}, false
}

// parseNetwork reads an address or a network, with or without [ ]. For anything
// else it gives the zero Prefix.
func parseNetwork(text string) netip.Prefix {
	text = strings.NewReplacer("[", "", "]", "").Replace(text)
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	// Postfix refuses 10.1.2.3/8, so it must not be trusted as 10.0.0.0/8.
	if network, err := netip.ParsePrefix(text); err == nil && network == network.Masked() {
		return network
	}
	return netip.Prefix{}
}
