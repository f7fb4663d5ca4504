package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"
)

// damageError says what is wrong with a file, and what to do.
type damageError struct{ path, how string }

func damaged(path, how string) error { return damageError{path, how} }

func (e damageError) Error() string {
	return fmt.Sprintf("%s is damaged (%s) and was left as it is. Stop postweir, then restore the file from a backup, "+
		"or move it aside to start without what it holds", e.path, e.how)
}

func isDamage(err error) bool {
	_, is := errors.AsType[damageError](err)
	return is
}

// guarded turns bbolt's panics and memory faults on a damaged page into an error.
func guarded(path string, use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, fmt.Sprint(cause))
		}
	}()
	return use()
}

// metaLoss checks the two meta pages that begin a bbolt file. Commits write them
// in turn, and bbolt silently falls back to the other if one is damaged. Which
// was the newer cannot be told from a damaged page.
func metaLoss(path string, pageSize int) (loss string, err error) {
	// After the page's header come the fields, and then their FNV-1a checksum.
	const headerSize, fieldsSize, checksumSize = 16, 56, 8
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for page := range 2 {
		meta, sum := make([]byte, fieldsSize+checksumSize), fnv.New64a()
		if _, err := file.ReadAt(meta, int64(page*pageSize+headerSize)); err != nil {
			return "", err
		}
		sum.Write(meta[:fieldsSize])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[fieldsSize:]) {
			return path + " has a damaged meta page, and fell back to its other one. If that is the older one, the last write to the file is lost: " +
				"compare the last lines of postweir's log with what it has now", nil
		}
	}
	return "", nil
}
