// Package spool keeps diverted mail on disk: each message once, byte for byte,
// and one item for each recipient who is still owed it.
//
// A change is on disk when it returns nil, and has left nothing behind when it
// returns an error. A large message takes several transactions; if a crash
// interrupts them, the next Open deletes what was written.
package spool

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/internal/store"
	"postweir/internal/topic"
)

// Spool is the open file.
type Spool struct{ contentStore }

// Open opens or creates the spool in a state directory.
func Open(dir string) (*Spool, error) {
	db, err := store.Open(dir, format)
	if err != nil {
		return nil, err
	}
	s := &Spool{contentStore{DB: db}}
	s.dropUnfinished(unfinishedPrefix)
	return s, nil
}

var errLarge = errors.New("the content must be stored first")

// Add stores a message for those of its recipients who are not owed it already,
// and returns their items. A waiting copy does not count if stale lists it.
func (s *Spool) Add(env email.Envelope, content *io.SectionReader, parking Parking, now time.Time, limit int64, stale func() []Item) ([]Item, error) {
	sum, err := sumOf(env.Sender, content)
	if err != nil {
		return nil, err
	}
	a := addition{recipients: env.Recipients, content: content, limit: limit, stale: stale, common: Item{
		QueueID: env.QueueID, Sender: env.Sender, Domain: env.SendingDomain, Topic: env.Topic,
		Spooled: now, Sum: sum, Size: content.Size(), Parking: parking,
	}}
	if env.MessageID != "" {
		a.common.Replies = topic.Thread(env.MessageID)
	}
	err = s.Write(a.apply)
	if errors.Is(err, errLarge) {
		err = s.addLarge(&a)
	}
	if err != nil {
		return nil, err
	}
	return a.added, nil
}

func (s *Spool) addLarge(a *addition) (err error) {
	a.unfinished, err = s.putLarge(a.content, a.limit)
	if err == nil {
		err = s.Write(a.apply)
	}
	if a.unfinished != 0 { // still so if that failed, or if the same message was stored meanwhile
		s.dropUnfinished(unfinishedKey(a.unfinished))
	}
	return err
}

// addition is the work of one Add.
type addition struct {
	common     Item
	recipients []email.Recipient
	content    *io.SectionReader
	// unfinished is the id of a large content, once putLarge has stored it.
	unfinished uint64
	limit      int64
	stale      func() []Item

	added []Item
}

func (a *addition) apply(tx *bbolt.Tx) error {
	before, it := used(tx), a.common
	if slices.ContainsFunc(a.recipients, func(r email.Recipient) bool { return isOwed(tx, it.Sum, r) }) {
		it.Sum = sumApartFrom(a.stale(), it.Sum)
	}
	err := a.findOrPutContent(tx, &it)
	if err != nil {
		return err
	}
	a.added = nil // a transaction may be run again
	for _, recipient := range a.recipients {
		if isOwed(tx, it.Sum, recipient) {
			continue
		}
		id, err := tx.Bucket(items).NextSequence()
		it.ID, it.Recipient = id, recipient
		if err := errors.Join(err, putItem(tx, &it), tx.Bucket(owed).Put(it.owedKey(), key(it.Content))); err != nil {
			return err
		}
		a.added = append(a.added, it)
	}
	err = account(tx, int64(len(a.added))*itemCost)
	if err == nil && used(tx) > max(a.limit, before) {
		return ErrFull
	}
	return err
}

func (a *addition) findOrPutContent(tx *bbolt.Tx, it *Item) error {
	id, stored := contentOf(tx, it.Sum)
	switch {
	case stored:
		it.Content, it.Size = id, sizeOf(tx, id) // the stored copy's signature may be of another length
		return nil
	case len(a.recipients) == 0:
		return nil
	case a.unfinished != 0:
		it.Content = a.unfinished
		return tx.Bucket(totals).Delete(unfinishedKey(a.unfinished))
	case it.Size > stepSize:
		return errLarge
	}
	id, err := newContent(tx, it.Size)
	it.Content = id
	return errors.Join(err, putStep(tx, id, a.content, 0))
}

func isOwed(tx *bbolt.Tx, sum []byte, r email.Recipient) bool {
	return tx.Bucket(owed).Get((&Item{Sum: sum, Recipient: r}).owedKey()) != nil
}

func contentOf(tx *bbolt.Tx, sum []byte) (id uint64, stored bool) {
	if k, v := tx.Bucket(owed).Cursor().Seek(sum); bytes.HasPrefix(k, sum) {
		return binary.BigEndian.Uint64(v), true
	}
	return 0, false
}

// Remove deletes items, and each message with its last one. Those already gone are skipped.
func (s *Spool) Remove(list []Item) error {
	large := map[uint64]bool{}
	err := s.changeEach(list, func(tx *bbolt.Tx, it Item) error {
		err := errors.Join(tx.Bucket(items).Delete(key(it.ID)), tx.Bucket(owed).Delete(it.owedKey()), account(tx, -itemCost))
		if _, stillOwed := contentOf(tx, it.Sum); stillOwed {
			return err
		}
		if it.Size > stepSize {
			large[it.Content] = true
			return errors.Join(err, markUnfinished(tx, it.Content, it.Size))
		}
		s.noteTouched(tx, it.Size)
		return errors.Join(err, deleteStep(tx, it.Content, it.Size, 0), account(tx, -it.Size))
	})
	for id := range large {
		s.dropUnfinished(unfinishedKey(id))
	}
	return err
}

// Park stores why items wait or, with the zero Parking, that they no longer do.
func (s *Spool) Park(list []Item, parking Parking) error {
	return s.editEach(list, func(stored *Item, _ Item) { stored.Parking = parking })
}

// SetLater stores the Later of each item.
func (s *Spool) SetLater(list []Item) error {
	return s.editEach(list, func(stored *Item, given Item) { stored.Later = given.Later })
}

// editEach starts from the stored items, since the caller's copies may be out of date.
func (s *Spool) editEach(list []Item, edit func(stored *Item, given Item)) error {
	return s.changeEach(list, func(tx *bbolt.Tx, given Item) error {
		stored := Item{ID: given.ID}
		if err := json.Unmarshal(tx.Bucket(items).Get(key(given.ID)), &stored); err != nil {
			return err
		}
		edit(&stored, given)
		return putItem(tx, &stored)
	})
}

func (s *Spool) changeEach(list []Item, change func(*bbolt.Tx, Item) error) error {
	if len(list) == 0 {
		return nil
	}
	return s.Write(func(tx *bbolt.Tx) error {
		for _, it := range list {
			if tx.Bucket(items).Get(key(it.ID)) == nil {
				continue
			}
			if err := change(tx, it); err != nil {
				return err
			}
		}
		return nil
	})
}

// Each visits every item, oldest first.
func (s *Spool) Each(visit func(Item)) error {
	return s.Read(func(tx *bbolt.Tx) error {
		return tx.Bucket(items).ForEach(func(k, record []byte) error {
			it := Item{ID: binary.BigEndian.Uint64(k)}
			if err := json.Unmarshal(record, &it); err != nil {
				return fmt.Errorf("item %d of %s is damaged (%w): restore the file from a backup", it.ID, s.Name(), err)
			}
			visit(it)
			return nil
		})
	})
}

// Used is how much of the size limit is taken, or 0 if the file cannot be read.
func (s *Spool) Used() (total int64) {
	_ = s.Read(func(tx *bbolt.Tx) error { total = used(tx); return nil }) // the next write reports the failure
	return total
}
