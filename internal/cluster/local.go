package cluster

import (
	"time"

	"postweir/internal/limit"
)

// localLimit is a limit on this host's own count. A claim must fit it as well as
// the site's limit or, while the host is disconnected, in its place.
type localLimit struct {
	key limit.Key
	// limit has no Count if this host may take nothing.
	limit   limit.Limit
	reserve limit.Percent
	// isAllotment is set for this host's part of the ceiling, and canGrow if borrowing or waiting can enlarge that.
	isAllotment, canGrow bool
}

// Shares and allotments change with the list of hosts, so a caller is told to ask
// again soon. No held mail waits for a person's counter.
const (
	maxWait       = time.Second
	maxPersonWait = time.Minute
)

// localLimits works out, checks and charges the local limits of one situation.
type localLimits struct {
	situation
	counters   limit.Counters
	ceilingKey limit.Key
	allotments allotments
	turns      *turns
	link       *link
}

// of lists the local limits that apply. The allotment of the ceiling always does. Any other
// limit has a share, which applies while the host is disconnected and after a loss of data.
// A turn applies while other hosts have mail waiting for the same counter.
func (l localLimits) of(t *tally) (limits []localLimit) {
	if t.claim.Key == l.ceilingKey {
		limits = append(limits, l.allotment(t))
	} else if l.disconnected || l.now < l.lost.add(asWindow(t.limit).Period) {
		limits = append(limits, l.share(t))
	}
	if hosts := l.turns.hostsWaiting(*t.claim); hosts > 1 && !l.disconnected {
		turn := place{0, hosts}.atLeastOne(t.limit)
		if turn.Burst > 0 { // only the rate is divided: a small bucket wastes whatever comes while it is full
			turn.Burst = max(t.limit.Burst, 2)
		}
		limits = append(limits, localLimit{key: "turn\x00" + t.claim.Key, limit: turn, reserve: t.claim.Reserve})
	}
	return limits
}

func (l localLimits) allotment(t *tally) localLimit {
	own := localLimit{key: t.claim.Key, limit: l.allotments.of(asWindow(t.limit), l.situation), isAllotment: true, canGrow: true}
	if l.disconnected || l.allotments.setAside {
		own.reserve = t.claim.Reserve // the site's count will not reach the reserve, so keep it here
		own.canGrow = own.limit.Count < max(l.place.part(t.limit.Capacity()), 1)
	}
	return own
}

func (l localLimits) share(t *tally) localLimit {
	return localLimit{key: t.claim.Key, limit: l.place.share(t.claim.Key, t.limit), reserve: t.claim.Reserve}
}

// claim is the tally's claim on this limit.
func (own localLimit) claim(t *tally) limit.Claim {
	return limit.Claim{Key: own.key, Part: &t.part, Limits: limit.Set{own.limit}, N: t.claim.N, Reserve: own.reserve, Debt: t.claim.Debt}
}

// level tells what a local limit has left, and how long the claim must wait for it.
func (l localLimits) level(own localLimit, t *tally) limit.Level {
	level, longest, claim := limit.Level{Limit: t.limit}, maxWait, t.claim
	if claim.Key.AboutPerson() {
		longest = maxPersonWait
	}
	if own.limit.Count > 0 {
		level = l.counters.Look(own.claim(t))[0]
	}
	// An idle counter admits a message of any size and leaves a debt, since otherwise that
	// message would block all those behind it. An allotment does so only once it cannot grow.
	tooBig := own.canGrow && claim.N > own.limit.Room(own.reserve) && claim.N <= t.limit.Room(claim.Reserve)
	if (own.limit.Count == 0 || tooBig) && claim.N > 0 && !claim.Debt {
		level.Wait = longest
	}
	level.Wait = min(level.Wait, longest)
	return level
}

// charges lists what a granted step costs locally, whether or not it fits. What a
// person was sent counts against this host's share at all times, since the others
// may not have seen it.
func (l localLimits) charges(step *step) (charges []limit.Claim) {
	for _, t := range step.tallies {
		limits := l.of(t)
		if len(limits) == 0 && t.limit.Burst == 0 && t.claim.Key.AboutPerson() {
			limits = append(limits, l.share(t))
		}
		for _, own := range limits {
			if own.canGrow {
				own.limit, own.reserve = asWindow(t.limit), t.claim.Reserve
			}
			if own.limit.Count > 0 {
				charge := own.claim(t)
				charge.Debt = true
				charges = append(charges, charge)
			}
		}
	}
	return charges
}

// refund converts the time of the charge from the server's clock to the local one.
// It errs towards an earlier time, which leaves a later charge in place.
func (l localLimits) refund(step *step) {
	localNow := l.counters.Take(nil)[0].At
	age := time.Duration(l.link.now()-step.at) * time.Microsecond
	at := localNow.Add(-age - age/clockDrift - 100*time.Microsecond)
	l.counters.Refund(limit.Outcome{Granted: true, At: at, Claims: l.charges(step)})
}

// decide takes or looks without the server.
func (l localLimits) decide(step *step) {
	step.at, step.granted = l.link.now(), step.verb == take
	for _, t := range step.tallies {
		t.level = l.level(l.of(t)[0], t)
		step.granted = step.granted && t.level.Wait == 0
	}
	if !step.granted {
		return
	}
	l.counters.Take(l.charges(step))
	for _, t := range step.tallies {
		t.level.Left -= t.claim.N
	}
}
