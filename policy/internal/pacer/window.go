package pacer

import (
	"slices"
	"sync"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/postfix/queue"
	"postweir/internal/wake"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/budget"
)

// A window is the released mail that a provider has not answered yet. Postfix
// knows no priorities, so whatever is in there is ahead of urgent mail. It
// holds a few messages, and half a second's worth more where answers are quick.
// The lanes of one way out share a window, but each can always have one message in it.
const (
	BaseWindow    = 8
	smallestBase  = 4
	largestWindow = 200
)

type window struct {
	unanswered int
	sent       backoff.Gauge
	// gone counts the messages that the last listing of the queue no longer showed.
	// While the log is late they are the only answers, and widen the window instead.
	gone int
}

// slot is a message's place in the window of its lane, and in that of its way out.
type slot struct{ lane, way backlog.Gate }

func slotOf(r budget.Route) slot {
	lane := r.WindowGate()
	r.Lane = r.Lane.WayOut()
	way := r.WindowGate()
	way.Kind += " of a way out"
	return slot{lane, way}
}

// slots are one message's.
type slots struct {
	held  []slot
	taken time.Time
}

// Windows holds them all. It is safe for concurrent use.
type Windows struct {
	// freed are the windows that have gained room since the pacer last asked.
	freed wake.Pending[backlog.Gate]

	mu       sync.Mutex
	windows  map[backlog.Gate]*window
	messages map[email.QueueID]*slots
}

// NewWindows returns empty windows. The signal is sent when a slot becomes free.
func NewWindows(pacer wake.Signal) *Windows {
	return &Windows{freed: wake.Pending[backlog.Gate]{Added: pacer}, windows: map[backlog.Gate]*window{}, messages: map[email.QueueID]*slots{}}
}

// windowed returns the plan's routes whose window it must respect.
func windowed(p *budget.Plan) []budget.Route {
	return slices.DeleteFunc(slices.Clone(p.Routes), func(r budget.Route) bool { return !slices.Contains(p.Gates, r.WindowGate()) })
}

// full finds a window that has no place for the plan's message.
func (ws *Windows) full(cfg *config.Config, p *budget.Plan, now time.Time) (_ backlog.Gate, found bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, r := range windowed(p) {
		base := BaseWindow
		if settings, _ := cfg.Providers.Get(r.Lane.Provider); settings.Connections > 0 {
			base = max(smallestBase, 2*settings.Connections)
		}
		s := slotOf(r)
		own, way := ws.windows[s.lane], ws.windows[s.way]
		if own != nil && own.unanswered > 0 && way.unanswered >= min(base+way.sent.PerSecond(now)/2+way.gone, max(base, largestWindow)) {
			return s.lane, true
		}
	}
	return backlog.Gate{}, false
}

func (ws *Windows) take(id email.QueueID, p *budget.Plan, now time.Time) {
	ws.Free(id)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	s := &slots{taken: now}
	for _, r := range windowed(p) {
		next := slotOf(r)
		if slices.Contains(s.held, next) {
			continue
		}
		for _, gate := range []backlog.Gate{next.lane, next.way} {
			if ws.windows[gate] == nil {
				ws.windows[gate] = new(window)
			}
			ws.windows[gate].unanswered++
		}
		s.held, ws.messages[id] = append(s.held, next), s
	}
}

// Transfer hands a message's slots to the queue id that a content filter has given it.
func (ws *Windows) Transfer(from, to email.QueueID) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if s := ws.messages[from]; s != nil && ws.messages[to] == nil {
		ws.messages[to] = s
		delete(ws.messages, from)
	}
}

// Free gives up all of a message's slots.
func (ws *Windows) Free(id email.QueueID) { ws.Answered(id, nil, false) }

// Answered gives up a message's slot at one gate or, for nil, at all.
func (ws *Windows) Answered(id email.QueueID, only *backlog.Gate, sent bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	s := ws.messages[id]
	if s == nil {
		return
	}
	s.held = slices.DeleteFunc(s.held, func(held slot) bool {
		if only != nil && held.lane != *only {
			return false
		}
		ws.windows[held.lane].unanswered--
		ws.windows[held.way].unanswered--
		if sent {
			ws.windows[held.way].sent.Add(time.Now())
			ws.windows[held.way].gone = 0
		}
		ws.freed.Add(held.lane)
		return true
	})
	if len(s.held) == 0 {
		delete(ws.messages, id)
	}
}

// countGone takes in a listing of the queue that began then.
func (ws *Windows) countGone(places map[email.QueueID]queue.Name, began time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.windows {
		w.gone = 0
	}
	for id, s := range ws.messages {
		if _, listed := places[id]; !listed && s.taken.Before(began) {
			for _, held := range s.held {
				ws.windows[held.way].gone++
			}
		}
	}
}

// Unanswered lists the messages that have had a slot for at least so long.
func (ws *Windows) Unanswered(age time.Duration) (ids []email.QueueID) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for id, s := range ws.messages {
		if time.Since(s.taken) >= age {
			ids = append(ids, id)
		}
	}
	return ids
}

// Tidy forgets the windows that are not in use.
func (ws *Windows) Tidy() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for gate, w := range ws.windows {
		if w.unanswered == 0 && w.sent.PerSecond(time.Now()) == 0 {
			delete(ws.windows, gate)
		}
	}
}
