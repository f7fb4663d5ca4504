package prefs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"go.etcd.io/bbolt"

	"postweir/internal/store"
)

// acceptedKey, once it is in the import bucket, commits the import. It sorts
// after the people there, and holds the number of rows.
var acceptedKey = []byte("~accepted")

// Transfer imports and exports files of preferences.
type Transfer struct {
	database
	replica *Replica
	notices *notices
	// importing lets one import run at a time.
	importing sync.Mutex
}

// Imported sums up an import.
type Imported struct {
	Rows   int `json:"rows"`
	People int `json:"people"`
	// Ignored names the columns that are not ours.
	Ignored []string `json:"ignored_columns,omitempty"`
}

// Import applies a file of CSV or JSON Lines, all or nothing.
//
// One transaction for a million rows would take a gigabyte and stall every
// other change. So the rows are staged in batches, one small write accepts them
// all, and from then on they are applied, after a crash too.
func (t *Transfer) Import(ctx context.Context, file io.Reader) (Imported, error) {
	read, err := readRows(file, t.config().Person)
	if err != nil {
		return Imported{}, fmt.Errorf("%w. Nothing was imported", err)
	}
	rows := read.rows
	t.importing.Lock()
	defer t.importing.Unlock()
	if err := t.settleImport(); err != nil {
		return Imported{}, fmt.Errorf("an earlier import is not complete yet: %w. Nothing was imported", err)
	}
	people, err := t.stage(ctx, rows)
	if err == nil {
		err = t.db.Write(func(tx *bbolt.Tx) error {
			return tx.Bucket(importBucket).Put(acceptedKey, []byte(strconv.Itoa(len(rows))))
		})
	}
	if err != nil {
		return Imported{}, errors.Join(fmt.Errorf("%w. Nothing was imported", err), t.settleImport())
	}
	imported := Imported{Rows: len(rows), People: people, Ignored: read.ignored}
	if err := t.settleImport(); err != nil {
		return imported, fmt.Errorf("the import is accepted, and the daemon completes it once it can write: %w", err)
	}
	return imported, nil
}

// stage writes the rows to the import bucket, a batch of people at a time.
func (t *Transfer) stage(ctx context.Context, rows []row) (people int, err error) {
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.key, b.key), a.line-b.line) })
	for len(rows) > 0 && err == nil {
		var batch [][]row
		for len(rows) > 0 && len(batch) < store.BatchSize {
			n := 1
			for n < len(rows) && rows[n].key == rows[0].key {
				n++
			}
			batch, rows = append(batch, rows[:n]), rows[n:]
		}
		people += len(batch)
		err = t.db.Write(func(tx *bbolt.Tx) error {
			tx.Bucket(importBucket).FillPercent = 1 // the keys come in order
			for _, theirs := range batch {
				if err := stagePerson(tx, theirs); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return people, err
}

// resumeImport settles what a crash or a full disk left behind.
func (t *Transfer) resumeImport() {
	if t.importing.TryLock() {
		defer t.importing.Unlock()
		if err := t.settleImport(); err != nil {
			t.log.Error("an import of preferences is not complete, and will be tried again", "error", err)
		}
	}
}

// settleImport applies what is staged if it was accepted, and otherwise drops it.
func (t *Transfer) settleImport() error {
	var staged, accepted bool
	err := t.db.Read(func(tx *bbolt.Tx) error {
		first, _ := tx.Bucket(importBucket).Cursor().First()
		staged, accepted = first != nil, tx.Bucket(importBucket).Get(acceptedKey) != nil
		return nil
	})
	if err != nil || !staged {
		return err
	}
	if !accepted {
		return t.db.Write(func(tx *bbolt.Tx) error {
			return errors.Join(tx.DeleteBucket(importBucket), store.Buckets(importBucket)(tx))
		})
	}
	defer t.replica.changed("")
	for done := false; !done && err == nil; {
		err = t.db.Write(func(tx *bbolt.Tx) (err error) {
			done, err = t.applyStaged(tx)
			return err
		})
	}
	return err
}

// applyStaged moves one batch into the preferences.
func (t *Transfer) applyStaged(tx *bbolt.Tx) (done bool, err error) {
	tx.Bucket(entriesBucket).FillPercent = 0.9
	var applied [][]byte
	cursor := tx.Bucket(importBucket).Cursor()
	for key, value := cursor.First(); key != nil && len(applied) < store.BatchSize && err == nil; key, value = cursor.Next() {
		applied = append(applied, key)
		done = bytes.Equal(key, acceptedKey)
		if done {
			rows, _ := strconv.Atoi(string(value)) // Import wrote it
			tx.OnCommit(func() { t.log.Info("preferences imported", "rows", rows) })
			err = t.notices.add(tx, notice{Event: "imported", Source: fromImport, Rows: rows})
			continue
		}
		err = applyPerson(tx, t.replica, decodeEntry(string(key), value))
	}
	return done || applied == nil, errors.Join(err, store.DeleteKeys(tx.Bucket(importBucket), applied))
}

// writeBetweenImports makes a change while no import is under way.
func (t *Transfer) writeBetweenImports(change func(*bbolt.Tx) error) error {
	t.importing.Lock()
	defer t.importing.Unlock()
	return t.db.Write(change)
}
