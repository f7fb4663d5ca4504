package milter

import (
	"errors"
	"os"
)

// maxInMemory is the size past which a diverted message is received into a file.
const maxInMemory = 256 << 10

// content is a diverted message while it is being received.
type content struct {
	dir    string
	memory []byte
	// file has no name, so a crash leaves nothing behind.
	file *os.File
	size int64
	// err is the first failure, which ends all writing.
	err error
}

func (c *content) write(data []byte) {
	c.size += int64(len(data))
	if c.size <= maxInMemory {
		c.memory = append(c.memory, data...)
		return
	}
	if c.file == nil && c.err == nil {
		c.err = c.moveToFile()
	}
	if c.err == nil {
		_, c.err = c.file.Write(data)
	}
}

func (c *content) moveToFile() error {
	file, err := os.CreateTemp(c.dir, "receiving-")
	if err != nil {
		return err
	}
	err = os.Remove(file.Name())
	_, writeErr := file.Write(c.memory)
	c.file, c.memory = file, nil
	return errors.Join(err, writeErr)
}

// ReadAt fails if writing did, so that the spool raises its alert for a failing disk.
func (c *content) ReadAt(p []byte, offset int64) (int, error) {
	if c.err != nil {
		return 0, c.err
	}
	return c.file.ReadAt(p, offset)
}

func (c *content) close() {
	if c != nil && c.file != nil {
		c.file.Close()
	}
}
