package history

import (
	"encoding/binary"
	"errors"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/config"
	"postweir/internal/event"
	"postweir/internal/store"
)

var (
	blocksBucket  = []byte("blocks")
	indexesBucket = []byte("indexes")

	format = store.Format{File: "history.db", Steps: []func(*bbolt.Tx) error{store.Buckets(blocksBucket, indexesBucket)}}
)

// table is the file's content, for the length of one transaction. The sequence of
// the blocks' bucket counts the bytes in use.
type table struct{ blocks, indexes *bbolt.Bucket }

func tableOf(tx *bbolt.Tx) table {
	t := table{tx.Bucket(blocksBucket), tx.Bucket(indexesBucket)}
	t.blocks.FillPercent, t.indexes.FillPercent = 1, 1 // keys only grow
	return t
}

func keyOf(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func (t table) size() config.Size { return config.Size(t.blocks.Sequence()) }

// set stores a value, or deletes it if it is nil.
func (t table) set(bucket *bbolt.Bucket, number uint64, value []byte) error {
	const pageWaste = 2 << 10 // a value ends in the middle of a page, on average
	size, key := t.blocks.Sequence(), keyOf(number)
	if old := bucket.Get(key); old != nil {
		size -= uint64(len(old)) + pageWaste
	}
	if value == nil {
		return errors.Join(bucket.Delete(key), t.blocks.SetSequence(size))
	}
	return errors.Join(bucket.Put(key, value), t.blocks.SetSequence(size+uint64(len(value))+pageWaste))
}

// groups gives the numbers of the first group, and of the one after the last.
func (t table) groups() (first, end uint64) {
	oldest, _ := t.blocks.Cursor().First()
	newest, _ := t.blocks.Cursor().Last()
	if oldest == nil {
		return 0, 0
	}
	return binary.BigEndian.Uint64(oldest) / groupBlocks, binary.BigEndian.Uint64(newest)/groupBlocks + 1
}

// block is nil if it has expired or is yet to come.
func (t table) block(group uint64, place int) []byte {
	return t.blocks.Get(keyOf(group*groupBlocks + uint64(place)))
}

func (t table) blocksOf(group uint64) (blocks [groupBlocks][]byte) {
	for place := range blocks {
		blocks[place] = t.block(group, place)
	}
	return blocks
}

// index is nil for the last group, which is still being written.
func (t table) index(group uint64) index { return t.indexes.Get(keyOf(group)) }

func (t table) writeIndex(group uint64) error {
	x, err := indexOf(t.blocksOf(group))
	if err != nil {
		return err
	}
	return t.set(t.indexes, group, x)
}

// append fills up the last block, and then begins new ones.
func (t table) append(records [][]byte) error {
	var number uint64
	var open block
	if key, stored := t.blocks.Cursor().Last(); key != nil {
		last, err := unmarshalBlock(stored)
		if err != nil {
			return err
		}
		number, open = binary.BigEndian.Uint64(key), last
	}
	for _, record := range records {
		if !open.takes(timeOf(record)) {
			if err := t.closeBlock(number, &open); err != nil {
				return err
			}
			number, open = number+1, block{records: open.records[:0]}
		}
		open.add(record)
	}
	return t.set(t.blocks, number, open.marshal())
}

func (t table) closeBlock(number uint64, b *block) error {
	if err := t.set(t.blocks, number, b.marshal()); err != nil || number%groupBlocks < groupBlocks-1 {
		return err
	}
	return t.writeIndex(number / groupBlocks)
}

// prune deletes the oldest blocks while they are too old, or the table is too big.
func (t table) prune(before time.Time, most config.Size) error {
	for range store.BatchSize {
		key, stored := t.blocks.Cursor().First()
		if key == nil || t.size() <= most && !newestIn(stored).Before(before) {
			break
		}
		number := binary.BigEndian.Uint64(key)
		err := t.set(t.blocks, number, nil)
		if number%groupBlocks == groupBlocks-1 {
			err = errors.Join(err, t.set(t.indexes, number/groupBlocks, nil))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// edit rewrites the events of a group that change alters, and drops those that it empties.
func (t table) edit(group uint64, change func(*event.Mail) bool) error {
	groupChanged := false
	for place, stored := range t.blocksOf(group) {
		if stored == nil {
			continue
		}
		edited, changed := block{first: readTime(stored), newest: newestIn(stored)}, false
		err := eachEvent(stored, func(m *event.Mail) {
			changed = change(m) || changed
			if m.Action != "" {
				edited.add(encode(m))
			}
		})
		if err == nil && changed {
			groupChanged = true
			err = t.set(t.blocks, group*groupBlocks+uint64(place), edited.marshal())
		}
		if err != nil {
			return err
		}
	}
	if groupChanged && t.index(group) != nil {
		return t.writeIndex(group)
	}
	return nil
}
