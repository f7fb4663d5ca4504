package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"postweir/internal/email"
	"postweir/internal/textfile"
)

// document is a TOML file being read, with the problems found so far.
type document struct {
	file string
	// lines has the line of each key and table, by path.
	lines map[string]int
	// keys has every key that a reader asked for, as the manual names it.
	keys     map[string]bool
	problems []problem
}

type problem struct {
	line    int
	message string
}

// maxProblems keeps a file that is no configuration at all from filling the screen.
const maxProblems = 20

// curlyQuote finds a word processor's quotation mark outside any string or comment.
var curlyQuote = regexp.MustCompile(`^([^"'#]|"[^"]*")*[“”„‘’]`)

// syntaxError explains why a text is not TOML.
func syntaxError(file string, text []byte, err error) error {
	line := 1
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = syntax.Position()
	}
	if hint := textfile.HintAt(text, line); hint != "" {
		return fmt.Errorf("%s:%d: the line is not TOML%s", file, line, hint)
	}
	if lines := strings.Split(string(text), "\n"); line <= len(lines) && curlyQuote.MatchString(lines[line-1]) {
		return fmt.Errorf(`%s:%d: the line is not TOML (it has a curly quote: type a straight " in its place)`, file, line)
	}
	return fmt.Errorf(`%s:%d: %s (write key = "value", each key and [table] once, and comments after a #)`,
		file, line, email.Printable(strings.TrimPrefix(err.Error(), "toml: ")))
}

func (d *document) report(path, message string) {
	d.problems = append(d.problems, problem{d.lineOf(path), message})
}

// err lists the problems in the order of their lines. It is nil if there are none.
func (d *document) err(text []byte) error {
	slices.SortStableFunc(d.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, p := range d.problems[:min(len(d.problems), maxProblems)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s%s", d.file, p.line, email.Printable(p.message), textfile.HintAt(text, p.line)))
	}
	return errors.Join(errs...)
}

// lineOf falls back on the enclosing table, as for a key inside { }.
func (d *document) lineOf(path string) int {
	for path != "" {
		if line, found := d.lines[path]; found {
			return line
		}
		path = path[:max(strings.LastIndexByte(path, '.'), 0)]
	}
	return 1
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func indexLines(text []byte) map[string]int {
	lines, repeats := map[string]int{}, map[string]int{}
	var parser unstable.Parser
	var current string
	line, counted := 1, 0
	for parser.Reset(text); parser.NextExpression(); {
		expression := parser.Expression()
		path := ""
		if expression.Kind == unstable.KeyValue {
			path = current
		}
		for key := expression.Key(); key.Next(); {
			offset := int(key.Node().Raw.Offset)
			line, counted = line+strings.Count(string(text[counted:offset]), "\n"), offset
			path = join(path, string(key.Node().Data))
			lines[path] = cmp.Or(lines[path], line)
		}
		switch expression.Kind {
		case unstable.Table:
			current = path
		case unstable.ArrayTable:
			current = join(path, strconv.Itoa(repeats[path]))
			lines[current] = line
			repeats[path]++
		}
	}
	return lines
}

// resolve makes a relative path start at the configuration file's folder.
func (d *document) resolve(path string) (string, error) {
	if path == "" || filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Abs(filepath.Join(filepath.Dir(d.file), path))
}
