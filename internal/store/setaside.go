package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
)

const setAsideSuffix = ".damaged"

// OpenOrSetAside opens a file that mail can do without, and reads it with load. A
// damaged one is renamed and replaced by an empty one, on which load runs again.
// lost says what the operator is without then.
func OpenOrSetAside(dir string, format Format, lost string, load func(*DB) error) (*DB, error) {
	open := func() (*DB, error) {
		db, err := Open(dir, format)
		if err != nil {
			return nil, err
		}
		if err := load(db); err != nil {
			return nil, errors.Join(err, db.Close())
		}
		return db, nil
	}
	db, err := open()
	damage, isDamaged := errors.AsType[damageError](err)
	if !isDamaged {
		return db, err
	}
	if cannot := os.Rename(damage.path, damage.path+setAsideSuffix); cannot != nil {
		return nil, errors.Join(err, cannot)
	}
	db, err = open()
	if err != nil {
		return nil, err
	}
	db.loss = fmt.Sprintf("%s was damaged (%s), so it was set aside as %s and started afresh: %s",
		damage.path, damage.how, filepath.Base(damage.path)+setAsideSuffix, lost)
	slog.Warn(db.loss)
	return db, nil
}

// removeSetAside deletes the copy that was set aside, since no record in it can be erased.
func (db *DB) removeSetAside() error {
	if err := os.Remove(db.path + setAsideSuffix); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
