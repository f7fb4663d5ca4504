package counter

import (
	"encoding/binary"
	"errors"

	"postweir/internal/limit"
)

type meter struct {
	marks  limit.Meter
	idleAt int64
}

// record is a meter as the journal holds it, in varints: the key's length, the
// key's bytes, idleAt, the number of marks, and each mark's At, N and Owed. A
// batch is a run of records.
type record string

func appendRecord(batch []byte, key limit.Key, m meter) []byte {
	batch = append(binary.AppendVarint(batch, int64(len(key))), key...)
	batch = binary.AppendVarint(binary.AppendVarint(batch, m.idleAt), int64(len(m.marks)))
	for _, mark := range m.marks {
		for _, n := range [...]int64{mark.At, int64(mark.N), int64(mark.Owed)} {
			batch = binary.AppendVarint(batch, n)
		}
	}
	return batch
}

var errBadRecord = errors.New("a saved counter cannot be read")

// cutRecord reads a batch's first record. The key shares the batch's memory, and
// the marks are appended to scratch.
func cutRecord(batch record, scratch limit.Meter) (key limit.Key, m meter, rest record, err error) {
	next := func(least, most int64) int64 {
		n, size := binary.Varint([]byte(batch[:min(len(batch), binary.MaxVarintLen64)]))
		if size <= 0 || n < least || n > most {
			err = errBadRecord
			return 0
		}
		batch = batch[size:]
		return n
	}
	const maxTime, maxCount = 1<<63 - 1, 1<<31 - 1
	length := next(1, maxCount)
	if length > int64(len(batch)) {
		return "", m, "", errBadRecord
	}
	key, batch = limit.Key(batch[:length]), batch[length:]
	m = meter{idleAt: next(0, maxTime), marks: scratch}
	for range next(0, int64(len(batch))) {
		m.marks = append(m.marks, limit.Mark{At: next(0, maxTime), N: int32(next(1, maxCount)), Owed: int32(next(0, maxCount))})
	}
	return key, m, batch, err
}

// open is cutRecord for a record that appendRecord made.
func (r record) open(scratch limit.Meter) (limit.Key, meter) {
	key, m, _, _ := cutRecord(r, scratch)
	return key, m
}
