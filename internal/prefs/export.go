package prefs

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/store"
)

// ExportCSV writes every preference in a form that is safe to open in a
// spreadsheet, and that Import reads back the same.
func (t *Transfer) ExportCSV(w io.Writer) error {
	var cells []string
	for _, field := range Fields[:slices.Index(Fields, FieldLanguage)] {
		cells = append(cells, string(field))
	}
	withLanguage, err := t.anyLanguage()
	if withLanguage {
		cells = append(cells, languageColumn)
	}
	out, columns := csv.NewWriter(w), len(cells)
	if err := errors.Join(err, out.Write(cells)); err != nil {
		return err
	}
	err = t.eachPreference(func(address string, p Preference) error {
		cells = append(cells[:0], address, string(p.Domain), string(p.Type), string(p.Frequency),
			string(p.At), string(p.Day), string(p.Zone), string(p.Quiet), string(p.Language))[:columns]
		for i, cell := range cells {
			cells[i] = escapeFormula(cell)
		}
		return out.Write(cells)
	})
	out.Flush()
	return cmp.Or(err, out.Error())
}

// ExportJSONLines writes every preference as one object a line.
func (t *Transfer) ExportJSONLines(w io.Writer) error {
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	err := t.eachPreference(func(address string, p Preference) error {
		return encoder.Encode(struct {
			Address string `json:"address"`
			Preference
		}{address, p})
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// anyLanguage reports whether any reader chose a language. If none did, an export has no such column.
func (t *Transfer) anyLanguage() (found bool, err error) {
	err = t.eachPerson(func(e Entry) error {
		found = found || bytes.Contains(e.Value, []byte(`"language":`))
		return nil
	})
	return found, err
}

func (t *Transfer) eachPreference(visit func(address string, p Preference) error) error {
	return t.eachPerson(func(e Entry) error {
		record, err := recordOf(e)
		for i := 0; i < len(record.Preferences) && err == nil; i++ {
			err = visit(spelling(record.Address), record.Preferences[i])
		}
		return err
	})
}

// eachPerson holds no transaction while it visits, so a slow reader stalls nothing.
func (t *Transfer) eachPerson(visit func(Entry) error) error {
	for after := personKind; ; {
		entries, err := t.replica.Entries(after, store.BatchSize)
		if err != nil || len(entries) == 0 {
			return err
		}
		for _, e := range entries {
			if !strings.HasPrefix(e.Key, personKind) {
				return nil
			}
			if err := visit(e); err != nil {
				return err
			}
			after = e.Key
		}
	}
}

var quoteLocalPart = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// spelling puts back the quotes that an odd local part needs to be read again.
func spelling(address email.Address) string {
	local := strings.TrimSuffix(string(address), "@"+string(address.Domain()))
	if !strings.ContainsAny(local, ` <>,;:@"\`) && strings.TrimSpace(local) == local {
		return string(address)
	}
	return `"` + quoteLocalPart.Replace(local) + `"` + string(address[len(local):])
}
