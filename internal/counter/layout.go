package counter

import (
	"slices"
	"time"

	"postweir/internal/limit"
)

// A counter has a meter for each of its limits, in numbered slots. So that a
// reload forgets no count, a counter with several limits also has a layout, which
// says whose each slot is:
//
//   - A limit that the layout knows keeps its slot, whatever else has changed.
//   - Any other limit starts with a copy of the meter that counts the most under it.
//   - The meter of a limit that was removed stays until it has drained.
//
// A counter that has only ever had one limit needs no layout, and uses slot 0.
// layout.lua, in package cluster, keeps the same rules in Redis.

// maxSlots leaves room for the meters of one whole list that was replaced.
const maxSlots = 2 * limit.MaxSet

// layout has the Pace of the limit in each slot, or 0 for a slot that none has.
type layout [maxSlots]time.Duration

func meterKey(key limit.Key, slot int) limit.Key {
	if slot == 0 {
		return key
	}
	return key + limit.Key(rune('0'+slot))
}

// placement tells where the meters of one claim are.
type placement struct {
	// slots has an entry for each limit of the claim.
	slots []int
	// layout is nil if the counter needs none.
	layout *layout
	// inherited has, by slot, the first meter of each limit that is new.
	inherited map[int]meter
}

var onlySlot = []int{0}

// find changes nothing.
func (m *meters) find(claim limit.Claim, now int64) placement {
	if claim.Part == nil {
		return m.place(claim.Key, claim.Limits, now)
	}
	found := m.place(claim.Key, claim.Part.List, now)
	found.slots = found.slots[claim.Part.Index:][:1]
	return found
}

func (m *meters) place(key limit.Key, limits limit.Set, now int64) placement {
	if len(limits) == 0 {
		return placement{}
	}
	var stored meter
	if m.hasLayouts {
		stored = m.get(key+layoutSuffix, nil)
	}
	if len(stored.marks) == 0 && len(limits) == 1 {
		return placement{slots: onlySlot}
	}
	old, found := layoutOf(stored), placement{slots: make([]int, len(limits)), layout: new(layout)}
	var added []int
	for i, l := range limits {
		slot := slices.Index(old[:], l.Pace())
		if slot < 0 {
			added = append(added, i)
			continue
		}
		found.slots[i], found.layout[slot], old[slot] = slot, l.Pace(), 0
	}
	if added == nil {
		return found
	}

	var bySlot [maxSlots]limit.Meter
	for slot := range bySlot {
		bySlot[slot] = m.get(meterKey(key, slot), nil).marks
	}
	found.inherited = map[int]meter{}
	for _, i := range added {
		slot := i // without a layout, slots are in the order of the list, as in format 1
		if len(stored.marks) > 0 {
			slot = found.layout.freeSlot(bySlot[:])
		}
		found.slots[i], found.layout[slot] = slot, limits[i].Pace()
		found.inherited[slot] = fullest(bySlot[:], limits[i], now)
	}
	return found
}

// freeSlot prefers one whose meter is empty.
func (l *layout) freeSlot(bySlot []limit.Meter) int {
	for slot, pace := range l {
		if pace == 0 && len(bySlot[slot]) == 0 {
			return slot
		}
	}
	return slices.Index(l[:], 0)
}

func fullest(bySlot []limit.Meter, l limit.Limit, now int64) meter {
	var most limit.Meter
	for _, marks := range bySlot {
		if copied := marks.CopyFor(l, now); copied.Used() > most.Used() {
			most = copied
		}
	}
	return meter{most, most.IdleAt(l)}
}

// keepInherited returns when the new meters will have drained.
func (m *meters) keepInherited(key limit.Key, found placement) (idleAt int64) {
	for slot, inherited := range found.inherited {
		if key := meterKey(key, slot); len(inherited.marks)+len(m.get(key, nil).marks) > 0 {
			m.put(key, inherited)
		}
		idleAt = max(idleAt, inherited.idleAt)
	}
	return idleAt
}

// A layout is stored as a meter, so that it is saved, pruned and forgotten with
// the others. Each slot in use has a mark: At is the size of its pace, N the slot
// plus one, and Owed 1 if the pace is negative.

func layoutOf(stored meter) (l layout) {
	for _, mark := range stored.marks {
		pace := time.Duration(mark.At)
		if mark.Owed > 0 {
			pace = -pace
		}
		l[(mark.N-1)%maxSlots] = pace
	}
	return l
}

// keepLayout keeps it for as long as any of the counter's meters.
func (m *meters) keepLayout(key limit.Key, l *layout, idleAt int64) {
	if l == nil {
		return
	}
	stored := meter{idleAt: max(idleAt, m.get(key+layoutSuffix, nil).idleAt)}
	for slot, pace := range l {
		if pace > 0 {
			stored.marks = append(stored.marks, limit.Mark{At: int64(pace), N: int32(slot + 1)})
		} else if pace < 0 {
			stored.marks = append(stored.marks, limit.Mark{At: int64(-pace), N: int32(slot + 1), Owed: 1})
		}
	}
	if stored.idleAt > 0 {
		m.put(key+layoutSuffix, stored)
		m.hasLayouts = true
	}
}
