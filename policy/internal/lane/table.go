package lane

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/provider"
	"postweir/internal/wake"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/ticketdb"
)

const (
	// How long a lane is remembered without mail: if it is healthy, slowed or blocked.
	idleHealthy  = time.Hour
	idleSlowdown = 24 * time.Hour
	idleBlock    = 7 * 24 * time.Hour
)

// Table holds all lanes. It is safe for concurrent use.
type Table struct {
	// Changes are for the pacer to take.
	Changes *wake.Pending[Change]

	mu        sync.Mutex
	lanes     index
	announcer announcer
}

// Load reads the stored lanes, and raises their alerts again. The signal is sent whenever there are Changes.
func Load(file *ticketdb.File, log *slog.Logger, alerts *alert.Board, pacer wake.Signal) (*Table, error) {
	lanes, now := index{}, time.Now()
	t := &Table{Changes: &wake.Pending[Change]{Added: pacer}, lanes: lanes}
	t.announcer = announcer{lanes: lanes, log: log, alerts: alerts, changes: t.Changes, unshared: wake.Pending[string]{Added: wake.New()}}
	restore := func(name string, s State) {
		s.Backoff, s.Ramp.Began = s.Backoff.Rebased(now), backoff.Rebase(s.Ramp.Began, now)
		lanes.use(Parse(name), now).State = s
	}
	var err error
	t.announcer.bucket, err = ticketdb.Load(file, ticketdb.Lanes, restore, func(name string) (State, bool) {
		s := t.Get(Parse(name))
		return s, s != State{}
	})
	for id := range t.All() {
		if id != id.WholeProvider() {
			t.noteStream(id, now)
		}
	}
	for _, l := range lanes {
		if l.Backoff.Stopped() {
			t.announcer.showAlert(l)
		}
	}
	return t, err
}

// Get returns a lane's state.
func (t *Table) Get(id ID) State {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.lanes[id]; l != nil {
		return l.State
	}
	return State{}
}

// All returns the state of each lane that has one.
func (t *Table) All() map[ID]State {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := map[ID]State{}
	for id, l := range t.lanes {
		if l.State != (State{}) {
			all[id] = l.State
		}
	}
	return all
}

// Streams lists the lanes that have had mail lately, and the providers that have several.
func (t *Table) Streams() (lanes []ID, several map[provider.Name]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	several = map[provider.Name]bool{}
	for id, l := range t.lanes {
		lanes = append(lanes, id)
		several[id.Provider] = several[id.Provider] || l.streams.several
	}
	return lanes, several
}

// Name is what the operator calls a lane: its provider's name, if that has no other.
func (t *Table) Name(id ID) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lanes.name(id)
}

// update edits a lane.
func (t *Table) update(id ID, edit func(l *lane, now time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.edit(t.lanes.use(id, now), now, edit)
}

func (t *Table) edit(l *lane, now time.Time, edit func(l *lane, now time.Time)) {
	before := l.State
	edit(l, now)
	if before.Backoff.Stopped() && l.Backoff.Phase == backoff.Recovering {
		l.accepted.Restart(now)
	}
	t.announcer.announce(l, before, now)
}

// noteStream records that a provider gets mail on a lane, and tells whether it has several.
func (t *Table) noteStream(id ID, now time.Time) (several bool) {
	s := &t.lanes.use(id.WholeProvider(), now).streams
	wasSeveral := s.several
	if id.IsStream() {
		s.note(id)
	}
	if first := t.lanes[s.first]; s.several && !wasSeveral && first != nil && first.alertSubject != "" {
		t.announcer.showAlert(first) // by its own name from now on
	}
	return s.several
}

// Hear takes in a provider's reply, and reports whether its lane is remembered.
func (t *Table) Hear(cfg *config.Config, r Reply) (remembered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	settings, listed := cfg.Providers.Get(r.Lane.Provider)
	if settings.WarmsUp(r.Lane.Transport) && !r.Line.Echo {
		warmup := t.lanes.use(WarmupOf(cfg.Providers, r.Lane.Provider), now)
		t.edit(warmup, now, func(l *lane, now time.Time) { l.countForWarmup(settings.Warmup, r, now) })
	}
	if !listed && !t.lanes.hasRoomFor(r.Lane.WayOut(), r) {
		return false
	}
	way := t.lanes.use(r.Lane.WayOut(), now)
	if r.Lane == way.id { // its sender is not known
		t.edit(way, now, func(l *lane, now time.Time) { l.hear(cfg, r, needsRecipients, now) })
		return true
	}
	several := t.noteStream(r.Lane, now)
	laneIsStopped := t.lanes[r.Lane] != nil && t.lanes[r.Lane].Backoff.Stopped()
	if t.lanes.hasRoomFor(r.Lane, r) {
		strength := way.evidenceForLane(r, several, laneIsStopped)
		t.edit(t.lanes.use(r.Lane, now), now, func(l *lane, now time.Time) { l.hear(cfg, r, strength, now) })
	}
	// A stopped lane's own probe tells nothing of the others unless it is accepted.
	if !laneIsStopped || !way.Backoff.Stopped() || r.Line.Status == maillog.Sent {
		t.edit(way, now, func(l *lane, now time.Time) { l.hearFromLane(cfg, r, several, now) })
	}
	return true
}

// TakeProbe lets one message test a stopped lane. It is false if another has just taken the turn.
func (t *Table) TakeProbe(cfg *config.Config, id ID, urgent bool) (taken bool) {
	t.update(id, func(l *lane, now time.Time) {
		taken = !l.Backoff.NextProbe(urgent).After(now)
		if taken && l.Backoff.Stopped() {
			l.Backoff = l.Backoff.Probe(l.inputs(cfg, now), now)
		}
	})
	return taken
}

// Waited notes that mail had to wait for a lane's reduced rate.
func (t *Table) Waited(id ID) {
	t.update(id, func(l *lane, now time.Time) { l.accepted.Waited(now) })
}

// ReturnProbe is for a probe that was not sent after all.
func (t *Table) ReturnProbe(id ID) {
	t.update(id, func(l *lane, now time.Time) { l.Backoff = l.Backoff.ProbeAgain(0, now) })
}

// SetPause is the operator's pause.
func (t *Table) SetPause(id ID, pause Pause) {
	t.update(id, func(l *lane, _ time.Time) { l.Pause = pause })
}

// Resume ends any pause or block of the lanes that a name includes. With fullRate
// it ends their reduced rates too.
func (t *Table) Resume(name ID, fullRate bool) {
	t.updateAll(func(l *lane, now time.Time) {
		if name.Includes(l.id) && (l.State != State{} || l.lastUsed.After(now.Add(-throttleMemory))) {
			l.Pause = NotPaused
			l.resume(fullRate, now)
		}
	})
}

// RestartWarmup goes back to the first day.
func (t *Table) RestartWarmup(id ID) {
	t.update(id, func(l *lane, _ time.Time) { l.Ramp = backoff.Ramp{} })
}

// updateAll edits every lane, without counting that as a use of it.
func (t *Table) updateAll(edit func(l *lane, now time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for _, l := range t.lanes {
		t.edit(l, now, edit)
	}
}

// Forget erases a person from the remembered replies.
func (t *Table) Forget(person email.Address, isPerson func(email.Address) bool) {
	t.updateAll(func(l *lane, _ time.Time) {
		l.throttledFor.forget(isPerson)
		l.blockedFor.forget(isPerson)
		if strings.Contains(strings.ToLower(l.Backoff.Reply), string(person)) {
			l.Backoff.Reply = "(erased)"
		}
	})
}

// Tidy advances the warm-ups whose day is over, and forgets what has long had no mail.
func (t *Table) Tidy(cfg *config.Config) {
	t.updateAll(func(l *lane, now time.Time) {
		settings, listed := cfg.Providers.Get(l.id.Provider)
		if listed && l.Ramp.Day < len(settings.Warmup) && !l.Ramp.Began.IsZero() {
			l.advanceWarmup(now)
		}
		idle := now.Sub(l.lastUsed)
		onlySlowed := l.Backoff.Phase != backoff.Blocked && !l.Backoff.Learnt.Known()
		needed := listed && l.id == l.id.WholeProvider() || l.Pause != NotPaused
		switch {
		case l.Troubled() && (idle > idleBlock || idle > idleSlowdown && onlySlowed || l.Backoff.Outdated(now)):
			l.Backoff = backoff.State{Changed: l.Backoff.Changed}
		case !l.Troubled() && idle > idleHealthy && !needed:
			l.State = State{}
			delete(t.lanes, l.id)
		}
	})
}
