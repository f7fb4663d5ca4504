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
func (c *Checker) sees(endpoint string, service *postfix.Service) bool {
	list := c.conf.Milters(service)
	return list.OffBy == "" && listed(list.Hooks, endpoint)
}

func (c *Checker) inMain(endpoint string) bool {
	return slices.ContainsFunc(c.conf.List("smtpd_milters"), func(item string) bool { return postfix.ParseHook(item).Endpoint == endpoint })
}

// milters lists each milter that some list names.
func (c *Checker) milters() []string {
	var endpoints []string
	for _, s := range c.settings() {
		if s.Name == "smtpd_milters" || s.Name == "non_smtpd_milters" {
			for _, item := range c.conf.For(s.Service).List(s.Name) {
				endpoints = append(endpoints, postfix.ParseHook(item).Endpoint)
			}
		}
	}
	slices.Sort(endpoints)
	return slices.Compact(endpoints)
}

func (c *Checker) checkMilters() {
	for _, endpoint := range c.milters() {
		purpose := c.purposeOf(endpoint)
		afterFilter := slices.ContainsFunc(c.reinjections, func(s *postfix.Service) bool { return c.sees(endpoint, s) })
		for _, service := range append(route.Entrances(c.conf), c.conf.Running("pickup")...) {
			filtered := c.conf.For(service).Value("content_filter")+c.conf.For(service).Value("smtpd_proxy_filter") != ""
			if list := c.conf.Milters(service); purpose == postweirs && c.sees(endpoint, service) && list.Bypasses(func(e string) bool { return e == endpoint }) {
				c.add(Warning, milterOff, list.Instead.Place,
					fmt.Sprintf("smtpd_milter_maps gives your own clients a list without the milter %s, so it never sees their mail.", endpoint),
					"Add the milter at the end of that entry.")
			}
			if purpose == otherPurpose || c.sees(endpoint, service) || afterFilter && filtered && purpose != postweirs {
				continue
			}
			if service.Command == "pickup" {
				c.checkSendmail(endpoint, service)
			} else {
				c.checkServer(endpoint, service)
			}
		}
	}
}

func (c *Checker) checkServer(endpoint string, service *postfix.Service) {
	s, list, ours := c.conf.For(service), c.conf.Milters(service), c.purposeOf(endpoint) == postweirs
	ownAdmitted, _ := reaches(s, postfix.OwnNetwork, "")
	loginAdmitted, _ := reaches(s, postfix.LoggedIn, "")
	if !ownAdmitted && !loginAdmitted {
		return
	}
	// setup leaves our milter off these on purpose.
	if ours && (route.IsInternal(c.conf, service) || s.Value("smtpd_proxy_filter") != "") {
		c.add(Note, milterMissesMail, service.Place,
			fmt.Sprintf("The service %s is internal or has a proxy filter, so postweir's milter is not on it, and mail sent there has no caps.", service.Name),
			"Give an application whose mail needs caps another port.")
		return
	}
	elsewhere := slices.ContainsFunc(route.Entrances(c.conf), func(other *postfix.Service) bool { return c.sees(endpoint, other) })
	_, port := service.Listens()
	// Leaving a milter off the public port, while another port has it, is a choice.
	chosen := elsewhere && (port == 25 || service.Type == "pass")
	switch {
	case listed(list.Hooks, endpoint):
		c.add(warnIf(!chosen), milterOff, c.where(s, list.OffBy),
			fmt.Sprintf("%s switches off smtpd_milters (no_milters, or DISABLE) on the service %s, so the milter %s never sees its mail.", list.OffBy, service.Name, endpoint),
			"Switch milters off only on the service by which a content filter hands mail back.")
	case c.inMain(endpoint):
		c.add(warnIf(!chosen && (ours || len(list.Hooks) == 0)), milterOff, c.where(s, list.Parameter),
			fmt.Sprintf("The service %s replaces smtpd_milters, so the milter %s never sees its mail.", service.Name, endpoint),
			"Add the milter to that service's list, or remove the override.")
	case !elsewhere:
		c.add(warnIf(ours || c.log.bySMTP > 0 && len(list.Hooks) == 0), milterMissesMail, c.where(c.conf.Scope, "non_smtpd_milters"),
			fmt.Sprintf("The milter %s is not in smtpd_milters, so it never sees mail that arrives by SMTP.", endpoint), "Add it to smtpd_milters.")
	case ours:
		c.add(Note, milterMissesMail, service.Place,
			fmt.Sprintf("postweir's milter is not in smtpd_milters for the service %s, so mail sent there has no caps.", service.Name),
			"Add it there if an application uses that port.")
	}
}

func (c *Checker) checkSendmail(endpoint string, pickup *postfix.Service) {
	list := c.conf.Milters(pickup)
	_, restricted := c.conf.Setting("authorized_submit_users")
	if restricted && c.conf.Value("authorized_submit_users") == "" {
		return
	}
	// The log may show that nobody uses sendmail, or a filter may hand mail back through it.
	unused := c.log.bySMTP > 0 && c.log.bySendmail == 0
	ours := c.purposeOf(endpoint) == postweirs
	// setup keeps our milter away from sendmail wherever a filter may hand mail back that way.
	onPurpose := c.filterUsesSendmail() || ours && c.router.PipesToFilter()
	if listed(list.Hooks, endpoint) {
		c.add(warnIf(!onPurpose && (ours || !unused)), milterOff, c.where(c.conf.For(pickup), list.OffBy),
			fmt.Sprintf("receive_override_options = no_milters switches off non_smtpd_milters, so the milter %s never sees mail from the sendmail command.", endpoint),
			"Set no_milters only on the service by which a content filter hands mail back.")
		return
	}
	at := c.where(list.Scope, list.Parameter)
	if at.Line == 0 {
		at = c.where(c.conf.Scope, "smtpd_milters")
	}
	// A milter that only one port has is for that port's mail.
	c.add(warnIf(!onPurpose && (ours || !unused && len(list.Hooks) == 0 && c.inMain(endpoint))), milterMissesMail, at,
		fmt.Sprintf("The milter %s is not in non_smtpd_milters, so mail submitted with the sendmail command skips it, and any limit that it sets.", endpoint),
		"Add "+endpoint+" to non_smtpd_milters.")
}

func (c *Checker) filterUsesSendmail() bool {
	return len(c.reinjections) == 0 && c.router.PipesToFilter()
}
