package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// draftSuffix is followed by the writer's process id.
const draftSuffix = ".new"

// removeDrafts deletes what a crash in writeNew left, which can be a whole copy
// of the data. The caller has the file's lock, so no Compact is under way.
func removeDrafts(path string) {
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir) // the next start tries again
	for _, entry := range entries {
		pid, isDraft := strings.CutPrefix(entry.Name(), filepath.Base(path)+draftSuffix)
		if _, err := strconv.Atoi(pid); isDraft && err == nil {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// writeNew fills a draft beside path and then puts it in place, durably. With
// os.Link for place, a file that another process made meanwhile is kept.
func writeNew(path string, place func(draft, path string) error, fill func(draft string) error) error {
	draft := path + draftSuffix + strconv.Itoa(os.Getpid())
	_ = os.Remove(draft) // left by a crash; in a container the pid repeats
	defer os.Remove(draft)
	if err := fill(draft); err != nil {
		return err
	}
	if err := place(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
