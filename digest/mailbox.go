package digest

import (
	"time"

	"postweir/digest/internal/spool"
	"postweir/internal/email"
)

// mailbox is what waits for one recipient from one sending domain. Once it is
// empty it is never used again: further mail gets a new one.
type mailbox struct {
	to   email.Address
	from email.Domain
	// items is guarded by the index.
	items map[uint64]*item

	// The rest is guarded by the dueQueue. wake is when to look at the mailbox
	// next, if it has a place in the queue.
	wake    time.Time
	place   int
	emptied bool
}

// item is a spooled item, with what has happened to it since the daemon started.
type item struct {
	spool.Item
	box *mailbox
	// arrival numbers items in the order in which they reached the index.
	arrival uint64
	// started is set once its digest has come due, so that the rest of a split
	// one follows at once. flushed overrides the reader's schedule as well.
	started, flushed bool
	// offered marks the items of a failed attempt, which Postfix may have accepted
	// after all. The retry holds just these, and so has the same Message-ID.
	offered bool
}

func (it *item) expiredBy(now time.Time) bool {
	expires := it.Recipient.Labels.Expires
	return !expires.IsZero() && !expires.After(now)
}

// stored is the items as the spool knows them.
func stored(items []item) []spool.Item {
	list := make([]spool.Item, len(items))
	for i := range items {
		list[i] = items[i].Item
	}
	return list
}

// wallClock has no monotonic reading, so that it compares with stored times
// and the readers' schedules in one order. Run notices when it jumps.
func wallClock() time.Time { return time.Now().Round(0) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
