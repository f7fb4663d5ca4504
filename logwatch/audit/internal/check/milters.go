package check

import (
	"fmt"
	"slices"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

func listed(hooks []postfix.Hook, endpoint string) bool {
	return slices.ContainsFunc(hooks, func(h postfix.Hook) bool { return h.Endpoint == endpoint })
}

// sees reports whether a milter is shown a service's mail.
func sees(site *siteFacts, endpoint string, service *postfix.Service) bool {
	list := site.conf.Milters(service)
	return list.OffBy == "" && listed(list.Hooks, endpoint)
}

func inMain(site *siteFacts, endpoint string) bool {
	return slices.ContainsFunc(site.conf.List("smtpd_milters"), func(item string) bool { return postfix.ParseHook(item).Endpoint == endpoint })
}

// checkMilters finds the mail that a milter, which may be there to limit it, is never shown.
func checkMilters(site *siteFacts, log *logFacts, out *report) {
	for _, endpoint := range site.milters {
		purpose := site.purposeOf(endpoint)
		if purpose == otherPurpose {
			continue
		}
		afterFilter := slices.ContainsFunc(site.returnPorts, func(s *postfix.Service) bool { return sees(site, endpoint, s) })
		for _, service := range slices.Concat(site.entrances, site.conf.Running("pickup")) {
			switch list := site.conf.Milters(service); {
			case sees(site, endpoint, service):
				if purpose == postweirs && list.Bypasses(func(e string) bool { return e == endpoint }) {
					out.add(Warning, milterOff, list.Instead.Place,
						fmt.Sprintf("smtpd_milter_maps gives your own clients a list without the milter %s, so it never sees their mail.", endpoint),
						"Add the milter at the end of that entry.")
				}
			case afterFilter && purpose != postweirs && route.IsFiltered(site.conf, service): // it sees the mail on its way back
			case service.Command == "pickup":
				checkSendmail(site, log, out, endpoint, service)
			default:
				checkServer(site, log, out, endpoint, service)
			}
		}
	}
}

func checkServer(site *siteFacts, log *logFacts, out *report, endpoint string, service *postfix.Service) {
	s, list, ours := site.conf.For(service), site.conf.Milters(service), site.isOurs(endpoint)
	if !takesOwnMail(s) {
		return
	}
	// setup leaves our milter off these on purpose.
	if ours && (route.IsInternal(site.conf, service) || s.Value("smtpd_proxy_filter") != "") {
		out.add(Note, milterMissesMail, service.Place,
			fmt.Sprintf("The service %s is internal or has a proxy filter, so postweir's milter is not on it, and mail sent there has no caps.", service.Name),
			"Give an application whose mail needs caps another port.")
		return
	}
	elsewhere := slices.ContainsFunc(site.entrances, func(other *postfix.Service) bool { return sees(site, endpoint, other) })
	_, port := service.Listens()
	// Leaving a milter off the public port, while another port has it, is a choice.
	chosen := elsewhere && (port == 25 || service.Type == "pass")
	switch {
	case listed(list.Hooks, endpoint):
		out.add(warnIf(!chosen), milterOff, site.where(s, list.OffBy),
			fmt.Sprintf("%s switches off smtpd_milters (no_milters, or DISABLE) on the service %s, so the milter %s never sees its mail.", list.OffBy, service.Name, endpoint),
			"Switch milters off only on the service by which a content filter hands mail back.")
	case inMain(site, endpoint):
		out.add(warnIf(!chosen && (ours || len(list.Hooks) == 0)), milterOff, site.where(s, list.Parameter),
			fmt.Sprintf("The service %s replaces smtpd_milters, so the milter %s never sees its mail.", service.Name, endpoint),
			"Add the milter to that service's list, or remove the override.")
	case !elsewhere:
		out.add(warnIf(ours || log.bySMTP > 0 && len(list.Hooks) == 0), milterMissesMail, site.where(site.conf.Scope, "non_smtpd_milters"),
			fmt.Sprintf("The milter %s is not in smtpd_milters, so it never sees mail that arrives by SMTP.", endpoint), "Add it to smtpd_milters.")
	case ours:
		out.add(Note, milterMissesMail, service.Place,
			fmt.Sprintf("postweir's milter is not in smtpd_milters for the service %s, so mail sent there has no caps.", service.Name),
			"Add it there if an application uses that port.")
	}
}

func checkSendmail(site *siteFacts, log *logFacts, out *report, endpoint string, pickup *postfix.Service) {
	list := site.conf.Milters(pickup)
	_, restricted := site.conf.Setting("authorized_submit_users")
	if restricted && site.conf.Value("authorized_submit_users") == "" {
		return
	}
	// The log may show that nobody uses sendmail, or a filter may hand mail back through it.
	unused := log.bySMTP > 0 && log.bySendmail == 0
	ours := site.isOurs(endpoint)
	// setup keeps our milter away from sendmail wherever a filter may hand mail back that way.
	onPurpose := site.router.ReturnsOnlyBySendmail() || ours && site.router.PipesToFilter()
	if listed(list.Hooks, endpoint) {
		out.add(warnIf(!onPurpose && (ours || !unused)), milterOff, site.where(site.conf.For(pickup), list.OffBy),
			fmt.Sprintf("receive_override_options = no_milters switches off non_smtpd_milters, so the milter %s never sees mail from the sendmail command.", endpoint),
			"Set no_milters only on the service by which a content filter hands mail back.")
		return
	}
	at := site.where(list.Scope, list.Parameter)
	if at.Line == 0 {
		at = site.where(site.conf.Scope, "smtpd_milters")
	}
	// A milter that only one port has is for that port's mail.
	out.add(warnIf(!onPurpose && (ours || !unused && len(list.Hooks) == 0 && inMain(site, endpoint))), milterMissesMail, at,
		fmt.Sprintf("The milter %s is not in non_smtpd_milters, so mail submitted with the sendmail command skips it, and any limit that it sets.", endpoint),
		"Add "+endpoint+" to non_smtpd_milters.")
}
