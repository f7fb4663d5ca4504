package logwatch

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"postweir/internal/textfile"
)

// Each of these is the size of one read, and so of the longest line that is read.
// Postfix's own lines stay near 2 kB.
const (
	// chunkSize is a batch's unit of parallel work.
	chunkSize = 128 << 10
	// followChunk is for a log that is followed.
	followChunk = 256 << 10
)

// logReader gives the text of a log that may be compressed, or in UTF-16.
type logReader struct {
	*bufio.Reader
	stored *countingReader
	// decoder is nil if the log is stored as plain text.
	decoder io.Reader
}

// newLogReader takes over the closing of stored, also if it fails.
func newLogReader(stored io.ReadCloser) (*logReader, error) {
	r := &logReader{stored: &countingReader{ReadCloser: stored}}
	r.Reader = bufio.NewReaderSize(r.stored, chunkSize)
	decoder, err := decoderFor(r.Reader)
	if err != nil {
		stored.Close()
		return nil, err
	}
	if decoder != nil {
		r.Reader, r.decoder = bufio.NewReaderSize(decoder, chunkSize), decoder
	}
	return r, nil
}

// decoderFor goes by a log's first bytes, since a pipe has no name, and a name
// can mislead. It returns nil for plain text.
func decoderFor(raw *bufio.Reader) (io.Reader, error) {
	start, err := raw.Peek(8)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch magic := string(start); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		return gzip.NewReader(raw)
	case strings.HasPrefix(magic, "BZh"):
		return bzip2.NewReader(raw), nil
	case strings.HasPrefix(magic, "\xfd7zXZ\x00"):
		return xz.NewReader(raw)
	case hasAnyPrefix(magic, "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"): // pzstd starts with a skippable frame
		return zstd.NewReader(raw, zstd.WithDecoderConcurrency(1))
	case magic != "" && magic[0] >= utf8.RuneSelf: // a log that starts in ASCII is spared the decoder's copying
		return textfile.Reader(raw), nil
	case magic == "LPKSHHRH":
		return nil, errors.New("it is a binary journal: use journalctl --file FILE -o json | postweir audit -")
	}
	return nil, nil
}

func (r *logReader) close() {
	if decoder, ok := r.decoder.(*zstd.Decoder); ok {
		decoder.Close()
	}
	r.stored.Close()
}

type countingReader struct {
	io.ReadCloser
	count int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.count += int64(n)
	return n, err
}

// eachShortLine skips the lines longer than followChunk, and stops when yield returns false.
func eachShortLine(text io.Reader, yield func(string) bool) error {
	lines := bufio.NewReaderSize(text, followChunk)
	for overlong := false; ; {
		line, more, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !overlong && !more && !yield(string(line)) {
			return nil
		}
		overlong = more
	}
}
