package backoff

import (
	"math"
	"time"
)

const (
	// Rates are in recipients a second.
	floorRate = 1.0 / 60
	// A second or two of attempts says little of a trickle, so the rate at which a
	// provider first objects is taken to be at least this, if as much is allowed.
	leastMeasured = 10
	// step is the factor by which a reduced rate climbs.
	step = 1.15
	// outgrown is how far past the refused rate a slowdown ends in any case.
	outgrown = 4
)

// A provider's limit is measured from a run of mail that it accepted, which gives
// the size of its window, and from the pause after the run, which gives the length.
const (
	shortestWindow = 15 * time.Second
	// leastRun is how many recipients must have been accepted to measure a rate by.
	leastRun = 5
	// A provider that refuses sooner than this may mind the burst, not the rate.
	shortBurst = 5 * time.Second
	// share is how much of the learnt rate is used. The rest is room for urgent mail.
	share = 0.9

	// A learnt rate is first kept for so many windows, and then twice as long each
	// time that the provider refuses more.
	firstKeptWindows = 8
	longestKept      = 6 * time.Hour
	// searchSteps is how many steps a search takes in one window.
	searchSteps = 8
	// memory outlasts the gap between weekly mailings.
	memory = 8 * day

	shortestPause = 2 * time.Second
	// Short pauses go on for at least so long.
	leastMeasuring = 20 * time.Second
)

// Learnt is what is known of the limit on one lane. It is zero until one was measured.
type Learnt struct {
	// Rate is what the provider takes, and Size how many recipients it takes in one window.
	Rate float64 `json:"rate"`
	Size int     `json:"size"`
	// KeepFor is how long to keep under Rate before trying more. It is zero during a
	// search, when Rate is only the least that the provider takes.
	KeepFor time.Duration `json:"keep_for,omitempty"`
}

// Known reports whether a limit was measured.
func (l Learnt) Known() bool { return l.Rate > 0 }

// safeRate is the rate to resume at, and to stay at for KeepFor.
func (l Learnt) safeRate() float64 { return l.Rate * share }

// window is how long it takes to fill the provider's window. A very short one is
// rounded up, since a few messages tell little.
func (l Learnt) window() time.Duration {
	return max(time.Duration(float64(l.Size)/l.Rate*float64(time.Second)), shortestWindow)
}

// stepLength is how long each step of a climb lasts.
func (l Learnt) stepLength() time.Duration {
	if l.KeepFor == 0 {
		return l.window() / searchSteps
	}
	return l.window()
}

// afterClimb follows a refusal of more than the learnt rate.
func (l Learnt) afterClimb(measured, refused float64) Learnt {
	// A provider notices a climb late, since its window has to fill first. The
	// fewer windows' worth of mail go in a step, the more steps back the limit lies.
	windowsInStep := refused * l.stepLength().Seconds() / float64(l.Size)
	accepted := max(measured, refused/math.Pow(step, 1+2/windowsInStep))
	tooLow := accepted > l.Rate*step
	l.Rate = max(l.Rate, accepted)
	if tooLow {
		l.KeepFor = l.window()
	} else {
		l.KeepFor = min(max(2*l.KeepFor, firstKeptWindows*l.window()), longestKept)
	}
	return l
}

// mayClimb reports whether a reduced rate, set at stepped, has been used for long enough.
// A learnt one stays unless mail waits for it: an accepted trickle says nothing of the limit.
func (l Learnt) mayClimb(rate float64, stepped time.Time, in Inputs, now time.Time) bool {
	since := now.Sub(stepped)
	switch {
	case !l.Known():
		return since >= in.First
	case rate == l.safeRate() && since < l.KeepFor:
		return false
	}
	return in.Run.Paced && min(since, now.Sub(in.Run.Began)) >= l.stepLength()
}

// measurement is the part of a State from which its lane's limit is worked out.
type measurement struct {
	// Accepted, RunBegan and RunEnded are the run that this pause ended, if it is being measured.
	Accepted int       `json:"accepted,omitempty"`
	RunBegan time.Time `json:"run_began,omitzero"`
	RunEnded time.Time `json:"run_ended,omitzero"`
	Learnt   Learnt    `json:"learnt,omitzero"`
}

// measuring reports whether the end of this pause will complete a measurement.
func (m measurement) measuring() bool {
	return !m.RunEnded.IsZero() && (m.Accepted >= leastRun || m.Learnt.Known())
}

// endRun keeps the run that a refusal has ended.
func (m measurement) endRun(run Run, now time.Time) measurement {
	m.Accepted, m.RunBegan, m.RunEnded = run.Accepted, run.Began, now
	if !run.Paced {
		m.Learnt = Learnt{} // it has refused less than that
	}
	return m
}

// shortPause finds out when the provider takes mail again: the pauses double from
// a few seconds, and the last ends a minute after the run began.
func (m measurement) shortPause(in Inputs, now time.Time) (pause time.Duration, found bool) {
	if !m.measuring() {
		return 0, false
	}
	first := max(shortestPause, in.First/15)
	left := max(m.RunBegan.Add(usualWindow+time.Second).Sub(now), m.RunEnded.Add(leastMeasuring).Sub(now))
	pause = min(first+now.Sub(m.RunEnded), left)
	return pause, pause >= first/2 && pause < in.First
}

// runAndPause is the time from the start of the run until mail is taken again. A
// probe that went very late, as when there was no mail to send, does not count in full.
func (m measurement) runAndPause(struck, now time.Time) time.Duration {
	refusedFor := struck.Sub(m.RunEnded)
	lastPause := min(now.Sub(struck), refusedFor+usualWindow)
	return max(struck.Sub(m.RunBegan)+lastPause, time.Second)
}

// measuredRate is what the run shows, now that the provider takes mail again.
func (m measurement) measuredRate(refused float64, struck, now time.Time) float64 {
	length := m.runAndPause(struck, now)
	if m.RunEnded.Sub(m.RunBegan) <= usualWindow {
		// A long refusal may be a penalty. If it is a long window instead, the next
		// run lasts over a minute, and is measured in full.
		length = min(length, usualWindow)
	}
	rate := float64(m.Accepted) / length.Seconds()
	if m.Accepted < leastRun {
		rate = max(rate, refused/4)
	}
	return max(min(rate, refused), floorRate/share)
}

// learn completes a measurement. The provider refused this rate, and did so last at struck.
func (m measurement) learn(refused float64, struck, now time.Time) Learnt {
	l, measured := m.Learnt, m.measuredRate(refused, struck, now)
	switch {
	case !l.Known():
		l = Learnt{Rate: measured, Size: m.Accepted}
		l.KeepFor = firstKeptWindows * l.window()
	case refused <= l.Rate: // the learnt rate was too high
		longestWindow := max(m.runAndPause(struck, now), usualWindow)
		l = Learnt{Rate: measured, Size: min(l.Size, int(measured*longestWindow.Seconds())+1)}
		l.KeepFor = l.window()
	default:
		return l.afterClimb(measured, refused)
	}
	if m.RunEnded.Sub(m.RunBegan) < shortBurst {
		l.KeepFor = 0
	}
	return l
}
