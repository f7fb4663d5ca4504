package digest

import (
	"context"
	"time"

	"postweir/internal/wake"
)

const (
	// tidyEvery is how soon a reload or a jump of the clock is noticed, and alerts follow the spool.
	tidyEvery = time.Second
	clockJump = 2 * time.Second
)

// run sends digests as they come due, until ctx ends.
func (s *sender) run(ctx context.Context) {
	s.index.forgetTimes(wallClock())
	s.findTopics(ctx)
	tidied, cfg := time.Now(), s.opts.Config()
	for s.turn.Acquire(ctx, 1) == nil {
		if now := time.Now(); now.Sub(tidied) >= tidyEvery {
			jump := now.Round(0).Sub(tidied.Round(0)) - now.Sub(tidied)
			if jump.Abs() > clockJump || cfg != s.opts.Config() {
				s.planAfresh()
			}
			s.tidy()
			tidied, cfg = now, s.opts.Config()
		}
		box, sleep := s.index.due.next(wallClock(), tidyEvery)
		if box != nil {
			s.serve(ctx, box, false)
		}
		if box == nil || ctx.Err() != nil {
			s.postfix.Close()
		}
		s.turn.Release(1)
		if box == nil {
			wake.Wait(ctx, s.index.due.sooner, sleep)
		}
	}
}

// planAfresh follows a reload or a jump of the clock.
func (s *sender) planAfresh() {
	s.outage = retry{}
	s.index.forgetTimes(wallClock())
	s.index.due.wakeNow(s.index.mailboxes("")...)
}

// tidy catches up on writes, and brings the alerts in line with the spool.
func (s *sender) tidy() {
	s.saveOvertaken()
	if len(s.unremoved) > 0 && s.noteWrite(s.spool.Remove(s.unremoved)) == nil {
		s.unremoved = nil
	}
	s.updateAlerts()
}
