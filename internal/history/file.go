package history

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/store"
	"postweir/internal/wake"
)

// spareDisk is the free space below which the history stops growing, and
// leaves the rest to the spool and to Postfix's queue.
const spareDisk = config.Size(100 << 20)

// File is the history on disk.
type File struct {
	config  config.Live
	db      *store.DB
	waiting *store.Buffer[[]byte]
}

// Open opens or creates the file in the state directory.
func Open(cfg config.Live, log *slog.Logger) (*File, error) {
	db, err := store.OpenOrSetAside(cfg().StateDir, format, "explain and suggest know nothing of earlier mail", checkLastGroup)
	if err != nil {
		return nil, err
	}
	f := &File{config: cfg, db: db}
	f.waiting = store.NewBuffer("the history", log, f.write)
	return f, nil
}

// checkLastGroup finds the damage that would fail every write from now on.
func checkLastGroup(db *store.DB) error {
	return db.Read(func(tx *bbolt.Tx) error {
		t := tableOf(tx)
		_, end := t.groups()
		if _, err := indexOf(t.blocksOf(max(end, 1) - 1)); err != nil {
			return db.Damaged(err)
		}
		return nil
	})
}

// Remove deletes the file, for a site that no longer keeps one.
func Remove(stateDir string) error {
	path := filepath.Join(stateDir, format.File)
	return errors.Join(os.RemoveAll(path), os.RemoveAll(path+".damaged"))
}

// Take adds an event. It is written within seconds.
func (f *File) Take(m event.Mail) {
	maskSubject(&m)
	f.waiting.Add(encode(&m))
}

// Run writes new events and deletes old ones until ctx ends.
func (f *File) Run(ctx context.Context) {
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { f.waiting.Run(ctx) })
	for wake.Sleep(ctx, 10*time.Minute) {
		_ = f.write(nil) // for a site with no new mail; the next real write logs a failure
	}
}

// Flush writes the events that wait.
func (f *File) Flush() { f.waiting.Flush() }

// Close writes the events that wait, too.
func (f *File) Close() error {
	f.Flush()
	return f.db.Close()
}

// Stores lists the file, for backups.
func (f *File) Stores() []*store.DB { return []*store.DB{f.db} }

func (f *File) oldestKept() time.Time { return time.Now().Add(-f.config().History.Keep) }

func (f *File) write(records [][]byte) error {
	most := f.config().History.Size / 10 * 9 // the rest is for bbolt's free pages
	diskIsLow := freeSpace(f.config().StateDir) < spareDisk
	return f.db.Write(func(tx *bbolt.Tx) error {
		t := tableOf(tx)
		if diskIsLow {
			most = min(most, max(t.size(), 1<<20))
		}
		if len(records) > 0 {
			if err := t.append(records); err != nil {
				return f.db.Damaged(err)
			}
		}
		return t.prune(f.oldestKept(), most)
	})
}

func freeSpace(dir string) config.Size {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil {
		return spareDisk // unknown, so history.size alone is the bound
	}
	return config.Size(disk.Bavail) * config.Size(disk.Bsize)
}

// groups first writes the events that wait, so that a search finds them.
func (f *File) groups() (first, end uint64, err error) {
	f.Flush()
	err = f.db.Read(func(tx *bbolt.Tx) error {
		first, end = tableOf(tx).groups()
		return nil
	})
	return first, end, err
}

// readGroup gives each group a transaction of its own, so that a long search
// keeps no freed page from being used again, and little of the file in memory.
func (f *File) readGroup(group uint64, read func(table) error) error {
	return f.db.Read(func(tx *bbolt.Tx) error {
		if group%8 == 0 {
			defer store.Unmap(tx)
		}
		if err := read(tableOf(tx)); err != nil {
			return f.db.Damaged(err)
		}
		return nil
	})
}

// Find implements Store.
func (f *File) Find(q Query) ([]event.Mail, error) {
	s := newSearch(q, f.oldestKept())
	first, end, err := f.groups()
	for group := end; group > first && err == nil && !s.done(); group-- {
		err = f.readGroup(group-1, func(t table) error { return s.look(t, group-1) })
	}
	return s.result(), err
}

// Scan implements Store.
func (f *File) Scan(ctx context.Context, since time.Time, visit func(*event.Mail)) error {
	since = later(since, f.oldestKept())
	first, end, err := f.groups()
	for group := first; group < end && err == nil; group++ {
		var blocks [][]byte
		err = errors.Join(ctx.Err(), f.readGroup(group, func(t table) error {
			if x := t.index(group); x != nil && x.newest().Before(since) {
				return nil
			}
			for _, stored := range t.blocksOf(group) {
				if stored != nil {
					blocks = append(blocks, bytes.Clone(stored))
				}
			}
			return nil
		}))
		for _, stored := range blocks {
			err = errors.Join(err, eachEvent(stored, func(m *event.Mail) {
				if !m.Time.Before(since) {
					visit(m)
				}
			}))
		}
	}
	return err
}

// Forget implements Store. It reads every event, since the index knows a sender
// only as they were spelt.
func (f *File) Forget(ctx context.Context, person email.Address) error {
	fold := f.config().Person
	change := func(m *event.Mail) bool { return erase(m, person, fold) }
	first, end, err := f.groups()
	for group := first; group < end && err == nil; group++ {
		err = errors.Join(ctx.Err(), f.db.Write(func(tx *bbolt.Tx) error { return tableOf(tx).edit(group, change) }))
	}
	return err
}
