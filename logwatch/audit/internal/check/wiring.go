package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/config"
	"postweir/internal/postfix"
	wiring "postweir/internal/setup"
)

// checkWiring checks how postweir's own two hooks are attached.
func checkWiring(site *siteFacts, out *report) {
	for _, service := range site.conf.Running("smtpd", "pickup") {
		checkOwnMilter(site, out, service)
		if service.Command != "smtpd" {
			continue
		}
		calls, _ := site.conf.For(service).PolicyCalls(postfix.OwnNetwork)
		for _, call := range calls {
			if site.isOurs(call.Endpoint) && call.StoppedBy == "" {
				checkOwnPolicy(site, out, service, call)
			}
			checkSocket(site, out, service, call.Endpoint, site.where(site.conf.For(service), call.List))
		}
	}
	for _, hook := range wiring.UntimedHooks(site.conf, site.isOurs) {
		out.add(Note, hookUntimed, site.where(hook.Scope, hook.Parameter),
			fmt.Sprintf("%s in %s lacks short timeouts, so each message would wait for minutes if postweir hung.", hook.Endpoint, hook.Parameter),
			fmt.Sprintf(`Run "postweir setup --apply", or add "%s" inside its braces.`, hook.Options))
	}
	if site.milterWired && !site.conf.Enabled("enable_long_queue_ids") && site.own.Policy.Overflow == config.OverflowHold {
		out.add(Warning, shortQueueIDs, site.where(site.conf.Scope, "enable_long_queue_ids"),
			"Postfix reuses short queue ids, so postweir cannot hold and release mail safely, and refuses mail over a limit instead.",
			`Set "enable_long_queue_ids = yes".`)
	}
	if site.milterWired {
		checkContentRules(site, out)
	}
	if site.own.File != "" && !site.wired {
		out.add(Note, notWired, postfix.Place{File: site.own.File}, "Postfix calls neither postweir's milter nor its policy service, so postweir limits nothing.",
			`Run "postweir setup".`)
	}
}

// checkContentRules finds the actions that accept a message and keep it from all milters (header_checks(5)).
func checkContentRules(site *siteFacts, out *report) {
	for _, table := range site.conf.RuleTables() {
		if !strings.HasSuffix(table.Parameter, "_checks") || table.Parameter == "milter_header_checks" || table.SkippedBy != "" {
			continue
		}
		for _, entry := range table.Entries {
			if action, _ := entry.Action(); action == "PASS" || action == "REDIRECT" {
				out.add(warnIf(action == "PASS"), milterOff, cmp.Or(entry.Place, site.where(site.conf.Scope, table.Parameter)),
					fmt.Sprintf("%s in %s keeps the mail that it matches from every milter, so that mail has no caps and no ceiling.", action, table.Parameter),
					"Make sure that it matches none of your own outbound mail. To spare one header the later rules, write DUNNO.")
			}
		}
	}
}

func checkOwnMilter(site *siteFacts, out *report, service *postfix.Service) {
	list := site.conf.Milters(service)
	if list.OffBy != "" {
		return
	}
	at := site.where(list.Scope, list.Parameter)
	for i, hook := range list.Hooks {
		if service.Command == "smtpd" {
			checkSocket(site, out, service, hook.Endpoint, at)
		}
		if !site.isOurs(hook.Endpoint) {
			continue
		}
		if slices.Contains(site.returnPorts, service) {
			out.add(Warning, hookOnReinjection, service.Place,
				fmt.Sprintf("postweir's milter is on the service %s, by which a content filter hands mail back. Mail is counted twice, and inbound mail is trusted as your own.", service.Name),
				`Add "-o smtpd_milters=" to that service, or a list without postweir.`)
			continue
		}
		if i < len(list.Hooks)-1 {
			out.add(Warning, milterNotLast, at,
				fmt.Sprintf("postweir's milter is not last in %s. It can put mail in a digest that %s then rejects or has not scanned.", list.Parameter, list.Hooks[i+1].Endpoint),
				"Move it to the end of the list.")
		}
		if action := cmp.Or(hook.DefaultAction, list.Scope.Value("milter_default_action")); action != "accept" {
			failsClosed(out, at, list.Parameter, hook, "accept")
		}
		if service.Command == "smtpd" && list.Scope.Value("smtpd_proxy_filter") != "" {
			out.add(Warning, milterOff, site.where(list.Scope, "smtpd_proxy_filter"),
				fmt.Sprintf("smtpd_proxy_filter on the service %s hides each message from postweir's milter, which the policy hook leaves it to. That mail has no caps and no ceiling.", service.Name),
				"Take the milter off that service, and the policy hook's limits hold. For caps, give the application a port without the proxy filter.")
		}
		if service.Command == "pickup" && site.router.ReturnsOnlyBySendmail() && site.own.TrustSendmail {
			out.add(warnIf(site.configured), hookOnReinjection, at,
				"A content filter hands mail back through sendmail, and postweir's milter is in non_smtpd_milters. Unless told otherwise, it trusts the labels of that mail, inbound mail included.",
				"Set trust_sendmail = false in postweir's configuration.")
		}
	}
}

func checkOwnPolicy(site *siteFacts, out *report, service *postfix.Service, call postfix.PolicyCall) {
	s := site.conf.For(service)
	at := site.where(s, call.List)
	if slices.Contains(site.returnPorts, service) {
		out.add(Warning, hookOnReinjection, service.Place,
			fmt.Sprintf("postweir's check_policy_service is asked on the service %s, by which a content filter hands mail back, so mail is counted twice.", service.Name),
			fmt.Sprintf(`Give that service a list without it, such as "-o %s=permit_mynetworks,reject".`, call.List))
		return
	}
	if !strings.EqualFold(cmp.Or(call.DefaultAction, s.Value("smtpd_policy_service_default_action")), "DUNNO") {
		failsClosed(out, at, call.List, call.Hook, "DUNNO")
	}
	early := beforeRecipients(call.List)
	switch {
	case early && !s.Enabled("smtpd_delay_reject"):
		out.add(Warning, hookPlacement, at,
			fmt.Sprintf("With smtpd_delay_reject = no, check_policy_service in %s is asked before any recipient is known, so it counts none.", call.List),
			"Move it to smtpd_recipient_restrictions.")
	case early || call.List == "smtpd_recipient_restrictions" && !s.Enabled("smtpd_relay_before_recipient_restrictions"):
		out.add(Note, hookPlacement, at,
			fmt.Sprintf("check_policy_service in %s is asked before relay control, so recipients that Postfix then refuses can be counted.", call.List),
			`Keep it in smtpd_recipient_restrictions, and set "smtpd_relay_before_recipient_restrictions = yes".`)
	}
}

func failsClosed(out *report, at postfix.Place, list string, hook postfix.Hook, action string) {
	out.add(Note, hookFailsClosed, at, fmt.Sprintf("While %s in %s is down, Postfix takes no mail.", hook.Endpoint, list),
		fmt.Sprintf(`To let mail pass unlimited instead, write "{ %s, default_action=%s }".`, hook.Endpoint, action))
}

// checkSocket finds a path that is right outside the chroot and so wrong inside it.
func checkSocket(site *siteFacts, out *report, service *postfix.Service, endpoint string, at postfix.Place) {
	path, isPath := postfix.SocketPath(endpoint)
	if !site.conf.Chrooted(service) || !isPath || !strings.HasPrefix(path, "/") {
		return
	}
	queue := site.conf.Value("queue_directory")
	if strings.HasPrefix(path, queue+"/") || endpoint == string(site.own.Milter.Listen) || endpoint == string(site.own.Policy.Listen) {
		out.add(Warning, hookSocket, at,
			fmt.Sprintf("The service %s runs in a chroot, where the socket %s does not exist, so that hook is never reached.", service.Name, path),
			fmt.Sprintf("Put the socket below %s and name it by a path relative to that, or use an inet: socket.", queue))
	}
}
