package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrLocked means that another process, usually the daemon, has the file open.
var ErrLocked = errors.New("another postweir process is using it")

var (
	metaBucket = []byte("meta")
	versionKey = []byte("format")
)

const (
	// lockWait covers a killed daemon's last moments; bbolt would wait for ever.
	lockWait = 2 * time.Second
	// mapSize is address space, not memory. A file that outgrows its mapping is
	// mapped again, and until every reader has ended, a backup included, all
	// other reads and writes wait.
	mapSize = min(4<<30, math.MaxInt/32)
	// growthStep replaces bbolt's 16 MB, which a large mapping makes the least step.
	growthStep = 1 << 20
)

// Format describes one kind of file.
type Format struct {
	// File is its name in the state directory, such as "spool.db".
	File string
	// Steps[0] lays out a new file, and Steps[n] migrates version n to n+1, so
	// the current version is len(Steps). A released step never changes.
	Steps []func(*bbolt.Tx) error
}

// Buckets is a step that creates buckets.
func Buckets(names ...[]byte) func(*bbolt.Tx) error {
	return func(tx *bbolt.Tx) error {
		for _, name := range names {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return nil
	}
}

// Open opens, creates or migrates a file in dir.
func Open(dir string, format Format) (*DB, error) {
	path := filepath.Join(dir, format.File)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path, format); err != nil {
			return nil, fmt.Errorf("cannot create %s: %w", path, err)
		}
	}
	version, loss, err := inspect(path)
	if err != nil {
		return nil, err
	}
	if version > len(format.Steps) {
		return nil, fmt.Errorf("%s has format %d, from a newer postweir, and this one reads up to %d: upgrade postweir, "+
			"or restore a backup made by this version. The file is untouched", path, version, len(format.Steps))
	}
	bolt, err := openBolt(path, false)
	if err != nil {
		return nil, err
	}
	removeDrafts(path)
	if version < len(format.Steps) {
		if err := migrate(bolt, format, version); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot upgrade %s from format %d: %w", path, version, err), bolt.Close())
		}
	}
	return &DB{bolt: bolt, path: path, loss: loss}, nil
}

// create builds the file under another name, so that a crash leaves no half-made
// one and an empty file is always a damaged one.
func create(path string, format Format) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return writeNew(path, os.Link, func(draft string) error {
		bolt, err := bbolt.Open(draft, 0o600, nil)
		if err != nil {
			return err
		}
		return errors.Join(migrate(bolt, format, 0), bolt.Close())
	})
}

func migrate(bolt *bbolt.DB, format Format, from int) error {
	return bolt.Update(func(tx *bbolt.Tx) error {
		for _, step := range format.Steps[from:] {
			if err := step(tx); err != nil {
				return err
			}
		}
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		return meta.Put(versionKey, []byte(strconv.Itoa(len(format.Steps))))
	})
}

// inspect reads a file's version without writing to it, and logs a fallback to its other meta page.
func inspect(path string) (version int, loss string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, "", err
	}
	if info.Size() == 0 {
		return 0, "", damaged(path, "it is empty")
	}
	bolt, err := openBolt(path, true)
	if err != nil {
		return 0, "", err
	}
	defer bolt.Close()
	err = (&DB{bolt: bolt, path: path}).Read(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return damaged(path, "it is cut short")
		}
		if meta := tx.Bucket(metaBucket); meta != nil {
			version, _ = strconv.Atoi(string(meta.Get(versionKey)))
		}
		if version < 1 {
			return damaged(path, "it has no format version")
		}
		return nil
	})
	if err != nil {
		return 0, "", err
	}
	loss, err = metaLoss(path, bolt.Info().PageSize)
	if loss != "" {
		slog.Warn(loss)
	}
	return version, loss, err
}

func openBolt(path string, readOnly bool) (bolt *bbolt.DB, err error) {
	before, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	err = guarded(path, func() (err error) {
		bolt, err = bbolt.Open(path, 0o600, &bbolt.Options{
			Timeout: lockWait, ReadOnly: readOnly, FreelistType: bbolt.FreelistMapType, InitialMmapSize: mapSize,
		})
		return err
	})
	if err != nil {
		return nil, openFailure(path, err)
	}
	// The lock that we waited for may have been Compact's, on a file that has no name any more.
	if after, err := os.Stat(path); err != nil || !os.SameFile(before, after) {
		_ = bolt.Close()
		return openBolt(path, readOnly)
	}
	bolt.AllocSize = growthStep
	return bolt, nil
}

// openFailure blames the file only if the system made no objection.
func openFailure(path string, err error) error {
	_, fileProblem := errors.AsType[*fs.PathError](err)
	_, systemProblem := errors.AsType[syscall.Errno](err)
	switch {
	case fileProblem, isDamage(err):
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("cannot open %s: %w", path, ErrLocked)
	case systemProblem:
		return fmt.Errorf("cannot lock %s and map it into %d MB of address space: %w", path, mapSize>>20, err)
	}
	return damaged(path, err.Error())
}
