package logwatch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

const (
	positionFile    = "log-position.json"
	positionVersion = 1
	// anchorBytes is how much before a position identifies it: several lines.
	anchorBytes = 1024
	// positionTrail is the least time from handing on a line to saving a position
	// after it. Consumers have that long to put what they learnt on disk.
	positionTrail = 5 * time.Second
)

// logPosition is a place in a log, as it is stored.
type logPosition struct {
	Version int    `json:"version"`
	Source  string `json:"source"`

	// A file is known by a hash of the bytes just before Offset, which survives
	// renaming, copying and compression as an inode number does not.
	Offset int64  `json:"offset,omitempty"`
	Hash   string `json:"hash,omitempty"`
	// Modified is a time, in Unix nanoseconds, before which no unread line was written.
	Modified int64 `json:"modified,omitempty"`

	// Cursor is the journal's name for the last entry read.
	Cursor string `json:"cursor,omitempty"`
}

func hashAnchor(anchor []byte) string {
	sum := sha256.Sum256(anchor)
	return hex.EncodeToString(sum[:16])
}

// logSource is a log that grows. Only one goroutine uses it.
type logSource interface {
	// read hands on the complete lines that have come since the last call. With
	// exhaustive set it waits, if it must, for all that were logged before the call.
	read(ctx context.Context, exhaustive bool, line lineFunc) error
	// position is the place after the last line that read handed on.
	position() logPosition
	close()
}

// lineFunc takes a line, and whether it was written before the watcher started.
type lineFunc func(line string, replayed bool)

// bookmark keeps the position in the state directory.
type bookmark struct {
	path, source string
	log          *slog.Logger

	saved, next logPosition
	nextTaken   time.Time
	failing     bool
}

// loadBookmark returns a nil position if none is saved for this source.
func loadBookmark(dir, source string, log *slog.Logger) (*bookmark, *logPosition, error) {
	b := &bookmark{path: filepath.Join(dir, positionFile), source: source, log: log}
	text, err := os.ReadFile(b.path)
	if errors.Is(err, fs.ErrNotExist) {
		return b, nil, os.MkdirAll(dir, 0o700)
	} else if err != nil {
		return nil, nil, err
	}
	var saved logPosition
	switch err := json.Unmarshal(text, &saved); {
	case saved.Version > positionVersion:
		return nil, nil, fmt.Errorf("%s has format %d, which a newer postweir wrote: upgrade, or remove the file to start at the end of the log",
			b.path, saved.Version)
	case err != nil || saved.Version < 1 || saved.Offset < 0:
		log.Warn("the saved position is damaged; starting at the end of the log", "file", b.path)
	case saved.Source != source:
		log.Warn("the saved position is in another log; starting at the end of this one", "was", saved.Source, "source", source)
	default:
		return b, &saved, nil
	}
	return b, nil, nil
}

// advance saves the position that it took positionTrail ago, and takes the next.
func (b *bookmark) advance(current func() logPosition, now time.Time) {
	if now.Sub(b.nextTaken) < positionTrail {
		return
	}
	if !b.nextTaken.IsZero() && b.next != b.saved {
		err := b.save(b.next)
		if err != nil && !b.failing {
			b.log.Error("cannot save the position in the log; a restart will read more of it again", "error", err)
		}
		b.failing = err != nil
	}
	b.next, b.nextTaken = current(), now
}

// save replaces the file whole, so a crash leaves the old position or the new.
func (b *bookmark) save(position logPosition) error {
	stored := position
	stored.Version, stored.Source = positionVersion, b.source
	file, err := os.OpenFile(b.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(stored), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), b.path); err != nil {
		return err
	}
	b.saved = position
	return nil
}
