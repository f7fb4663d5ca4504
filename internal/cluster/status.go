package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
)

// Status describes the site as this host last saw it.
type Status struct {
	Connected bool `json:"connected"`
	// Problem is why it is not.
	Problem string `json:"problem,omitempty"`
	// Shares is the number of parts that limits are divided into without the server.
	Shares   int       `json:"shares"`
	Hosts    []Host    `json:"hosts"`
	DataLost time.Time `json:"data_lost,omitzero"`
}

// Host is one entry of the list.
type Host struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Group   string    `json:"group"`
	Self    bool      `json:"self"`
	Present bool      `json:"present"`
	Seen    time.Time `json:"seen"`
}

// Status does not wait for the server.
func (h *Hosts) Status() Status {
	known, s, problem := h.membership(), h.situation(), h.link.problem()
	status := Status{Connected: problem == nil, Shares: s.place.of, Hosts: []Host{}}
	if problem != nil {
		status.Problem = email.Printable(problem.Error())
	}
	if known.Lost > 0 {
		status.DataLost = time.UnixMicro(int64(known.Lost))
	}
	for _, host := range known.Hosts {
		status.Hosts = append(status.Hosts, Host{
			ID: email.Printable(host.ID), Name: email.Printable(host.Name), Group: email.Printable(host.Group),
			Self: host.ID == known.ID, Present: host.present(s.now), Seen: time.UnixMicro(int64(host.Seen)),
		})
	}
	return status
}

// Retire takes an absent host, named by its id or its name, off the list and
// so frees its share. If it ever starts again it joins anew.
func (h *Hosts) Retire(ctx context.Context, name string) (Host, error) {
	status := h.Status()
	if !status.Connected {
		return Host{}, fmt.Errorf("no host can be retired while Redis is down: %s", status.Problem)
	}
	named := slices.DeleteFunc(status.Hosts, func(host Host) bool { return !strings.EqualFold(host.ID, name) && !strings.EqualFold(host.Name, name) })
	if len(named) == 0 {
		return Host{}, fmt.Errorf("no host has the name or id %q: `postweir redis hosts` lists them", name)
	}
	absent := slices.DeleteFunc(named, func(host Host) bool { return host.Present })
	switch {
	case len(absent) == 0:
		return Host{}, fmt.Errorf("%q is still reporting: stop postweir there, wait %v and try again", name, absentAfter)
	case len(absent) > 1:
		return Host{}, fmt.Errorf("%d absent hosts are called %q: name one by its id, from `postweir redis hosts`", len(absent), name)
	}
	if err := h.link.client.HDel(ctx, h.link.keys.hosts(), absent[0].ID).Err(); err != nil {
		return Host{}, err
	}
	h.link.log.Info("retired a host", "name", absent[0].Name, "id", absent[0].ID)
	return absent[0], errors.Join(h.link.client.Del(ctx, h.link.keys.erasures(absent[0].ID)).Err(), h.link.askForReports(ctx))
}
