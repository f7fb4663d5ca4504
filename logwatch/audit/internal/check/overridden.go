package check

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

// checkOverridden finds what is set twice. That is a warning only if a limit, a
// table or a hook is lost by it, since appending to main.cf is common practice.
func checkOverridden(site *siteFacts, out *report) {
	for _, s := range site.conf.Assignments() {
		scope := site.conf.For(s.Service)
		if s.Service == nil && limitSuffix(s.Name) != "" {
			scope = site.qmgr
		} else if s.Service == nil && slices.Contains(routingParameters, s.Name) {
			scope = site.conf.Resolver()
		}
		last, _ := scope.Setting(s.Name)
		earlier, _ := scope.Expand(s.Raw)
		later := scope.Value(s.Name)
		if last.Raw == s.Raw || earlier == later || isSetupsOverride(site, s.Name, earlier, later) {
			continue
		}
		out.add(warnIf(loses(site, s.Name, earlier, later)), overriddenSetting, s.Place,
			fmt.Sprintf("This %s has no effect: it is set again in %s, line %d, and that one counts.", s.Name, filepath.Base(last.File), last.Line),
			"Keep one of the two. For a list, put all the items in it.")
	}
	for _, service := range site.conf.Replaced {
		last := site.conf.Services[slices.IndexFunc(site.conf.Services, func(s *postfix.Service) bool {
			return s.Name == service.Name && s.Type == service.Type
		})]
		lost := service.MaxProc != "-" && service.MaxProc != last.MaxProc && service.Delivers() ||
			slices.ContainsFunc(service.Overrides, func(s postfix.Setting) bool {
				return loses(site, s.Name, site.conf.For(service).Value(s.Name), site.conf.For(last).Value(s.Name))
			})
		out.add(warnIf(lost), overriddenSetting, service.Place,
			fmt.Sprintf("This entry for the service %s has no effect, its limit and options included: line %d defines it again.", service.Name, last.Line),
			"Merge the two entries.")
	}
}

// isSetupsOverride knows the lines of "postweir setup --overrides", which a
// container adds to the end of main.cf. They change a list only by postweir's hooks.
func isSetupsOverride(site *siteFacts, name, earlier, later string) bool {
	if name == "enable_long_queue_ids" || name == "smtpd_relay_before_recipient_restrictions" {
		return later == "yes" && site.wired
	}
	others := func(list string) (items []string, hadOurs bool) {
		for _, item := range postfix.Split(list) {
			ours := site.isOurs(postfix.ParseHook(item).Endpoint)
			if !ours && item != policyStep {
				items = append(items, item)
			}
			hadOurs = hadOurs || ours
		}
		return items, hadOurs
	}
	before, _ := others(earlier)
	after, hasOurs := others(later)
	leftOut := name == "non_smtpd_milters" && site.router.PipesToFilter()
	return (hasOurs || leftOut) && slices.Equal(before, after)
}

// loses reports whether the later value throttles less than the earlier one.
func loses(site *siteFacts, name, earlier, later string) bool {
	suffix := limitSuffix(name)
	switch {
	case isDelay(suffix):
		before, _, _ := parseTime(earlier, time.Second)
		after, _, _ := parseTime(later, time.Second)
		return after < before
	case suffix == postfix.ConcurrencyLimit || suffix == postfix.RecipientLimit || name == "smtp_connection_reuse_count_limit":
		before, _ := strconv.Atoi(earlier)
		after, _ := strconv.Atoi(later)
		return before > 0 && (after == 0 || after > before)
	}
	kept := postfix.Split(later)
	items := postfix.Split(earlier)
	for i, item := range items {
		hook := name == "smtpd_milters" || name == "non_smtpd_milters" || i > 0 && items[i-1] == policyStep
		endpoint := postfix.ParseHook(item).Endpoint
		table := name == route.TransportMaps || name == route.SenderTransportMaps
		if (hook && site.purposeOf(endpoint) != otherPurpose || table) &&
			!slices.ContainsFunc(kept, func(k string) bool { return postfix.ParseHook(k).Endpoint == endpoint }) {
			return hook || tableNamesLimited(site, item)
		}
	}
	return false
}

func tableNamesLimited(site *siteFacts, spec string) bool {
	return slices.ContainsFunc(site.conf.Table(spec).Entries, func(e postfix.Entry) bool {
		t := site.byName[postfix.TransportOf(e.Value)]
		return t != nil && !t.routed
	})
}
