package logwatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

var errRewritten = errors.New("the log was truncated")

// fileCursor is a place in one open file, whatever the file is called by now.
type fileCursor struct {
	file *os.File
	info fs.FileInfo
	// offset is the start of the first line not handed on, and anchor the bytes before it.
	offset int64
	anchor []byte
	// replayBefore is the file's size when the watcher started.
	replayBefore int64
	// overlong is set inside a line that is being skipped.
	overlong bool
	buffer   []byte
}

func openCursor(path string) (*fileCursor, error) {
	// Opening a named pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &fileCursor{file: file, info: info, buffer: make([]byte, anchorBytes+followChunk)}, nil
}

// seek moves to a saved position and reports whether it is in this file.
func (c *fileCursor) seek(at logPosition) bool {
	anchor := make([]byte, min(at.Offset, anchorBytes))
	if _, err := c.file.ReadAt(anchor, at.Offset-int64(len(anchor))); err != nil || hashAnchor(anchor) != at.Hash {
		return false
	}
	c.offset, c.anchor = at.Offset, anchor
	return true
}

// seekEnd moves past the last complete line.
func (c *fileCursor) seekEnd() error {
	c.offset = max(0, c.info.Size()-int64(len(c.buffer)))
	n, err := c.file.ReadAt(c.buffer[:c.info.Size()-c.offset], c.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	end := bytes.LastIndexByte(c.buffer[:n], '\n') + 1
	if c.offset > 0 && end < anchorBytes {
		end, c.overlong = n, true
	}
	c.advance(c.buffer[:end], end)
	return nil
}

// advance moves n bytes on, to the end of text.
func (c *fileCursor) advance(text []byte, n int) {
	c.offset += int64(n)
	c.anchor = append(c.anchor[:0], text[max(0, len(text)-anchorBytes):]...)
}

func (c *fileCursor) rewind() {
	c.offset, c.anchor, c.replayBefore, c.overlong = 0, nil, 0, false
}

// drain hands on the complete lines up to the file's present size. Each read
// begins with the anchor, so a truncation shows even if the file has grown again.
func (c *fileCursor) drain(ctx context.Context, line lineFunc) error {
	info, err := c.file.Stat()
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		n, err := c.file.ReadAt(c.buffer, c.offset-int64(len(c.anchor)))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		fresh, intact := bytes.CutPrefix(c.buffer[:n], c.anchor)
		if !intact {
			return errRewritten
		}
		reached := c.offset + int64(len(fresh))
		if used := c.split(fresh, n == len(c.buffer), line); used > 0 {
			c.advance(c.buffer[:len(c.anchor)+used], used)
			c.info = info
		}
		if n < len(c.buffer) || reached >= info.Size() {
			break
		}
	}
	return ctx.Err()
}

// split hands on the complete lines in text and tells how many bytes it has dealt with.
func (c *fileCursor) split(text []byte, full bool, line lineFunc) int {
	end := bytes.LastIndexByte(text, '\n') + 1
	if end == 0 && full {
		// A writer that does not append leaves a hole of NULs after a truncation.
		if hole := len(text) - len(bytes.TrimLeft(text, "\x00")); hole > 0 {
			return hole
		}
		c.overlong = true
		return len(text)
	}
	offset := c.offset
	for each := range strings.Lines(string(text[:end])) {
		offset += int64(len(each))
		if !c.overlong {
			line(each, offset <= c.replayBefore)
		}
		c.overlong = false
	}
	return end
}
