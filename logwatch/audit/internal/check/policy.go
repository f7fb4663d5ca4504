package check

import (
	"fmt"
	"slices"

	"postweir/internal/postfix"
)

// asks reports whether a service admits a kind of client, and asks a policy server about it.
func asks(s postfix.Scope, client postfix.Client, endpoint string) bool {
	calls, admitted := s.PolicyCalls(client)
	return admitted && slices.ContainsFunc(calls, func(call postfix.PolicyCall) bool {
		return call.Endpoint == endpoint && call.StoppedBy == ""
	})
}

// takesOwnMail reports whether a service admits mynetworks or clients that log in.
func takesOwnMail(s postfix.Scope) bool {
	return s.Admits(postfix.OwnNetwork) || s.Admits(postfix.LoggedIn)
}

func checkPolicyHooks(site *siteFacts, out *report) {
	for _, service := range site.entrances {
		s := site.conf.For(service)
		for _, client := range []postfix.Client{postfix.OwnNetwork, postfix.LoggedIn} {
			calls, admitted := s.PolicyCalls(client)
			for _, call := range calls {
				if admitted && site.purposeOf(call.Endpoint) != otherPurpose {
					checkCall(site, out, s, client, call)
				}
			}
		}
		checkReplacedLists(site, out, service)
	}
	checkClasses(site, out)
}

func checkCall(site *siteFacts, out *report, s postfix.Scope, client postfix.Client, call postfix.PolicyCall) {
	at, purpose := site.where(s, call.List), site.purposeOf(call.Endpoint)
	if call.WarnOnly {
		out.add(Warning, hookUnreached, at,
			fmt.Sprintf("warn_if_reject stands before check_policy_service %s in %s, so its refusals are only logged and limit nothing.", call.Endpoint, call.List),
			"Remove warn_if_reject once you have finished testing.")
	}
	if purpose != postweirs && beforeRecipients(call.List) && !s.Enabled("smtpd_delay_reject") {
		out.add(warnIf(call.List != "smtpd_sender_restrictions"), hookPlacement, at,
			fmt.Sprintf("With smtpd_delay_reject = no, check_policy_service %s in %s is asked before any recipient is known, so it counts none.", call.Endpoint, call.List),
			"Move it to smtpd_recipient_restrictions.")
	}
	if asks(s, client, call.Endpoint) {
		return
	}
	loginAsked := asks(s, postfix.LoggedIn, call.Endpoint)
	outsiderAsked := site.receivesMail && asks(s, postfix.Outsider, call.Endpoint)
	neverAsked := !asks(s, postfix.OwnNetwork, call.Endpoint) && !loginAsked && !outsiderAsked
	who := "mail from mynetworks"
	if client == postfix.LoggedIn {
		who = "mail from clients that log in"
	}
	out.add(warnIf(neverAsked || purpose == postweirs || purpose == limiting && !loginAsked), hookUnreached, at,
		fmt.Sprintf("check_policy_service %s is never asked about %s: %s comes before it in %s and ends the list. No limit of that server applies to such mail.",
			call.Endpoint, who, call.StoppedBy, call.List),
		fmt.Sprintf("If it is meant to limit outgoing mail, move it before %s, and keep relay control in smtpd_relay_restrictions.", call.StoppedBy))
}

// checkReplacedLists finds a service whose -o drops a hook that main.cf has for outgoing mail.
func checkReplacedLists(site *siteFacts, out *report, service *postfix.Service) {
	s := site.conf.For(service)
	calls, _ := site.conf.PolicyCalls(postfix.OwnNetwork)
	own, _ := s.PolicyCalls(postfix.OwnNetwork)
	for _, call := range calls {
		kept := slices.ContainsFunc(own, func(k postfix.PolicyCall) bool { return k.Endpoint == call.Endpoint })
		purpose := site.purposeOf(call.Endpoint)
		if kept || purpose == otherPurpose || purpose == unknownPurpose && call.StoppedBy != "" || !takesOwnMail(s) {
			continue
		}
		at := service.Place
		if override, found := service.Override(call.List); found {
			at = override.Place
		}
		// A service that has a policy server of its own has chosen it.
		out.add(warnIf(purpose == postweirs || len(own) < len(calls)), hookOverridden, at,
			fmt.Sprintf("The service %s replaces %s and so drops check_policy_service %s. Mail sent to that port is not limited.", service.Name, call.List, call.Endpoint),
			"Put the hook in that service's list too, before any permit.")
	}
}

// checkClasses finds a hook in a restriction class that nothing calls.
func checkClasses(site *siteFacts, out *report) {
	for _, class := range site.conf.List("smtpd_restriction_classes") {
		called := slices.ContainsFunc(site.settings, func(s postfix.Setting) bool {
			return s.Name != "smtpd_restriction_classes" && (slices.Contains(postfix.Split(s.Raw), class) || slices.Contains(postfix.References(s.Raw), class))
		}) || slices.ContainsFunc(site.conf.RuleTables(), func(t postfix.RuleTable) bool {
			return t.Err != nil || slices.ContainsFunc(t.Entries, func(e postfix.Entry) bool { return slices.Contains(postfix.Split(e.Value), class) })
		})
		for _, step := range site.conf.Restrictions(class) {
			if endpoint := postfix.ParseHook(step.Argument).Endpoint; !called && step.Name == policyStep {
				out.add(warnIf(site.purposeOf(endpoint) != otherPurpose), hookUnreached, site.where(site.conf.Scope, class),
					fmt.Sprintf("check_policy_service %s is never asked: no restriction list or access table names its class, %s.", endpoint, class),
					"Name the class in smtpd_recipient_restrictions, or in an access table that it consults.")
			}
		}
	}
}
