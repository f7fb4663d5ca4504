package ticket

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"postweir/internal/email"
	"postweir/internal/wake"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/ticketdb"
)

// maxFollowed bounds the messages that are remembered while Postfix delivers
// them. Beyond it, retries and expiry are left to Postfix.
const maxFollowed = 200_000

// record is a ticket as it is stored.
type record struct {
	State State     `json:"state"`
	Since time.Time `json:"since"`
	Message
}

// Book holds all tickets. It is safe for concurrent use.
type Book struct {
	bucket *ticketdb.Bucket
	// changed are the tickets that the pacer has yet to look at.
	changed wake.Pending[email.QueueID]

	mu      sync.Mutex
	tickets map[email.QueueID]*Ticket
	counts  map[State]int
	// heldFor counts each source's messages on hold that are not Minor.
	heldFor      map[email.Source]int
	readers      readers
	lastPosition uint64
}

// Load reads the stored tickets. The signal is sent whenever there are Changes.
func Load(file *ticketdb.File, pacer wake.Signal) (*Book, error) {
	b := &Book{
		changed: wake.Pending[email.QueueID]{Added: pacer}, tickets: map[email.QueueID]*Ticket{},
		counts: map[State]int{}, heldFor: map[email.Source]int{}, readers: readers{},
	}
	var err error
	b.bucket, err = ticketdb.Load(file, ticketdb.Tickets, b.restore, b.record)
	return b, err
}

func (b *Book) restore(key string, r record) {
	id, now := email.QueueID(key), time.Now()
	r.Arrived = backoff.Rebase(r.Arrived, now)
	b.tickets[id] = &Ticket{id, Life{r.State, backoff.Rebase(r.Since, now)}, r.Message, Progress{Stored: true}}
	b.count(b.tickets[id], +1)
	b.lastPosition = max(b.lastPosition, r.Position)
	b.changed.Add(id)
}

func (b *Book) record(key string) (record, bool) {
	t, found := b.Get(email.QueueID(key))
	return record{t.state, t.since, t.Message}, found
}

// Hold writes the ticket of a message that the milter is about to hold.
func (b *Book) Hold(id email.QueueID, m Message) error {
	t := &Ticket{ID: id, Message: m, Progress: Progress{Stored: true}}
	t.Apply(HoldRequested, m.Arrived)
	b.mu.Lock()
	b.add(t)
	b.mu.Unlock()
	b.changed.Add(id)
	return b.bucket.Add(string(id))
}

// Track remembers a message that passed, in case it is deferred.
func (b *Book) Track(id email.QueueID, m Message) {
	t := &Ticket{ID: id, Message: m}
	t.Apply(Passed, time.Now())
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.counts[Out] < maxFollowed && b.tickets[id] == nil {
		b.add(t)
	}
}

func (b *Book) add(t *Ticket) {
	if old := b.tickets[t.ID]; old != nil {
		b.count(old, -1)
	}
	if t.Position == 0 {
		b.lastPosition++
		t.Position = b.lastPosition
	}
	b.tickets[t.ID] = t
	b.count(t, +1)
}

func (b *Book) count(t *Ticket, change int) {
	b.counts[t.state] += change
	b.readers.set(t, change > 0)
	if source := t.Origin.Source; t.state != Out && !t.Minor() {
		b.heldFor[source] += change
		if b.heldFor[source] == 0 {
			delete(b.heldFor, source)
		}
	}
}

// OnHoldFor counts a source's messages on hold that are neither low nor bulk.
func (b *Book) OnHoldFor(source email.Source) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.heldFor[source]
}

// Get returns a copy of a ticket.
func (b *Book) Get(id email.QueueID) (_ Ticket, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.tickets[id]; t != nil {
		return *t, true
	}
	return Ticket{ID: id}, false
}

// Update edits a ticket, if there is one, and returns a copy of the result. edit
// runs under the book's lock, so it must do nothing but change the ticket.
func (b *Book) Update(id email.QueueID, edit func(*Ticket)) Ticket {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.tickets[id]
	if t == nil {
		return Ticket{ID: id}
	}
	b.count(t, -1)
	edit(t)
	if t.state == None {
		delete(b.tickets, id)
	} else {
		b.count(t, +1)
		t.Stored = t.Stored || t.Deferred || t.state != Out
	}
	if t.Stored {
		b.bucket.Changed(string(t.ID))
		b.changed.Add(t.ID)
	}
	return *t
}

// Apply is Update for an event alone. It reports whether the event applied.
func (b *Book) Apply(id email.QueueID, e Event) (after Ticket, applied bool) {
	after = b.Update(id, func(t *Ticket) { applied = t.Apply(e, time.Now()) })
	return after, applied
}

// MoveToBack gives a ticket the last place in line.
func (b *Book) MoveToBack(id email.QueueID) {
	b.Update(id, func(t *Ticket) {
		b.lastPosition++
		t.Position = b.lastPosition
	})
}

// Revisit makes a ticket one of the next Changes, although nothing about it has changed.
func (b *Book) Revisit(id email.QueueID) { b.changed.Add(id) }

// Changes returns the stored tickets that have changed since the last call, in the
// order of their places in line. One that is gone has the state None.
func (b *Book) Changes() (tickets []Ticket) {
	for id := range b.changed.Take() {
		t, _ := b.Get(id)
		tickets = append(tickets, t)
	}
	slices.SortFunc(tickets, Compare)
	return tickets
}

// All yields a copy of each ticket, and holds up no decision meanwhile.
func (b *Book) All() iter.Seq[Ticket] {
	return func(yield func(Ticket) bool) {
		b.mu.Lock()
		ids := slices.Collect(maps.Keys(b.tickets))
		b.mu.Unlock()
		for _, id := range ids {
			if t, found := b.Get(id); found && !yield(t) {
				return
			}
		}
	}
}

// AllOnHold is All for the messages that OnHold counts.
func (b *Book) AllOnHold() iter.Seq[Ticket] {
	return func(yield func(Ticket) bool) {
		for t := range b.All() {
			if t.state != Out && !yield(t) {
				return
			}
		}
	}
}

// Count is the number of tickets in these states.
func (b *Book) Count(states ...State) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, state := range states {
		n += b.counts[state]
	}
	return n
}

// OnHold counts the messages that are on the hold queue, or on their way in or out.
func (b *Book) OnHold() int { return b.Count(Unconfirmed, Held, Kept, Releasing, Reholding) }

// Forget erases the local part of the matching addresses. Their mail is still paced by its domain.
func (b *Book) Forget(isPerson func(email.Address) bool) {
	nameless := func(addresses []email.Address) []email.Address {
		addresses = slices.Clone(addresses)
		for i, address := range addresses {
			if isPerson(address) {
				addresses[i] = "@" + email.Address(address.Domain())
			}
		}
		return addresses
	}
	for t := range b.All() {
		if slices.ContainsFunc(t.Recipients, isPerson) || slices.ContainsFunc(t.Retrying, isPerson) {
			b.Update(t.ID, func(t *Ticket) { t.Recipients, t.Retrying = nameless(t.Recipients), nameless(t.Retrying) })
		}
		if sender := email.AddressOf(t.Origin.Sender); isPerson(sender) {
			b.Update(t.ID, func(t *Ticket) { t.Origin.Sender = "@" + string(sender.Domain()) })
		}
	}
}

// HeldSince is when the oldest notification arrived that is on hold for a person and
// will leave by itself, or zero. willLeave runs under the book's lock.
func (b *Book) HeldSince(to email.Address, from email.Domain, kind email.Type, willLeave func(*Ticket) bool) (oldest time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for t := range b.readers[reader{to, from, kind}] {
		if (oldest.IsZero() || t.Arrived.Before(oldest)) && willLeave(t) {
			oldest = t.Arrived
		}
	}
	return oldest
}
