package postfix

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/textfile"
)

// maxFileSize is the largest configuration file or table that is read, in bytes.
const maxFileSize = 64 << 20

const (
	blanks     = " \t\r\n\f\v"
	separators = blanks + ","
)

// Place is where something is written. Its File is empty for a built-in default.
type Place struct {
	File string
	Line int
}

// Line is the text at a place.
type Line struct {
	Place
	Text string
}

// Entry is one line of a table. Key is a pattern in a regexp, pcre or cidr
// table, and empty in a table that gives one answer to every key.
type Entry struct {
	Place
	Key, Value string
}

// Action is the first word of an access table's result, in upper case, and the rest of it.
func (e Entry) Action() (action, argument string) {
	action, argument = cutWord(e.Value)
	return strings.ToUpper(action), argument
}

// Fault is a line that Postfix cannot use.
type Fault struct {
	Place
	Problem string
	// Fatal is set if Postfix stops over it, rather than skipping the line.
	Fatal bool
}

// pasted adds a hint to a line's problem if the line has a look-alike character,
// as text pasted from a web page or a word processor does.
func pasted(problem, text string) string {
	if strings.ContainsAny(text, "\u2013\u2014\u2212") {
		return problem + ` (it holds a long dash, which is no "-" to Postfix)`
	}
	return problem + textfile.Hint(text)
}

// ReadFile reads a configuration file or a table, of up to 64 MB.
func ReadFile(path string) (string, error) {
	// Opening a FIFO or reading a device could block for ever.
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if path != os.DevNull && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.Reader(file), maxFileSize+1))
	text := string(data)
	switch {
	case err != nil:
		return "", err
	case len(text) > maxFileSize:
		return "", fmt.Errorf("%s is larger than %d MB", path, maxFileSize>>20)
	case strings.Contains(text, "\x00"):
		return "", fmt.Errorf("%s holds NUL bytes, so it is not text: save it as UTF-8 text", path)
	}
	if err := email.CheckLineEnds(text); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// logicalLine is a line and those that continue it.
type logicalLine []Line

func (l logicalLine) text() string {
	if len(l) == 1 {
		return l[0].Text
	}
	parts := make([]string, len(l))
	for i, line := range l {
		parts[i] = line.Text
	}
	return strings.Join(parts, " ")
}

// logicalLines applies the rule that all of Postfix's files share: an indented
// line continues the last one, even across comments and blank lines.
func logicalLines(file, text string) (lines []logicalLine, faults []Fault) {
	number := 0
	for raw := range strings.Lines(text) {
		number++
		line := Line{Place{file, number}, strings.Trim(raw, blanks)}
		switch {
		case line.Text == "" || line.Text[0] == '#':
		case !isBlank(raw[0]):
			lines = append(lines, logicalLine{line})
		case len(lines) == 0:
			faults = append(faults, Fault{Place: line.Place, Problem: "the line is indented but has nothing to continue"})
		default:
			lines[len(lines)-1] = append(lines[len(lines)-1], line)
		}
	}
	return lines, faults
}

func isBlank(c byte) bool { return strings.IndexByte(blanks, c) >= 0 }

// Split cuts a list at commas and white space, but not inside { }.
func Split(list string) []string {
	var items []string
	for {
		item, rest := cutItem(list, separators)
		if item == "" {
			return items
		}
		items, list = append(items, item), rest
	}
}

func cutItem(text, stops string) (item, rest string) {
	text = strings.TrimLeft(text, stops)
	depth := 0
	for i := range len(text) {
		switch c := text[i]; {
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case depth == 0 && strings.IndexByte(stops, c) >= 0:
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// ungroup takes the braces off "{ text }" and leaves other text as it is.
func ungroup(text string) string {
	if len(text) >= 2 && text[0] == '{' && text[len(text)-1] == '}' {
		return strings.Trim(text[1:len(text)-1], blanks)
	}
	return text
}

// cutAssignment reads "name = value", where the name is one word.
func cutAssignment(text string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(text, "=")
	name = strings.Trim(name, blanks)
	return name, strings.Trim(value, blanks), ok && name != "" && !strings.ContainsAny(name, blanks)
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, blanks); i >= 0 {
		return text[:i], strings.Trim(text[i:], blanks)
	}
	return text, ""
}

func cutName(text string) (name, rest string) {
	rest = strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
	return text[:len(text)-len(rest)], rest
}

func containsFold(list []string, item string) bool {
	return slices.ContainsFunc(list, func(other string) bool { return strings.EqualFold(other, item) })
}
