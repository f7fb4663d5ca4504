package backoff

import (
	"math"
	"time"

	"postweir/internal/limit"
)

// Run is the mail that a provider accepted before it refused.
type Run struct {
	Accepted int
	Began    time.Time
	// Paced is set if mail was waiting for the reduced rate all through it.
	Paced bool
}

// A wait for the reduced rate has ended when no mail has met it for so long,
// which is two turns at the lowest rate.
const waitMemory = 2 * time.Minute

// usualWindow is the length of a provider's window until it shows another.
const usualWindow = time.Minute

var lastMinute = limit.Limit{Count: limit.MaxCount, Period: usualWindow}

// RunCounter counts what is accepted on one lane. The zero value is ready.
type RunCounter struct {
	recent     limit.Meter
	paced      Run
	lastWaited time.Time
}

// Add counts one accepted recipient.
func (rc *RunCounter) Add(now time.Time) {
	rc.recent = rc.recent.Settle(lastMinute, now.UnixNano()).Charge(lastMinute, limit.Claim{N: 1}, now.UnixNano())
	rc.paced.Accepted++
}

// Waited notes that mail had to wait for the reduced rate.
func (rc *RunCounter) Waited(now time.Time) {
	if now.Sub(rc.lastWaited) > waitMemory {
		rc.paced = Run{Began: now, Paced: true}
	}
	rc.lastWaited = now
}

// Restart begins a new run, with the probe that has ended a pause.
func (rc *RunCounter) Restart(now time.Time) {
	rc.paced, rc.lastWaited = Run{Accepted: 1, Began: now, Paced: true}, now
}

// Run is all that was accepted while mail has been waiting for the reduced rate
// or, if none is waiting, in the last minute.
func (rc *RunCounter) Run(now time.Time) Run {
	if now.Sub(rc.lastWaited) <= waitMemory {
		return rc.paced
	}
	rc.recent = rc.recent.Settle(lastMinute, now.UnixNano())
	run := Run{Began: now}
	for _, mark := range rc.recent {
		run.Accepted += int(mark.N)
	}
	if len(rc.recent) > 0 {
		run.Began = now.Add(time.Duration(rc.recent[0].At - now.UnixNano()))
	}
	return run
}

// Inputs are what a step needs to know beside the state.
type Inputs struct {
	First, Max time.Duration
	// Configured is the provider's own rate.
	Configured limit.Set
	// Measured is the recent rate of attempts.
	Measured float64
	// Run is what the provider has accepted lately.
	Run Run
	// Chance is a random number from 0 to 1.
	Chance float64
}

func (in Inputs) fullRate() float64 {
	if len(in.Configured) == 0 {
		return math.Inf(1)
	}
	return in.Configured[len(in.Configured)-1].PerSecond()
}
