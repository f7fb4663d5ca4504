package logwatch

import "strings"

// cutWord splits at the first run of blanks.
func cutWord(s string) (word, rest string) {
	if i := strings.IndexByte(s, ' '); i >= 0 {
		return s[:i], skipBlanks(s[i+1:])
	}
	return s, ""
}

func skipBlanks(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	return s
}

// cutNumber reads up to nine leading digits, so that it cannot overflow.
func cutNumber(s string) (n int, rest string) {
	i := 0
	for ; i < len(s) && i < 9 && isDecimal(s[i]); i++ {
		n = n*10 + int(s[i]-'0')
	}
	return n, s[i:]
}

// cutFraction reads ".25" as nanoseconds.
func cutFraction(s string) (nanoseconds int, rest string) {
	if len(s) < 2 || (s[0] != '.' && s[0] != ',') || !isDecimal(s[1]) {
		return 0, s
	}
	nanoseconds, rest = cutNumber(s[1:])
	for digits := len(s) - 1 - len(rest); digits < 9; digits++ {
		nanoseconds *= 10
	}
	return nanoseconds, rest
}

func isDecimal(c byte) bool { return c-'0' <= 9 }

func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if s != "" && s[0] == prefix[0] && strings.HasPrefix(s, prefix) { // the first byte spares most calls
			return true
		}
	}
	return false
}

func allDigits(s string) bool {
	for i := range len(s) {
		if !isDecimal(s[i]) {
			return false
		}
	}
	return s != ""
}

// indexUnquoted finds the first c that is neither in quotes nor after a backslash, or returns -1.
func indexUnquoted(s string, c byte) int {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '\\':
			i++
		case s[i] == '"':
			quoted = !quoted
		case s[i] == c && !quoted:
			return i
		}
	}
	return -1
}
