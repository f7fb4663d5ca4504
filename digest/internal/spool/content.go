package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"postweir/internal/store"
)

const (
	// chunkSize keeps bbolt from rewriting a whole large message with its neighbours.
	chunkSize = 60 << 10
	// stepSize is the most of a message that one transaction handles, since bbolt
	// keeps all of a transaction in memory, and other writers wait for it.
	stepSize = 32 * chunkSize
)

// contentStore reads and writes the messages' bytes, a few megabytes at a time.
type contentStore struct {
	*store.DB
	// large lets one large message be written at a time, which bounds the memory for them all.
	large sync.Mutex
	// touched counts the bytes that were read or deleted since the file was last unmapped.
	touched atomic.Int64
}

// unfinishedPrefix begins the key, in totals, of a large content that is being written
// or deleted, and so belongs to no item. The value is its size.
var unfinishedPrefix = []byte("unfinished ")

func unfinishedKey(content uint64) []byte {
	return binary.BigEndian.AppendUint64(bytes.Clone(unfinishedPrefix), content)
}

func markUnfinished(tx *bbolt.Tx, content uint64, size int64) error {
	return tx.Bucket(totals).Put(unfinishedKey(content), key(uint64(size)))
}

func chunkKey(content uint64, offset int64) []byte {
	return binary.BigEndian.AppendUint32(key(content), uint32(offset/chunkSize))
}

func sizeOf(tx *bbolt.Tx, content uint64) (size int64) {
	chunks, prefix := tx.Bucket(contents).Cursor(), key(content)
	for k, chunk := chunks.Seek(prefix); bytes.HasPrefix(k, prefix); k, chunk = chunks.Next() {
		size += int64(len(chunk))
	}
	return size
}

// newContent gives out an id, and counts the size towards the limit.
func newContent(tx *bbolt.Tx, size int64) (uint64, error) {
	id, err := tx.Bucket(contents).NextSequence()
	return id, errors.Join(err, account(tx, size))
}

// putStep stores the next stepSize bytes from an offset on.
func putStep(tx *bbolt.Tx, id uint64, content *io.SectionReader, start int64) error {
	for offset := start; offset < min(start+stepSize, content.Size()); offset += chunkSize {
		chunk := make([]byte, min(chunkSize, content.Size()-offset))
		if _, err := content.ReadAt(chunk, offset); err != nil {
			return err
		}
		if err := tx.Bucket(contents).Put(chunkKey(id, offset), chunk); err != nil {
			return err
		}
	}
	return nil
}

// putLarge stores a content step by step, and leaves it marked as unfinished.
func (s *contentStore) putLarge(content *io.SectionReader, limit int64) (id uint64, err error) {
	s.large.Lock()
	defer s.large.Unlock()
	err = s.Write(func(tx *bbolt.Tx) (err error) {
		if used(tx)+content.Size() > limit {
			return ErrFull
		}
		id, err = newContent(tx, content.Size())
		return errors.Join(err, markUnfinished(tx, id, content.Size()))
	})
	if err != nil {
		return 0, err
	}
	for offset := int64(0); offset < content.Size() && err == nil; offset += stepSize {
		err = s.Write(func(tx *bbolt.Tx) error { return putStep(tx, id, content, offset) })
	}
	return id, err
}

// dropUnfinished deletes, step by step, the unfinished contents whose key has a prefix.
// If that fails they only take up room, and the next Open tries again.
func (s *contentStore) dropUnfinished(prefix []byte) {
	marks := map[uint64]int64{}
	_ = s.Read(func(tx *bbolt.Tx) error {
		cursor := tx.Bucket(totals).Cursor()
		for k, size := cursor.Seek(prefix); bytes.HasPrefix(k, prefix); k, size = cursor.Next() {
			marks[binary.BigEndian.Uint64(k[len(unfinishedPrefix):])] = int64(binary.BigEndian.Uint64(size))
		}
		return nil
	})
	for id, size := range marks {
		for offset := int64(0); offset < size; offset += stepSize {
			err := s.Write(func(tx *bbolt.Tx) error {
				store.Unmap(tx)
				err := deleteStep(tx, id, size, offset)
				if offset+stepSize < size {
					return err
				}
				return errors.Join(err, account(tx, -size), tx.Bucket(totals).Delete(unfinishedKey(id)))
			})
			if err != nil {
				return
			}
		}
	}
}

func deleteStep(tx *bbolt.Tx, id uint64, size, start int64) error {
	for offset := start; offset < min(start+stepSize, size); offset += chunkSize {
		if err := tx.Bucket(contents).Delete(chunkKey(id, offset)); err != nil {
			return err
		}
	}
	return nil
}

// noteTouched keeps the pages of a large message, or of a storm of small ones, from adding up in our memory.
func (s *contentStore) noteTouched(tx *bbolt.Tx, size int64) {
	if s.touched.Add(size) > stepSize {
		s.touched.Store(0)
		store.Unmap(tx)
	}
}

// Load returns an item's message.
func (s *contentStore) Load(it *Item) ([]byte, error) { return s.LoadStart(it, it.Size) }

// LoadStart returns at most so many bytes of an item's message.
func (s *contentStore) LoadStart(it *Item, size int64) ([]byte, error) {
	start := make([]byte, min(size, it.Size))
	n, err := contentReader{s, *it}.ReadAt(start, 0)
	return start[:n], err
}

// Stream returns the first megabytes of an item's message, which hold its header, and a reader for the rest.
func (s *contentStore) Stream(it *Item) (start []byte, rest *io.SectionReader, err error) {
	start, err = s.LoadStart(it, 3*stepSize)
	return start, io.NewSectionReader(contentReader{s, *it}, int64(len(start)), it.Size-int64(len(start))), err
}

// contentReader reads within one item's message. It keeps no transaction open, since that would stall writers.
type contentReader struct {
	from *contentStore
	item Item
}

func (r contentReader) ReadAt(p []byte, start int64) (n int, err error) {
	err = r.from.Read(func(tx *bbolt.Tx) error {
		for n < len(p) {
			offset := start + int64(n)
			chunk := tx.Bucket(contents).Get(chunkKey(r.item.Content, offset))
			if int64(len(chunk)) <= offset%chunkSize {
				return fmt.Errorf("message %s is missing from %s", r.item.QueueID, r.from.Name())
			}
			n += copy(p[n:], chunk[offset%chunkSize:])
			r.from.noteTouched(tx, int64(len(chunk)))
		}
		return nil
	})
	return n, err
}
