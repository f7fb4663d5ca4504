package prefs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/internal/wake"
)

// Replica is this host's copy of the entries, and the list of those that the other
// hosts have yet to get.
type Replica struct {
	database
	// changed is Options.Changed.
	changed  func(email.Address)
	unshared wake.Signal
}

func (r *Replica) read(person email.Address) (record Record, err error) {
	err = r.db.Read(func(tx *bbolt.Tx) error {
		record, err = recordOf(getEntry(tx, personKey(person)))
		return err
	})
	record.Address = person
	return record, err
}

// rewriter works out a person's new record from the old one. It may write other entries in the same transaction.
type rewriter func(*bbolt.Tx, Record) (Record, error)

func (r *Replica) rewrite(tx *bbolt.Tx, person email.Address, rewrite rewriter) (_ Record, altered bool, _ error) {
	entry := getEntry(tx, personKey(person))
	old, err := recordOf(entry)
	if err != nil {
		return old, false, err
	}
	record, err := rewrite(tx, old)
	if err != nil || slices.Equal(record.Preferences, old.Preferences) {
		return record, false, err
	}
	value, err := valueOf(person, record.Preferences)
	if err != nil {
		return record, false, err
	}
	return record, true, r.putLocal(tx, entry, value)
}

// putLocal stores a change made on this host, or with no value a deletion.
func (r *Replica) putLocal(tx *bbolt.Tx, old Entry, value []byte) (err error) {
	e, isPerson := old.next(value), strings.HasPrefix(old.Key, personKind)
	if r.config().Redis.URL != "" {
		if isPerson && len(value) > 0 {
			e.Value, err = withDates(e, old)
			if err != nil {
				return err
			}
		}
		return r.putUnshared(tx, e)
	}
	if len(value) == 0 && isPersonal(e.Key) {
		return tx.Bucket(entriesBucket).Delete([]byte(e.Key)) // there is nobody to tell
	}
	return putEntry(tx, e)
}

// forgetClick deletes the record of a person's last one-click, if there is one.
func (r *Replica) forgetClick(tx *bbolt.Tx, person email.Address) error {
	if click := getEntry(tx, clickKey(person)); len(click.Value) > 0 {
		return r.putLocal(tx, click, nil)
	}
	return nil
}

func (r *Replica) putUnshared(tx *bbolt.Tx, e Entry) error {
	tx.OnCommit(r.unshared.Send)
	return errors.Join(putEntry(tx, e), tx.Bucket(unsharedBucket).Put([]byte(e.Key), []byte{1}))
}

// putShared stores another host's entry over ours. If that would lose a choice made
// here, the two are merged, and the result is shared as a new change.
func (r *Replica) putShared(tx *bbolt.Tx, e, old Entry) error {
	if strings.HasPrefix(e.Key, personKind) && len(old.Value) > 0 {
		both, err := mergeChoices(e, old)
		if err != nil {
			return err
		} else if both != nil {
			return r.putUnshared(tx, e.next(both))
		}
	}
	return errors.Join(putEntry(tx, e), tx.Bucket(unsharedBucket).Delete([]byte(e.Key)))
}

// Outgoing gets a value whenever Unshared may have more to give.
func (r *Replica) Outgoing() <-chan struct{} { return r.unshared }

// Unshared returns at most n local changes that MarkShared has not confirmed.
// They are kept, across restarts, only while redis.url is set.
func (r *Replica) Unshared(n int) (entries []Entry, err error) {
	err = r.db.Read(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(unsharedBucket).Cursor()
		for key, _ := cursor.First(); key != nil && len(entries) < n; key, _ = cursor.Next() {
			entries = append(entries, decodeEntry(string(key), bytes.Clone(tx.Bucket(entriesBucket).Get(key))))
		}
		return nil
	})
	return entries, err
}

// MarkShared confirms that entries went out. One that has changed again stays unshared.
func (r *Replica) MarkShared(entries []Entry) error {
	return r.db.Write(func(tx *bbolt.Tx) error {
		for _, e := range entries {
			if !getEntry(tx, e.Key).Supersedes(e) {
				if err := tx.Bucket(unsharedBucket).Delete([]byte(e.Key)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Entries returns at most n entries whose keys follow after, deletions included.
func (r *Replica) Entries(after string, n int) (entries []Entry, err error) {
	err = r.db.Read(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(entriesBucket).Cursor()
		for key, stored := cursor.Seek([]byte(after + "\x00")); key != nil && len(entries) < n; key, stored = cursor.Next() {
			entries = append(entries, decodeEntry(string(key), bytes.Clone(stored)))
		}
		return nil
	})
	return entries, err
}

// Merge takes those of another host's entries that supersede ours, in any order
// and any number of times. It sends no webhook: the host that made the change
// did. Give it a few thousand at a time.
func (r *Replica) Merge(entries []Entry) error {
	var people []email.Address
	err := r.db.Write(func(tx *bbolt.Tx) error {
		people = people[:0]
		for _, e := range entries {
			old := getEntry(tx, e.Key)
			if !e.Supersedes(old) {
				continue
			}
			person, err := personOf(e, old)
			if err != nil {
				r.log.Warn("a shared preference was ignored", "key", e.Key, "error", err)
				continue
			}
			if person != "" {
				people = append(people, person)
			}
			if err := r.putShared(tx, e, old); err != nil {
				return err
			}
		}
		return nil
	})
	const many = 100
	if len(people) > many {
		people = []email.Address{""}
	}
	for _, person := range people {
		r.changed(person)
	}
	return err
}

// personOf checks an incoming entry and names the person that it affects, if any.
func personOf(e, old Entry) (email.Address, error) {
	if e.Key == "" || len(e.Key) > bbolt.MaxKeySize || len(e.Value) > 0 && !json.Valid(e.Value) {
		return "", errors.New("it is not an entry")
	}
	if !strings.HasPrefix(e.Key, personKind) {
		return "", nil
	}
	if len(e.Value) == 0 {
		record, _ := recordOf(old) // a damaged one can still be deleted
		return record.Address, nil
	}
	record, err := recordOf(e)
	return record.Address, err
}

func (r *Replica) sweepDeletions(ctx context.Context, now time.Time) error {
	return r.db.Sweep(ctx, entriesBucket, func(tx *bbolt.Tx, key, stored []byte) bool {
		return len(stored) == stampSize && isPersonal(string(key)) &&
			now.Sub(decodeEntry("", stored).Changed) > deletionLife && tx.Bucket(unsharedBucket).Get(key) == nil
	})
}
