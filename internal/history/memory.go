package history

import (
	"context"
	"sync"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
)

// memorySize is how many events Memory holds.
const memorySize = 50_000

// Memory is the history of a site that keeps none on disk. It begins anew at each start.
type Memory struct {
	Config config.Live

	mu     sync.Mutex
	events []event.Mail // a ring once it is full
	oldest int
}

// Take remembers an event, in place of the oldest if there is no room.
func (h *Memory) Take(m event.Mail) {
	maskSubject(&m)
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.events) < memorySize {
		h.events = append(h.events, m)
		return
	}
	h.events[h.oldest] = m
	h.oldest = (h.oldest + 1) % memorySize
}

// matching returns the oldest first.
func (h *Memory) matching(match func(*event.Mail) bool) (found []event.Mail) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.events {
		if m := &h.events[(h.oldest+i)%len(h.events)]; m.Action != "" && match(m) {
			found = append(found, *m)
		}
	}
	return found
}

// Find implements Store.
func (h *Memory) Find(q Query) ([]event.Mail, error) {
	found := h.matching(q.matcher())
	return found[max(0, len(found)-q.Most):], nil
}

// Scan implements Store.
func (h *Memory) Scan(_ context.Context, since time.Time, visit func(*event.Mail)) error {
	for _, m := range h.matching(func(m *event.Mail) bool { return !m.Time.Before(since) }) {
		visit(&m)
	}
	return nil
}

// Forget implements Store.
func (h *Memory) Forget(_ context.Context, person email.Address) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.events {
		erase(&h.events[i], person, h.Config().Person)
	}
	return nil
}
