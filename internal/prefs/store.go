// Package prefs holds what each recipient has asked for, the keys behind their
// links, and the types of mail that they get.
//
// A change is on disk when its call returns nil, and has changed nothing when it
// returns an error. If the file cannot be read, mail follows the site's settings
// and the log says so. The types that a person gets are written a few seconds
// late, so a crash can lose the newest.
package prefs

import (
	"context"
	"errors"
	"sync"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/store"
	"postweir/internal/wake"
)

// Options are what a Store needs.
type Options struct {
	Config config.Live
	Log    *event.Log
	// Changed, if set, hears of each person whose preferences changed, and gets
	// "" when many did.
	Changed func(email.Address)
}

// Store reads and changes one person's preferences. Each other job has a type of its own.
type Store struct {
	Links    *Links
	Types    *Types
	Transfer *Transfer
	Replica  *Replica

	database
	notices *notices
	reading store.Failure
}

// Open opens the files in the state directory, and completes an import that a
// crash cut short.
func Open(o Options) (*Store, error) {
	db, err := store.Open(o.Config().StateDir, format)
	if err != nil {
		return nil, err
	}
	s := &Store{database: database{config: o.Config, log: o.Log.Logger, db: db}}
	s.Types, err = openTypes(s.config, s.log)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s.Replica = &Replica{database: s.database, changed: func(email.Address) {}, unshared: wake.New()}
	s.notices = &notices{database: s.database, queued: wake.New()}
	s.Links = &Links{database: s.database, replica: s.Replica}
	s.Transfer = &Transfer{database: s.database, replica: s.Replica, notices: s.notices}
	s.Transfer.resumeImport()
	if o.Changed != nil { // only now: its listener may not be open yet
		s.Replica.changed = o.Changed
	}
	return s, nil
}

// Run writes the types, delivers the webhook and removes old records, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	wait := store.SweepDaily(ctx, s.log, func(ctx context.Context, now time.Time) error {
		return errors.Join(s.Types.sweep(ctx, now), s.Replica.sweepDeletions(ctx, now))
	})
	defer wait()
	var workers sync.WaitGroup
	workers.Go(func() { s.Types.unsaved.Run(ctx) })
	workers.Go(func() { s.notices.deliver(ctx) })
	for wake.Sleep(ctx, time.Minute) {
		s.Transfer.resumeImport()
	}
	workers.Wait()
}

// Close writes what is pending and closes the files.
func (s *Store) Close() error {
	s.Types.unsaved.Flush()
	return errors.Join(s.Types.db.Close(), s.db.Close())
}

// Stores lists the open files, for a backup.
func (s *Store) Stores() []*store.DB { return []*store.DB{s.db, s.Types.db} }
