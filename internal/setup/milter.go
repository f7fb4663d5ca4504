package setup

import (
	"slices"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

const (
	longIDs         = "enable_long_queue_ids"
	smtpdMilters    = "smtpd_milters"
	sendmailMilters = "non_smtpd_milters"
	whyAskedFor     = "on an internal port, since you put it there"
	whyReturnPort   = "a content filter hands mail back here: it was counted already, and may be a stranger's"
)

func (p *planner) wireMilter() {
	if p.Milter == "" {
		return
	}
	if !p.conf.Enabled(longIDs) {
		p.set(Target{Parameter: longIDs}, new("yes"), "held mail is tracked by its queue id, and short ones repeat")
	}
	// Either list is often defined as the other, so an edit can change both.
	for range 2 {
		p.putLast(Target{Parameter: smtpdMilters})
		p.wireSendmail()
	}
	for _, service := range route.Entrances(p.base) {
		t := Target{nameOf(service), smtpdMilters}
		if p.base.For(service).Value("smtpd_proxy_filter") != "" {
			p.keepOut(t, "smtpd_proxy_filter hides the content from milters")
			p.note("The service %s uses smtpd_proxy_filter, so its mail gets the policy hook's limits but no caps.", service.Name)
			continue
		}
		if route.IsInternal(p.base, service) && p.base.Milters(service).OffBy == "" {
			p.wireInternal(service)
			continue
		}
		if p.base.Milters(service).OffBy != "receive_override_options" {
			p.putLast(t)
		}
		if list := p.base.Milters(service); list.OffBy != "" {
			p.note("%s switches all milters off for the service %s, so its mail gets no caps.", list.OffBy, service.Name)
		} else if list.Bypasses(func(endpoint string) bool { return p.base.SameSocket(endpoint, p.Milter) }) {
			p.note("smtpd_milter_maps gives your own clients other milters on the service %s, so their mail gets no caps: "+
				"add %s at the end of the entry for %s.", service.Name, p.milterHook, list.Instead.Key)
		}
	}
	for _, service := range route.ReturnPorts(p.base) {
		if p.base.Milters(service).OffBy != "receive_override_options" {
			p.keepOut(Target{nameOf(service), smtpdMilters}, whyReturnPort)
		}
	}
}

// wireInternal leaves a port without milters as it is, unless the operator has asked for ours there.
func (p *planner) wireInternal(service *postfix.Service) {
	t := Target{nameOf(service), smtpdMilters}
	if slices.Contains(p.askedFor, t) {
		p.set(t, new(p.hookAt(t, milterParameter, p.milterHook)), whyAskedFor)
		return
	}
	p.note("The service %s switches milters off and takes no logins, so it seems to be internal, and its mail gets no caps. "+
		`If an application sends there, give it "-o %s=%s" and run this again.`, service.Name, smtpdMilters, p.Milter)
}

// addedByHand lists the services' own milter lists that have ours, where that was not an earlier setup's idea.
func addedByHand(conf *postfix.Config, ours sockets, earlier record) (lists []Target) {
	for _, service := range conf.Running("smtpd") {
		t := Target{nameOf(service), smtpdMilters}
		value := written(conf, t)
		bySetup := slices.ContainsFunc(earlier.Changes, func(c Change) bool { return c.Target == t && same(c.New, value) && c.Why != whyAskedFor })
		if value != nil && ours.strip(conf, *value) != *value && !bySetup {
			lists = append(lists, t)
		}
	}
	return lists
}

func (p *planner) putLast(t Target) {
	p.rewrite(t, "last, so that it spools only what every other filter accepted, and its hold skips no signer",
		func() bool { n, last := p.count(t); return n == 1 && last },
		func(list string) string { return joinList(t, list, p.hookAt(t, milterParameter, p.milterHook)) })
}

func (p *planner) wireSendmail() {
	lists := []Target{{Parameter: sendmailMilters}}
	for _, pickup := range p.base.Running("pickup") {
		if cleanup := p.base.Transport(p.base.For(pickup).Value("cleanup_service_name")); cleanup != nil {
			lists = append(lists, Target{nameOf(cleanup), sendmailMilters})
		}
	}
	p.sendmail = !route.New(p.base).PipesToFilter()
	for _, t := range lists {
		if p.sendmail {
			p.putLast(t)
		} else {
			p.keepOut(t, whyReturnPort)
		}
	}
	if !p.sendmail {
		p.note("A content filter runs through pipe(8), and so hands mail back with sendmail. The milter stays out of " +
			"non_smtpd_milters, and mail from sendmail is not capped or counted: have applications submit by SMTP.")
	}
}
