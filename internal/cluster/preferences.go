package cluster

import (
	"context"
	"time"

	"postweir/internal/prefs"
)

// preferenceTable exchanges entries between the server's table and the local copy,
// which answers every question about mail.
type preferenceTable struct {
	*table
	local *prefs.Replica
}

func (t *preferenceTable) sync(ctx context.Context) error {
	// New changes are exchanged between the pages of a long copy.
	for after := ""; ; {
		if err := t.exchange(ctx); err != nil || t.filled {
			return err
		}
		page, err := t.local.Entries(after, pageSize)
		if err == nil {
			err = t.push(ctx, rowsOf(page))
		}
		if err != nil {
			return err
		}
		t.filled = len(page) < pageSize
		if t.filled {
			return nil
		}
		after = page[len(page)-1].Key
	}
}

func (t *preferenceTable) exchange(ctx context.Context) error {
	for {
		changes, err := t.local.Unshared(pageSize)
		if err != nil {
			return err
		}
		if len(changes) > 0 {
			if err := t.push(ctx, rowsOf(changes)); err != nil {
				return err
			}
			if err := t.local.MarkShared(changes); err != nil {
				return err
			}
		}
		if err := t.pull(ctx, t.merge); err != nil || len(changes) < pageSize {
			return err
		}
	}
}

func (t *preferenceTable) merge(rows []row) error {
	entries := make([]prefs.Entry, len(rows))
	for i, row := range rows {
		entries[i] = prefs.Entry{Key: row.key, Changed: time.UnixMicro(int64(row.changed)), Value: row.value}
	}
	return t.local.Merge(entries)
}

func rowsOf(entries []prefs.Entry) []row {
	rows := make([]row, len(entries))
	for i, e := range entries {
		rows[i] = row{e.Key, micros(e.Changed.UnixMicro()), e.Value}
	}
	return rows
}
