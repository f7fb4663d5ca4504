package check

import (
	"slices"

	"postweir/internal/postfix"
)

// checkUrgentFrom warns where any login's header can make mail urgent. One
// hijacked mailbox could then use up the reserve that password resets depend on.
func checkUrgentFrom(site *siteFacts, log *logFacts, out *report, onDefaults bool) {
	if site.own.UrgentFrom != nil {
		return
	}
	at, found := loginsReachMilter(site, log)
	if !found {
		return
	}
	const fix = `Name the logins and networks of your applications in postweir.toml, as in urgent_from = ["app", "10.0.0.0/8"].`
	if !site.configured && !onDefaults {
		out.notChecked(at, "Whether any login can make its mail urgent", "postweir's configuration was not read", "Add --config FILE. "+fix)
		return
	}
	out.add(Warning, urgentFromAnyone, at,
		"Clients can log in, and urgent_from is not set, so any mailbox can mark its mail urgent and delay your password resets.", fix)
}

// loginsReachMilter goes by the log where there is no master.cf to go by.
func loginsReachMilter(site *siteFacts, log *logFacts) (at postfix.Place, found bool) {
	if !site.hasMaster() {
		return at, site.configured && log.logins > 0
	}
	for _, service := range site.entrances {
		s, milters := site.conf.For(service), site.conf.Milters(service)
		ours := slices.ContainsFunc(milters.Hooks, func(hook postfix.Hook) bool { return site.isOurs(hook.Endpoint) })
		if ours && milters.OffBy == "" && s.Enabled("smtpd_sasl_auth_enable") {
			return site.where(s, "smtpd_sasl_auth_enable"), true
		}
	}
	return at, false
}
