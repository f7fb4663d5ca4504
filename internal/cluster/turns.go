package cluster

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"postweir/internal/limit"
)

const (
	// waitGrace is how long a host has to come for room that has opened.
	waitGrace = time.Second
	// maxWaits bounds a record when thousands of domains are throttled at once.
	maxWaits = 100
)

// turns keeps hosts with backlogs from racing for each bit of room, which the one
// nearest the server would win. Each host tells the others which counters its mail
// is waiting for, and keeps to an equal part of those that others wait for.
type turns struct {
	keys keyNames

	mu sync.Mutex
	// own has the time until which this host's mail waits for a counter.
	own map[waitedFor]micros
	// others has, for each counter, the least reserve that each waiting host leaves.
	others map[limit.Key][]limit.Percent
}

func newTurns(keys keyNames) *turns {
	return &turns{keys: keys, own: map[waitedFor]micros{}}
}

// noteWait remembers what a refused step must wait longest for.
func (t *turns) noteWait(step *step, now micros) {
	longest := slices.MaxFunc(step.tallies, func(a, b *tally) int { return cmp.Compare(a.level.Wait, b.level.Wait) })
	if longest.claim.Key.AboutPerson() {
		return
	}
	counter := waitedFor{t.keys.shared(longest.claim.Key), longest.claim.Reserve}
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.own[counter]; known || len(t.own) < maxWaits {
		t.own[counter] = now.add(longest.level.Wait + waitGrace)
	}
}

// ownWaits is what this host tells the others.
func (t *turns) ownWaits(now micros) (waits []wait) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for counter, until := range t.own {
		if until <= now {
			delete(t.own, counter)
		} else {
			waits = append(waits, wait{counter, until})
		}
	}
	return waits
}

// adopt takes in what the other hosts wait for.
func (t *turns) adopt(list hostList) {
	others := map[limit.Key][]limit.Percent{}
	for index, host := range list.hosts {
		if index == list.place.index || !host.present(list.now) {
			continue
		}
		least := map[limit.Key]limit.Percent{}
		for _, w := range host.Waits {
			if reserve, twice := least[w.Key]; !twice || w.Reserve < reserve {
				least[w.Key] = w.Reserve
			}
		}
		for key, reserve := range least {
			others[key] = append(others[key], reserve)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.others = others
}

// hostsWaiting counts this host and those that it must leave room for.
func (t *turns) hostsWaiting(claim limit.Claim) int {
	key := t.keys.shared(claim.Key)
	t.mu.Lock()
	defer t.mu.Unlock()
	hosts := 1
	for _, reserve := range t.others[key] {
		if reserve <= claim.Reserve {
			hosts++
		}
	}
	return hosts
}
