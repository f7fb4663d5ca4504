package check

import (
	"postweir/internal/maillog"
	"postweir/internal/postfix"
)

// proof gathers the evidence for one limit of one transport.
type proof struct {
	name  string
	at    postfix.Place
	gauge gauge
	// now is since the last reload; before is the last earlier run that showed anything.
	now, before evidence
	// earlier counts the deliveries of all earlier runs.
	earlier int
}

func proofsFor(t *transport) (proofs []*proof) {
	add := func(suffix string, g gauge) {
		setting := t.setting(suffix)
		if name := setting.Name; !inherited(setting) {
			proofs = append(proofs, &proof{name: name, at: setting.Place, gauge: g})
		} else if t.routed {
			proofs = append(proofs, &proof{name: name + " on " + t.Name, at: setting.Place, gauge: g})
		}
	}
	const run = 8
	if t.Command != "smtp" && !t.paced() {
		return nil
	}
	if t.destinationDelay > 0 {
		add(postfix.DestinationDelay, &delayGauge{history{keep: run}, t.destinationDelay})
	}
	if t.transportDelay > 0 {
		add(postfix.TransportDelay, &delayGauge{history{keep: run, overall: true}, t.transportDelay})
	}
	if t.concurrency > 0 && !t.paced() {
		add(postfix.ConcurrencyLimit, &concurrencyGauge{history{keep: maxHistory}, t.concurrency})
	}
	if t.recipients > 0 {
		add(postfix.RecipientLimit, &recipientGauge{limit: t.recipients})
	}
	if t.processes > 0 && !t.paced() && !t.onlyFilters() {
		proofs = append(proofs, &proof{
			name: "the process limit of " + t.Name, at: t.Place,
			gauge: &concurrencyGauge{history{keep: maxHistory, overall: true}, t.processes},
		})
	}
	return proofs
}

// usage is what the log shows of one limited transport.
type usage struct {
	*transport
	// tag is how the log names it.
	tag    string
	proofs []*proof
	// taken, misrouted and outranked count deliveries since the last reload: by this
	// transport, by another against the routes, and by another against the sender's table.
	taken, misrouted, outranked int
}

// observe does nothing with nil, which stands for a transport without a limit.
func (u *usage) observe(e *maillog.Event, nexthop string) {
	if u == nil {
		return
	}
	u.taken++
	for _, p := range u.proofs {
		p.gauge.observe(e, nexthop, &p.now)
	}
}

// restart begins the proofs afresh, because a reload may have changed any limit, and it
// resets the queue manager's timers.
func (u *usage) restart() {
	u.taken, u.misrouted, u.outranked = 0, 0, 0
	for _, p := range u.proofs {
		if p.now.outcome() != TooLittle {
			p.before = p.now
		}
		p.earlier += p.now.deliveries
		p.now = evidence{}
		p.gauge.reset()
	}
}
