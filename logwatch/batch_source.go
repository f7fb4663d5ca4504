package logwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
)

// tailSize is how much of a file's end is searched for its last date.
const tailSize = 16 << 10

// source is one log of a batch.
type source struct {
	name string
	// start gives the bytes as they are stored.
	start func() (io.ReadCloser, error)
	// file is nil, and size -1, for a stream, which cannot be opened twice.
	file fs.FileInfo
	size int64
	dates
	// copyOf is Tally.CopyOf.
	copyOf string
	// text is set while it is open.
	text *logReader
}

// findSources looks into each log, drops repeats and puts the oldest first. The
// caller closes the sources, also after an error.
func (b Batch) findSources(ctx context.Context) ([]*source, error) {
	var sources []*source
	for _, name := range b.Logs {
		s, err := b.source(ctx, name)
		if err != nil {
			return sources, err
		}
		if slices.ContainsFunc(sources, func(other *source) bool { return other.name == s.name || os.SameFile(other.file, s.file) }) {
			continue
		}
		sources = append(sources, s)
		if err := s.findDates(); err != nil {
			return sources, fmt.Errorf("reading %s: %w", s.name, err)
		}
	}
	sortSources(sources)
	if joinYears(sources) {
		sortSources(sources)
	}
	markCopies(sources)
	return sources, nil
}

func (b Batch) source(ctx context.Context, name string) (*source, error) {
	s := &source{name: name, size: -1, dates: dates{written: time.Now()}}
	switch name {
	case "-":
		s.name = "standard input"
		s.start = func() (io.ReadCloser, error) { return io.NopCloser(b.Stdin), nil }
		return s, nil
	case config.LogJournal:
		s.start = func() (io.ReadCloser, error) { return openJournal(ctx, b.Since) }
		return s, nil
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: name the logs in it, as in %s/mail.log*", name, strings.TrimSuffix(name, "/"))
	}
	s.start = func() (io.ReadCloser, error) { return os.Open(name) }
	if info.Mode().IsRegular() {
		s.file, s.size, s.written = info, info.Size(), info.ModTime()
	}
	return s, nil
}

// open leaves a stream that is open already as it is.
func (s *source) open() error {
	if s.text != nil {
		return nil
	}
	stored, err := s.start()
	if err != nil {
		return err
	}
	s.text, err = newLogReader(stored)
	return err
}

func (s *source) close() {
	if s.text != nil {
		s.text.close()
		s.text = nil
	}
}

// findDates looks at a log's two ends. Of a stream or a compressed file it sees
// only the first chunk.
func (s *source) findDates() error {
	if err := s.open(); err != nil {
		return err
	}
	if s.file != nil {
		defer s.close() // a year of daily logs must not use up the descriptors
	}
	data, err := s.text.Peek(chunkSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	head := string(data)
	if err := email.CheckLineEnds(head); err != nil {
		return err
	}
	tail := head[max(len(head)-tailSize, 0):]
	if file, ok := s.text.stored.ReadCloser.(io.ReaderAt); ok && s.text.decoder == nil && s.size > chunkSize {
		end := make([]byte, tailSize)
		n, _ := file.ReadAt(end, s.size-tailSize) // if the file has just shrunk, its head must do
		tail = cmp.Or(string(end[:n]), tail)
	}
	if len(tail) < len(head) {
		_, tail, _ = strings.Cut(tail, "\n")
	}
	s.readEnds(head, tail)
	return nil
}

// markCopies finds a mail.info that is named beside mail.log, as by "mail.*".
// Debian's syslog up to version 11 writes every delivery to both.
func markCopies(sources []*source) {
	for _, s := range sources {
		dir, name := filepath.Split(s.name)
		rotation, isInfo := strings.CutPrefix(name, "mail.info")
		for _, whole := range sources {
			if isInfo && whole.name == dir+"mail.log"+rotation && !s.first.IsZero() && s.first.Sub(whole.first).Abs() < time.Hour {
				s.copyOf = whole.name
			}
		}
	}
}

func sortSources(sources []*source) {
	slices.SortStableFunc(sources, func(a, b *source) int {
		return cmp.Or(a.first.Compare(b.first), a.last.Compare(b.last), a.written.Compare(b.written))
	})
}

// joinYears corrects the years of rotated logs that were copied about a year after
// they were written. The copies' file date then falls between their months, so
// the older files are given a year too late and seem to be the newest.
func joinYears(sorted []*source) (changed bool) {
	sorted = slices.DeleteFunc(slices.Clone(sorted), func(s *source) bool { return !s.yearless })
	for i := 1; i < len(sorted); i++ {
		oldest, newest := sorted[0].first, sorted[len(sorted)-1].last
		if sorted[i].first.Sub(sorted[i-1].last) > 2*halfYear-stepBack && newest.Sub(oldest) < 2*halfYear+stepBack &&
			sorted[i].written.Sub(sorted[0].written).Abs() < stepBack {
			for _, s := range sorted[i:] {
				s.first, s.last = s.first.AddDate(-1, 0, 0), s.last.AddDate(-1, 0, 0)
			}
			return true
		}
	}
	return false
}
