package cluster

import (
	"slices"
	"sync/atomic"
	"time"

	"postweir/internal/config"
	"postweir/internal/limit"
)

// ceiling keeps this host's part of the global ceiling.
//
// A host that is cut off cannot know what the others spend next, so a count on
// the server cannot hold the ceiling by itself. Each host therefore also counts
// its own mail and never passes its allotment, and the allotments never add up
// to more than the ceiling.
//
// An allotment is what the host has used, plus its part of what is free. A host
// lowers its own before it says so, and raises it only once the server has
// recorded that. One that needs more asks the others to report at once, which
// takes a few round trips. Nobody ever takes from a host that does not answer.
//
// A host that is disconnected keeps the smaller of its allotment and its equal share.
// The others soon set the whole share aside, and one window later it may use that.
type ceiling struct {
	key    limit.Key
	config config.Live
	local  limit.Counters
	// state is replaced by the worker alone.
	state atomic.Pointer[allotments]
}

// allotments is the ceiling's state. Its map is replaced, never changed.
type allotments struct {
	// Allotted is this host's part of the ceiling as of Reported.
	Allotted amounts `json:"allotted"`
	Reported micros  `json:"reported"`

	// settling is the time by which every other host has either set an absent
	// host's share aside or is disconnected itself.
	settling time.Duration
	// setAside is set while part of the ceiling is kept for others and cannot be borrowed.
	setAside bool
	// needsMet is set if the last report got all that it asked for.
	needsMet bool
}

// amounts has a number for each window of the ceiling, by its period.
type amounts map[time.Duration]int

func newCeiling(key limit.Key, live config.Live, local limit.Counters, timeout time.Duration, saved allotments) *ceiling {
	c := &ceiling{key: key, config: live, local: local}
	saved.settling = absentAfter + 2*reportInterval + 2*timeout
	c.state.Store(&saved)
	return c
}

func (c *ceiling) current() allotments { return *c.state.Load() }

// of is the part of a window that this host may use now.
func (a allotments) of(window limit.Limit, s situation) limit.Limit {
	share := s.place.part(window.Count)
	count, known := a.Allotted[window.Period]
	switch {
	case !known, s.disconnected && s.now >= a.Reported.add(a.settling+window.Period):
		count = share
	case s.disconnected:
		count = min(count, share)
	}
	return limit.Limit{Count: min(count, window.Count), Period: window.Period}
}

// allot works out what a host may use of a window, given what it may use so far.
// setAside reports that some of the window is set aside and cannot be borrowed.
func (l hostList) allot(mine allotment, soFar int, settling time.Duration) (count int, setAside bool) {
	ceiling := l.lowest(mine)
	asked, held := mine.Used+mine.Need, 0 // by all hosts; by the others
	present, unheard := place{0, 1}, false
	for index := range l.place.of {
		if index == l.place.index {
			continue
		}
		host := l.at(index)
		theirs, found := host.allotment(mine.Period)
		unheard = unheard || found && host.Seen < l.lost
		if found && host.present(l.now) {
			asked, held = asked+theirs.Used+theirs.Need, held+theirs.Held
			present.of++
			if index < l.place.index {
				present.index++
			}
			continue
		}
		aside := place{index, l.place.of}.part(ceiling)
		if l.now < host.Seen.add(settling+mine.Period) {
			aside = max(aside, theirs.Held)
		}
		asked, held, setAside = asked+aside, held+aside, true
	}
	count = min(mine.Used+mine.Need+present.part(ceiling-asked), ceiling-held)
	if l.now < l.lost.add(mine.Period) {
		count, setAside = min(count, l.place.part(ceiling)), true
	}
	if unheard && l.now < l.lost.add(settling+mine.Period) { // its record may be out of date
		count = min(count, soFar)
	}
	return max(count, 0), setAside
}

// lowest is the smallest ceiling of any host that is present. They differ until a
// change to the configuration has reached them all.
func (l hostList) lowest(mine allotment) int {
	count := mine.Count
	for index, host := range l.hosts {
		if theirs, found := host.allotment(mine.Period); found && index != l.place.index && host.present(l.now) {
			count = min(count, theirs.Count)
		}
	}
	return count
}

// proposal is this host's allotments as they will be once the server has recorded them.
type proposal struct {
	windows []allotment
	counts  amounts
	// raised is set if one is above what the server has on record.
	raised bool
}

// propose lowers this host's allotments at once, where it must. Raising waits for confirm.
func (c *ceiling) propose(list hostList, s situation, needs amounts, mayRaise bool) proposal {
	old, limits := c.current(), c.config().Policy.Global
	p, lowered := proposal{counts: amounts{}}, allotments{Allotted: amounts{}, Reported: list.now, settling: old.settling}
	for i, l := range limits {
		window := asWindow(l)
		own := c.local.Look(limit.Claim{Key: c.key, Part: &limit.Part{List: limits, Index: i}, Limits: limit.Set{window}})[0]
		mine := allotment{Count: window.Count, Period: window.Period, Used: window.Count - own.Left, Need: needs[window.Period]}
		soFar := old.of(window, s).Count
		count, setAside := list.allot(mine, soFar, old.settling)
		if other, twice := p.counts[window.Period]; twice {
			count = min(count, other)
		}
		recorded, _ := list.at(list.place.index).allotment(window.Period)
		if !mayRaise {
			count = min(count, recorded.Held)
		}
		mine.Held = max(count, mine.Used)
		p.windows = append(p.windows, mine)
		p.counts[window.Period], p.raised = count, p.raised || count > recorded.Held
		lowered.Allotted[window.Period], lowered.setAside = min(count, soFar), lowered.setAside || setAside
	}
	c.state.Store(&lowered)
	return p
}

// confirm raises the allotments, once the server has recorded the proposal.
func (c *ceiling) confirm(p proposal) {
	state := c.current()
	state.Allotted = p.counts
	state.needsMet = !slices.ContainsFunc(p.windows, func(a allotment) bool { return p.counts[a.Period] < a.Used+a.Need })
	c.state.Store(&state)
}

// needsOf is the room that these steps ask of the ceiling.
func (c *ceiling) needsOf(steps []*step) amounts {
	needs := amounts{}
	for _, step := range steps {
		for _, t := range step.tallies {
			if t.claim.Key == c.key {
				needs[asWindow(t.limit).Period] += t.claim.N
			}
		}
	}
	return needs
}

// firstNeeds asks for one recipient in each window of which a host that has just joined has nothing.
func (c *ceiling) firstNeeds() amounts {
	needs := amounts{}
	for period, count := range c.current().Allotted {
		if count == 0 {
			needs[period] = 1
		}
	}
	return needs
}
