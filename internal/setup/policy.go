package setup

import (
	"slices"

	"postweir/internal/route"
)

const (
	relayList     = "smtpd_relay_restrictions"
	recipientList = "smtpd_recipient_restrictions"
	dataList      = "smtpd_data_restrictions"
	relayFirst    = "smtpd_relay_before_recipient_restrictions"
)

// wirePolicy starts with main.cf, and then mends each service that differs from it.
func (p *planner) wirePolicy() {
	if p.Policy == "" {
		return
	}
	p.placePolicy("")
	for _, service := range route.Entrances(p.base) {
		if p.placePolicy(nameOf(service)) == dataList {
			p.note("On the service %s the policy hook is asked at DATA, because relay control cannot be made to come first. "+
				"Without the milter it then knows the provider only of mail with one recipient.", service.Name)
		}
	}
	for _, service := range route.ReturnPorts(p.base) {
		p.keepOut(Target{nameOf(service), recipientList}, whyReturnPort)
		p.keepOut(Target{nameOf(service), dataList}, whyReturnPort)
	}
}

// placePolicy hooks RCPT if strangers' relay attempts are refused before that.
// Otherwise anyone could use up the ceiling, so it hooks DATA, which they never reach.
func (p *planner) placePolicy(service string) (list string) {
	t, other := Target{service, dataList}, Target{service, recipientList}
	if p.guardRelay(service) {
		t, other = other, t
	}
	p.keepOut(other, "the hook is in "+t.Parameter+" here")
	p.rewrite(t, "before anything that permits, or the application's mail would never reach it",
		func() bool { n, _ := p.count(t); return n == 1 },
		func(list string) string { return beforePermits(t, list, p.hookAt(t, policyParameter, p.policyHook)) })
	return t.Parameter
}

// guardRelay makes relay control run before the recipient list, and reports whether it could.
func (p *planner) guardRelay(service string) bool {
	if p.NoRelayOrder {
		return false
	}
	const why = "so that a stranger's relay attempt is refused before the hook can count it"
	scope := p.scope(service)
	if steps := scope.Restrictions(relayList); !slices.ContainsFunc(steps, isRelayControl) {
		guard, ok := relayGuard(p.base.For(findService(p.base, service)).Restrictions(recipientList))
		// In main.cf a guard would also bind the services that have a laxer recipient list.
		if !ok || len(steps) > 0 || service == "" {
			return false
		}
		t := Target{service, relayList}
		p.set(t, new(joinList(t, guard...)), why)
	}
	if !scope.Enabled(relayFirst) {
		p.set(Target{service, relayFirst}, new("yes"), why)
	}
	return true
}
