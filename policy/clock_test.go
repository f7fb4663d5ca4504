package policy

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/ticketdb"
)

// afterClockSetBack runs two daemons on the same tickets and queue. The first
// runs an hour after the second, since each test clock begins at the same time.
func afterClockSetBack(t *testing.T, settings string, before, after func(*world)) {
	t.Helper()
	var old *world
	var tickets string
	inWorld(t, settings, func(w *world) {
		w.down()
		time.Sleep(time.Hour)
		w.up()
		before(w)
		w.end()
		old, tickets = w, copyFile(t, filepath.Join(w.dir, ticketdb.FileName), t.TempDir())
	})
	inWorld(t, settings, func(w *world) {
		w.down()
		copyFile(t, tickets, w.dir)
		w.files, w.serial = old.files, old.serial
		w.up()
		after(w)
	})
}

func copyFile(t *testing.T, path, dir string) string {
	t.Helper()
	target := filepath.Join(dir, filepath.Base(path))
	content, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(target, content, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return target
}

func pauseBig(w *world) {
	w.refusing("big.test", tooFast)
	w.many(20, email.Normal, "big.test")
	time.Sleep(time.Second)
	w.wantState("big", StatePaused)
}

func TestClockSetBackDoesNotLengthenAPause(t *testing.T) {
	afterClockSetBack(t, quickBackoff, pauseBig, func(w *world) {
		time.Sleep(time.Minute)
		w.wantDrained(20)
	})
}

func TestClockSetBackDoesNotSwitchOffBackoff(t *testing.T) {
	afterClockSetBack(t, quickBackoff, func(w *world) {
		pauseBig(w)
		w.answering(nil)
		time.Sleep(10 * time.Second)
		w.wantState("big", StateRecovering)
	}, pauseBig)
}

func TestClockSetBackDoesNotPutOffExpiry(t *testing.T) {
	afterClockSetBack(t, "policy.global = '1/24h'\npriority.low.retry_window = '1m'", func(w *world) {
		w.many(4, email.Low, "a.test")
		time.Sleep(time.Second)
	}, func(w *world) {
		time.Sleep(70 * time.Second)
		w.change(func() {
			if len(w.returned) != 2 {
				w.Errorf("%d of the 3 held messages were returned, want all but the one that had room", len(w.returned))
			}
		})
	})
}

// A test clock has no monotonic reading that could differ from its date, so a
// jump while the daemon runs is ruled out here: no stored time is left without one.
func TestStoredTimesFollowTheMonotonicClock(t *testing.T) {
	w, stored := newWorld(t, ""), time.Now().Add(-time.Minute).Round(0)
	file, err := ticketdb.Open(w.dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	put := func(tx *bbolt.Tx, bucket ticketdb.BucketName, key, value string) error {
		return tx.Bucket([]byte(bucket)).Put([]byte(key), []byte(strings.ReplaceAll(value, "TIME", strconv.Quote(stored.Format(time.RFC3339Nano)))))
	}
	err = file.Write(func(tx *bbolt.Tx) error {
		return errors.Join(
			put(tx, ticketdb.Lanes, "big", `{"backoff":{"changed":TIME,"struck":TIME,"until":TIME,"resumed":TIME,"stepped":TIME},"ramp":{"began":TIME}}`),
			put(tx, ticketdb.Tickets, "4jwrK310wkz1SL9s", `{"state":"kept","since":TIME,"arrived":TIME}`))
	})
	if err := errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
	w.up()
	defer w.end()
	s := w.parts.Lanes.Get(lane.Parse("big"))
	old, _ := w.parts.Tickets.Get("4jwrK310wkz1SL9s")
	b := s.Backoff
	for i, at := range []time.Time{b.Changed, b.Struck, b.Until, b.CountsFrom, b.Stepped, s.Ramp.Began, old.Since(), old.Arrived} {
		if !at.Round(0).Equal(stored) || !strings.Contains(at.String(), " m=") {
			t.Errorf("time %d is %s", i, at)
		}
	}
}
