package prefs

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
)

const keyIDLength = 6

// linkKey seals tokens with AES-GCM, which also keeps addresses out of the logs
// of proxies.
type linkKey struct {
	id   string
	aead cipher.AEAD
}

func keyOf(e Entry) (*linkKey, error) {
	var secret []byte
	if err := json.Unmarshal(e.Value, &secret); err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &linkKey{id: strings.TrimPrefix(e.Key, linkKeyKind), aead: aead}, err
}

// validKeys lists the keys that are not revoked, the newest first.
func validKeys(tx *bbolt.Tx) (keys []Entry) {
	cursor := tx.Bucket(entriesBucket).Cursor()
	for id, stored := cursor.Seek([]byte(linkKeyKind)); bytes.HasPrefix(id, []byte(linkKeyKind)); id, stored = cursor.Next() {
		if e := decodeEntry(string(id), stored); len(e.Value) > 0 {
			keys = append(keys, e)
		}
	}
	slices.SortStableFunc(keys, func(a, b Entry) int { return b.Changed.Compare(a.Changed) })
	return keys
}

// signingKey is the newest key. The first link makes one.
func signingKey(replica *Replica) (key *linkKey, err error) {
	find := func(tx *bbolt.Tx) (err error) {
		if keys := validKeys(tx); keys != nil {
			key, err = keyOf(keys[0])
		}
		return err
	}
	if err := replica.db.Read(find); err != nil || key != nil {
		return key, err
	}
	err = replica.db.Write(func(tx *bbolt.Tx) error {
		if validKeys(tx) == nil {
			if err := addKey(tx, replica); err != nil {
				return err
			}
		}
		return find(tx)
	})
	return key, err
}

func addKey(tx *bbolt.Tx, replica *Replica) error {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // it cannot fail
	value, err := json.Marshal(secret)
	if err != nil {
		return err
	}
	slot := Entry{Key: linkKeyKind + rand.Text()[:keyIDLength]}
	if keys := validKeys(tx); keys != nil {
		slot.Changed = keys[0].Changed // the new key is the newest, whatever the clock says
	}
	return replica.putLocal(tx, slot, value)
}
