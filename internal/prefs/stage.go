package prefs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
)

// stagePerson stores one person's rows in the import bucket, as an entry with the
// change time of the record that they were applied to. Its value is these lines: the
// new record, the address, and each edit.
func stagePerson(tx *bbolt.Tx, rows []row) error {
	entry := getEntry(tx, rows[0].key)
	record, err := recordOf(entry)
	if err != nil {
		return err
	}
	before, edits := record.Preferences, []byte("\n"+rows[0].address)
	var distinct []row
	for _, r := range rows {
		if slices.ContainsFunc(distinct, func(earlier row) bool { return earlier.edit == r.edit }) {
			continue
		}
		if i := slices.IndexFunc(distinct, r.contradicts); i >= 0 {
			return fmt.Errorf("line %d contradicts line %d about %s, %s: keep one", r.line, distinct[i].line, r.address, r.edit.Scope)
		}
		record, err = record.with(r.edit.Edit)
		if err != nil || len(distinct) == MaxPreferences*len(Fields) {
			return fmt.Errorf("line %d: %w", r.line, ErrTooMany)
		}
		distinct, edits = append(distinct, r), append(append(edits, '\n'), r.edit.encoded...)
	}
	if slices.Equal(before, record.Preferences) {
		return nil // a nightly import mostly repeats itself
	}
	value, err := valueOf(rows[0].address, record.Preferences)
	if err != nil {
		return err
	}
	return tx.Bucket(importBucket).Put([]byte(entry.Key), Entry{Changed: entry.Changed, Value: append(value, edits...)}.encode())
}

// contradicts reports whether the order of two rows would matter.
func (r row) contradicts(other row) bool {
	a, b := r.edit, other.edit
	return a.Scope == b.Scope && a.applyTo(b.applyTo(Preference{})) != b.applyTo(a.applyTo(Preference{}))
}

// applyPerson stores the record that is ready. If the person has changed theirs
// since it was staged, the edits are made anew, so that the change is kept.
func applyPerson(tx *bbolt.Tx, replica *Replica, staged Entry) error {
	lines := bytes.Split(staged.Value, []byte("\n"))
	if current := getEntry(tx, staged.Key); current.Changed.Equal(staged.Changed) {
		return replica.putLocal(tx, current, lines[0])
	}
	person, edits := email.Address(lines[1]), make([]Edit, len(lines[2:]))
	for i, line := range lines[2:] {
		if err := json.Unmarshal(line, &edits[i]); err != nil {
			return replica.db.Damaged(err)
		}
	}
	_, _, err := replica.rewrite(tx, person, func(_ *bbolt.Tx, r Record) (Record, error) { return r.with(edits...) })
	if errors.Is(err, ErrTooMany) {
		replica.log.Warn("imported preferences were left out", "to", person, "error", err)
		return nil
	}
	return err
}
