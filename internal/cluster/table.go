package cluster

import (
	"context"
	"encoding/binary"
	"slices"
	"time"
)

// pageSize is how many rows go in one script, so that none holds up decisions.
const pageSize = 500

// table is one goroutine's view of what table.lua keeps.
type table struct {
	// server has a stamp of its own, so that a lost push is noticed too.
	server  *server
	keys    []string
	keep    time.Duration
	timeout time.Duration
	// pulled is the arrival time of the last row seen.
	pulled int64
	// filled is set once this host has offered all that it knows.
	filled bool
}

type row struct {
	key     string
	changed micros
	value   []byte
}

// newTable keeps rows for the given time, or with 0 for ever.
func newTable(link *link, known membership, name string, keep time.Duration) *table {
	server := newServer(link, known.ID+":"+name, 0, known.Lost)
	return &table{server: server, keys: []string{link.keys.of(name), link.keys.of(name + ":order")}, keep: keep, timeout: link.syncTimeout()}
}

// call starts the table afresh if the server has lost data.
func (t *table) call(ctx context.Context, args ...any) ([]any, error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	knownLoss := t.server.lost
	reply, err := t.server.call(ctx, tableScript, t.keys, args...)
	if t.server.lost != knownLoss {
		t.pulled, t.filled = 0, false
		return nil, errDataLost
	}
	return reply, err
}

func (t *table) push(ctx context.Context, rows []row) error {
	for page := range slices.Chunk(rows, pageSize) {
		args := []any{"push", int64(t.keep.Seconds())}
		for _, r := range page {
			args = append(args, r.key, append(binary.BigEndian.AppendUint64(nil, uint64(max(r.changed, 0))), r.value...))
		}
		if _, err := t.call(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// pull hands on the rows that have arrived since the last pull, a page at a time.
func (t *table) pull(ctx context.Context, merge func([]row) error) error {
	for {
		reply, err := t.call(ctx, "pull", t.pulled, pageSize)
		if err != nil || len(reply) == 0 {
			return err
		}
		if len(reply)%3 != 0 {
			return errBadReply
		}
		var rows []row
		for item := range slices.Chunk(reply, 3) {
			key, _ := item[1].(string)
			if stored, _ := item[2].(string); len(stored) >= 8 {
				rows = append(rows, row{key, micros(binary.BigEndian.Uint64([]byte(stored))), []byte(stored[8:])})
			}
		}
		if err := merge(rows); err != nil {
			return err
		}
		t.pulled = integer(reply[len(reply)-3])
		if len(reply) < 3*pageSize {
			return nil
		}
	}
}
