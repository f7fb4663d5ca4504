package digest

import (
	"math/rand/v2"
	"time"
)

const (
	firstRetry = time.Second
	// A refusal is retried less often than an outage, which holds up everyone.
	longestRetry       = 10 * time.Minute
	longestOutageRetry = 30 * time.Second
	// These say how long a due digest may be delayed before an alert.
	stuckFailing = 5 * time.Minute
	stuckWaiting = time.Hour
)

// retry is why a digest that is due has not gone, and when to try again.
type retry struct {
	why       string
	since, at time.Time
	// failures is zero while it only waits for room in a limit.
	failures int
}

// failed doubles the pause with each failure in a row.
func (r retry) failed(why string, now time.Time, longest time.Duration) retry {
	if r.failures == 0 {
		r.since = now
	}
	pause := min(firstRetry<<min(r.failures, 20), longest)
	return retry{why: why, since: r.since, at: now.Add(pause), failures: r.failures + 1}
}

// waiting adds a random share of the time waited so far. Thousands of digests
// may want the one free place, and must not all come back for each.
func (r retry) waiting(why string, now time.Time, wait time.Duration) retry {
	if r.why == "" || r.failures > 0 {
		r.since = now
	}
	spread := min(max(now.Sub(r.since)/4, 50*time.Millisecond), time.Minute)
	// A long wait is checked on, since a probe or the operator may end it early.
	return retry{why: why, since: r.since, at: now.Add(min(wait, time.Minute) + rand.N(spread))}
}

func (r retry) isStuck(now time.Time) bool {
	return now.Sub(r.since) >= stuckWaiting || r.failures > 0 && now.Sub(r.since) >= stuckFailing
}
