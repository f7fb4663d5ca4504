package check

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

const messageRateLimit = "smtpd_client_message_rate_limit"

var inboundLimits = []string{
	messageRateLimit, "smtpd_client_recipient_rate_limit", "smtpd_client_connection_rate_limit", "smtpd_client_connection_count_limit",
}

// receivesMail reports whether the site takes mail from the world, and so has a
// use for limits and hooks that its own clients skip.
func (c *Checker) receivesMail() bool {
	public := slices.ContainsFunc(c.conf.List("inet_interfaces"), func(host string) bool { return !postfix.Loopback(host) })
	for _, list := range []string{"mydestination", "relay_domains", "virtual_alias_domains", "virtual_mailbox_domains"} {
		for _, domain := range c.conf.List(list) {
			if !strings.HasPrefix(domain, "localhost") && (public || domain != c.conf.Value("myhostname")) {
				return true
			}
		}
	}
	return false
}

// servesOthers reports whether a service takes mail from outside mynetworks.
func (c *Checker) servesOthers(s postfix.Scope) bool {
	_, logins := s.PolicyCalls(postfix.LoggedIn)
	_, outsiders := s.PolicyCalls(postfix.Outsider)
	return logins || outsiders && c.receivesMail()
}

const paceInstead = "To pace what leaves, use a transport with a rate delay, or postweir's policy service."

func (c *Checker) checkInbound() {
	for _, setting := range c.settings() {
		const defaultConnections = 50
		n := number(c.conf.For(setting.Service), setting.Name)
		if raised := setting.Name == "smtpd_client_connection_count_limit" && n >= defaultConnections; slices.Contains(inboundLimits, setting.Name) && n > 0 && !raised {
			c.checkInboundLimit(setting)
		}
	}
	if seconds(c.conf.Scope, "in_flow_delay") > time.Second {
		c.add(warnIf(!c.receivesMail() && len(c.limited) == 0), inboundLimit, c.where(c.conf.Scope, "in_flow_delay"),
			"in_flow_delay pauses arriving mail, and only while the queue manager lags behind. It does not pace delivery.", paceInstead)
	}
}

func (c *Checker) checkInboundLimit(setting postfix.Setting) {
	applies, useful, exempt := false, false, true
	for _, service := range route.Entrances(c.conf) {
		s := c.conf.For(service)
		if effective, _ := s.Setting(setting.Name); effective.Place != setting.Place {
			continue
		}
		exceptions, complete := s.Clients("smtpd_client_event_limit_exceptions")
		applies, useful = true, useful || c.servesOthers(s)
		exempt = exempt && (!complete || !slices.ContainsFunc(s.OwnClients(), func(a netip.Addr) bool { return !exceptions.Contains(a) }))
	}
	switch {
	case !applies:
	case len(c.conf.Running("anvil")) == 0:
		c.add(Warning, inboundLimit, setting.Place, setting.Name+" is not enforced: master.cf has no anvil service to do the counting.",
			`Add "anvil unix - - n - 1 anvil" to master.cf.`)
	case exempt:
		message := setting.Name + " limits clients that connect to Postfix, not the mail that leaves, and mynetworks is exempt from it."
		if !useful {
			message += " No other client may send mail here, so it limits nothing."
			c.traffic.inboundLimitUnused = c.traffic.inboundLimitUnused || setting.Name == messageRateLimit
		}
		c.add(warnIf(!useful), inboundLimit, setting.Place, message, paceInstead)
	default:
		c.add(warnIf(!useful), inboundLimit, setting.Place,
			fmt.Sprintf("%s paces nothing: with smtpd_client_event_limit_exceptions narrowed, it refuses your own application with a 4xx reply, and mail that is not sent again is lost.", setting.Name),
			paceInstead)
	}
}
