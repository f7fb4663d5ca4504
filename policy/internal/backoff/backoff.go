// Package backoff is how postweir answers a provider that says to slow down or
// stop: pause, probe, resume slower, climb back. learn.go works out the rate to
// resume at from what was accepted, and urgent.go when urgent mail is tried.
//
// Each step is a plain function of a state, a reply and the time. Nothing here
// does I/O or can fail.
package backoff

import (
	"time"

	"postweir/internal/limit"
	"postweir/internal/maillog"
)

// Strike pauses for a refusal that is confirmed, or that a probe got.
func (s State) Strike(cause maillog.Verdict, reply string, in Inputs, now time.Time) State {
	if !s.Stopped() && cause.Dimension != maillog.DailyQuota {
		s = s.slower(in)
	}
	switch {
	case !aboutRate(cause):
		s.RunEnded = time.Time{}
	case !s.Stopped():
		s.measurement = s.endRun(in.Run, now)
		if s.measuring() {
			s.Strikes = 0
		}
	}
	if s.Phase != Blocked || cause.Class == maillog.Blocked {
		s.Cause, s.Reply = cause, reply
	}
	if s.Phase != Blocked {
		s.Phase = Paused
	}
	pause, short := s.shortPause(in, now)
	if !short || s.Strikes > 0 {
		pause = s.pause(in)
		s.Strikes++
	}
	s.Struck, s.Until, s.Changed, s.CountsFrom = now, now.Add(pause), now, time.Time{}
	return s
}

// Block stops for a block that several recipients have confirmed.
func (s State) Block(cause maillog.Verdict, reply string, in Inputs, now time.Time) State {
	if !s.Stopped() {
		s = s.slower(in)
	}
	s.Phase, s.Strikes = Blocked, 0
	return s.Strike(cause, reply, in, now)
}

// slower halves the rate that was refused. A measurement, if there is one, replaces that.
func (s State) slower(in Inputs) State {
	s.Refused = min(in.fullRate(), max(in.Measured, leastMeasured))
	if s.Phase == Recovering && s.Rate > 0 {
		s.Refused = min(in.fullRate(), s.Rate)
	}
	s.Rate = max(s.Refused/2, min(floorRate, in.fullRate()))
	return s
}

func (s State) pause(in Inputs) time.Duration {
	first, longest := in.First, in.Max
	switch {
	case s.Phase == Blocked:
		first, longest = first*longerPause, longestPause
	case !aboutRate(s.Cause):
		first, longest = first*longerPause, max(longest, min(longest*longerPause, longestPause))
	}
	pause := Doubled(first, s.Strikes, longest)
	if s.measuring() && s.Strikes < quietPauses {
		return pause // urgent mail may be waiting it out
	}
	spread := time.Duration(float64(pause) * jitter * in.Chance)
	if pause+spread > longest {
		return longest - spread
	}
	return pause + spread
}

// Probe notes that a probe is being sent.
func (s State) Probe(in Inputs, now time.Time) State {
	if !s.UrgentRefused.IsZero() {
		s = s.PutOffUrgent(in, now)
	}
	if now.Before(s.Until) {
		return s // it is an early retry of urgent mail, whose refusal does not lengthen the pause
	}
	if s.CountsFrom.IsZero() {
		s.CountsFrom = now
	}
	s.Until, s.Changed = now.Add(max(in.First, probePatience)), now
	return s
}

// ProbeAgain follows a probe that told nothing, as when its mailbox was full.
func (s State) ProbeAgain(after time.Duration, now time.Time) State {
	if s.Stopped() && !s.CountsFrom.IsZero() {
		s.Until, s.Changed = now.Add(after), now
	}
	return s
}

// Success notes that the provider took mail whose attempt had begun then.
func (s State) Success(begun time.Time, in Inputs, now time.Time) State {
	switch {
	case s.Phase == Blocked && (!begun.Before(s.Struck) || now.Sub(s.Struck) > underWay):
		s.Strikes = 0
		return s.Resume(now)
	case s.Phase == Paused && (s.ReplyCounts(begun) || !s.UrgentRefused.IsZero() && begun.After(s.UrgentRefused)):
		return s.Resume(now)
	case s.Phase == Paused && !begun.After(s.RunEnded):
		return s.acceptedLate(in, now)
	case s.Phase == Recovering && s.Learnt.mayClimb(s.Rate, s.Stepped, in, now):
		return s.climb(in, now)
	}
	return s
}

// acceptedLate counts mail that was under way when the pause began. A refusal
// takes less time than a delivery, so the whole run may be logged after its end.
func (s State) acceptedLate(in Inputs, now time.Time) State {
	wasMeasuring := s.measuring()
	s.Accepted++
	if pause, short := s.shortPause(in, now); short && !wasMeasuring && s.CountsFrom.IsZero() {
		s.Strikes, s.Until, s.Changed = 0, now.Add(pause), now
	}
	return s
}

// Resume ends a pause or a block, at the reduced rate.
func (s State) Resume(now time.Time) State {
	if s.Rate == 0 {
		return Reset(now)
	}
	if s.measuring() {
		s.Learnt = s.learn(s.Refused, s.Struck, now)
		s.Rate, s.Strikes = s.Learnt.safeRate(), 0
	}
	s.measurement = measurement{Learnt: s.Learnt}
	s.Phase, s.Until, s.UrgentRefused, s.UrgentUntil = Recovering, time.Time{}, time.Time{}, time.Time{}
	s.CountsFrom, s.Stepped, s.Changed = now, now, now
	return s
}

// Reset is the state of a lane with nothing against it.
func Reset(now time.Time) State { return State{CountsFrom: now, Changed: now} }

func (s State) climb(in Inputs, now time.Time) State {
	if safe := s.Learnt.safeRate(); s.Rate < safe {
		s.Rate = min(s.Rate*step, safe)
	} else {
		s.Rate *= step
	}
	if s.Rate > 2*s.Learnt.Rate {
		s.Learnt.KeepFor = 0 // the limit has been raised, so search for it
	}
	if s.Rate >= min(in.fullRate(), max(s.Refused, leastMeasured)*outgrown) {
		return Reset(now)
	}
	s.Strikes, s.Stepped, s.Changed = max(s.Strikes-1, 0), now, now
	return s
}

// Limit is the reduced rate, which holds beside the configured one. Its burst is
// small, since a burst is what a provider notices.
func (s State) Limit() limit.Set {
	if s.Phase != Recovering {
		return nil
	}
	reduced := limit.Limit{Count: int(s.Rate * 60), Period: time.Minute, Burst: max(2, int(s.Rate/5))}
	if s.Rate < 2 {
		reduced.Count, reduced.Period = max(1, int(s.Rate*3600)), time.Hour
	}
	return limit.Set{reduced}
}
