package store

import (
	"errors"
	"os"
	"syscall"

	"go.etcd.io/bbolt"
)

// Snapshot writes a consistent copy to a new file while the database stays in use.
func (db *DB) Snapshot(path string) error {
	return db.Read(func(tx *bbolt.Tx) error { return tx.CopyFile(path, 0o600) })
}

// SnapshotFile is Snapshot for a file that nothing has open.
func SnapshotFile(source, path string) error {
	if _, _, err := inspect(source); err != nil {
		return err
	}
	bolt, err := openBolt(source, true)
	if err != nil {
		return err
	}
	defer bolt.Close()
	return (&DB{bolt: bolt, path: source}).Snapshot(path)
}

// Compact rewrites a file that nothing has open, to give its free pages back to
// the file system.
func Compact(path string) error {
	if _, _, err := inspect(path); err != nil {
		return err
	}
	source, err := openBolt(path, false) // for its exclusive lock
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return writeNew(path, os.Rename, func(draft string) error {
		target, err := bbolt.Open(draft, 0o600, nil)
		if err != nil {
			return err
		}
		const transactionSize = 32 << 20
		err = guarded(path, func() error { return bbolt.Compact(target, source, transactionSize) })
		owner := info.Sys().(*syscall.Stat_t) // root may be compacting the service user's file
		return errors.Join(err, target.Close(), os.Chown(draft, int(owner.Uid), int(owner.Gid)))
	})
}
