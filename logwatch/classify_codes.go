package logwatch

import "strings"

// replyCodes are a reply's basic code (RFC 5321, 4.2) and its enhanced status
// code (RFC 3463). Either may be missing.
type replyCodes struct{ basic, enhanced string }

// noCode is the pattern for text that has no code, such as Postfix's own.
const noCode = "none"

// matchAny reports whether any pattern, such as "421", "4xx", "4.7.28" or
// "x.2.x", fits. An empty list fits every reply.
func (c replyCodes) matchAny(patterns []string) bool {
	for _, pattern := range patterns {
		if c.match(pattern) {
			return true
		}
	}
	return len(patterns) == 0
}

func (c replyCodes) match(pattern string) bool {
	switch {
	case pattern == noCode:
		return c.basic == "" && c.enhanced == ""
	case pattern[1] == '.':
		return c.enhanced != "" && codeFits(pattern, c.enhanced)
	case c.basic == "":
		return c.enhanced != "" && pattern[1:] == "xx" && pattern[0] == c.enhanced[0]
	}
	return codeFits(pattern, c.basic)
}

// codeFits compares digit by digit. An x stands for one digit, or at the end for all the rest.
func codeFits(pattern, code string) bool {
	for i := range len(pattern) {
		if i >= len(code) || pattern[i] != 'x' && pattern[i] != code[i] {
			return false
		}
	}
	return len(pattern) == len(code) || pattern[len(pattern)-1] == 'x'
}

func isCodePattern(pattern string) bool {
	sample := strings.ReplaceAll(pattern, "x", "4")
	return pattern == noCode || isEnhancedCode(sample) || sample != "" && leadingCode(sample) == sample
}

// leadingCode returns the basic code that text starts with, if any.
func leadingCode(text string) string {
	if len(text) < 3 || text[0] < '2' || text[0] > '5' || !allDigits(text[1:3]) {
		return ""
	}
	if len(text) > 3 && replyBytes[text[3]] != 0 && text[3] != '-' {
		return ""
	}
	return text[:3]
}

func isEnhancedCode(text string) bool {
	if len(text) < 5 || len(text) > 9 || text[1] != '.' || text[0] != '2' && text[0] != '4' && text[0] != '5' {
		return false
	}
	subject, detail, _ := strings.Cut(text[2:], ".")
	return allDigits(subject) && allDigits(detail)
}

// The kinds of byte that an address or a host name is made of.
const (
	wordByte = 1 << iota
	joiner
	dot
	atSign
)

var replyBytes = func() (kinds [256]byte) {
	for b := range kinds {
		switch {
		case 'a' <= b|0x20 && b|0x20 <= 'z', '0' <= b && b <= '9':
			kinds[b] = wordByte
		case b >= 0x80, strings.ContainsRune("-_+=%'", rune(b)):
			kinds[b] = joiner
		}
	}
	kinds['.'], kinds['@'] = dot, atSign
	return kinds
}()

// isHostName tells "mx.example.org" from two sentences with no space between
// them, and from the dotted names of Exchange's exceptions.
func isHostName(text string) bool {
	const longestTopLevel = 13
	last := strings.LastIndexByte(text, '.')
	top := text[last+1:]
	if last < 1 || len(top) < 2 || len(top) > longestTopLevel && !strings.HasPrefix(top, "xn--") {
		return false
	}
	capitalised := 'A' <= top[0] && top[0] <= 'Z' && 'a' <= top[1] && top[1] <= 'z'
	return !strings.Contains(text, "..") && (!capitalised || len(top) <= 3 || strings.Count(text, ".") > 1) && !allDigits(top)
}

// quotedAddress returns the length of the <address> or "quoted name"@domain
// that text starts with, or 0.
func quotedAddress(text string) int {
	const longestPath = 256 // RFC 5321, 4.5.3.1.3
	text = text[:min(len(text), longestPath)]
	switch text[0] {
	case '<':
		inside, _, closed := strings.Cut(text, ">")
		if closed && !strings.Contains(inside, "://") && (strings.Contains(inside, "@") || !strings.Contains(inside, " ")) {
			return len(inside) + 1
		}
	case '"':
		if name, rest, _ := strings.Cut(text[1:], `"`); strings.HasPrefix(rest, "@") {
			return len(name) + 2
		}
	}
	return 0
}
