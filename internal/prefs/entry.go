package prefs

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
)

// An entry's key begins with its kind.
const (
	personKind  = "p/"
	clickKind   = "u/"
	linkKeyKind = "k/"
	listKind    = "t/"
)

const (
	stampSize = 8
	// deletionLife is how long a host may be down and still learn of a deletion.
	deletionLife = 90 * day
)

// Entry is the unit that hosts share: all of one person's preferences, their last
// one-click, one key for links, or the types behind one long link. Each key for links
// is an entry of its own, so that two hosts that each made one end up with both.
type Entry struct {
	// Key is printable, and names a person by a hash, so that the deletion of a
	// forgotten one holds no address.
	Key     string    `json:"key"`
	Changed time.Time `json:"changed"`
	// Value is empty for a deletion.
	Value json.RawMessage `json:"value,omitempty"`
}

// Supersedes reports whether e wins over another version of itself: the later
// change does, and at the same microsecond the greater value.
func (e Entry) Supersedes(other Entry) bool {
	mine, theirs := e.Changed.UnixMicro(), other.Changed.UnixMicro()
	return mine > theirs || mine == theirs && bytes.Compare(e.Value, other.Value) > 0
}

func hashOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func isPersonal(key string) bool {
	return strings.HasPrefix(key, personKind) || strings.HasPrefix(key, clickKind)
}

func personKey(person email.Address) string { return personKind + hashOf(string(person)) }

func clickKey(person email.Address) string { return clickKind + hashOf(string(person)) }

// decodeEntry does not copy stored, so the Value is valid only as long as the transaction.
func decodeEntry(key string, stored []byte) Entry {
	if len(stored) < stampSize {
		return Entry{Key: key}
	}
	return Entry{Key: key, Changed: time.UnixMicro(int64(binary.BigEndian.Uint64(stored))).UTC(), Value: stored[stampSize:]}
}

func getEntry(tx *bbolt.Tx, key string) Entry {
	return decodeEntry(key, tx.Bucket(entriesBucket).Get([]byte(key)))
}

func (e Entry) encode() []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, stampSize+len(e.Value)), uint64(e.Changed.UnixMicro())), e.Value...)
}

func putEntry(tx *bbolt.Tx, e Entry) error {
	return tx.Bucket(entriesBucket).Put([]byte(e.Key), e.encode())
}

// next is the entry with a new value. It is stamped later than e, even if the clock was set back.
func (e Entry) next(value []byte) Entry {
	next := Entry{Key: e.Key, Changed: time.Now(), Value: value}
	if floor := e.Changed.Add(time.Microsecond); next.Changed.Before(floor) {
		next.Changed = floor
	}
	return next
}

func recordOf(e Entry) (record Record, err error) {
	if len(e.Value) == 0 {
		return record, nil
	}
	if err := json.Unmarshal(e.Value, &record); err != nil {
		return Record{}, fmt.Errorf("the record %s in %s is damaged: %w", e.Key, format.File, err)
	}
	record.Changed = e.Changed
	return record, nil
}

// valueOf is empty, as a deletion is, for a person with no preferences.
func valueOf(person email.Address, preferences []Preference) ([]byte, error) {
	if len(preferences) == 0 {
		return nil, nil
	}
	return json.Marshal(Record{Address: person, Preferences: preferences})
}
