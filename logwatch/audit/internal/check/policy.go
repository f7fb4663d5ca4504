package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

// purpose is what a hook is for, as far as its address tells. Greylisting or a
// virus scanner is right to skip the site's own mail; a rate limiter is not.
type purpose uint8

const (
	unknownPurpose purpose = iota
	otherPurpose
	limiting
	postweirs
)

var (
	limiterAddress = regexp.MustCompile(`(?i)rate|limit|throttl|postfwd|cluebringer|:10031$`)
	// The ports are the usual ones of postgrey, Dovecot's quota service,
	// policyd-weight, OpenDKIM, OpenDMARC, Rspamd, clamav-milter, and Plesk's and Zimbra's milters.
	otherAddress = regexp.MustCompile(`(?i)spf|gr[ae]y|quota-status|weight|dkim|dmarc|openarc|spam|clam|amavis|srs|` +
		`:(10023|60000|12340|12525|889[1-4]|12301|11332|7357|12768|7026|8465)$`)
)

// listeners gives postweir's two sockets.
func (c *Checker) listeners() (milter, policy string) {
	if c.own == nil {
		return "inet:127.0.0.1:10041", "inet:127.0.0.1:10040"
	}
	return string(c.own.Milter.Listen), string(c.own.Policy.Listen)
}

func (c *Checker) purposeOf(endpoint string) purpose {
	milter, policy := c.listeners()
	switch {
	case c.conf.SameSocket(endpoint, milter) || c.conf.SameSocket(endpoint, policy) || strings.Contains(endpoint, "postweir"):
		return postweirs
	case limiterAddress.MatchString(endpoint):
		return limiting
	case otherAddress.MatchString(endpoint):
		return otherPurpose
	}
	return unknownPurpose
}

// reaches reports whether a service admits a kind of client, and asks a policy server about it.
func reaches(s postfix.Scope, client postfix.Client, endpoint string) (admitted, asked bool) {
	calls, admitted := s.PolicyCalls(client)
	return admitted, admitted && slices.ContainsFunc(calls, func(call postfix.PolicyCall) bool {
		return call.Endpoint == endpoint && call.StoppedBy == ""
	})
}

func (c *Checker) checkPolicyHooks() {
	for _, service := range route.Entrances(c.conf) {
		s := c.conf.For(service)
		for _, client := range []postfix.Client{postfix.OwnNetwork, postfix.LoggedIn} {
			calls, admitted := s.PolicyCalls(client)
			for _, call := range calls {
				if admitted && c.purposeOf(call.Endpoint) != otherPurpose {
					c.checkCall(s, client, call)
				}
			}
		}
		c.checkReplacedLists(service)
	}
	c.checkClasses()
}

func (c *Checker) checkCall(s postfix.Scope, client postfix.Client, call postfix.PolicyCall) {
	at, purpose := c.where(s, call.List), c.purposeOf(call.Endpoint)
	if call.WarnOnly {
		c.add(Warning, hookUnreached, at,
			fmt.Sprintf("warn_if_reject stands before check_policy_service %s in %s, so its refusals are only logged and limit nothing.", call.Endpoint, call.List),
			"Remove warn_if_reject once you have finished testing.")
	}
	if purpose != postweirs && beforeRecipients(call.List) && !s.Enabled("smtpd_delay_reject") {
		c.add(warnIf(call.List != "smtpd_sender_restrictions"), hookPlacement, at,
			fmt.Sprintf("With smtpd_delay_reject = no, check_policy_service %s in %s is asked before any recipient is known, so it counts none.", call.Endpoint, call.List),
			"Move it to smtpd_recipient_restrictions.")
	}
	if _, asked := reaches(s, client, call.Endpoint); asked {
		return
	}
	_, ownAsked := reaches(s, postfix.OwnNetwork, call.Endpoint)
	_, loginAsked := reaches(s, postfix.LoggedIn, call.Endpoint)
	_, outsiderAsked := reaches(s, postfix.Outsider, call.Endpoint)
	neverAsked := !ownAsked && !loginAsked && (!outsiderAsked || !c.receivesMail())
	who := map[postfix.Client]string{postfix.OwnNetwork: "mail from mynetworks", postfix.LoggedIn: "mail from clients that log in"}[client]
	c.add(warnIf(neverAsked || purpose == postweirs || purpose == limiting && !loginAsked), hookUnreached, at,
		fmt.Sprintf("check_policy_service %s is never asked about %s: %s comes before it in %s and ends the list. No limit of that server applies to such mail.",
			call.Endpoint, who, call.StoppedBy, call.List),
		fmt.Sprintf("If it is meant to limit outgoing mail, move it before %s, and keep relay control in smtpd_relay_restrictions.", call.StoppedBy))
}

// checkReplacedLists finds a service whose -o drops a hook that main.cf has for outgoing mail.
func (c *Checker) checkReplacedLists(service *postfix.Service) {
	s := c.conf.For(service)
	calls, _ := c.conf.PolicyCalls(postfix.OwnNetwork)
	for _, call := range calls {
		own, _ := s.PolicyCalls(postfix.OwnNetwork)
		kept := slices.ContainsFunc(own, func(k postfix.PolicyCall) bool { return k.Endpoint == call.Endpoint })
		purpose := c.purposeOf(call.Endpoint)
		ownAdmitted, _ := reaches(s, postfix.OwnNetwork, "")
		loginAdmitted, _ := reaches(s, postfix.LoggedIn, "")
		if kept || purpose == otherPurpose || purpose == unknownPurpose && call.StoppedBy != "" || !ownAdmitted && !loginAdmitted {
			continue
		}
		at := service.Place
		if override, found := service.Override(call.List); found {
			at = override.Place
		}
		// A service that has a policy server of its own has chosen it.
		c.add(warnIf(purpose == postweirs || len(own) < len(calls)), hookOverridden, at,
			fmt.Sprintf("The service %s replaces %s and so drops check_policy_service %s. Mail sent to that port is not limited.", service.Name, call.List, call.Endpoint),
			"Put the hook in that service's list too, before any permit.")
	}
}

// checkClasses finds a hook in a restriction class that nothing calls.
func (c *Checker) checkClasses() {
	for _, class := range c.conf.List("smtpd_restriction_classes") {
		called := slices.ContainsFunc(c.settings(), func(s postfix.Setting) bool {
			return s.Name != "smtpd_restriction_classes" && (slices.Contains(postfix.Split(s.Raw), class) || slices.Contains(postfix.References(s.Raw), class))
		}) || slices.ContainsFunc(c.conf.RuleTables(), func(t postfix.RuleTable) bool {
			return t.Err != nil || slices.ContainsFunc(t.Entries, func(e postfix.Entry) bool { return slices.Contains(postfix.Split(e.Value), class) })
		})
		for _, step := range c.conf.Restrictions(class) {
			if endpoint := postfix.ParseHook(step.Argument).Endpoint; !called && step.Name == "check_policy_service" {
				c.add(warnIf(c.purposeOf(endpoint) != otherPurpose), hookUnreached, c.where(c.conf.Scope, class),
					fmt.Sprintf("check_policy_service %s is never asked: no restriction list or access table names its class, %s.", endpoint, class),
					"Name the class in smtpd_recipient_restrictions, or in an access table that it consults.")
			}
		}
	}
}
