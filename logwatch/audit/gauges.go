package audit

import (
	"math"
	"time"

	"postweir/internal/maillog"
)

// Counts are delivery attempts, one for each recipient, by their result.
type Counts struct {
	Sent     int `json:"sent"`
	Deferred int `json:"deferred"`
	Bounced  int `json:"bounced"`
}

func countOf(status maillog.Status) Counts {
	switch status {
	case maillog.Sent:
		return Counts{Sent: 1}
	case maillog.Deferred:
		return Counts{Deferred: 1}
	}
	return Counts{Bounced: 1}
}

func (c *Counts) add(other Counts) {
	c.Sent += other.Sent
	c.Deferred += other.Deferred
	c.Bounced += other.Bounced
}

func (c Counts) attempts() int { return c.Sent + c.Deferred + c.Bounced }

// lastMinute counts events in a sliding window of 60 whole seconds.
type lastMinute struct {
	second int64
	total  int
	slots  [60]uint32
}

// at moves the window's end to a second and returns the count in it. A line
// that is a little late leaves the window where it is.
func (m *lastMinute) at(second int64) int {
	if second >= m.second+60 || second <= m.second-60 {
		*m = lastMinute{second: second}
	}
	for m.second < second {
		m.second++
		slot := &m.slots[uint64(m.second)%60]
		m.total -= int(*slot)
		*slot = 0
	}
	return m.total
}

func (m *lastMinute) add(second int64) int {
	m.at(second)
	m.slots[uint64(second)%60]++
	m.total++
	return m.total
}

// Delays sums up how long delivered mail took, in seconds. The median and the
// 95th percentile are within 10%.
type Delays struct {
	Median float64 `json:"median"`
	P95    float64 `json:"p95"`
	Max    float64 `json:"max"`
}

// durations is a histogram with four steps to each doubling, from 10 ms.
type durations struct {
	steps             [112]uint32
	n                 int
	shortest, longest time.Duration
}

const (
	shortestStep     = 10 * time.Millisecond
	stepsPerDoubling = 4
)

func (h *durations) add(d time.Duration) {
	if h.n == 0 {
		h.shortest = d
	}
	h.n++
	h.shortest, h.longest = min(h.shortest, d), max(h.longest, d)
	step := 0
	if d >= shortestStep {
		// The exponent of the fourth power is four times the logarithm, and far quicker to get.
		ratio := float64(d) / float64(shortestStep)
		_, step = math.Frexp(ratio * ratio * ratio * ratio)
	}
	h.steps[min(step, len(h.steps)-1)]++
}

func (h *durations) merge(other *durations) {
	if other.n == 0 {
		return
	}
	if h.n == 0 {
		h.shortest = other.shortest
	}
	h.n += other.n
	h.shortest, h.longest = min(h.shortest, other.shortest), max(h.longest, other.longest)
	for step, n := range other.steps {
		h.steps[step] += n
	}
}

func (h *durations) summary() Delays {
	return Delays{h.percentile(50), h.percentile(95), h.longest.Seconds()}
}

func (h *durations) percentile(percent int) float64 {
	left := (h.n*percent + 99) / 100
	for step, n := range h.steps {
		left -= int(n)
		if left <= 0 {
			middle := time.Duration(float64(shortestStep) * math.Exp2((float64(step)-0.5)/stepsPerDoubling))
			if step == 0 {
				middle = 0
			}
			return min(max(middle, h.shortest), h.longest).Round(shortestStep).Seconds()
		}
	}
	return 0
}
