package budget

import (
	"slices"
	"strings"

	"postweir/internal/config"
	"postweir/internal/provider"
	"postweir/policy/internal/backlog"
)

// LineKey is the same for messages that wait for the same things. It must name every
// limit of Plan that can differ between two messages, or one of them would wait
// behind the other for a limit that it does not need.
func LineKey(cfg *config.Config, d *Demand, routes []Route) backlog.Key {
	key := backlog.Key{Class: d.class(), Mixed: d.AlsoLocal}
	var needs []string
	for _, r := range routes {
		key.Mixed = key.Mixed || r.Provider != routes[0].Provider || r.Lane != routes[0].Lane
		needs = append(needs, need(providerKind, r.Provider), need(providerKind, r.Lane.Provider), need(r.WindowGate().Kind, r.Lane.String()))
		if len(cfg.Policy.Domains[r.Domain]) > 0 {
			needs = append(needs, need(domainKind, r.Domain))
		}
	}
	if d.NoBackoff {
		needs = append(needs, "no backoff\n")
	}
	if len(campaignRate(cfg, d.Campaign)) > 0 {
		needs = append(needs, need(campaignKind, d.Campaign))
	}
	slices.Sort(needs)
	key.Needs = strings.Join(slices.Compact(needs), "")
	return key
}

func need[Name ~string](kind string, name Name) string { return kind + " " + string(name) + "\n" }

// NeedsProvider reports whether a line's mail passes through a provider.
func NeedsProvider(key backlog.Key, name provider.Name) bool {
	return strings.Contains(key.Needs, need(providerKind, name))
}
