package audit

import (
	"cmp"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const (
	// maxDomains bounds the domains, outside any provider, that are kept apart.
	maxDomains = 2000
	// throttleWeight keeps a domain that throttles us ahead of merely busy ones.
	throttleWeight = 100
)

// providerLogs gathers the traffic of all providers.
type providerLogs struct {
	listed    map[provider.Name]*providerLog
	directory *provider.Directory
	lone      busiest[provider.Name, providerLog]
	// hostReplies holds the replies of servers that Postfix passed over for the
	// next. They name no recipient, so they wait for the delivery line that does.
	hostReplies []maillog.Event
	// zone is that of the first dated delivery, as an offset from UTC.
	zone  int64
	dated bool
}

func newProviderLogs(directory *provider.Directory) *providerLogs {
	logs := &providerLogs{directory: directory, listed: map[provider.Name]*providerLog{localMail: {}, otherDomains: {}}}
	for _, p := range directory.All() {
		logs.listed[p.Name] = &providerLog{ProviderTraffic: ProviderTraffic{listed: true}}
	}
	logs.lone = busiest[provider.Name, providerLog]{limit: maxDomains, dropped: logs.listed[otherDomains].merge}
	return logs
}

func isLocal(e *maillog.Event) bool {
	transportOnly := e.Relay.Port == 0 && e.Relay.Host != "" && e.Daemon != "smtp" && !strings.Contains(e.Relay.Host, ".")
	return transportOnly || e.Daemon == "lmtp" || e.Daemon == "discard"
}

func (l *providerLogs) of(name provider.Name, verdict maillog.Verdict) *providerLog {
	if p := l.listed[name]; p != nil {
		return p
	}
	if strings.IndexByte(string(name), ':') >= 0 && len(l.listed) < maxDomains {
		if settings, _ := l.directory.Get(name); settings.IsRelay() {
			l.listed[name] = &providerLog{ProviderTraffic: ProviderTraffic{listed: true}}
			return l.listed[name]
		}
	}
	if verdict.Class.Throttles() {
		return l.lone.add(name, throttleWeight)
	}
	return l.lone.add(name, 1)
}

func (l *providerLogs) hostReply(e *maillog.Event) {
	switch {
	case e.Daemon == "lmtp":
	case e.Provider != "":
		l.of(e.Provider, e.Verdict).refused(e)
	default:
		const waiting = 32
		if len(l.hostReplies) == waiting {
			l.hostReplies = slices.Delete(l.hostReplies, 0, 1)
		}
		l.hostReplies = append(l.hostReplies, maillog.Event{
			Time: e.Time, QueueID: email.QueueID(strings.Clone(string(e.QueueID))), PID: e.PID, Verdict: e.Verdict, Reply: excerpt(e.Reply),
		})
	}
}

// delivery counts an attempt, and tells whether its provider is more than a lone domain.
func (l *providerLogs) delivery(e *maillog.Event, name provider.Name) (listed bool) {
	p := l.of(name, e.Verdict)
	p.add(countOf(e.Status))
	if !e.Time.IsZero() {
		if !l.dated {
			_, offset := e.Time.Zone()
			l.zone, l.dated = int64(offset), true
		}
		p.timeline.add(e.Time.Unix()+l.zone, countOf(e.Status))
	}
	for i := 0; i < len(l.hostReplies); i++ {
		if earlier := &l.hostReplies[i]; earlier.PID == e.PID && earlier.QueueID == e.QueueID {
			p.refused(earlier)
			l.hostReplies = slices.Delete(l.hostReplies, i, i+1)
			i--
		}
	}
	if e.Status == maillog.Sent {
		p.accepted(e)
	} else if !e.Echo && name != localMail {
		p.refused(e)
	}
	return p.listed || name == localMail
}

// finish sums up the providers that had any traffic, the busiest first.
func (l *providerLogs) finish() []ProviderTraffic {
	all := []ProviderTraffic{}
	add := func(name provider.Name, p *providerLog) {
		for _, class := range maillog.Classes {
			addTo(&p.Replies, class, 0) // scripts find every class
		}
		settings, _ := l.directory.Get(name)
		p.Name, p.Delay = name, p.delays.summary()
		p.Advice = p.advise(settings)
		all = append(all, p.ProviderTraffic)
	}
	for name, p := range l.listed {
		if p.attempts() > 0 || len(p.Replies) > 0 {
			add(name, p)
		}
	}
	for _, entry := range l.lone.entries {
		add(entry.key, &entry.value)
	}
	slices.SortFunc(all, func(a, b ProviderTraffic) int {
		return cmp.Or(cmp.Compare(b.attempts(), a.attempts()), cmp.Compare(a.Name, b.Name))
	})
	return all
}
