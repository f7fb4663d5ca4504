package logwatch

import (
	"slices"
	"strings"

	"postweir/internal/maillog"
	"postweir/internal/postfix"
	"postweir/internal/provider"
	"postweir/internal/route"
)

const (
	// maxFilters is far more content filters than a site has.
	maxFilters = 100
	// maxFilterSearches bounds how many next hops of one chunk are looked into.
	maxFilterSearches = 8
)

// findFilters lists the next hops that a chunk of the log shows to be content
// filters: the mail that went there is logged again, under the id in their reply.
func findFilters(events []maillog.Event, text string) (filters []provider.Relay) {
	var searched []provider.Relay
	for i := range events {
		e := &events[i]
		if e.Status != maillog.Sent || !mayBeFilter(e.Relay) || slices.Contains(searched, e.Relay) || len(searched) == maxFilterSearches {
			continue
		}
		// A filter that discarded this message names no id, but may for the next.
		if strings.HasPrefix(e.DSN, "2.7.") {
			continue
		}
		searched = append(searched, e.Relay)
		if e.QueuedAs != "" && e.QueuedAs != e.QueueID && strings.Contains(text, " "+string(e.QueuedAs)+": ") ||
			strings.Contains(text, ", orig_queue_id="+string(e.QueueID)) {
			filters = append(filters, e.Relay)
		}
	}
	return filters
}

// mayBeFilter leaves out other sites' servers, which could name any id in a reply.
func mayBeFilter(relay provider.Relay) bool {
	switch relay.Port {
	case 0:
		return false
	case 25, 465, 587:
		return relay.Host == "localhost" || strings.HasPrefix(relay.Host, "127.") && postfix.Loopback(relay.Host)
	}
	return true
}

// knownFilters holds the content filters of the configuration, and those that
// the log has shown so far.
type knownFilters struct {
	routes *route.Routes
	logged []provider.Relay
}

func (f *knownFilters) learn(relays []provider.Relay) {
	for _, relay := range relays {
		if !f.has(relay) && !slices.Contains(f.routes.Relayhosts(), relay) && len(f.logged) < maxFilters {
			f.logged = append(f.logged, provider.Relay{Host: strings.Clone(relay.Host), Port: relay.Port})
		}
	}
}

func (f *knownFilters) has(relay provider.Relay) bool {
	return f.routes.IsFilter(relay) || slices.Contains(f.logged, relay)
}
