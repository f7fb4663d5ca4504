package cluster

import (
	"cmp"
	"slices"
	"time"

	"postweir/internal/limit"
)

// absentAfter is how long a host may be silent before its share is set aside.
const absentAfter = 3 * time.Second

// record is what a host tells the others, four times a second.
type record struct {
	// ID is random and kept in the state directory.
	ID    string `json:"id"`
	Name  string `json:"name"`
	Group string `json:"group"`
	// Joined tells the runs of one host apart.
	Joined  micros      `json:"joined"`
	Seen    micros      `json:"seen"`
	Ceiling []allotment `json:"ceiling"`
	Waits   []wait      `json:"waits,omitempty"`
}

// allotment is one host's part of one window of the ceiling.
type allotment struct {
	Count  int           `json:"count"`
	Period time.Duration `json:"period"`
	Used   int           `json:"used"`
	// Held is the most that the host may have used before it reports again.
	Held int `json:"held"`
	// Need is what it is asking for beyond Used.
	Need int `json:"need,omitempty"`
}

// waitedFor is a counter as claims with one reserve see it. Urgent mail, which
// leaves no reserve, never gives way to the other hosts' ordinary mail.
type waitedFor struct {
	Key     limit.Key     `json:"key"`
	Reserve limit.Percent `json:"reserve,omitempty"`
}

// wait says that a host has mail waiting for a counter.
type wait struct {
	waitedFor
	Until micros `json:"until"`
}

func (r record) present(now micros) bool { return now < r.Seen.add(absentAfter) }

func (r record) allotment(period time.Duration) (allotment, bool) {
	if i := slices.IndexFunc(r.Ceiling, func(a allotment) bool { return a.Period == period }); i >= 0 {
		return r.Ceiling[i], true
	}
	return allotment{}, false
}

// hostList is every host that has a share, as one of them sees it.
type hostList struct {
	// hosts is in the order of their places. Places beyond it are for hosts that
	// the configuration expects and that have yet to join.
	hosts     []record
	place     place
	now, lost micros
}

func newHostList(hosts []record, self string, least int) hostList {
	isSelf := func(r record) bool { return r.ID == self }
	if !slices.ContainsFunc(hosts, isSelf) {
		hosts = append(hosts, record{ID: self})
	}
	slices.SortFunc(hosts, func(a, b record) int { return cmp.Compare(a.ID, b.ID) })
	return hostList{hosts: hosts, place: place{slices.IndexFunc(hosts, isSelf), max(len(hosts), least)}}
}

func (l hostList) at(index int) record {
	if index < len(l.hosts) {
		return l.hosts[index]
	}
	return record{}
}
