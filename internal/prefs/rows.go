package prefs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/mail"
	"slices"
	"strings"
	"unicode/utf8"

	"postweir/internal/email"
	"postweir/internal/textfile"
)

const (
	maxImportRows = 5_000_000
	// MaxImportSize bounds one file, in bytes.
	MaxImportSize = 1 << 30
	maxLineLength = 64 << 10
	// Rows that differ only in their address share one parsed Edit, up to this many.
	maxSharedEdits = 100_000
)

// row is one line of an import.
type row struct {
	key     string
	address email.Address
	edit    *rowEdit
	line    int
}

type rowEdit struct {
	Edit
	encoded []byte // as JSON
}

// rowReader collects the rows of one file.
type rowReader struct {
	person func(email.Address) email.Address
	edits  map[string]*rowEdit
	rows   []row
	// ignored names the columns that are not ours.
	ignored []string
}

// readRows reads CSV or JSON Lines in UTF-8, or in UTF-16 with a byte order mark.
func readRows(file io.Reader, person func(email.Address) email.Address) (*rowReader, error) {
	text := bufio.NewReaderSize(textfile.Reader(&boundedFile{file: file}), maxLineLength)
	head, err := text.Peek(maxLineLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r := &rowReader{person: person, edits: map[string]*rowEdit{}}
	switch start := bytes.TrimSpace(head); {
	case len(start) == 0:
		err = errors.New("the file is empty")
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.IndexByte(start, 0) >= 0:
		err = errors.New(`the file is not text: save it as "CSV UTF-8"`)
	case start[0] == '[':
		err = errors.New("the file is one JSON array: write one object a line, as jq -c '.[]' does")
	case start[0] == '{':
		err = r.readJSONLines(text)
	default:
		r.ignored, err = readCSV(text, head, r.add)
	}
	return r, err
}

// boundedFile fails past MaxImportSize, where io.LimitReader would seem to end.
type boundedFile struct {
	file io.Reader
	size int
}

func (b *boundedFile) Read(into []byte) (int, error) {
	n, err := b.file.Read(into)
	b.size += n
	if b.size > MaxImportSize {
		return 0, fmt.Errorf("the file is over the limit of %d GB: split it", MaxImportSize>>30)
	}
	return n, err
}

func (r *rowReader) readJSONLines(text io.Reader) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLineLength)
	line := 1
	for ; lines.Scan(); line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		var object map[string]string
		if err := json.Unmarshal(lines.Bytes(), &object); err != nil {
			return errors.Join(lines.Err(), fmt.Errorf("line %d is not one JSON object whose values are strings", line))
		}
		fields := make(map[Field]string, len(object))
		for name, value := range object {
			field := fieldNamed(name)
			if _, twice := fields[field]; twice || field == "" {
				return fmt.Errorf("line %d: the key %.40q is unknown or repeated: the keys are %s", line, name, Fields)
			}
			fields[field] = value
		}
		if err := r.add(line, fields); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d KB", line, maxLineLength>>10)
	}
	return lines.Err()
}

// add checks one row and keeps it. It deletes the address from fields.
func (r *rowReader) add(line int, fields map[Field]string) error {
	if len(r.rows) == maxImportRows {
		return fmt.Errorf("the file is over the limit of %d rows: split it", maxImportRows)
	}
	var rest strings.Builder // all but the address, as the key to a shared Edit
	for _, field := range Fields {
		value, given := fields[field]
		if strings.ContainsRune(value, utf8.RuneError) && field == FieldAddress || !utf8.ValidString(value) {
			return fmt.Errorf(`%.60q is not UTF-8: save the file as "CSV UTF-8"`, value)
		}
		rest.WriteByte(0xff)
		if given && field != FieldAddress {
			rest.WriteString("=" + value)
		}
	}
	address, err := parseMailbox(fields[FieldAddress])
	if err != nil {
		return err
	}
	delete(fields, FieldAddress)
	edit := r.edits[rest.String()]
	if edit == nil {
		parsed, err := ParseEdit(fields)
		if err != nil {
			return err
		} else if parsed.IsEmpty() {
			return fmt.Errorf("it sets none of %s", Fields[slices.Index(Fields, FieldFrequency):])
		}
		edit = &rowEdit{Edit: parsed}
		edit.encoded, err = json.Marshal(parsed)
		if err != nil {
			return err
		}
		if len(r.edits) < maxSharedEdits {
			r.edits[rest.String()] = edit
		}
	}
	person := email.Address(strings.Clone(string(r.person(address)))) // not the whole line
	r.rows = append(r.rows, row{key: personKey(person), address: person, edit: edit, line: line})
	return nil
}

// parseMailbox also takes an address as a mail program or a link spells it.
func parseMailbox(text string) (email.Address, error) {
	if strings.Contains(text, "<") {
		if named, err := mail.ParseAddress(text); err == nil {
			text = (&mail.Address{Address: named.Address}).String()
		}
	}
	return email.ParseAddress(strings.TrimPrefix(strings.TrimSpace(text), "mailto:"))
}
