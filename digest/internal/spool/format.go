package spool

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/internal/store"
)

var (
	// items maps an item's id to its JSON.
	items = []byte("items")
	// contents maps a content's id and a chunk's number to the bytes. Its
	// sequence number is the last id given out.
	contents = []byte("contents")
	// owed maps a content's sum and a recipient's address to the content's id. It
	// finds repeats, and tells when a content has no recipient left.
	owed = []byte("owed")
	// totals holds usedKey, and the marks of unfinished contents.
	totals  = []byte("totals")
	usedKey = []byte("bytes")

	format = store.Format{File: "spool.db", Steps: []func(*bbolt.Tx) error{store.Buckets(items, contents, owed, totals)}}
)

// itemCost is what an item counts towards the size limit, which thereby bounds memory too.
const itemCost = 1 << 10

// ErrFull means that a message would take the spool past its size limit.
var ErrFull = errors.New("the digest spool is full")

// Item is one message for one recipient. Its JSON is the stored format.
type Item struct {
	ID        uint64          `json:"-"`
	QueueID   email.QueueID   `json:"queue_id"`
	Sender    string          `json:"sender"`
	Domain    email.Domain    `json:"sending_domain"`
	Recipient email.Recipient `json:"recipient"`
	Spooled   time.Time       `json:"spooled"`
	Content   uint64          `json:"content"`
	// Sum identifies the sender and the content: see sumOf.
	Sum  []byte `json:"sum"`
	Size int64  `json:"size"`
	// Topic is empty in items that were stored before there were topics.
	Topic email.Topic `json:"topic,omitempty"`
	// Replies is the topic that replies to this message have.
	Replies email.Topic `json:"replies,omitempty"`
	// Later is the newest message of the topic that reached the recipient ahead of this one.
	Later Later `json:"later,omitzero"`
	Parking
}

// Later names a message that overtook an item. It is zero if none did.
type Later struct {
	// Subject is decoded, and on one line.
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
}

// Parking says why an item waits for the operator. It is zero if the item does not.
type Parking struct {
	Parked string `json:"parked,omitempty"`
	// Held marks a message that someone else put on Postfix's hold queue.
	Held bool `json:"held,omitempty"`
}

func (it *Item) owedKey() []byte { return slices.Concat(it.Sum, []byte(it.Recipient.Address)) }

func key(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

func putItem(tx *bbolt.Tx, it *Item) error {
	record, err := json.Marshal(it)
	if err != nil {
		return err
	}
	bucket := tx.Bucket(items)
	bucket.FillPercent = 0.9 // ids only grow
	return bucket.Put(key(it.ID), record)
}

// used is how much of the size limit is taken.
func used(tx *bbolt.Tx) int64 {
	if total := tx.Bucket(totals).Get(usedKey); total != nil {
		return int64(binary.BigEndian.Uint64(total))
	}
	return 0
}

// account changes how much of the size limit is taken.
func account(tx *bbolt.Tx, change int64) error {
	return tx.Bucket(totals).Put(usedKey, key(uint64(used(tx)+change)))
}
