package logwatch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"time"
	"unsafe"

	"postweir/internal/maillog"
	"postweir/internal/provider"
)

// chunk is some whole lines of one log, and what they hold.
type chunk struct {
	source int
	data   []byte
	// latest is Parser.Latest for these lines.
	latest time.Time
	// before is the last line of the log so far, which syslog may say was repeated.
	before string
	// overlong marks the start of a single line that is too long to read.
	overlong bool

	events []maillog.Event
	tally  Tally
	// filters holds the content filters that these lines show.
	filters []provider.Relay
	parsed  chan struct{}
}

// text shares the chunk's memory. A new string for each chunk would send the
// whole log through the heap.
func (c *chunk) text() string { return unsafe.String(unsafe.SliceData(c.data), len(c.data)) }

// split reads the log into free chunks, and emits each with whole lines only.
func (s *source) split(ctx context.Context, free <-chan *chunk, emit func(*chunk)) error {
	if err := s.open(); err != nil {
		return err
	}
	skipping, before := false, ""
	for atEnd := false; !atEnd && ctx.Err() == nil; {
		ahead, err := s.text.Peek(chunkSize)
		atEnd = errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		data := ahead
		if skipping { // the rest of an overlong line
			var found bool
			_, data, found = bytes.Cut(data, []byte("\n"))
			skipping = !found
		}
		data = bytes.TrimLeft(data, "\x00") // left by truncating a file that its writer keeps open
		whole := len(data)
		if !atEnd {
			whole = wholeLines(data)
		}
		c := <-free
		c.data, c.before, c.overlong = append(c.data[:0], data[:whole]...), before, whole == 0 && len(data) == chunkSize
		unfinished := len(data) - whole
		if c.overlong {
			c.data, unfinished, skipping = append(c.data, data[:maxSampleLength]...), 0, true
		} else if last := lastLine(c.text()); repeatsOfLastLine(last) == 0 {
			before = strings.Clone(last)
		}
		_, _ = s.text.Discard(len(ahead) - unfinished) // it cannot fail for what Peek gave
		c.latest = s.advance(c.text())
		emit(c)
	}
	return ctx.Err()
}

func lastLine(text string) string {
	return text[strings.LastIndexByte(strings.TrimSuffix(text, "\n"), '\n')+1:]
}

// wholeLines measures the complete lines in data, less the start of a record
// in the journal's export format, which one parser must see whole.
func wholeLines(data []byte) int {
	end := bytes.LastIndexByte(data, '\n')
	if end < 0 {
		return 0
	}
	last := data[bytes.LastIndexByte(data[:end], '\n')+1 : end]
	if new(journalRecord).add(string(last)) {
		if blank := bytes.LastIndex(data, []byte("\n\n")); blank >= 0 {
			return blank + 2
		}
	}
	return end + 1
}
