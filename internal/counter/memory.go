// Package counter keeps the counts behind every limit, in memory, and saves them
// to counters.db four times a second, so that no decision waits for a disk.
//
// A crash forgets at most the last second. If the file cannot be written the
// counts go on in memory, an alert is raised, and saving is tried again.
package counter

import (
	"maps"
	"runtime"
	"strings"
	"sync"
	"time"

	"postweir/internal/limit"
)

// sweepStep is how many counters a long job visits before it lets decisions in.
const sweepStep = 500

// Memory is a limit.Counters that is neither saved nor pruned.
type Memory struct {
	started time.Time

	mu sync.Mutex
	meters
}

// NewMemory returns counters that are all at zero.
func NewMemory() *Memory {
	return &Memory{started: time.Now(), meters: meters{changed: map[limit.Key]meter{}, packed: map[limit.Key]record{}}}
}

// now follows the monotonic clock, so that setting the time opens no window early.
func (m *Memory) now() int64 { return m.started.UnixNano() + int64(time.Since(m.started)) }

// Take implements limit.Counters.
func (m *Memory) Take(groups ...[]limit.Claim) []limit.Outcome {
	outcomes := make([]limit.Outcome, len(groups))
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	for g, claims := range groups {
		o := limit.Outcome{Granted: true, At: time.Unix(0, now), Claims: claims, Levels: make([]limit.Level, len(claims))}
		for i, claim := range claims {
			o.Levels[i] = m.level(claim, now)
			o.Granted = o.Granted && o.Levels[i].Wait == 0
		}
		for i, claim := range claims {
			if o.Granted {
				o.Levels[i] = m.update(claim, now, func(marks limit.Meter, l limit.Limit) limit.Meter { return marks.Charge(l, claim, now) })
			} else {
				m.adoptLimits(claim, now)
			}
		}
		outcomes[g] = o
	}
	return outcomes
}

// level settles a copy, since merely looking must not change what is stored.
func (m *Memory) level(claim limit.Claim, now int64) (tightest limit.Level) {
	found := m.find(claim, now)
	for i, l := range claim.Limits {
		var scratch [8]limit.Mark
		inherited, isNew := found.inherited[found.slots[i]]
		marks := inherited.marks
		if !isNew {
			marks = m.get(meterKey(claim.Key, found.slots[i]), scratch[:0]).marks
		}
		if !marks.Settled(l, now) {
			marks = append(limit.Meter(scratch[:0]), marks...).Settle(l, now)
		}
		tightest = tightest.Tighter(marks.Level(l, claim, now))
	}
	return tightest
}

// update replaces the settled meter of each of the claim's limits, and returns what is left.
func (m *Memory) update(claim limit.Claim, now int64, change func(limit.Meter, limit.Limit) limit.Meter) (tightest limit.Level) {
	found := m.find(claim, now)
	idleAt := m.keepInherited(claim.Key, found)
	for i, l := range claim.Limits {
		key := meterKey(claim.Key, found.slots[i])
		before := m.get(key, nil).marks
		marks := change(before.Settle(l, now), l)
		updated := meter{marks, marks.IdleAt(l)}
		if len(before)+len(marks) > 0 { // or a refund would store the address of a person just forgotten
			m.put(key, updated)
		}
		idleAt = max(idleAt, updated.idleAt)
		tightest = tightest.Tighter(marks.Level(l, limit.Claim{Debt: true}, now))
	}
	m.keepLayout(claim.Key, found.layout, idleAt)
	return tightest
}

// adoptLimits is for a claim that was refused. If its limits have changed, its
// counts must now last as long as the new limits need them.
func (m *Memory) adoptLimits(claim limit.Claim, now int64) {
	found := m.find(claim, now)
	if len(found.inherited) > 0 {
		m.update(claim, now, func(marks limit.Meter, _ limit.Limit) limit.Meter { return marks })
	} else if found.layout == nil && len(claim.Limits) == 1 {
		stored := m.get(claim.Key, nil)
		if idleAt := stored.marks.IdleAt(claim.Limits[0]); idleAt > stored.idleAt {
			m.put(claim.Key, meter{stored.marks, idleAt})
		}
	}
}

// Refund implements limit.Counters.
func (m *Memory) Refund(outcomes ...limit.Outcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	for _, o := range outcomes {
		if !o.Granted {
			continue
		}
		for _, claim := range o.Claims {
			m.update(claim, now, func(marks limit.Meter, l limit.Limit) limit.Meter {
				return marks.Refund(l, claim.N, o.At.UnixNano(), now)
			})
		}
	}
}

// Look implements limit.Counters.
func (m *Memory) Look(claims ...limit.Claim) []limit.Level {
	levels := make([]limit.Level, len(claims))
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	for i, claim := range claims {
		levels[i] = m.level(claim, now)
	}
	return levels
}

// Forget implements limit.Counters.
func (m *Memory) Forget(prefix limit.Key) error {
	matches := func(key limit.Key) bool { return strings.HasPrefix(string(key), string(prefix)) }
	m.sweep(func(key limit.Key, _ record) {
		if matches(key) {
			delete(m.packed, key)
		}
	}, nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.changed, func(key limit.Key, _ meter) bool { return matches(key) })
	return nil
}

// prune drops the packed meters that have drained.
func (m *Memory) prune() {
	now := m.now()
	var scratch [8]limit.Mark
	m.sweep(func(key limit.Key, r record) {
		if _, found := r.open(scratch[:0]); found.idleAt <= now {
			delete(m.packed, key)
		}
	}, nil)
}

// Len is the number of live counters.
func (m *Memory) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.changed) + len(m.packed)
}

// sweep visits every packed meter under the lock, but gives it up every few hundred.
// pause, if not nil, runs in those gaps, and ends the sweep by returning false.
func (m *Memory) sweep(visit func(limit.Key, record), pause func() bool) {
	m.mu.Lock()
	visited := 0
	for key, found := range m.packed {
		visit(key, found)
		visited++
		if visited%sweepStep == 0 {
			m.mu.Unlock()
			if pause != nil && !pause() {
				return
			}
			runtime.Gosched()
			m.mu.Lock()
		}
	}
	m.mu.Unlock()
}
