package store

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/wake"
)

// BatchSize is how many keys bulk work should handle in one transaction, which
// is as long as other writers have to wait.
const BatchSize = 5_000

// ReadThrough visits every page of a bucket, to find damage that opening does not.
func (db *DB) ReadThrough(bucket []byte) error {
	return db.Read(func(tx *bbolt.Tx) error {
		visited := 0
		return tx.Bucket(bucket).ForEach(func(_, _ []byte) error {
			visited++
			if visited%(10*BatchSize) == 0 {
				Unmap(tx)
			}
			return nil
		})
	})
}

// Sweep deletes the keys of a bucket that are expired, a batch at a time, until
// it is through or ctx ends.
func (db *DB) Sweep(ctx context.Context, bucket []byte, expired func(tx *bbolt.Tx, key, value []byte) bool) (err error) {
	for next := []byte{0}; next != nil && err == nil && ctx.Err() == nil; {
		from := next
		err = db.Write(func(tx *bbolt.Tx) error {
			var keys [][]byte
			cursor := tx.Bucket(bucket).Cursor()
			key, value := cursor.Seek(from)
			for n := 0; key != nil && n < BatchSize; n++ {
				if expired(tx, key, value) {
					keys = append(keys, key)
				}
				key, value = cursor.Next()
			}
			next = bytes.Clone(key)
			return DeleteKeys(tx.Bucket(bucket), keys)
		})
	}
	return err
}

// SweepDaily runs sweep an hour from now, so not during a start, and then once a
// day. The function that it returns waits for its end, which comes with ctx's.
func SweepDaily(ctx context.Context, log *slog.Logger, sweep func(context.Context, time.Time) error) (wait func()) {
	var running sync.WaitGroup
	running.Go(func() {
		for pause := time.Hour; wake.Sleep(ctx, pause); pause = 24 * time.Hour {
			if err := sweep(ctx, time.Now()); err != nil {
				log.Warn("old records were not removed", "error", err)
			}
		}
	})
	return running.Wait
}

// DeleteKeys is for after a walk: deleting during one makes bbolt skip keys.
func DeleteKeys(bucket *bbolt.Bucket, keys [][]byte) error {
	for _, key := range keys {
		if err := bucket.Delete(key); err != nil {
			return err
		}
	}
	return nil
}
