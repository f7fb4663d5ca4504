package logwatch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var errOtherFile = errors.New("the position is not in this file")

// logFiles is a log's path, beside which lie its rotated files, such as mail.log.1 or maillog-20260304.gz.
type logFiles struct {
	path string
	log  *slog.Logger
}

// writtenSince lists the rotated files that were written to since a time, oldest first.
func (l logFiles) writtenSince(since time.Time) []fs.FileInfo {
	entries, _ := os.ReadDir(filepath.Dir(l.path)) // the caller reports a position that is in none
	var files []fs.FileInfo
	for _, entry := range entries {
		suffix, found := strings.CutPrefix(entry.Name(), filepath.Base(l.path))
		if !found || len(suffix) < 2 || suffix[0] != '.' && suffix[0] != '-' || !isDecimal(suffix[1]) && suffix != ".old" {
			continue
		}
		// A compressor may keep the time to the second only.
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !info.ModTime().Before(since.Truncate(time.Second)) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int {
		return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(b.Name(), a.Name()))
	})
	return files
}

// readRotated hands on what follows a position in the rotated files. It stops
// at the file that current has open, if there is one.
func (l logFiles) readRotated(ctx context.Context, from logPosition, current *fileCursor, replayed bool, line lineFunc) {
	modified := time.Unix(0, from.Modified)
	files := l.writtenSince(modified)
	found := -1
	for i := 0; from.Offset > 0 && found < 0 && i < len(files); i++ {
		if l.readFile(ctx, files[i], from, replayed, line) {
			found = i
		}
	}
	if found < 0 && from.Offset > 0 && ctx.Err() == nil {
		l.log.Warn("the log was replaced and no rotated copy was found; its last lines may have been missed", "source", l.path)
	}
	for _, file := range files[found+1:] {
		if current != nil && os.SameFile(file, current.info) {
			break // it was renamed as well, and is read through its cursor
		}
		// Without the position's own file, nothing shows that these lines are new.
		if !file.ModTime().Before(modified) {
			l.readFile(ctx, file, logPosition{}, replayed || found < 0, line)
		}
	}
}

// readBetween reads the files that came and went between two looks at the log.
func (l logFiles) readBetween(ctx context.Context, old, next *fileCursor, line lineFunc) {
	last, err := old.file.Stat()
	if err != nil {
		return
	}
	files := l.writtenSince(last.ModTime())
	if at := slices.IndexFunc(files, func(file fs.FileInfo) bool { return os.SameFile(file, last) }); at >= 0 {
		for _, file := range files[at+1:] {
			// A name that ends in a letter may be the old file being compressed.
			if name := file.Name(); isDecimal(name[len(name)-1]) && !os.SameFile(file, next.info) {
				l.readFile(ctx, file, logPosition{}, false, line)
			}
		}
	}
}

// readFile reads a rotated file from a position, and reports whether the position is in it.
func (l logFiles) readFile(ctx context.Context, info fs.FileInfo, from logPosition, replayed bool, line lineFunc) bool {
	path := filepath.Join(filepath.Dir(l.path), info.Name())
	err := readFrom(ctx, path, from, func(text string) { line(text, replayed) })
	if err != nil && !errors.Is(err, errOtherFile) && ctx.Err() == nil {
		l.log.Warn("cannot read a rotated log; lines may have been missed", "file", path, "error", err)
	}
	return err == nil
}

func readFrom(ctx context.Context, path string, from logPosition, line func(string)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	text, err := newLogReader(file)
	if err != nil {
		return err
	}
	defer text.close()
	if from.Offset > 0 {
		anchor := make([]byte, min(from.Offset, anchorBytes))
		_, skipErr := io.CopyN(io.Discard, text, from.Offset-int64(len(anchor)))
		if _, err := io.ReadFull(text, anchor); skipErr != nil || err != nil || hashAnchor(anchor) != from.Hash {
			return errOtherFile
		}
	}
	return eachShortLine(text, func(each string) bool {
		line(each)
		return ctx.Err() == nil
	})
}
