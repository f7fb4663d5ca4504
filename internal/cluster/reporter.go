package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"
)

const (
	// maxSlowReports is how many reports in a row may take over half the timeout.
	// A server that always answers just in time would hold up every message.
	maxSlowReports = 8
	// raiseAttempts is how often a report tries to raise an allotment, when other
	// hosts keep doing so at the same moment.
	raiseAttempts = 4
	// borrowPause lets a local count catch up with the server's.
	borrowPause = 20 * time.Millisecond
)

var errSlow = errors.New("it answers too slowly")

// reporter tells the other hosts about this one, and takes in what they tell it.
type reporter struct {
	link     *link
	server   *server
	hosts    *Hosts
	ceiling  *ceiling
	turns    *turns
	counters *Counters
	alerts   hostAlerts

	// joined is the server's time at this run's first report.
	joined      micros
	lastReport  time.Time
	slowReports int
	borrowAfter time.Time
}

// join makes the first report after a start or an outage.
func (r *reporter) join(ctx context.Context) error {
	r.slowReports = 0
	// A server that needs more than half the timeout would soon be given up again.
	quickly, cancel := context.WithTimeout(ctx, r.link.settings.Timeout/2)
	defer cancel()
	if err := r.report(quickly, nil); err != nil {
		return err
	}
	if needs := r.ceiling.firstNeeds(); len(needs) > 0 {
		return r.borrow(ctx, needs)
	}
	return nil
}

// timedReport is a report that also fails if the server has been slow for too long.
func (r *reporter) timedReport(ctx context.Context) error {
	began := time.Now()
	if err := r.report(ctx, nil); err != nil {
		return err
	}
	r.slowReports++
	if time.Since(began) < r.link.settings.Timeout/2 {
		r.slowReports = 0
	}
	if r.slowReports >= maxSlowReports {
		return errSlow
	}
	return nil
}

// report reads the list of hosts and writes this host's record.
func (r *reporter) report(ctx context.Context, needs amounts) error {
	ctx, cancel := context.WithTimeout(ctx, r.link.settings.Timeout)
	defer cancel()
	for attempt := 0; ; attempt++ {
		list, version, err := r.readHosts(ctx)
		if err != nil {
			return err
		}
		mine, proposed := r.draftRecord(list, needs, attempt < raiseAttempts)
		if !proposed.raised {
			version = ""
		}
		written, err := r.server.writeRecord(ctx, mine, version)
		if err != nil {
			return err
		}
		if written {
			r.confirm(mine, proposed)
			r.alerts.update(list, r.joined)
			return nil
		}
	}
}

// draftRecord adopts a list of hosts, and works out this host's next record from it.
func (r *reporter) draftRecord(list hostList, needs amounts, mayRaise bool) (mine record, proposed proposal) {
	// No mail may be decided between counting what is used and lowering the allotment,
	// or the host could pass the lower allotment.
	r.counters.betweenDecisions(func() {
		r.link.setClock(list.now)
		r.hosts.adopt(list, r.server.stamp)
		r.turns.adopt(list)
		proposed = r.ceiling.propose(list, r.hosts.situation(), needs, mayRaise)
	})
	return record{
		ID: r.server.host, Name: r.link.settings.Name, Group: r.link.settings.Group, Joined: r.joined, Seen: list.now,
		Ceiling: proposed.windows, Waits: r.turns.ownWaits(list.now),
	}, proposed
}

// confirm takes note that the server has this host's record.
func (r *reporter) confirm(mine record, proposed proposal) {
	r.lastReport = time.Now()
	r.hosts.confirm(mine, r.server.stamp)
	r.ceiling.confirm(proposed)
}

func (r *reporter) readHosts(ctx context.Context) (list hostList, version string, err error) {
	hosts, version, err := r.server.readRecords(ctx)
	if known := r.hosts.membership(); err == nil && r.server.lost != known.Lost {
		hosts, err = r.restoreHosts(ctx, hosts, known.Hosts)
	}
	if err != nil {
		return hostList{}, "", err
	}
	r.joined = cmp.Or(r.joined, r.server.now)
	// An earlier run that is still reporting is another machine.
	if slices.ContainsFunc(hosts, func(h record) bool { return h.ID == r.server.host && h.Joined < r.joined && h.Seen > r.joined }) {
		r.link.log.Warn("another host runs on a copy of this state directory, so this one takes a new id", "id", r.server.host)
		r.server.host, r.server.stamp = newID(), 0
	}
	list = newHostList(hosts, r.server.host, r.link.settings.Hosts)
	list.now, list.lost = r.server.now, r.server.lost
	return list, version, nil
}

// restoreHosts puts back the hosts that the server has forgotten, so that the
// share of one that is disconnected stays reserved.
func (r *reporter) restoreHosts(ctx context.Context, hosts, known []record) ([]record, error) {
	for _, host := range known {
		if slices.ContainsFunc(hosts, func(h record) bool { return h.ID == host.ID }) {
			continue
		}
		text, _ := json.Marshal(host) // plain numbers and strings
		if err := r.link.client.HSetNX(ctx, r.link.keys.hosts(), host.ID, text).Err(); err != nil {
			return nil, err
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

// borrow reports a need for more of the ceiling, and waits until it is met or
// every host that is present has answered. It gives up after half the timeout,
// and then does not wait again until the silent host counts as absent.
func (r *reporter) borrow(ctx context.Context, needs amounts) error {
	giveUp := time.Now().Add(r.link.settings.Timeout / 2)
	var asked micros
	for pause := time.Millisecond / 2; ; pause = min(2*pause, borrowPause) {
		if err := r.report(ctx, needs); err != nil {
			return err
		}
		got := r.ceiling.current()
		answered := asked > 0 && r.hosts.allReportedSince(asked)
		switch {
		case got.needsMet && !got.setAside:
			return nil
		case answered && got.setAside:
			r.borrowAfter = time.Now().Add(reportInterval)
			return nil
		case answered:
			r.borrowAfter = time.Now().Add(borrowPause)
			return nil
		case time.Now().After(giveUp):
			r.borrowAfter = time.Now().Add(absentAfter)
			return nil
		case asked == 0:
			asked = r.server.now
			if err := r.link.askForReports(ctx); err != nil {
				return err
			}
		}
		time.Sleep(pause)
	}
}
