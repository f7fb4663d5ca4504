package check

import (
	"strings"

	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/postfix"
	"postweir/internal/route"
)

// traffic tells which transport made each delivery in the log.
type traffic struct {
	site *siteFacts
	// byName has an entry for each of the site's limited transports.
	byName map[string]*usage
	// tags gives the delivery services that log under each name.
	tags map[string][]*postfix.Service
	// senders is nil unless the sender decides the route.
	// It is keyed by a hash of the queue id.
	senders map[uint64]*sender
	// lastSender saves a lookup when messages in a row have one sender.
	lastSender *sender
	// predictable is false if mail can take routes that the configuration does not show.
	predictable bool

	// domains holds the recipients' domains.
	domains map[email.Domain]bool
	// relayed counts deliveries for relay_domains that no table entry routes.
	relayed int
}

func newTraffic(site *siteFacts) *traffic {
	tr := &traffic{site: site, byName: map[string]*usage{}, tags: map[string][]*postfix.Service{}, domains: map[email.Domain]bool{}}
	if len(site.limited) == 0 {
		return tr
	}
	for _, t := range site.limited {
		tr.byName[t.Name] = &usage{transport: t, tag: route.SyslogTag(site.conf, t.Service), proofs: proofsFor(t)}
	}
	for _, service := range site.conf.Running("smtp", "lmtp", "pipe", "local", "virtual") {
		tag := route.SyslogTag(site.conf, service)
		tr.tags[tag] = append(tr.tags[tag], service)
	}
	tr.predictable = len(site.unread) == 0 && len(site.filterRules) == 0 && site.router.Complete() && !site.router.HasDetour()
	if site.router.BySender() {
		tr.senders = map[uint64]*sender{}
	}
	return tr
}

func (tr *traffic) observe(e *maillog.Event) {
	switch e.Kind {
	case maillog.Delivery:
		tr.observeDelivery(e)
	case maillog.Active, maillog.Removed:
		tr.trackSender(e)
	case maillog.Started:
		tr.relayed = 0
		for _, u := range tr.byName {
			u.restart()
		}
	}
}

// sender is an envelope sender, and the limited transport that its table asks for, if any.
type sender struct {
	spelling string
	address  email.Address
	wanted   *usage
}

func (tr *traffic) trackSender(e *maillog.Event) {
	id := hashOf(string(e.QueueID))
	if tr.senders == nil || e.Kind == maillog.Removed {
		delete(tr.senders, id)
		return
	}
	if len(tr.senders) >= maxMessages {
		clear(tr.senders)
	}
	if tr.lastSender == nil || tr.lastSender.spelling != e.Sender {
		spelling := strings.Clone(e.Sender)
		address := email.AddressOf(spelling)
		tr.lastSender = &sender{spelling, address, tr.byName[tr.site.router.SenderTransport(address)]}
	}
	tr.senders[id] = tr.lastSender
}

// senderOf counts as known where the sender plays no part in the route.
func (tr *traffic) senderOf(id email.QueueID) (from sender, known bool) {
	if tr.senders == nil {
		return sender{}, true
	}
	if tracked, found := tr.senders[hashOf(string(id))]; found {
		return *tracked, true
	}
	return sender{}, false
}

// observeDelivery gives a delivery to the proofs of the transport that made it.
// The log names a transport only if it has a syslog_name of its own; otherwise
// the routes have to say.
func (tr *traffic) observeDelivery(e *maillog.Event) {
	if len(tr.byName) == 0 || e.Echo || e.Relay.Host == "" || e.Time.IsZero() {
		return
	}
	candidates := tr.tags[e.Tag]
	if len(candidates) == 0 {
		return // another instance's
	}
	if name := tr.site.router.FilterTransport(e.Relay); name != "" {
		tr.byName[name].observe(e, e.Relay.Host)
		return
	}
	domain := e.Recipient.Domain()
	if !tr.domains[domain] && len(tr.domains) < maxDomains {
		tr.domains[email.Domain(strings.Clone(string(domain)))] = true
	}
	from, senderKnown := tr.senderOf(e.QueueID)
	taken := tr.site.router.Resolve(from.address, e.Recipient)
	sure := tr.predictable && senderKnown
	if taken.Class == postfix.RelayClass && taken.Entry.Value == "" {
		tr.relayed++
	}
	if from.wanted != nil && from.wanted.Name != taken.Transport {
		from.wanted.outranked++
	}
	expected := tr.byName[taken.Transport]
	switch {
	case expected != nil && expected.tag == e.Tag && (sure || len(candidates) == 1):
		expected.observe(e, taken.Nexthop)
	case len(candidates) == 1:
		tr.byName[candidates[0].Name].observe(e, string(domain))
	}
	if expected != nil && expected.tag != e.Tag && candidates[0].Command == "smtp" && len(tr.site.unread) == 0 && senderKnown {
		expected.misrouted++
	}
}
