package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/route"
)

// checkCoverage finds mail that a working route looks as if it covered, but does not.
func checkCoverage(site *siteFacts, tr *traffic, out *report, t *usage, missed map[string][]string) {
	for _, r := range t.routes {
		if r.dead != "" || r.parameter != route.TransportMaps {
			continue
		}
		domain, onlyBelow := strings.CutPrefix(strings.ToLower(r.key), ".")
		atDomain, below := tr.domains[email.Domain(domain)], missed[domain]
		if suffix, _ := publicsuffix.PublicSuffix(domain); onlyBelow && suffix != domain && unlimited(site, email.Domain(domain)) {
			out.add(warnIf(atDomain || t.taken == 0), partialRoute, r.Place,
				fmt.Sprintf("The key %s matches only subdomains, so mail for %s itself does not take %s and is not limited.", r.key, domain, t.Name),
				fmt.Sprintf(`Add the line "%s %s:%s".`, domain, t.Name, r.nexthop))
		} else if !onlyBelow && len(below) > 0 {
			out.add(warnIf(!atDomain), partialRoute, r.Place,
				fmt.Sprintf("The key %s does not match subdomains, so the logged mail for %s does not take %s and is not limited.", r.key, firstFew(below), t.Name),
				fmt.Sprintf(`Add the line ".%s %s:%s".`, domain, t.Name, r.nexthop))
		}
	}
	if t.outranked > 0 && t.taken == 0 {
		out.add(Warning, deadRoute, site.where(site.conf.Scope, route.SenderTransportMaps),
			fmt.Sprintf("%s asks for the transport %s, but none of the %d logged deliveries for those senders took it: transport_maps and relay_domains outrank it.",
				route.SenderTransportMaps, t.Name, t.outranked), "Remove the recipients' entries, or point them at "+t.Name+".")
	}
	if t.paced() && t.Name == site.router.Ordinary().Transport {
		checkRelayDomains(site, tr, out, t)
	}
}

// unlimited reports whether a domain is left, by omission, to a route without a limit.
func unlimited(site *siteFacts, domain email.Domain) bool {
	r := site.router.ResolveDomain(domain)
	t := site.byName[r.Transport]
	return (r.Entry.Key == "" || r.Entry.Key == "*") && r.Class == postfix.DefaultClass &&
		(t == nil || len(t.own) == 0) && site.router.Complete()
}

// missedSubdomains lists the logged domains that no entry routes, under each of their parents.
func missedSubdomains(site *siteFacts, tr *traffic) map[string][]string {
	missed := map[string][]string{}
	for _, domain := range slices.Sorted(maps.Keys(tr.domains)) {
		if !unlimited(site, domain) {
			continue
		}
		for _, parent, more := strings.Cut(string(domain), "."); more; _, parent, more = strings.Cut(parent, ".") {
			missed[parent] = append(missed[parent], string(domain))
		}
	}
	return missed
}

// checkRelayDomains finds a delay on ordinary mail that relay_domains escapes.
// A mail gateway wants that. A site that has listed a mailbox provider there does not.
func checkRelayDomains(site *siteFacts, tr *traffic, out *report, t *usage) {
	relay := site.conf.Value("relay_transport")
	if other := site.byName[postfix.TransportOf(relay)]; site.conf.Value("relay_domains") == "" || other != nil && other.paced() {
		return
	}
	listsProvider := slices.ContainsFunc(site.conf.List("relay_domains"), func(name string) bool {
		_, known := site.own.Providers.ByDomain(email.DomainOf(name))
		return known && site.router.ResolveDomain(email.DomainOf(name)).Entry.Value == ""
	})
	delay := t.delaySetting()
	out.add(warnIf(listsProvider || tr.relayed >= max(t.taken, 1) && !strings.Contains(relay, ":")), partialRoute, delay.Place,
		fmt.Sprintf("%s does not apply to the domains in relay_domains, which take the transport %s.", delay.Name, postfix.TransportOf(relay)),
		fmt.Sprintf("If they should be slowed, set %s%s too, or take them out of relay_domains.", postfix.TransportOf(relay), limitSuffix(delay.Name)))
}

var throttlingName = regexp.MustCompile(`(?i)slow|polite|turtle|gentle|thrott|limit|paced`)

// checkUnlimited finds a transport that takes mail and looks meant to slow it, but has no limit.
func checkUnlimited(site *siteFacts, out *report) {
	for _, service := range site.conf.Running("smtp") {
		name := service.Name
		if site.byName[name] != nil || !slices.ContainsFunc(site.routes, func(r routeLine) bool { return r.transport == name && r.key != "" && r.dead == "" }) {
			continue
		}
		why := ""
		if _, set := site.qmgr.Setting(name + postfix.InitialConcurrency); set {
			why = fmt.Sprintf(" %s%s is only where concurrency starts.", name, postfix.InitialConcurrency)
		} else if strings.Trim(service.Wakeup, "-0?") != "" {
			why = fmt.Sprintf(" Its %s stands in the wakeup column, and the process limit is the next one.", service.Wakeup)
		} else if smtp := site.byName["smtp"]; smtp != nil && smtp.paced() && throttlingName.MatchString(name) {
			why = fmt.Sprintf(" %s is read only for the service called smtp.", smtp.delaySetting().Name)
		}
		if why != "" || throttlingName.MatchString(name) {
			out.add(warnIf(why != ""), unlimitedTransport, service.Place,
				fmt.Sprintf("Mail is routed to the transport %s, but that has no delay and no limit.%s", name, why),
				fmt.Sprintf("Set %s%s or %[1]s%[3]s in main.cf.", name, postfix.DestinationDelay, postfix.ConcurrencyLimit))
		}
	}
}
