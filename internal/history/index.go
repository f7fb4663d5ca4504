package history

import (
	"encoding/binary"
	"slices"
	"sort"
	"time"

	"github.com/cespare/xxhash/v2"

	"postweir/internal/event"
)

// index tells which blocks of a group may have a key. It is the time of the
// group's newest event, and then sorted 32-bit entries: the hash of a key, with
// a block's place in the group in its lowest bits.
type index []byte

func hashOf(key Key) uint32 {
	return (uint32(xxhash.Sum64String(key.Value)) + uint32(key.Field)*groupBlocks) &^ (groupBlocks - 1)
}

// indexOf takes a group's blocks, of which those that have expired or are yet to come are nil.
func indexOf(blocks [groupBlocks][]byte) (index, error) {
	var entries []uint32
	newest := time.Unix(0, 0)
	for place, stored := range blocks {
		if stored == nil {
			continue
		}
		var lastOrigin event.Origin
		err := eachEvent(stored, func(m *event.Mail) {
			// One sender's events mostly follow one another, and need its keys only once.
			fields := allFields
			lastOrigin.MessageID = m.MessageID
			if m.Origin == lastOrigin {
				fields = messageFields
			}
			lastOrigin = m.Origin
			eachKey(m, fields, func(key Key) { entries = append(entries, hashOf(key)|uint32(place)) })
		})
		if err != nil {
			return nil, err
		}
		newest = later(newest, newestIn(stored))
	}
	slices.Sort(entries)
	return binary.Append(appendTime(nil, newest), binary.BigEndian, slices.Compact(entries))
}

func (x index) newest() time.Time { return readTime(x) }

func (x index) entry(i int) uint32 { return binary.BigEndian.Uint32(x[8+4*i:]) }

// blocksWith marks the places of the blocks that may have one of the hashes.
func (x index) blocksWith(hashes []uint32) (marked [groupBlocks]bool) {
	count := (len(x) - 8) / 4
	for _, hash := range hashes {
		i := sort.Search(count, func(i int) bool { return x.entry(i) >= hash })
		for ; i < count && x.entry(i)-hash < groupBlocks; i++ {
			marked[x.entry(i)-hash] = true
		}
	}
	return marked
}
