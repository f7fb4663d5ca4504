package postfix

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxNesting is Postfix's own limit.
	maxNesting = 100
	// maxExpansion bounds the bytes scanned for one value, which a few lines
	// that each double the last could otherwise make endless.
	maxExpansion = 4 << 20
)

var (
	errEndless = errors.New("it refers to itself, or grows past 4 MB")
	errSyntax  = errors.New("a $ expression in it is malformed")
)

var reference = regexp.MustCompile(`\$[{(]?\s*(\w+)`)

// References lists the parameters that a value names, in any branch.
func References(raw string) []string {
	var names []string
	for _, match := range reference.FindAllStringSubmatch(strings.ReplaceAll(raw, "$$", ""), -1) {
		names = append(names, match[1])
	}
	return names
}

type expansion struct {
	// raw gives a parameter's value as it is written.
	raw         func(name string) string
	depth, work int
	err         error
}

func (e *expansion) expand(text string) string {
	e.depth++
	defer func() { e.depth-- }()
	e.work += len(text) + 1
	if e.depth > maxNesting || e.work > maxExpansion {
		e.err = errEndless
	}
	var out strings.Builder
	for e.err == nil {
		literal, rest, found := strings.Cut(text, "$")
		out.WriteString(literal)
		if !found {
			break
		}
		var value string
		value, text = e.macro(rest)
		out.WriteString(value)
	}
	return out.String()
}

// macro evaluates what follows one "$".
func (e *expansion) macro(text string) (value, rest string) {
	if rest, found := strings.CutPrefix(text, "$"); found {
		return "$", rest
	}
	if inside, rest, ok := cutBracketed(text); ok {
		return e.expression(strings.TrimLeft(inside, blanks)), rest
	}
	name, rest := cutName(text)
	if name == "" {
		e.err = errSyntax
	}
	return e.expand(e.raw(name)), rest
}

func (e *expansion) expression(text string) string {
	if left, rest, ok := cutBracketed(text); ok {
		operator, rest, _ := strings.Cut(rest, "{")
		right, rest, ok := cutBracketed("{" + rest)
		if !ok {
			e.err = errSyntax
			return ""
		}
		return e.choose(e.compare(e.expand(left), strings.Trim(operator, blanks), e.expand(right)), rest)
	}
	name, rest := cutName(text)
	if strings.Trim(rest, blanks) == "" {
		return e.expand(e.raw(name))
	}
	// Postfix tests the value as it is written, not as it expands.
	return e.choose(e.raw(name) != "", rest)
}

// choose evaluates "?text", ":text" or "?{text}:{text}".
func (e *expansion) choose(condition bool, text string) string {
	text = strings.TrimLeft(text, blanks)
	if text == "" || text[0] != '?' && text[0] != ':' {
		e.err = errSyntax
		return ""
	}
	first, second := text[1:], ""
	if group := strings.TrimLeft(first, blanks); strings.HasPrefix(group, "{") {
		first, second, _ = cutBracketed(group)
		second = strings.Trim(strings.TrimPrefix(strings.TrimLeft(second, blanks), ":"), blanks)
	}
	if condition == (text[0] == '?') {
		return e.expand(first)
	}
	return e.expand(ungroup(second))
}

func (e *expansion) compare(left, operator, right string) bool {
	operator, byLevel := strings.CutSuffix(operator, "level")
	order := strings.Compare(left, right)
	a, errA := strconv.Atoi(left)
	b, errB := strconv.Atoi(right)
	if byLevel {
		order = slices.Compare(level(left), level(right))
	} else if errA == nil && errB == nil {
		order = cmp.Compare(a, b)
	}
	result, known := map[string]bool{
		"==": order == 0, "!=": order != 0, "<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0,
	}[operator]
	if !known {
		e.err = errSyntax
	}
	return result
}

// level reads a compatibility level such as "3.6".
func level(text string) []int {
	parts := make([]int, 3)
	for i, part := range strings.SplitN(text, ".", len(parts)) {
		parts[i], _ = strconv.Atoi(part)
	}
	return parts
}

func cutBracketed(text string) (inside, rest string, ok bool) {
	if text == "" || text[0] != '{' && text[0] != '(' {
		return "", text, false
	}
	closing := "})"[strings.IndexByte("{(", text[0])]
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case text[0]:
			depth++
		case closing:
			depth--
			if depth == 0 {
				return text[1:i], text[i+1:], true
			}
		}
	}
	return "", text, false
}

// Literal writes text so that $expansion leaves it as it is.
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }
