package budget

import (
	"fmt"
	"slices"
	"time"

	"postweir/internal/email"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/lane"
)

// stops is how the operator's pauses and the lanes' backoffs bear on one message.
type stops struct {
	// obstacle is set if the message must wait.
	obstacle *Obstacle
	// probe is the stopped lane that it would test.
	probe *lane.ID
	// ignored are the stopped lanes on which it goes all the same.
	ignored []lane.ID
}

// findLaneStops applies this rule: the operator's pause on any route keeps a message. A
// provider's pause or block keeps only one that has no healthy route, since one
// provider's trouble must not slow another.
func (rt Router) findLaneStops(routes []Route, d *Demand, now time.Time) (found stops) {
	if id, paused := rt.pausedLane(routes, d.Priority); paused {
		return stops{obstacle: rt.stoppedAt(id, "paused by the operator", UntilOpened)}
	}
	var stopped []lane.ID
	var soonest lane.ID // the one whose probe is due first
	var state lane.State
	for _, r := range routes {
		id, s := rt.governingLane(r.Lane, d)
		if !d.keptBy(s) || d.admittedAt(LaneGate(r.Lane)) {
			continue
		}
		if len(stopped) == 0 || s.Backoff.NextProbe(d.urgent()).Before(state.Backoff.NextProbe(d.urgent())) {
			soonest, state = id, s
		}
		stopped = append(stopped, r.Lane)
	}
	if len(stopped) == 0 {
		return stops{}
	}
	// Local recipients wait out a short trouble. Otherwise an application that
	// copies all its mail to an archive would never back off.
	hasHealthyRoute := len(stopped) < len(routes) || d.AlsoLocal && state.LongTrouble()
	if hasHealthyRoute {
		found.ignored = stopped
	}
	if wait := state.Backoff.NextProbe(d.urgent()).Sub(now); wait <= 0 {
		found.probe = new(soonest)
	} else if !hasHealthyRoute {
		found.obstacle = rt.stoppedAt(soonest, fmt.Sprintf("%s after a reply of class %s", state.Backoff.Phase, state.Backoff.Cause.Class), wait)
	}
	return found
}

// pausedLane finds a pause of a route's provider, relay, way out or lane.
func (rt Router) pausedLane(routes []Route, priority email.Priority) (_ lane.ID, paused bool) {
	for _, r := range routes {
		for _, id := range slices.Compact([]lane.ID{{Provider: r.Provider}, {Provider: r.Lane.Provider}, r.Lane.WayOut(), r.Lane}) {
			if rt.Lanes.Get(id).Pause.Stops(priority) {
				return id, true
			}
		}
	}
	return lane.ID{}, false
}

// governingLane is a lane that is stopped on its own evidence, since that has its own
// time for probes. For any other lane it is the whole way out.
func (rt Router) governingLane(own lane.ID, d *Demand) (lane.ID, lane.State) {
	if s := rt.Lanes.Get(own); d.keptBy(s) {
		return own, s
	}
	return own.WayOut(), rt.Lanes.Get(own.WayOut())
}

// keptBy reports whether a lane's backoff stops this mail. During a provider's
// pause, urgent mail that cannot be held goes anyway.
func (d *Demand) keptBy(s lane.State) bool {
	if d.urgent() && s.Backoff.Phase == backoff.Paused {
		return !d.NoBackoff && !d.NoHold && s.Backoff.PausesUrgent(d.Retry)
	}
	return !d.NoBackoff && s.Backoff.Stopped()
}

// LaneTitle names a lane as the limit that a message waits for.
func (rt Router) LaneTitle(id lane.ID) string { return providerKind + " " + rt.Lanes.Name(id) }

func (rt Router) stoppedAt(id lane.ID, why string, wait time.Duration) *Obstacle {
	name := rt.Lanes.Name(id)
	return &Obstacle{Gate: LaneGate(id), Wait: wait, Limit: providerKind + " " + name, Why: why, Reason: fmt.Sprintf("mail to %s is %s", name, why)}
}
