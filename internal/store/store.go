// Package store opens the bbolt files in the state directory. Each has one
// owner and carries a format version.
//
// A file of a newer format, a damaged one, or one that another process holds is
// refused untouched, with a message that says what to do. Only OpenOrSetAside
// replaces a damaged file. What opening has cost goes to slog's default logger.
//
// A write is on disk when it returns nil. After an error it has changed nothing
// or, if only the last fsync failed, perhaps everything.
package store

import (
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
)

// DB is an open file.
type DB struct {
	bolt *bbolt.DB
	// path is kept here because bbolt clears its own, unguarded, on closing.
	path    string
	loss    string
	readers atomic.Int32
	// unmapped is when Unmap last ran. Only a write transaction uses it.
	unmapped time.Time

	mu      sync.Mutex
	waiting []*write
	writing bool
}

// Name is the file's name in the state directory.
func (db *DB) Name() string { return filepath.Base(db.path) }

// Loss tells the operator what opening the file has cost, or is "".
func (db *DB) Loss() string { return db.loss }

// Damaged is the error for a record that its owner cannot make sense of.
func (db *DB) Damaged(cause error) error { return damaged(db.path, cause.Error()) }

// Read runs a read transaction. Bytes that it returns die with it, and while it
// lasts no freed page is used again: keep it short.
func (db *DB) Read(read func(*bbolt.Tx) error) error {
	db.readers.Add(1)
	defer db.readers.Add(-1)
	return guarded(db.path, func() error { return db.bolt.View(read) })
}

type write struct {
	change func(*bbolt.Tx) error
	done   chan error
}

// Write makes a change and returns once it is on disk. Writes that arrive
// during a commit share the next one, with no timer, so one writer is as fast as
// bbolt's Update and many share an fsync. If one of them fails the others are
// run again: change must have no effect outside the transaction that a second
// run would not overwrite.
func (db *DB) Write(change func(*bbolt.Tx) error) error {
	w := &write{change: change, done: make(chan error, 1)}
	db.mu.Lock()
	db.waiting = append(db.waiting, w)
	if !db.writing {
		db.writing = true
		go db.commitWaiting()
	}
	db.mu.Unlock()
	return <-w.done
}

func (db *DB) commitWaiting() {
	for {
		db.mu.Lock()
		group := db.waiting
		db.waiting, db.writing = nil, len(group) > 0
		db.mu.Unlock()
		if len(group) == 0 {
			return
		}
		db.commit(group)
	}
}

func (db *DB) commit(group []*write) {
	for len(group) > 0 {
		running := 0
		err := guarded(db.path, func() error {
			running = len(group) // if no transaction begins, it is nobody's fault
			return db.bolt.Update(func(tx *bbolt.Tx) error {
				db.unmapIfDue(tx)
				for running = 0; running < len(group); running++ {
					if err := group[running].change(tx); err != nil {
						return err
					}
				}
				return nil
			})
		})
		if running == len(group) {
			for _, w := range group {
				w.done <- err
			}
			return
		}
		group[running].done <- err
		group = slices.Delete(group, running, running+1)
	}
}

func (db *DB) unmapIfDue(tx *bbolt.Tx) {
	if time.Since(db.unmapped) > 250*time.Millisecond {
		Unmap(tx)
		db.unmapped = time.Now()
	}
}

// Close waits for the transactions under way.
func (db *DB) Close() error { return db.bolt.Close() }
