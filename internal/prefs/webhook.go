package prefs

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/internal/store"
	"postweir/internal/wake"
	"postweir/internal/webhook"
)

const (
	// Past either bound the oldest notice is given up, with a line in the log.
	maxNotices = 100_000
	noticeLife = 3 * day

	firstRetry = time.Second
	lastRetry  = time.Minute
)

// Source tells the log and the webhook who made a change.
type Source string

// The sources.
const (
	FromCommand   Source = "command"
	FromAPI       Source = "api"
	FromPage      Source = "page"
	fromOneClick  Source = "one-click"
	fromComplaint Source = "complaint"
	fromImport    Source = "import"
)

// notice is the webhook's body.
type notice struct {
	// ID is the same when a notice is sent again.
	ID     string    `json:"id"`
	Event  string    `json:"event"`
	Time   time.Time `json:"time"`
	Source Source    `json:"source"`
	// A change has the address, and all that the person has now.
	Address     email.Address `json:"address,omitempty"`
	Preferences []Preference  `json:"preferences,omitzero"`
	// An import has only the number of its rows.
	Rows int `json:"rows,omitempty"`
}

// notices is the queue of calls to the webhook.
type notices struct {
	database
	queued wake.Signal
}

// add queues a notice in the transaction of its change, so neither is kept
// without the other.
func (q *notices) add(tx *bbolt.Tx, n notice) error {
	if q.config().Preferences.Webhook == "" {
		return nil
	}
	n.ID, n.Time = rand.Text(), time.Now().UTC()
	bucket := tx.Bucket(noticesBucket)
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	number, err := bucket.NextSequence()
	if err != nil {
		return err
	}
	if oldest := sequenceKey(number - maxNotices); bucket.Get(oldest) != nil {
		q.log.Warn("the preferences webhook is too far behind: its oldest notice was given up", "limit", maxNotices)
		err = bucket.Delete(oldest)
	}
	tx.OnCommit(q.queued.Send)
	return errors.Join(err, bucket.Put(sequenceKey(number), body))
}

// deliver posts them in order, each until it is taken.
func (q *notices) deliver(ctx context.Context) {
	var outage store.Failure
	for retry := firstRetry; ctx.Err() == nil; {
		more, err := q.deliverNext(ctx)
		if ctx.Err() == nil {
			outage.Report(q.log, "the preferences webhook fails: changes are kept and tried again", err)
		}
		if err != nil {
			wake.Sleep(ctx, retry)
			retry = min(2*retry, lastRetry)
			continue
		}
		retry = firstRetry
		if !more {
			wake.Wait(ctx, q.queued, lastRetry)
		}
	}
}

func (q *notices) deliverNext(ctx context.Context) (more bool, err error) {
	var key, body []byte
	err = q.db.Read(func(tx *bbolt.Tx) error {
		key, body = tx.Bucket(noticesBucket).Cursor().First()
		key, body = bytes.Clone(key), bytes.Clone(body)
		return nil
	})
	if err != nil || key == nil {
		return false, err
	}
	if settings := q.config().Preferences; settings.Webhook != "" {
		err = webhook.Post(ctx, settings.Webhook, signature(settings.WebhookSecret, body), json.RawMessage(body))
	}
	if err != nil {
		var n notice
		if json.Unmarshal(body, &n) == nil && time.Since(n.Time) < noticeLife {
			return true, err
		}
		q.log.Warn("a change never reached the preferences webhook and was given up", "to", n.Address, "error", err)
	}
	return true, q.db.Write(func(tx *bbolt.Tx) error { return tx.Bucket(noticesBucket).Delete(key) })
}

func signature(secret string, body []byte) http.Header {
	if secret == "" {
		return nil
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return http.Header{"X-Postweir-Signature": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
}

func forgetNotices(tx *bbolt.Tx, person email.Address) error {
	var theirs [][]byte
	bucket := tx.Bucket(noticesBucket)
	err := bucket.ForEach(func(key, body []byte) error {
		var n notice
		if json.Unmarshal(body, &n) != nil || n.Address == person {
			theirs = append(theirs, key)
		}
		return nil
	})
	return errors.Join(err, store.DeleteKeys(bucket, theirs))
}

func sequenceKey(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }
