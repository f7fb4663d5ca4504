package check

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// checkHookSyntax finds a hook that Postfix cannot call as it is written.
func checkHookSyntax(site *siteFacts, out *report) {
	for _, service := range site.conf.Running("smtpd", "pickup") {
		milters := site.conf.Milters(service)
		for _, hook := range milters.Hooks {
			checkEndpoint(site, out, hook, milters.Scope, milters.Parameter)
		}
		if service.Command == "smtpd" {
			for _, list := range postfix.RestrictionLists {
				checkSteps(site, out, site.conf.For(service), list)
			}
		}
	}
}

func checkSteps(site *siteFacts, out *report, s postfix.Scope, list string) {
	const consequence = `Mail that gets that far is deferred with "Server configuration error".`
	steps := s.Restrictions(list)
	for i, step := range steps {
		switch {
		case step.Name == policyStep:
			checkEndpoint(site, out, postfix.ParseHook(step.Argument), s, list)
		case strings.HasPrefix(step.Name, "#"):
			if slices.ContainsFunc(steps[i:], func(later postfix.Restriction) bool { return strings.HasSuffix(later.Name, policyStep) }) {
				out.add(Error, invalidValue, site.where(s, list),
					fmt.Sprintf("%s has a comment before %s, and Postfix takes its words for restrictions. %s", list, policyStep, consequence),
					"Put the comment on a line of its own.")
			}
			return
		case strings.HasPrefix(strings.ReplaceAll(step.Name, "-", "_"), "check_pol"):
			out.add(Error, invalidValue, site.where(s, list),
				fmt.Sprintf("%s has %s where %s is meant, so the policy server is never asked. %s", list, step.Name, policyStep, consequence),
				"Correct the spelling.")
		}
	}
}

func checkEndpoint(site *siteFacts, out *report, hook postfix.Hook, s postfix.Scope, list string) {
	_, isPath := postfix.SocketPath(hook.Endpoint)
	address, isInet := strings.CutPrefix(hook.Endpoint, "inet:")
	if _, _, err := net.SplitHostPort(address); isPath || isInet && err == nil {
		return
	}
	// What a swallowed line holds may be secret, and has a finding of its own.
	if !strings.Contains(s.Value(list), "=") || strings.HasPrefix(hook.Endpoint, "inet:") {
		out.add(Error, invalidValue, site.where(s, list),
			fmt.Sprintf("%s names the hook %q, which is no socket that Postfix can reach. Mail is refused, or passes without it.", list, hook.Endpoint),
			"Write inet:HOST:PORT or unix:PATH, with any comment on a line of its own.")
	}
}

// checkSendmailBypass finds a policy server for outgoing mail where the log shows
// that much of that mail comes from sendmail(1). A little is only cron's.
func checkSendmailBypass(site *siteFacts, log *logFacts, out *report) {
	const pattern = 3
	bySendmail, all := log.bySendmail, log.bySendmail+log.bySMTP
	if bySendmail == 0 || site.router.ReturnsOnlyBySendmail() {
		return
	}
	for _, pickup := range site.conf.Running("pickup") {
		if site.conf.For(pickup).Value("content_filter") != "" ||
			slices.ContainsFunc(site.conf.Milters(pickup).Hooks, func(h postfix.Hook) bool { return site.purposeOf(h.Endpoint) != otherPurpose }) {
			return
		}
	}
	for _, service := range site.entrances {
		s := site.conf.For(service)
		calls, admitted := s.PolicyCalls(postfix.OwnNetwork)
		for _, call := range calls {
			if purpose := site.purposeOf(call.Endpoint); admitted && call.StoppedBy == "" && purpose != otherPurpose {
				much := bySendmail >= pattern && bySendmail*4 >= all
				out.add(warnIf(much && (purpose != unknownPurpose || !site.receivesMail)), hookUnreached, site.where(s, call.List),
					fmt.Sprintf("%s %s in %s is never asked about mail from the sendmail command (pickup), and %d of the log's %d messages came that way.",
						policyStep, call.Endpoint, call.List, bySendmail, all),
					"Have the application send by SMTP, or limit that mail with a milter in non_smtpd_milters, such as postweir's.")
			}
		}
	}
}
