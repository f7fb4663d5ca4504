package lane

import (
	"fmt"
	"log/slog"
	"time"

	"postweir/internal/alert"
	"postweir/internal/maillog"
	"postweir/internal/wake"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/ticketdb"
)

// Change tells the pacer which of its waiting mail to try again.
type Change struct {
	Lane ID
	Of   Aspect
}

// Aspect is what has changed about a lane.
type Aspect uint8

// The aspects. A change of one may have changed those before it too.
const (
	// Timing: a rate, or the time of the next probe.
	Timing Aspect = iota
	// Stopping: whether the lane's mail must wait at all.
	Stopping
	// WarmupDay: the allowance of every domain that shares the warm-up.
	WarmupDay
)

// announcer tells everyone who needs to know that a lane has changed. Its methods need the table's lock.
type announcer struct {
	lanes  index
	log    *slog.Logger
	alerts *alert.Board
	bucket *ticketdb.Bucket
	// changes are for the pacer, and the unshared lanes for the other hosts.
	changes  *wake.Pending[Change]
	unshared wake.Pending[string]
}

// announce has a lane's new state saved, shared, logged and acted on. None of that blocks.
func (a *announcer) announce(l *lane, before State, now time.Time) {
	if l.State == before {
		return
	}
	name, was, is := a.lanes.name(l.id), before.Backoff, l.Backoff
	a.bucket.Changed(l.id.String())
	if is.Phase != was.Phase || is.Stopped() && is.Strikes != was.Strikes {
		logBackoff(a.log, name, is, now)
	}
	if is.Stopped() && (is.Phase != was.Phase || is.Reply != was.Reply || is.Cause != was.Cause) || was.Stopped() && !is.Stopped() {
		a.showAlert(l)
	}
	stepped := is.Phase != was.Phase || !is.Changed.Equal(was.Changed) || !is.Until.Equal(was.Until)
	if stepped && !is.Changed.Equal(l.adopted) {
		a.unshared.Add(l.id.String())
	}
	if l.Ramp.Day > before.Ramp.Day {
		a.log.Info("warm-up advanced", "provider", name, "day", l.Ramp.Day+1)
	}
	switch {
	case l.Ramp.Day != before.Ramp.Day:
		a.changes.Add(Change{l.id, WarmupDay})
	case is.Phase != was.Phase || l.Pause != before.Pause || l.LongTrouble() != before.LongTrouble():
		a.changes.Add(Change{l.id, Stopping})
	case stepped:
		a.changes.Add(Change{l.id, Timing})
	}
}

func logBackoff(log *slog.Logger, name string, s backoff.State, now time.Time) {
	switch s.Phase {
	case backoff.Normal:
		log.Info("provider is back at its full rate", "provider", name)
	case backoff.Recovering:
		log.Info("provider resumed at a reduced rate", "provider", name, "limit", s.Limit().String())
	default:
		log.Info("provider "+string(s.Phase), "provider", name, "class", s.Cause.Class,
			"probe_in", s.Until.Sub(now).Round(time.Millisecond), "why", s.Reply)
	}
}

// showAlert raises the one alert that fits the lane's state, and ends the others. The
// subject stays the same for a whole episode, while the lane's name may change.
func (a *announcer) showAlert(l *lane) {
	name := a.lanes.name(l.id)
	if l.alertSubject == "" {
		l.alertSubject = a.freeSubject(l, name)
	}
	kind, message := alertFor(name, l.Backoff)
	ended := name + " now gives another reason"
	if kind == "" {
		ended = "mail to " + name + " is flowing again"
	}
	for _, other := range []alert.Kind{alert.Throttled, alert.Reputation, alert.Blocked, alert.DailyQuota} {
		if other != kind {
			a.alerts.Clear(other, l.alertSubject, ended)
		}
	}
	if kind == "" {
		l.alertSubject = ""
		return
	}
	a.alerts.Raise(kind, l.alertSubject, message)
}

// freeSubject is the lane's name, unless that is taken: a way out and its only lane go by the same.
func (a *announcer) freeSubject(l *lane, name string) string {
	if way := a.lanes[l.id.WayOut()]; way != nil && way.alertSubject == name {
		return l.id.String()
	}
	if first := a.lanes[l.streams.first]; first != nil && first.alertSubject == name {
		return name + "/" + allDomains
	}
	return name
}

func alertFor(name string, s backoff.State) (alert.Kind, string) {
	said := "It said: " + s.Reply
	if s.Cause.HelpURL != "" {
		said += " See " + s.Cause.HelpURL
	}
	switch {
	case !s.Stopped():
		return "", ""
	case s.Phase == backoff.Blocked:
		return alert.Blocked, fmt.Sprintf("%s has blocked us, and its mail is stopped until a probe is accepted: ask to be delisted. "+
			"A probe that gets a 5xx bounces, unless the status filter of postweir transports is installed. %s", name, said)
	case s.Cause.Dimension == maillog.DailyQuota:
		return alert.DailyQuota, fmt.Sprintf("the daily quota at %s is used up, and no slowdown restores it: have it raised, or wait. %s", name, said)
	case s.Cause.Class == maillog.RateLimited:
		return alert.Throttled, fmt.Sprintf("%s says that we send too fast, and its mail is paused. %s", name, said)
	}
	return alert.Reputation, fmt.Sprintf("%s refuses mail for our reputation, and its mail is paused. %s %s", name, s.Cause.Advise(), said)
}
