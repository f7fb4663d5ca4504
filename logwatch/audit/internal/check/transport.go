package check

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/postfix"
)

// routeLine is one place in the configuration that sends mail to a transport.
type routeLine struct {
	postfix.Place
	// parameter names the transport itself, or lists the table that does.
	parameter          string
	key                string
	transport, nexthop string
	// example is an address that the key stands for, if one is known.
	example email.Address
	// dead says why no mail takes this route, and fix what to do about it.
	dead, fix string
}

func (r routeLine) String() string {
	if r.key == "" {
		return r.parameter
	}
	return fmt.Sprintf("The entry %s in %s", r.key, r.parameter)
}

// transport is a delivery service with the limits that the queue manager gives it.
type transport struct {
	*postfix.Service
	qmgr                             postfix.Scope
	destinationDelay, transportDelay time.Duration
	// These three are zero unless the site has set them.
	concurrency, recipients, processes int
	// own lists the limits that are set under the transport's own name.
	own []postfix.Setting
	// routes lists the lines that name it, and routed is set if mail takes one of them.
	routes []routeLine
	routed bool
}

// limitedTransports lists the transports that have a limit, in master.cf's order.
func limitedTransports(conf *postfix.Config) (limited []*transport) {
	qmgr := conf.QueueManager()
	for _, service := range conf.Services {
		if service.Type != "unix" || !service.Delivers() {
			continue
		}
		t := &transport{
			Service: service, qmgr: qmgr,
			destinationDelay: seconds(qmgr, service.Name+postfix.DestinationDelay),
			transportDelay:   seconds(qmgr, service.Name+postfix.TransportDelay),
		}
		if _, set := qmgr.Limit(t.Name, postfix.ConcurrencyLimit); set {
			t.concurrency = number(qmgr, t.Name+postfix.ConcurrencyLimit)
		}
		if _, set := qmgr.Limit(t.Name, postfix.RecipientLimit); set {
			t.recipients = number(qmgr, t.Name+postfix.RecipientLimit)
		}
		if service.Command == "smtp" {
			t.processes, _ = strconv.Atoi(service.MaxProc)
		}
		for _, suffix := range []string{postfix.DestinationDelay, postfix.TransportDelay, postfix.ConcurrencyLimit, postfix.RecipientLimit} {
			if setting, found := qmgr.Setting(t.Name + suffix); found && strings.TrimRight(qmgr.Value(setting.Name), "0s") != "" {
				t.own = append(t.own, setting)
			}
		}
		if len(t.own) > 0 || service.Command == "smtp" && (t.paced() || t.concurrency+t.recipients+t.processes > 0) {
			limited = append(limited, t)
		}
	}
	return limited
}

func (t *transport) paced() bool { return t.destinationDelay > 0 || t.transportDelay > 0 }

// setting finds the line that gives the transport one of its limits.
func (t *transport) setting(suffix string) postfix.Setting {
	setting, _ := t.qmgr.Limit(t.Name, suffix)
	return setting
}

func (t *transport) delaySetting() postfix.Setting {
	if t.transportDelay > 0 {
		return t.setting(postfix.TransportDelay)
	}
	return t.setting(postfix.DestinationDelay)
}

// perDestinationLimit finds the delay or the concurrency limit that counts for each
// next hop apart. It is not found where a limit on the whole transport bounds it.
func (t *transport) perDestinationLimit() (limit postfix.Setting, found bool) {
	if t.paced() {
		return t.delaySetting(), t.transportDelay == 0
	}
	return t.setting(postfix.ConcurrencyLimit), t.concurrency > 0 && t.processes <= 0
}

// onlyFilters reports whether all of its mail is on the way to a content filter.
func (t *transport) onlyFilters() bool {
	return len(t.routes) > 0 && !slices.ContainsFunc(t.routes, func(r routeLine) bool { return r.parameter != "content_filter" || r.nexthop == "" })
}

func describe(entry postfix.Entry) string {
	if entry.File == "" {
		return "the entry " + cmp.Or(entry.Key, "of a static table") + " in main.cf"
	}
	return fmt.Sprintf("the entry %s in %s, line %d,", entry.Key, filepath.Base(entry.File), entry.Line)
}

// tableName leaves out what an inline table holds.
func tableName(t *postfix.Table) string {
	name, _, _ := strings.Cut(t.Spec, "{")
	return name
}
