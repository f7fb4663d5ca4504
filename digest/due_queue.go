package digest

import (
	"container/heap"
	"sync"
	"time"

	"postweir/internal/wake"
)

// notQueued is the place of a mailbox that is not in the queue.
const notQueued = -1

// dueQueue knows when each mailbox must be looked at next, and why its digest is delayed.
type dueQueue struct {
	// sooner is signalled when the queue has a new first entry.
	sooner wake.Signal

	mu    sync.Mutex
	boxes mailboxHeap
	// delayed are the mailboxes whose bundle is due and has not gone.
	delayed map[*mailbox]retry
}

// schedule queues a mailbox for the time when something in it is due, or for its next retry if that is later.
func (q *dueQueue) schedule(box *mailbox, due time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.wakeBy(box, later(due, q.delayed[box].at))
}

// wakeNow queues mailboxes for now, even those that wait for a retry.
func (q *dueQueue) wakeNow(boxes ...*mailbox) {
	now := wallClock()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, box := range boxes {
		q.wakeBy(box, now)
	}
}

// wakeBy never moves a mailbox to a later time, since checking it too early costs little.
func (q *dueQueue) wakeBy(box *mailbox, at time.Time) {
	switch {
	case box.emptied:
	case box.place == notQueued:
		box.wake = at
		heap.Push(&q.boxes, box)
	case at.Before(box.wake):
		box.wake = at
		heap.Fix(&q.boxes, box.place)
	}
	if box.place == 0 {
		q.sooner.Send()
	}
}

// drop forgets a mailbox that has become empty.
func (q *dueQueue) drop(box *mailbox) {
	q.mu.Lock()
	defer q.mu.Unlock()
	box.emptied = true
	delete(q.delayed, box)
	if box.place != notQueued {
		heap.Remove(&q.boxes, box.place)
	}
}

// next takes a mailbox whose time has come off the queue. With none, it tells
// how long to sleep, up to the given time.
func (q *dueQueue) next(now time.Time, longest time.Duration) (*mailbox, time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.boxes) == 0 {
		return nil, longest
	}
	if wait := q.boxes[0].wake.Sub(now); wait > 0 {
		return nil, min(wait, longest)
	}
	return heap.Pop(&q.boxes).(*mailbox), 0
}

func (q *dueQueue) retryOf(box *mailbox) retry {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.delayed[box]
}

func (q *dueQueue) setRetry(box *mailbox, r retry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.why == "" || box.emptied {
		delete(q.delayed, box)
	} else {
		q.delayed[box] = r
	}
}

func (q *dueQueue) forgetRetries() {
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.delayed)
}

// stuck counts the mailboxes that have been delayed for too long, with the cause for the oldest.
func (q *dueQueue) stuck(now time.Time) (n int, oldest retry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, r := range q.delayed {
		if r.isStuck(now) {
			n++
			if n == 1 || r.since.Before(oldest.since) {
				oldest = r
			}
		}
	}
	return n, oldest
}

// mailboxHeap has the mailbox with the earliest time first.
type mailboxHeap []*mailbox

func (h mailboxHeap) Len() int           { return len(h) }
func (h mailboxHeap) Less(i, j int) bool { return h[i].wake.Before(h[j].wake) }

func (h mailboxHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *mailboxHeap) Push(value any) {
	box := value.(*mailbox)
	box.place = len(*h)
	*h = append(*h, box)
}

func (h *mailboxHeap) Pop() any {
	last := len(*h) - 1
	box := (*h)[last]
	(*h)[last], box.place = nil, notQueued
	*h = (*h)[:last]
	return box
}
