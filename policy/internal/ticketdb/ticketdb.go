// Package ticketdb keeps tickets.db in step with the tickets, the lanes, the pacer's
// pause, and the sources' stops and counts, which all live in memory.
//
// A write that fails raises an alert and is tried again each second. A file that
// is damaged is refused, and left as it is.
package ticketdb

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/alert"
	"postweir/internal/store"
	"postweir/internal/wake"
)

// FileName is the file's name in the state directory.
const FileName = "tickets.db"

// BucketName names one of the file's buckets.
type BucketName string

// The buckets.
const (
	Tickets BucketName = "tickets"
	Lanes   BucketName = "providers"
	Pacer   BucketName = "pacer"
	Stops   BucketName = "stops"
	Traffic BucketName = "traffic"
)

var format = store.Format{File: FileName, Steps: []func(*bbolt.Tx) error{
	store.Buckets([]byte(Tickets), []byte(Lanes), []byte(Pacer)),
	// Format 2 adds lanes, whose keys format 1 would take for domains. What format 1
	// stored for a provider now holds for its whole way out, so nothing is rewritten.
	store.Buckets([]byte(Stops), []byte(Traffic)),
}}

// saveDelay gathers the changes that nothing waits for into one write.
const saveDelay = 50 * time.Millisecond

// File is safe for concurrent use.
type File struct {
	*store.DB
	alerts  *alert.Board
	unsaved wake.Pending[entry]
	// saving keeps an older value from being written over a newer one.
	saving sync.Mutex
}

// Bucket is one owner's part of the file.
type Bucket struct {
	file *File
	name BucketName
	// current returns a key's value as JSON, or nil if it is to be deleted.
	current func(key string) []byte
}

type entry struct {
	bucket *Bucket
	key    string
}

// Open creates the file if there is none.
func Open(stateDir string, alerts *alert.Board) (*File, error) {
	db, err := store.Open(stateDir, format)
	if err != nil {
		return nil, err
	}
	return &File{DB: db, alerts: alerts, unsaved: wake.Pending[entry]{Added: wake.New()}}, nil
}

// Load reads a bucket. From then on, current is asked for the value of each key that has changed.
func Load[V any](f *File, name BucketName, use func(key string, value V), current func(key string) (V, bool)) (*Bucket, error) {
	bucket := &Bucket{file: f, name: name, current: func(key string) []byte {
		value, exists := current(key)
		if !exists {
			return nil
		}
		data, _ := json.Marshal(value) // only plain fields, and times from the clock or a header
		return data
	}}
	return bucket, f.Read(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(name)).ForEach(func(key, data []byte) error {
			var value V
			if err := json.Unmarshal(data, &value); err != nil {
				return fmt.Errorf("%s is damaged at %q (%w) and was left as it is: restore it from a backup", tx.DB().Path(), key, err)
			}
			use(string(key), value)
			return nil
		})
	})
}

// Changed has a key saved soon. It never waits for the disk.
func (b *Bucket) Changed(key string) { b.file.unsaved.Add(entry{b, key}) }

// Add writes a new key at once, and shares the fsync with other callers. The
// caller sees to it that the value does not change meanwhile.
func (b *Bucket) Add(key string) error { return b.file.write([]entry{{b, key}}) }

// Save returns once every change made before the call is on disk.
func (f *File) Save() error {
	f.saving.Lock()
	defer f.saving.Unlock()
	taken := f.unsaved.Take()
	if len(taken) == 0 {
		return nil
	}
	// bbolt is quickest with its keys in order.
	err := f.write(slices.SortedFunc(maps.Keys(taken), func(a, b entry) int { return cmp.Compare(a.key, b.key) }))
	if err != nil {
		for e := range taken {
			f.unsaved.Add(e)
		}
	}
	return err
}

func (f *File) write(entries []entry) error {
	values := make([][]byte, len(entries))
	for i, e := range entries {
		values[i] = e.bucket.current(e.key)
	}
	err := f.Write(func(tx *bbolt.Tx) error {
		for i, e := range entries {
			if err := putOrDelete(tx.Bucket([]byte(e.bucket.name)), []byte(e.key), values[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		f.alerts.Raise(alert.StoreFailing, FileName,
			fmt.Sprintf("cannot write %s, so held mail stays and mail over a limit is refused: %v", FileName, err))
		return fmt.Errorf("cannot write %s: %w", FileName, err)
	}
	f.alerts.Clear(alert.StoreFailing, FileName, FileName+" can be written again")
	return nil
}

func putOrDelete(bucket *bbolt.Bucket, key, value []byte) error {
	if value == nil {
		return bucket.Delete(key)
	}
	return bucket.Put(key, value)
}

// Run saves the changes until ctx ends.
func (f *File) Run(ctx context.Context) {
	for wake.Wait(ctx, f.unsaved.Added, time.Second) {
		if f.Save() != nil {
			wake.Sleep(ctx, time.Second)
		}
		wake.Sleep(ctx, saveDelay)
	}
}
