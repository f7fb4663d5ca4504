package digest

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"postweir/digest/internal/spool"
	"postweir/internal/email"
	"postweir/internal/wake"
)

// index is the spool without its contents, in memory. It hands out copies of
// items, so that preferences, the disk and Postfix are never asked under its lock.
type index struct {
	// due has a lock of its own, which may be taken under mu.
	due dueQueue

	mu       sync.Mutex
	people   map[email.Address]map[email.Domain]*mailbox
	messages map[email.QueueID]map[uint64]*item
	// unsaved are the items whose Later is not on the disk yet.
	unsaved  map[uint64]*item
	arrivals uint64
	parked   int
}

func newIndex() *index {
	return &index{
		due:      dueQueue{sooner: wake.New(), delayed: map[*mailbox]retry{}},
		people:   map[email.Address]map[email.Domain]*mailbox{},
		messages: map[email.QueueID]map[uint64]*item{},
		unsaved:  map[uint64]*item{},
	}
}

func (x *index) add(stored spool.Item) *mailbox {
	x.mu.Lock()
	defer x.mu.Unlock()
	to := stored.Recipient.Address
	box := x.people[to][stored.Domain]
	if box == nil {
		box = &mailbox{to: to, from: stored.Domain, items: map[uint64]*item{}, place: notQueued}
		put(x.people, to, stored.Domain, box)
	}
	x.arrivals++
	it := &item{Item: stored, box: box, arrival: x.arrivals}
	box.items[it.ID] = it
	put(x.messages, it.QueueID, it.ID, it)
	x.parked += parkedCount(it)
	return box
}

// parkedCount is 1 for a parked item, and 0 for any other.
func parkedCount(it *item) int { return min(len(it.Parked), 1) }

func (x *index) remove(list []item) {
	x.change(list, func(it *item) {
		it.Parking = spool.Parking{} // so that it leaves the count of parked items
		unset(x.messages, it.QueueID, it.ID)
		delete(it.box.items, it.ID)
		if len(it.box.items) == 0 {
			unset(x.people, it.box.to, it.box.from)
			x.due.drop(it.box)
		}
	})
}

// change applies an edit to those of the items that are still there.
func (x *index) change(list []item, edit func(*item)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for i := range list {
		if it := list[i].box.items[list[i].ID]; it != nil {
			x.parked -= parkedCount(it)
			edit(it)
			x.parked += parkedCount(it)
		}
	}
}

// mailboxes are one person's, or with "" everyone's.
func (x *index) mailboxes(to email.Address) (boxes []*mailbox) {
	x.mu.Lock()
	if to != "" {
		boxes = slices.Collect(maps.Values(x.people[to]))
	} else {
		for _, theirs := range x.people {
			boxes = slices.AppendSeq(boxes, maps.Values(theirs))
		}
	}
	x.mu.Unlock()
	slices.SortFunc(boxes, func(a, b *mailbox) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.from, b.from)) })
	return boxes
}

// mailbox is nil if nothing is spooled for it.
func (x *index) mailbox(to email.Address, from email.Domain) *mailbox {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.people[to][from]
}

func (x *index) itemsIn(box *mailbox) []item {
	x.mu.Lock()
	defer x.mu.Unlock()
	return oldestFirst(box.items)
}

func (x *index) itemsOf(id email.QueueID) []item {
	x.mu.Lock()
	defer x.mu.Unlock()
	return oldestFirst(x.messages[id])
}

// oldestFirst copies items, in the order in which they were spooled.
func oldestFirst(items map[uint64]*item) []item {
	list := make([]item, 0, len(items))
	for _, id := range slices.Sorted(maps.Keys(items)) {
		list = append(list, *items[id])
	}
	return list
}

// staleFor lists the recipients' items that cannot stand in for a new copy of the same
// bytes: those that are parked or expired. Without a Message-ID, an alert that fires again
// has the same bytes too, so there only the newest message of the topic can.
func (x *index) staleFor(env email.Envelope, now time.Time) (stale []spool.Item) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, r := range env.Recipients {
		box := x.people[r.Address][env.SendingDomain]
		if box == nil {
			continue
		}
		var newest uint64
		for _, it := range box.items {
			if it.Topic == env.Topic {
				newest = max(newest, it.ID)
			}
		}
		for _, it := range box.items {
			outdated := env.MessageID == "" && it.Topic != "" && it.Topic == env.Topic && (it.ID < newest || !it.Later.Time.IsZero())
			if outdated || it.Parked != "" || it.expiredBy(now) && r.Labels.Expires.After(now) {
				stale = append(stale, it.Item)
			}
		}
	}
	return stale
}

// overtake notes a newer message on those of a mailbox's items that have its topic and that it affects.
func (x *index) overtake(box *mailbox, about email.Topic, affects func(*item) bool, by spool.Later) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, it := range box.items {
		if (it.Topic == about || it.Replies == about) && affects(it) && !it.Later.Time.After(by.Time) {
			it.Later = by
			x.unsaved[it.ID] = it
		}
	}
}

// takeUnsaved returns the items that were overtaken since the last call.
func (x *index) takeUnsaved() []item {
	x.mu.Lock()
	defer x.mu.Unlock()
	defer clear(x.unsaved)
	return oldestFirst(x.unsaved)
}

// forgetTimes drops the times that a jump of the clock has made meaningless.
func (x *index) forgetTimes(now time.Time) {
	x.due.forgetRetries()
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, items := range x.messages {
		for _, it := range items {
			if it.Spooled.After(now) {
				it.Spooled = now
			}
		}
	}
}

func (x *index) counts() (arrivals uint64, parked int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.arrivals, x.parked
}

// Status describes the whole spool.
type Status struct {
	// Items includes the Parked ones.
	Items      int `json:"items"`
	Parked     int `json:"parked"`
	Recipients int `json:"recipients"`
	// Bytes is how much of the Limit is taken.
	Bytes  int64     `json:"bytes"`
	Limit  int64     `json:"limit"`
	Oldest time.Time `json:"oldest,omitzero"`
}

// status fills in all but the sizes.
func (x *index) status() Status {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := Status{Recipients: len(x.people), Parked: x.parked}
	for _, items := range x.messages {
		s.Items += len(items)
		for _, it := range items {
			if s.Oldest.IsZero() || it.Spooled.Before(s.Oldest) {
				s.Oldest = it.Spooled
			}
		}
	}
	return s
}

func put[A, B comparable, V any](outer map[A]map[B]V, a A, b B, value V) {
	if outer[a] == nil {
		outer[a] = map[B]V{}
	}
	outer[a][b] = value
}

func unset[A, B comparable, V any](outer map[A]map[B]V, a A, b B) {
	delete(outer[a], b)
	if len(outer[a]) == 0 {
		delete(outer, a)
	}
}
