package postfix

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"postweir/internal/email"
)

var plainAddress = regexp.MustCompile(`^[^@\s]+@[^@\s.][^@\s]*$`)

// Example makes up an address that a line of a regexp or pcre table matches, to
// see where it is routed. never is set for a pattern that no address can match,
// such as /^example\.org$/. With neither, nothing is known.
func (t *Table) Example(entry Entry) (address email.Address, never bool) {
	var r rule
	if !r.compile(entry.Key) || r.pattern == nil || t.conditional {
		return "", false
	}
	tree, err := syntax.Parse(r.pattern.String(), syntax.Perl)
	if err != nil {
		return "", false
	}
	text := strings.ToLower(shortestMatch(tree))
	_, domain, _ := strings.Cut(text, "@")
	for _, candidate := range []string{
		"nobody@" + domain, text, "nobody" + text, "nobody@" + text, "nobody@sub" + text,
		text + "unlisted.invalid", text + "@unlisted.invalid", string(Stranger),
	} {
		if plainAddress.MatchString(candidate) && r.pattern.MatchString(candidate) {
			return email.Address(candidate), false
		}
	}
	anchored := tree.Op == syntax.OpConcat && tree.Sub[0].Op == syntax.OpBeginText && tree.Sub[len(tree.Sub)-1].Op == syntax.OpEndText
	return "", anchored && !takesAtSign(tree) && !r.pattern.MatchString("*") && !r.pattern.MatchString("<>")
}

func shortestMatch(re *syntax.Regexp) string {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpCharClass:
		if re.Op != syntax.OpCharClass || inClass(re, 'x') || len(re.Rune) == 0 {
			return "x"
		}
		return string(re.Rune[0])
	case syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		return shortestMatch(re.Sub[0])
	case syntax.OpRepeat:
		return strings.Repeat(shortestMatch(re.Sub[0]), re.Min)
	case syntax.OpConcat:
		var text strings.Builder
		for _, sub := range re.Sub {
			text.WriteString(shortestMatch(sub))
		}
		return text.String()
	}
	return ""
}

// takesAtSign does not count a lone ".", which in a domain is an unescaped dot.
func takesAtSign(re *syntax.Regexp) bool {
	for _, sub := range re.Sub {
		repeated := re.Op != syntax.OpConcat && (sub.Op == syntax.OpAnyChar || sub.Op == syntax.OpAnyCharNotNL)
		if repeated || takesAtSign(sub) {
			return true
		}
	}
	return re.Op == syntax.OpLiteral && strings.Contains(string(re.Rune), "@") || re.Op == syntax.OpCharClass && inClass(re, '@')
}

func inClass(re *syntax.Regexp, c rune) bool {
	for i := 0; i < len(re.Rune); i += 2 {
		if re.Rune[i] <= c && c <= re.Rune[i+1] {
			return true
		}
	}
	return false
}
