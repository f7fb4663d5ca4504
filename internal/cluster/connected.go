package cluster

import (
	"time"

	"postweir/internal/limit"
)

// While the host is connected, the server decides. The methods here apply the
// local limits as well: prepare runs before the script, and applyAnswer after it.

// prepare tells the script how much the local limits let through, so that it can
// refuse a group as a whole and nothing has to be undone.
func (l localLimits) prepare(step *step) {
	if step.verb != take {
		return
	}
	for _, t := range step.tallies {
		t.allowed = unlimited
		for _, own := range l.of(t) {
			level := l.level(own, t)
			allowed := 0
			if level.Wait == 0 {
				allowed = max(t.claim.N, level.Left-own.limit.Capacity()+own.limit.Room(own.reserve))
			}
			t.allowed = min(t.allowed, allowed)
		}
	}
}

// applyAnswer brings the local counters in line with the server's answer. It
// reports whether the step was refused for this host's allotment and nothing else.
func (l localLimits) applyAnswer(step *step) (short bool) {
	switch {
	case step.verb == refund:
		l.refund(step)
		return false
	case step.granted:
		l.counters.Take(l.charges(step))
	}
	for _, t := range step.tallies {
		l.fillShare(t)
	}
	if step.granted {
		return false
	}
	short = l.addWaits(step)
	if step.verb == take {
		l.turns.noteWait(step, l.now)
	}
	return short
}

// fillShare charges this host's share until it has only its part of what the site
// has left, so that an outage does not open a window that was already spent.
func (l localLimits) fillShare(t *tally) {
	share := l.share(t)
	if t.claim.Key == l.ceilingKey || share.limit.Count == 0 || t.level.Left >= t.limit.Capacity() {
		return
	}
	fill := limit.Claim{Key: share.key, Part: &t.part, Limits: limit.Set{share.limit}, Debt: true}
	fill.N = l.counters.Look(fill)[0].Left - l.place.rotated(share.key).part(t.level.Left)
	if fill.N > 0 {
		l.counters.Take([]limit.Claim{fill})
	}
}

// addWaits adds the local limits' waits to a step that was not granted. It reports
// whether the step was refused for this host's allotment and nothing else.
func (l localLimits) addWaits(step *step) (short bool) {
	blocked, lastLimited := false, 0
	for i, t := range step.tallies {
		blocked = blocked || t.level.Wait > 0
		for _, own := range l.of(t) {
			if own.isAllotment && step.verb == look && !l.allotments.setAside {
				continue // a Take would borrow
			}
			wait := l.level(own, t).Wait
			t.level.Wait, lastLimited = max(t.level.Wait, wait), i
			short = short || wait > 0 && own.isAllotment
			blocked = blocked || wait > 0 && !own.isAllotment
		}
	}
	if step.verb == take && !blocked && !short { // the local limit has made room since
		step.tallies[lastLimited].level.Wait = time.Millisecond
		return true
	}
	return step.verb == take && !blocked
}
