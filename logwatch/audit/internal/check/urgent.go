package check

import (
	"slices"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

// checkUrgentFrom warns where any login's header can make mail urgent. One
// hijacked mailbox could then use up the reserve that password resets depend on.
func (c *Checker) checkUrgentFrom() {
	if c.own != nil && c.own.UrgentFrom != nil {
		return
	}
	at, found := c.loginsReachMilter()
	if !found {
		return
	}
	const fix = `Name the logins and networks of your applications in postweir.toml, as in urgent_from = ["app", "10.0.0.0/8"].`
	if c.own == nil && !c.OnDefaults {
		c.notChecked(at, "Whether any login can make its mail urgent", "postweir's configuration was not read", "Add --config FILE. "+fix)
		return
	}
	c.add(Warning, urgentFromAnyone, at,
		"Clients can log in, and urgent_from is not set, so any mailbox can mark its mail urgent and delay your password resets.", fix)
}

// loginsReachMilter goes by the log where there is no master.cf to go by.
func (c *Checker) loginsReachMilter() (at postfix.Place, found bool) {
	if c.conf == nil || !c.conf.HasMaster {
		return at, c.own != nil && c.log.logins > 0
	}
	for _, service := range route.Entrances(c.conf) {
		s, milters := c.conf.For(service), c.conf.Milters(service)
		ours := slices.ContainsFunc(milters.Hooks, func(hook postfix.Hook) bool { return c.purposeOf(hook.Endpoint) == postweirs })
		if ours && milters.OffBy == "" && s.Enabled("smtpd_sasl_auth_enable") {
			return c.where(s, "smtpd_sasl_auth_enable"), true
		}
	}
	return at, false
}
