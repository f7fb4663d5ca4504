package cluster

import (
	"slices"
	"sync"

	"postweir/internal/wake"
)

// Hosts is the list of hosts as this one last saw it.
type Hosts struct {
	link *link
	// changed is signalled when a host joins or is retired.
	changed wake.Signal

	mu    sync.Mutex
	known membership
	own   place
}

// membership is what a host remembers of the list. Its slice is replaced, never changed.
type membership struct {
	ID    string   `json:"id"`
	Hosts []record `json:"hosts"`
	// Stamp is from the server's last reply, and Lost is when it last lost data. enter.lua explains both.
	Stamp micros `json:"stamp"`
	Lost  micros `json:"lost"`
}

func newHosts(link *link, saved membership) *Hosts {
	expected := link.settings.Hosts
	h := &Hosts{link: link, changed: wake.New(), known: saved, own: place{expected - 1, expected}} // the last place gets no remainders
	if len(saved.Hosts) > 0 {
		h.own = newHostList(saved.Hosts, saved.ID, expected).place
	}
	return h
}

func (h *Hosts) membership() membership {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.known
}

// situation is what this host knows of the cluster at one moment.
type situation struct {
	disconnected bool
	// now is the server's time, and lost when it last lost data.
	now, lost micros
	place     place
}

func (h *Hosts) situation() situation {
	h.mu.Lock()
	defer h.mu.Unlock()
	return situation{disconnected: h.link.problem() != nil, now: h.link.now(), lost: h.known.Lost, place: h.own}
}

// adopt takes in the list as the server has it.
func (h *Hosts) adopt(list hostList, stamp micros) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(list.hosts) != len(h.known.Hosts) {
		h.changed.Send()
	}
	h.known = membership{ID: list.hosts[list.place.index].ID, Hosts: list.hosts, Stamp: stamp, Lost: list.lost}
	h.own = list.place
}

// confirm takes in this host's own record, once the server has it.
func (h *Hosts) confirm(mine record, stamp micros) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.known.Hosts, h.known.Stamp = slices.Clone(h.known.Hosts), stamp
	h.known.Hosts[h.own.index] = mine
}

func (h *Hosts) setStamp(stamp micros) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.known.Stamp = stamp
}

// allReportedSince reports whether every other host that is present has reported since then.
func (h *Hosts) allReportedSince(since micros) bool {
	known, now := h.membership(), h.link.now()
	return !slices.ContainsFunc(known.Hosts, func(host record) bool { return host.ID != known.ID && host.present(now) && host.Seen <= since })
}
