// Package backlog decides which held message is tried next.
//
// Messages of one priority and source that need the same limits form a line, oldest
// first. A line waits at the gate of the limit that last refused it, so it holds up
// only mail that needs that limit too, and only the first line at a gate is ever
// tried. At each gate a higher priority goes first, and within a priority the
// sources take turns. No step costs more than the logarithm of the backlog.
//
// The package does no I/O and cannot fail.
package backlog

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"postweir/internal/email"
	"postweir/internal/wake"
)

// Backlog holds all the lines. It is safe for concurrent use.
type Backlog struct {
	pacer wake.Signal

	mu       sync.Mutex
	messages map[email.QueueID]*message
	lines    map[Key]*line
	gates    gates
	digests  map[Gate]*digestTurns
}

// New returns an empty backlog. The signal is sent when a gate opens early.
func New(pacer wake.Signal) *Backlog {
	return &Backlog{
		pacer: pacer, messages: map[email.QueueID]*message{}, lines: map[Key]*line{},
		gates: gates{byName: map[Gate]*gate{}, tallies: map[Gate]*tally{}}, digests: map[Gate]*digestTurns{},
	}
}

// Join puts a message into a line, behind those of a lower order.
func (b *Backlog) Join(id email.QueueID, order uint64, key Key, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m := b.messages[id]; m != nil && m.order == order && m.line.key == key {
		return
	}
	b.leave(id, now)
	l, exists := b.lines[key]
	if !exists {
		l = &line{key: key, turn: b.gates.nextTurn()}
		b.lines[key] = l
	}
	m := &message{id: id, order: order, line: l}
	b.messages[id] = m
	if !exists {
		l.messages.add(m)
		b.gates.arrive(l, Gate{}, now)
		return
	}
	b.gates.rearrange(l.gate, now, func() {
		l.messages.add(m)
		l.gate.moved(l)
	})
}

// Leave takes a message out, if it is here.
func (b *Backlog) Leave(id email.QueueID, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leave(id, now)
}

func (b *Backlog) leave(id email.QueueID, now time.Time) {
	m, here := b.messages[id]
	if !here {
		return
	}
	delete(b.messages, id)
	l := m.line
	if len(l.messages) == 1 {
		delete(b.lines, l.key)
		b.gates.depart(l, now)
		return
	}
	b.gates.rearrange(l.gate, now, func() {
		l.messages.remove(m)
		l.gate.moved(l)
	})
}

// Turn describes the message to try next.
type Turn struct {
	ID   email.QueueID
	Key  Key
	Gate Gate
	// At is when to try it.
	At time.Time
	// Detours counts how often it was first at one gate and refused at another.
	Detours int
}

// Next is false when nothing waits.
func (b *Backlog) Next() (Turn, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.gates.schedule) == 0 {
		return Turn{}, false
	}
	g := b.gates.schedule[0]
	l := g.first()
	return Turn{ID: l.messages[0].id, Key: l.key, Gate: g.name, At: g.opens, Detours: l.detours}, true
}

// Yield sends a message's line to the first of these gates at which other mail
// must go before it, and reports whether there was one.
func (b *Backlog) Yield(id email.QueueID, gates []Gate, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.messages[id].line
	for _, name := range gates {
		if d := b.digests[name]; d.booked(now) && l.key.Priority != email.Urgent {
			b.wait(l, name, d.bookedUntil, now)
			return true
		}
		g := b.gates.byName[name]
		if g == nil || g == l.gate {
			continue
		}
		// Within a priority, a line yields only at a gate that is closed. Gates rank
		// lines differently, so at open ones they could yield to each other for ever.
		if g.first().key.Priority > l.key.Priority || g.opens.After(now) && b.gates.outranks(g, l) {
			b.gates.move(l, name, now)
			return true
		}
	}
	return false
}

// Wait leaves a message's line at the gate that refused it.
func (b *Backlog) Wait(id email.QueueID, at Gate, until, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m, here := b.messages[id]; here {
		b.wait(m.line, at, until, now)
	}
}

func (b *Backlog) wait(l *line, at Gate, until, now time.Time) {
	b.gates.move(l, at, now)
	if l.gate.first() == l {
		b.gates.openAt(l.gate, until)
	}
}

// Released takes out a message that has room at these gates, and ends its source's turn there.
func (b *Backlog) Released(id email.QueueID, recipients int, gates []Gate, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	m, here := b.messages[id]
	if !here {
		return
	}
	l := m.line
	if !slices.Contains(gates, l.gate.name) {
		gates = append(slices.Clip(gates), l.gate.name)
	}
	for _, name := range gates {
		if d := b.digests[name]; d != nil {
			d.earn()
		}
		b.gates.countSent(name, l.key.Class, recipients, now)
	}
	l.turn, l.detours = b.gates.nextTurn(), 0
	b.gates.rearrange(l.gate, now, func() { l.gate.moved(l) })
	b.leave(id, now)
}

// Open has a gate's first line tried now, because its limit has changed.
func (b *Backlog) Open(name Gate, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gates.openNow(name, now)
}

// Retry has the matching lines tried anew, wherever they wait.
func (b *Backlog) Retry(match func(Key) bool, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, l := range b.lines {
		if match(key) {
			b.gates.move(l, Gate{}, now)
		}
	}
}

// Occupied finds a gate at which new mail of this priority must queue.
func (b *Backlog) Occupied(gates []Gate, priority email.Priority) (_ Gate, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range gates {
		if b.gates.occupied(name, priority) {
			return name, true
		}
	}
	return Gate{}, false
}

// LeastImportant finds the next message of the lowest priority that waits at a gate.
func (b *Backlog) LeastImportant(name Gate) (id email.QueueID, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	g := b.gates.byName[name]
	if g == nil {
		return "", false
	}
	least := slices.MinFunc(g.groups, func(a, b *group) int { return cmp.Compare(a.class.Priority, b.class.Priority) })
	return least.lines[0].messages[0].id, true
}

// OccupiedForDigest is Occupied for a digest, which gets a turn now and then.
func (b *Backlog) OccupiedForDigest(gates []Gate, priority email.Priority) (_ Gate, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, name := range gates {
		if !b.gates.occupied(name, priority) {
			continue
		}
		if b.digests[name] == nil {
			b.digests[name] = new(digestTurns)
		}
		b.digests[name].asked = now
		if !b.digests[name].due(now) || b.gates.occupied(name, email.Urgent) {
			return name, true
		}
	}
	return Gate{}, false
}

// BookForDigest spends the digests' turn, if they have one, on the room that a gate will have then.
func (b *Backlog) BookForDigest(name Gate, room time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if d := b.digests[name]; d != nil {
		d.book(room, time.Now())
	}
}

// DigestSent ends a digest's turn at these gates.
func (b *Backlog) DigestSent(gates []Gate) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, name := range gates {
		if d := b.digests[name]; d != nil {
			d.use(now)
			b.gates.openNow(name, now)
			b.pacer.Send()
		}
	}
}

// Tidy forgets the turns of sources and digests that have stopped asking.
func (b *Backlog) Tidy() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for name, t := range b.gates.tallies {
		t.tidy()
		if b.gates.byName[name] == nil {
			delete(b.gates.tallies, name)
		}
	}
	for name, d := range b.digests {
		if now.Sub(d.asked) > digestMemory {
			delete(b.digests, name)
			b.gates.openNow(name, now)
		}
	}
}
