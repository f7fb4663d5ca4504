package limit

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// WindowSlots bounds a window's memory. A limit with a greater count merges
// the charges within Period/WindowSlots into the latest of them, so room comes
// back up to that much late, and never early.
const WindowSlots = 128

// Mark records N recipients charged at one time, in Unix nanoseconds.
type Mark struct {
	At int64
	N  int32
	// Owed is the rest of a message too big for its window. It is charged, N
	// at a time, in the windows that follow.
	Owed int32
}

// Meter is the state of one limit of one counter. A window has a mark for each
// charge still inside it, oldest first. A bucket has one mark: the tokens that
// were missing at that time. Methods may reuse the meter's memory, like append.
type Meter []Mark

// Settle drops what has drained by now. The other methods need a settled meter.
func (m Meter) Settle(l Limit, now int64) Meter {
	for i := len(m) - 1; i >= 0 && m[i].At > now; i-- {
		m[i].At = now // the clock was set back: keep the count
	}
	if l.Burst > 0 {
		return m.settleBucket(l, now)
	}
	for len(m) > 0 && m[0].At+int64(l.Period) <= now {
		expired := m[0]
		m = m[1:]
		if expired.Owed > 0 {
			n := min(expired.N, expired.Owed)
			next := Mark{At: expired.At + int64(l.Period), N: n, Owed: expired.Owed - n}
			i, _ := slices.BinarySearchFunc(m, next, func(a, b Mark) int { return cmp.Compare(a.At, b.At) })
			m = slices.Insert(m, i, next)
		}
	}
	return m
}

// Settled reports whether Settle would change nothing.
func (m Meter) Settled(l Limit, now int64) bool {
	switch {
	case len(m) == 0:
		return true
	case m[len(m)-1].At > now:
		return false
	case l.Burst > 0:
		return len(m) == 1 && now-m[0].At < l.TokenInterval()
	}
	return m[0].At+int64(l.Period) > now
}

func (m Meter) settleBucket(l Limit, now int64) Meter {
	if len(m) == 0 {
		return m
	}
	// More than one mark is left from when this limit was a window.
	mark := Mark{At: m[len(m)-1].At, N: saturate(m.Used())}
	refilled := (now - mark.At) / l.TokenInterval()
	if refilled >= int64(mark.N) {
		return m[:0]
	}
	return append(m[:0], Mark{At: mark.At + refilled*l.TokenInterval(), N: mark.N - int32(refilled)})
}

// CopyFor returns what a new limit makes of another limit's charges, settled.
func (m Meter) CopyFor(l Limit, now int64) Meter {
	if l.Burst == 0 || len(m) < 2 {
		return slices.Clone(m).Settle(l, now)
	}
	// A window's charges go through the bucket in their order. They can empty it,
	// but leave no debt, since they were within the limits of their time.
	var bucket Meter
	for _, mark := range m {
		at := min(mark.At, now)
		bucket = bucket.Settle(l, at).Charge(l, Claim{N: int(mark.N)}, at)
		bucket[0].N = min(bucket[0].N, int32(l.Burst))
	}
	return bucket.Settle(l, now)
}

// Pace is equal for two limits that keep the same meter: it is a window's
// period, or the negated time in which a bucket gains one token.
func (l Limit) Pace() time.Duration {
	if l.Burst > 0 {
		return -time.Duration(l.TokenInterval())
	}
	return l.Period
}

// Used is the number of recipients that a settled meter counts.
func (m Meter) Used() int {
	used := 0
	for _, mark := range m {
		used += int(mark.N)
	}
	return used
}

// Level tells what is left, and how long the claim must wait. A claim too big
// ever to fit waits until the meter is idle.
func (m Meter) Level(l Limit, c Claim, now int64) Level {
	used := m.Used()
	level := Level{Limit: l, Left: l.Capacity() - used}
	excess := min(used+c.N-l.Room(c.Reserve), used)
	if excess <= 0 || c.Debt {
		return level
	}
	if l.Burst > 0 {
		level.Wait = time.Duration(later(m[0].At, excess, l.TokenInterval()) - now)
		return level
	}
	for _, mark := range m {
		level.Wait = time.Duration(mark.At + int64(l.Period) - now)
		excess -= int(mark.N)
		if excess <= 0 {
			break
		}
	}
	return level
}

// Charge adds the claim, whether or not it fits.
func (m Meter) Charge(l Limit, c Claim, now int64) Meter {
	if c.N <= 0 {
		return m
	}
	last := len(m) - 1
	slot := max(int64(l.Period)/WindowSlots, 1)
	switch room := l.Room(c.Reserve); {
	case l.Burst > 0 && last >= 0:
		m[last].N = saturate(int(m[last].N) + c.N)
	case l.Burst == 0 && c.N > room:
		// Filling only the claim's own room keeps the reserve open meanwhile.
		m = append(m, Mark{At: now, N: saturate(room), Owed: saturate(c.N - room)})
	case last >= 0 && m[last].Owed == 0 && m[last].At/slot == now/slot && max(l.Count, len(m)) > WindowSlots:
		m[last] = Mark{At: now, N: saturate(int(m[last].N) + c.N)}
	default:
		m = append(m, Mark{At: now, N: saturate(c.N)})
	}
	return m
}

// Refund takes back n recipients charged at the given time, unless they have
// left the window already.
func (m Meter) Refund(l Limit, n int, at, now int64) Meter {
	if l.Burst == 0 && at+int64(l.Period) <= now {
		return m
	}
	for i := 0; i < len(m) && n > 0; i++ {
		if l.Burst == 0 && m[i].At < at {
			continue
		}
		owed := min(n, int(m[i].Owed))
		charged := min(n-owed, int(m[i].N))
		m[i].Owed -= int32(owed)
		m[i].N -= int32(charged)
		n -= owed + charged
	}
	return slices.DeleteFunc(m, func(mark Mark) bool { return mark.N == 0 })
}

// IdleAt is when the meter will have drained, so that it can be dropped.
func (m Meter) IdleAt(l Limit) int64 {
	var idle int64
	for i, mark := range m {
		switch {
		case l.Burst > 0:
			idle = max(idle, later(mark.At, int(mark.N), l.TokenInterval()))
		case mark.Owed > 0, i == len(m)-1: // any other mark drains before the last
			idle = max(idle, later(mark.At, 1+(int(mark.Owed)+int(mark.N)-1)/int(mark.N), int64(l.Period)))
		}
	}
	return idle
}

// later is at + steps*step, or the end of time if that overflows.
func later(at int64, steps int, step int64) int64 {
	if int64(steps) > (math.MaxInt64-at)/step {
		return math.MaxInt64
	}
	return at + int64(steps)*step
}

func saturate(n int) int32 { return int32(min(n, math.MaxInt32)) }
