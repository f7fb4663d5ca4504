package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/maillog"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// ownLimits sets postweir's ceiling and its provider and domain rates against the
// log. Retries, bounces and aliases cost no budget, so they are left out here too.
type ownLimits struct {
	site    *siteFacts
	ceiling []*budget
	rates   map[provider.Name][]*budget
	domains map[email.Domain][]*budget
	// relays holds the listed providers that are relays. Any other is named "host:port".
	relays map[provider.Name]bool
	// all has each of those budgets.
	all      []*budget
	messages map[uint64]*message
}

func (o *ownLimits) budgets(limits limit.Set) (some []*budget) {
	for _, l := range limits {
		some = append(some, newBudget(l))
	}
	o.all = append(o.all, some...)
	return some
}

// newOwnLimits gives nil unless postweir is configured and, as far as is known, wired in.
func newOwnLimits(site *siteFacts) *ownLimits {
	if !site.configured || site.hasMaster() && !site.wired {
		return nil
	}
	o := &ownLimits{
		site: site, rates: map[provider.Name][]*budget{}, domains: map[email.Domain][]*budget{},
		relays: map[provider.Name]bool{}, messages: map[uint64]*message{},
	}
	o.ceiling = o.budgets(site.own.Policy.Global)
	for _, p := range site.own.Providers.All() {
		o.rates[p.Name], o.relays[p.Name] = o.budgets(p.Rate), p.IsRelay()
	}
	for domain, rate := range site.own.Policy.Domains {
		o.domains[domain] = o.budgets(rate)
	}
	return o
}

// isRefusal recognizes postweir's answer to mail over a limit, with overflow = "defer".
func isRefusal(e *maillog.Event) bool {
	return (e.Daemon == "smtpd" || e.Daemon == "cleanup") && strings.Contains(e.Text, "reject: ") &&
		strings.Contains(e.Text, " 4.7.1 ") && strings.Contains(e.Text, ", try again later;")
}

func (o *ownLimits) observe(e *maillog.Event) {
	id := hashOf(string(e.QueueID))
	m := o.messages[id]
	switch {
	case e.Time.IsZero():
	case e.Kind == maillog.Started:
		// Connecting postweir takes a reload, so mail that was over a limit before it may never have met postweir.
		for _, b := range o.all {
			if b.outcome() == NotWorking {
				*b = *newBudget(b.limit)
			}
		}
	case e.Kind == maillog.Received:
		if len(o.messages) >= maxMessages {
			clear(o.messages)
		}
		o.messages[id] = &message{}
	case (e.Kind == maillog.Other || e.Kind == maillog.Aborted) && isRefusal(e):
		delete(o.messages, id)
		for _, b := range o.all {
			b.heldBack(0, e.Time)
		}
	case m == nil:
	case e.Kind == maillog.MilterHold:
		m.held = true
	case e.Kind == maillog.Active && m.admitted.IsZero():
		m.admitted, m.recipients = e.Time, e.Recipients
	case e.Kind == maillog.Active, e.Kind == maillog.Removed, e.Kind == maillog.Aborted:
		delete(o.messages, id)
	case e.Kind == maillog.Delivery && !m.admitted.IsZero() && o.isOutbound(e):
		o.charge(e, m)
	}
}

func (o *ownLimits) isOutbound(e *maillog.Event) bool {
	toFilter := e.ToFilter || o.site.router.IsFilter(e.Relay) || o.site.conf == nil && postfix.Loopback(e.Relay.Host)
	return e.Daemon == "smtp" && !toFilter && e.OrigRecipient == "" && !o.site.own.IsLocal(e.Recipient.Domain()) &&
		o.site.router.Class(e.Recipient.Domain()) == postfix.DefaultClass
}

func (o *ownLimits) charge(e *maillog.Event, m *message) {
	charge := func(budgets []*budget, key uint64) {
		for _, b := range budgets {
			b.charge(key, m)
		}
	}
	charge(o.ceiling, 0)
	charge(o.domains[e.Recipient.Domain()], 0)
	rates, listed := o.rates[e.Provider]
	relayed := o.relays[e.Provider] || strings.Contains(string(e.Provider), ":")
	switch {
	case listed:
		charge(rates, 0)
	case relayed:
		charge(o.rates[provider.Relayhost], hashOf(string(e.Provider)))
	default:
		charge(o.rates[provider.Default], hashOf(string(e.Provider)))
	}
	if !relayed {
		return
	}
	// Behind a relay, only the rates that the site configured still hold.
	if name, listed := o.site.own.Providers.ByDomain(e.Recipient.Domain()); listed {
		if p, _ := o.site.own.Providers.Get(name); p.RateConfigured {
			charge(o.rates[name], 0)
		}
	}
}

const urgentMayExceed = " Urgent mail may exceed this rate."

// prove leaves out the built-in rates of providers that were sent nothing.
func (o *ownLimits) prove(out *report) (proofs []LimitProof) {
	for _, b := range o.ceiling {
		proofs = append(proofs, o.judge(out, "postweir's ceiling", b, ""))
	}
	for _, p := range o.site.own.Providers.All() {
		for _, b := range o.rates[p.Name] {
			if p.RateConfigured || b.deliveries > 0 {
				proofs = append(proofs, o.judge(out, fmt.Sprintf("postweir's rate for %s", p.Name), b, urgentMayExceed))
			}
		}
	}
	for _, domain := range slices.Sorted(maps.Keys(o.domains)) {
		for _, b := range o.domains[domain] {
			proofs = append(proofs, o.judge(out, fmt.Sprintf("postweir's limit for the domain %s", domain), b, urgentMayExceed))
		}
	}
	return proofs
}

func (o *ownLimits) judge(out *report, name string, b *budget, caveat string) LimitProof {
	result := LimitProof{
		Limit: name, Outcome: b.outcome(), Configured: b.limit.String(), Measured: b.measured(),
		Deliveries: b.deliveries, File: o.site.own.File, Evidence: "Too little mail had to wait for it.",
	}
	switch result.Outcome {
	case Working:
		result.Evidence = fmt.Sprintf("Mail was held or refused %d times while it was full.", b.held)
	case NotWorking:
		result.Evidence = fmt.Sprintf("%d of %d deliveries were over it.", b.over, b.deliveries)
		fix := `See in "postweir status" and in its log whether it was running, and fix any finding about its hooks.` + caveat +
			" If the log is older than this limit, audit a newer one."
		if o.site.own.Observe {
			fix = `mode = "observe" lets all mail through. Remove it when you are ready.`
		}
		out.add(warnIf(!o.site.own.Observe), limitNotWorking, postfix.Place{File: o.site.own.File},
			fmt.Sprintf("%s is not working. It allows %s, but the log shows %d in %s.", name, b.limit, b.most, durationText(b.width)), fix)
	}
	if b.widest > b.limit.Capacity() {
		result.Evidence += fmt.Sprintf(" One message had %d recipients, more than ever fit: such mail goes whole, and later mail waits.", b.widest)
	}
	return result
}
