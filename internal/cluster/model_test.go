package cluster

import (
	"slices"
	"time"

	"postweir/internal/limit"
)

// model is the plainest counter store: a window is the time of every recipient
// in it, and a bucket the time at which it will be full again.
type model struct {
	windows map[slot][]time.Time
	fullAt  map[slot]time.Time
}

type slot struct {
	key   limit.Key
	index int
}

func newModel() *model { return &model{map[slot][]time.Time{}, map[slot]time.Time{}} }

// draining lists when each recipient that is counted now will stop counting.
func (m *model) draining(s slot, l limit.Limit, now time.Time) (times []time.Time) {
	for at := m.fullAt[s]; at.After(now); at = at.Add(-time.Duration(l.TokenInterval())) {
		times = append(times, at)
	}
	for _, at := range m.windows[s] {
		if end := at.Add(l.Period); end.After(now) {
			times = append(times, end)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func (m *model) level(c limit.Claim, now time.Time) (tightest limit.Level) {
	for i, l := range c.Limits {
		counted := m.draining(slot{c.Key, i}, l, now)
		level := limit.Level{Limit: l, Left: l.Capacity() - len(counted)}
		for !c.Debt && len(counted) > 0 && len(counted)+c.N > l.Capacity()-c.Reserve.Of(l.Capacity()) {
			level.Wait, counted = counted[0].Sub(now), counted[1:]
		}
		tightest = tightest.Tighter(level)
	}
	return tightest
}

func (m *model) take(claims []limit.Claim, now time.Time) limit.Outcome {
	o := limit.Outcome{Granted: true, At: now, Claims: claims}
	for _, c := range claims {
		o.Levels = append(o.Levels, m.level(c, now))
		o.Granted = o.Granted && m.level(c, now).Wait == 0
	}
	for place, c := range claims {
		for i := 0; o.Granted && i < len(c.Limits); i++ {
			s, l := slot{c.Key, i}, c.Limits[i]
			if l.Burst == 0 {
				m.windows[s] = append(m.windows[s], slices.Repeat([]time.Time{now}, c.N)...)
			} else {
				m.fullAt[s] = slices.MaxFunc([]time.Time{now, m.fullAt[s]}, time.Time.Compare).Add(time.Duration(c.N) * time.Duration(l.TokenInterval()))
			}
			o.Levels[place] = m.level(limit.Claim{Key: c.Key, Limits: c.Limits, Debt: true}, now)
		}
	}
	return o
}

func (m *model) refund(o limit.Outcome) {
	for _, c := range o.Claims {
		for i := 0; o.Granted && i < len(c.Limits); i++ {
			s, l := slot{c.Key, i}, c.Limits[i]
			if l.Burst > 0 {
				m.fullAt[s] = m.fullAt[s].Add(-time.Duration(c.N) * time.Duration(l.TokenInterval()))
			} else if first := slices.IndexFunc(m.windows[s], o.At.Equal); first >= 0 {
				m.windows[s] = slices.Delete(m.windows[s], first, first+c.N)
			}
		}
	}
}
