package logwatch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"
)

// readRotatedFor is how long a renamed log is still read once its successor is in
// use, since old and new writers can overlap.
const readRotatedFor = 5 * time.Second

// fileTimeLag is how far the kernel's coarse clock for file times may be behind ours.
const fileTimeLag = 50 * time.Millisecond

// fileFollower follows a path through renaming, truncation and removal.
type fileFollower struct {
	logFiles

	current *fileCursor // nil until the file exists
	// emptySince is a time at which nothing had been written to current.
	emptySince time.Time
	// missed is a saved position whose lines may be in rotated files.
	missed *logPosition

	previous  *fileCursor
	rotatedAt time.Time
}

func followFile(path string, saved *logPosition, log *slog.Logger) (*fileFollower, error) {
	f := &fileFollower{logFiles: logFiles{path, log}, emptySince: time.Now().Add(-fileTimeLag), missed: saved}
	var err error
	f.current, err = openCursor(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		log.Warn("the mail log does not exist yet; waiting for it", "source", path)
		return f, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: %w; let this user read it (on Debian, through the group adm)", ErrNoLog, err)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrNoLog, err)
	case saved == nil:
		if err := f.current.seekEnd(); err != nil {
			return nil, errors.Join(err, f.current.file.Close())
		}
	case saved.Offset > 0 && f.current.seek(*saved):
		f.missed = nil
	}
	f.current.replayBefore = f.current.info.Size()
	return f, nil
}

func (f *fileFollower) position() logPosition {
	if f.current == nil || f.current.offset == 0 {
		return logPosition{Hash: hashAnchor(nil), Modified: f.emptySince.UnixNano()}
	}
	return logPosition{Offset: f.current.offset, Hash: hashAnchor(f.current.anchor), Modified: f.current.info.ModTime().UnixNano()}
}

// read is always exhaustive: what Postfix has logged to a file is in it.
func (f *fileFollower) read(ctx context.Context, _ bool, line lineFunc) error {
	if f.missed != nil {
		f.readRotated(ctx, *f.missed, f.current, true, line)
		f.missed = nil
	}
	// The name is looked up first, so that the old file is read to its end after
	// the writer has left it.
	named, lookErr := os.Stat(f.path)
	if err := f.drain(ctx, line); err != nil {
		return err
	}
	switch {
	case errors.Is(lookErr, fs.ErrNotExist):
		return nil
	case lookErr != nil:
		return lookErr
	case f.current != nil && (os.SameFile(named, f.current.info) || named.Size() == 0):
		// logrotate creates the new file before it tells the writer to use it.
		return nil
	}
	next, err := openCursor(f.path)
	if err != nil {
		return err
	}
	f.moveTo(ctx, next, line)
	return f.drain(ctx, line)
}

func (f *fileFollower) moveTo(ctx context.Context, next *fileCursor, line lineFunc) {
	f.closePrevious()
	if f.current != nil {
		f.readBetween(ctx, f.current, next, line)
		// A log that was edited or moved by copying still has the lines that we read.
		if next.seek(f.position()) && next.offset > 0 {
			f.current.file.Close()
			f.current = nil
		}
	}
	f.previous, f.rotatedAt = f.current, time.Now()
	f.current, f.emptySince = next, time.Now()
}

func (f *fileFollower) drain(ctx context.Context, line lineFunc) error {
	if f.previous != nil && (f.previous.drain(ctx, line) != nil || time.Since(f.rotatedAt) > readRotatedFor) {
		f.closePrevious()
	}
	if f.current == nil {
		return nil
	}
	err := f.current.drain(ctx, line)
	if errors.Is(err, errRewritten) {
		// Lines written since the last look are only in the copy.
		f.readRotated(ctx, f.position(), f.current, f.current.offset < f.current.replayBefore, line)
		f.current.rewind()
		f.emptySince = time.Now()
		err = f.current.drain(ctx, line)
	}
	return err
}

func (f *fileFollower) closePrevious() {
	if f.previous != nil {
		f.previous.file.Close()
		f.previous = nil
	}
}

func (f *fileFollower) close() {
	f.closePrevious()
	if f.current != nil {
		f.current.file.Close()
	}
}
