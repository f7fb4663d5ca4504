package complaint

import (
	"encoding/binary"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/internal/store"
)

var (
	journalBucket = []byte("journal") // the mail sent: see journal.go
	tallyBucket   = []byte("tallies") // by hour: see tally.go
	reportsBucket = []byte("reports") // by Report.ID: a JSON seenReport
	stateBucket   = []byte("state")
	lastReportKey = []byte("last report")

	format = store.Format{File: "complaints.db", Steps: []func(*bbolt.Tx) error{
		store.Buckets(journalBucket, tallyBucket, reportsBucket, stateBucket),
	}}
)

// seenReport is kept to know a report again.
type seenReport struct {
	Time    time.Time     `json:"time"`
	Address email.Address `json:"address,omitempty"`
}

func timeKey(t time.Time) []byte { return binary.BigEndian.AppendUint64(nil, uint64(max(0, t.Unix()))) }

func timeOf(key []byte) time.Time { return time.Unix(int64(binary.BigEndian.Uint64(key)), 0).UTC() }
