package complaint

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/internal/provider"
	"postweir/internal/store"
)

const (
	unknown = "unknown"
	// Once an hour has maxTallies counters, a new lone domain is counted as other.
	// Once it has twice as many, so is a new type.
	other      = "other"
	maxTallies = 500
)

// tally is one counter. Its key is the hour, the provider, a tab and the type;
// its value is the two numbers of a Count.
type tally struct {
	hour     time.Time
	provider provider.Name
	kind     email.Type
}

func (t tally) key() []byte { return fmt.Appendf(timeKey(t.hour), "%.255s\t%s", t.provider, t.kind) }

func countOf(stored []byte) Count {
	if len(stored) < 16 {
		return Count{}
	}
	return Count{Sent: int(binary.BigEndian.Uint64(stored)), Complaints: int(binary.BigEndian.Uint64(stored[8:]))}
}

type tallies map[tally]Count

func (ts tallies) add(at time.Time, name provider.Name, kind email.Type, count Count) {
	t := tally{at.Truncate(time.Hour).UTC(), name, kind}
	ts[t] = ts[t].plus(count)
}

func (ts tallies) save(tx *bbolt.Tx, providers *provider.Directory) error {
	bucket := tx.Bucket(tallyBucket)
	inHour := map[time.Time]int{}
	for t, count := range ts {
		if bucket.Get(t.key()) == nil {
			if inHour[t.hour] == 0 {
				inHour[t.hour] = countKeys(bucket, timeKey(t.hour))
			}
			if _, listed := providers.Get(t.provider); !listed && inHour[t.hour] >= maxTallies {
				t.provider = other
			}
			if inHour[t.hour] >= 2*maxTallies && bucket.Get(t.key()) == nil {
				t.kind = other
			}
		}
		stored := bucket.Get(t.key())
		if stored == nil {
			inHour[t.hour]++
		}
		count = count.plus(countOf(stored))
		value := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(count.Sent)), uint64(count.Complaints))
		if err := bucket.Put(t.key(), value); err != nil {
			return err
		}
	}
	return nil
}

func countKeys(bucket *bbolt.Bucket, prefix []byte) (n int) {
	cursor := bucket.Cursor()
	for key, _ := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
		n++
	}
	return n
}

// summarize counts the hours that overlap since to until. A zero time leaves that end open.
func summarize(db *store.DB, since, until time.Time) (Summary, error) {
	s := Summary{Since: since, Until: until}
	byProvider, byType := map[string]Count{}, map[string]Count{}
	err := db.Read(func(tx *bbolt.Tx) error {
		if last := tx.Bucket(stateBucket).Get(lastReportKey); last != nil {
			s.HasFeed, s.LastReport = true, timeOf(last)
		}
		cursor := tx.Bucket(tallyBucket).Cursor()
		for key, stored := cursor.Seek(timeKey(since.Truncate(time.Hour))); key != nil; key, stored = cursor.Next() {
			if !until.IsZero() && timeOf(key).After(until) {
				break
			}
			name, kind, _ := strings.Cut(string(key[8:]), "\t")
			count := countOf(stored)
			s.Total, byProvider[name], byType[kind] = s.Total.plus(count), byProvider[name].plus(count), byType[kind].plus(count)
		}
		return nil
	})
	s.Providers, s.Types = rowsOf(byProvider), rowsOf(byType)
	return s, err
}

func rowsOf(counts map[string]Count) []Row {
	rows := make([]Row, 0, len(counts))
	for name, count := range counts {
		rows = append(rows, Row{Name: name, Count: count})
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(b.Complaints-a.Complaints, b.Sent-a.Sent, cmp.Compare(a.Name, b.Name))
	})
	return rows
}
