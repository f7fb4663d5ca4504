package check

import (
	"fmt"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"postweir/internal/limit"
)

// budget measures one of postweir's limits. It counts recipients by the time at
// which Postfix first took their message up, which is when postweir let it go.
// The log tells of them later and out of order, so it counts in fixed windows.
type budget struct {
	limit limit.Limit
	width time.Duration
	// shared is the ring of recent windows for the key 0. A default rate, which
	// holds for each domain or relay apart, has a ring for each in windows.
	shared  [16]window
	windows *simplelru.LRU[uint64, *[16]window]
	// widest is the most recipients of one message that were charged to it.
	widest int
	evidence
}

// message is one that came in through smtpd or sendmail.
type message struct {
	admitted   time.Time
	recipients int
	held       bool
}

type window struct {
	index int64
	// widest is the most recipients of one message, which may leave a debt.
	count, widest int
}

// shortestWindow keeps whole-second timestamps from mattering much.
const shortestWindow = 5 * time.Second

func newBudget(l limit.Limit) *budget {
	b := &budget{limit: l, width: l.Period * ((shortestWindow + l.Period - 1) / l.Period)}
	b.windows = newLRU[uint64, *[16]window](maxDestinations)
	if l.Burst > 0 {
		refill := min(float64(l.Burst)/l.PerSecond(), limit.MaxPeriod.Seconds())
		b.width = max(shortestWindow, time.Duration(2*refill)*time.Second)
	}
	return b
}

func (b *budget) sustained() float64 { return b.limit.PerSecond() * b.width.Seconds() }

// allowed is the most that a window may hold before the limit counts as broken:
// a fifth over the rate, and two seconds' worth of mail that Postfix took up late.
func (b *budget) allowed(w *window) int {
	return int(b.sustained()*1.2+2*b.limit.PerSecond()) + b.limit.Burst + w.widest
}

// at finds a moment's window and the count of the one before. It is nil for a moment that is too long ago.
func (b *budget) at(key uint64, when time.Time) (w *window, before int) {
	ring := &b.shared
	if key != 0 {
		ring, _ = b.windows.Peek(key)
	}
	if ring == nil {
		ring = new([16]window)
		b.windows.Add(key, ring)
	}
	index := when.Unix() / int64(b.width/time.Second)
	slot := func(index int64) *window { return &ring[uint64(index)%uint64(len(ring))] }
	w = slot(index)
	if w.index > index {
		return nil, 0
	} else if w.index < index {
		*w = window{index: index}
	}
	if previous := slot(index - 1); previous.index == index-1 {
		before = previous.count
	}
	return w, before
}

func (b *budget) charge(key uint64, m *message) {
	w, _ := b.at(key, m.admitted)
	if w == nil {
		return
	}
	b.deliveries++
	w.count, w.widest = w.count+1, max(w.widest, m.recipients)
	b.most, b.widest = max(b.most, w.count), max(b.widest, min(w.count, m.recipients))
	if w.count > b.allowed(w) {
		b.over++
	} else if m.held {
		b.heldBack(key, m.admitted)
	}
}

// heldBack credits a hold or a refusal to this limit only if it was nearly full.
func (b *budget) heldBack(key uint64, when time.Time) {
	if w, before := b.at(key, when); w != nil && float64(w.count+before) >= 0.7*b.sustained() {
		b.held++
	}
}

func (b *budget) measured() string {
	if b.most == 0 {
		return ""
	}
	return fmt.Sprintf("at most %d in %s", b.most, durationText(b.width))
}
