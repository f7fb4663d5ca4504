package backoff

import "time"

// Rebase puts a stored time on the monotonic clock of now, so that setting the
// clock no longer moves it. A time after now shows that the clock was set back,
// and becomes now.
func Rebase(stored, now time.Time) time.Time {
	if stored.IsZero() {
		return stored
	}
	return now.Add(min(stored.Sub(now), 0))
}

// Rebased is Rebase for a stored state. A pause never has longer to go than
// when it was set.
func (s State) Rebased(now time.Time) State {
	changed := Rebase(s.Changed, now)
	if !s.Until.IsZero() {
		s.Until = changed.Add(s.Until.Sub(s.Changed))
	}
	if !s.UrgentUntil.IsZero() {
		s.UrgentUntil = changed.Add(s.UrgentUntil.Sub(s.Changed))
	}
	s.RunBegan, s.RunEnded, s.UrgentRefused = Rebase(s.RunBegan, now), Rebase(s.RunEnded, now), Rebase(s.UrgentRefused, now)
	s.Changed, s.Struck, s.CountsFrom, s.Stepped = changed, Rebase(s.Struck, now), Rebase(s.CountsFrom, now), Rebase(s.Stepped, now)
	return s
}
