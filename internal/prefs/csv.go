package prefs

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"postweir/internal/email"
)

// A spreadsheet runs a cell that begins with one of =+-@, and in many countries
// begins a cell at a semicolon too. An export puts an apostrophe before those
// signs, and before an apostrophe there; an import takes it off.
var (
	formula        = regexp.MustCompile(`(^|;)([\s"]*[-=+@'])`)
	escapedFormula = regexp.MustCompile(`(^|;)'([\s"]*[-=+@'])`)
)

func escapeFormula(cell string) string {
	if cell == "" || !strings.ContainsAny(cell[:1], "-=+@'\" \t\r\n\f") && !strings.Contains(cell, ";") {
		return cell // nearly all are, and this is faster
	}
	return formula.ReplaceAllString(cell, "$1'$2")
}

func unescapeFormula(cell string) string {
	if !strings.Contains(cell, "'") {
		return cell
	}
	return escapedFormula.ReplaceAllString(cell, "$1$2")
}

// header is the line that names the columns. A column that is not ours has no field.
type header struct {
	line      int
	separator rune
	names     []string
	fields    []Field
}

var errNoHeader = fmt.Errorf(`no line names the columns: begin with one like "address,type,frequency". The columns are %s and %s`,
	Fields[:slices.Index(Fields, FieldLanguage)], languageColumn)

// languageColumn is not "language", because a list of an application's users often
// has a column of that name, with languages that postweir lacks.
const languageColumn = "digest_language"

// otherNames are what people call the columns, without case, blanks or punctuation.
var otherNames = map[string]Field{
	"email": FieldAddress, "emailaddress": FieldAddress, "mail": FieldAddress, "recipient": FieldAddress,
	"sendingdomain": FieldDomain, "senderdomain": FieldDomain, "notificationtype": FieldType,
	"time": FieldAt, "weekday": FieldDay, "timezone": FieldZone, "tz": FieldZone, "quiethours": FieldQuiet,
}

// fieldNamed is "" for a name that is no field's.
func fieldNamed(name string) Field {
	if slices.Contains(Fields, Field(name)) {
		return Field(name)
	}
	plain := strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune(" \t\n\u00a0-_#", r) }), "")
	if slices.Contains(Fields, Field(plain)) {
		return Field(plain)
	}
	return otherNames[plain]
}

func columnNamed(name string) Field {
	if strings.EqualFold(strings.ReplaceAll(strings.TrimSpace(name), " ", "_"), languageColumn) {
		return FieldLanguage
	}
	if field := fieldNamed(name); field != FieldLanguage {
		return field
	}
	return ""
}

// findHeader skips what spreadsheets put above it, such as a title or "sep=;".
func findHeader(head, lineEnd []byte) (header, error) {
	for i, line := range bytes.Split(head, lineEnd) {
		for _, separator := range ",;\t|" {
			names, _ := newCSVReader(bytes.NewReader(line), separator).Read() // a title need not be CSV
			h := header{line: i + 1, separator: separator, names: names}
			for _, name := range names {
				h.fields = append(h.fields, columnNamed(name))
			}
			if slices.Contains(h.fields, FieldAddress) && len(names) > 1 {
				return h, h.check()
			}
			if isRow(names) {
				return header{}, errNoHeader // a row above the header must not be skipped as a title
			}
		}
	}
	return header{}, errNoHeader
}

func isRow(cells []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool {
		_, err := email.ParseAddress(cell)
		return err == nil
	}) && slices.ContainsFunc(cells, func(cell string) bool {
		_, err := parseFrequency(strings.TrimSpace(cell))
		return err == nil
	})
}

// likeType matches the names that may stand for the type of mail, or for something else.
var likeType = regexp.MustCompile(`type|categor|notification|kind|topic|event|list|subscription`)

// check lets other columns be, unless one looks like a typing mistake: skipping "typ"
// would turn "never for likes" into "never".
func (h header) check() error {
	for i, field := range h.fields {
		if field != "" && slices.Index(h.fields, field) < i {
			return fmt.Errorf("line %d has two columns for %s", h.line, field)
		}
		for _, meant := range []Field{FieldDomain, FieldType, FieldFrequency, FieldZone, FieldQuiet} {
			name := strings.ToLower(strings.TrimSpace(h.names[i]))
			similar := levenshtein.ComputeDistance(name, string(meant)) <= 1+len(meant)/5 || meant == FieldType && likeType.MatchString(name)
			if field == "" && !slices.Contains(h.fields, meant) && similar {
				return fmt.Errorf("line %d: the column %.40q is unknown: did you mean %q? Rename it, or take it out", h.line, h.names[i], meant)
			}
		}
	}
	return nil
}

func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// readCSV hands each row to add, and names the columns that are not ours. head is the start of the text.
func readCSV(text io.Reader, head []byte, add func(line int, fields map[Field]string) error) (ignored []string, err error) {
	lineEnd := []byte("\n")
	if !bytes.Contains(head, lineEnd) { // "CSV (Macintosh)" ends its lines with CR
		lineEnd = []byte("\r")
		text = transform.NewReader(text, runes.Map(func(r rune) rune {
			if r == '\r' {
				return '\n'
			}
			return r
		}))
	}
	h, err := findHeader(head, lineEnd)
	if err != nil {
		return nil, err
	}
	reader := newCSVReader(text, h.separator)
	reader.ReuseRecord = true
	fields := map[Field]string{}
	for {
		cells, err := reader.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			if bad.Line < h.line {
				continue
			}
			return nil, fmt.Errorf("line %d: %w", bad.StartLine, bad.Err)
		} else if errors.Is(err, io.EOF) {
			return h.ignored(), nil
		} else if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		if line <= h.line || isBlank(cells) || slices.Equal(cells, h.names) {
			continue
		}
		err = h.fill(fields, cells)
		if err == nil {
			err = add(line, fields)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

func (h header) ignored() (names []string) {
	for i, name := range h.names {
		if h.fields[i] == "" && strings.TrimSpace(name) != "" {
			names = append(names, name)
		}
	}
	return names
}

// fill takes missing cells at the end for empty ones, as spreadsheets leave them out.
func (h header) fill(fields map[Field]string, cells []string) error {
	if len(cells) > len(h.fields) && !isBlank(cells[len(h.fields):]) {
		return fmt.Errorf("it has %d cells, but there are %d columns", len(cells), len(h.fields))
	}
	if len(cells) == 1 { // such as a row with another separator, or one that is cut short
		return fmt.Errorf("it has only the cell %.60q, but there are %d columns", cells[0], len(h.fields))
	}
	for i, field := range h.fields {
		if field == "" {
			continue
		}
		fields[field] = ""
		if i < len(cells) {
			fields[field] = unescapeFormula(strings.TrimSpace(cells[i]))
		}
	}
	return nil
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
