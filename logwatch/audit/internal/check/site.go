package check

import (
	"regexp"
	"slices"
	"strings"

	"postweir/internal/config"
	"postweir/internal/postfix"
	"postweir/internal/route"
)

// siteFacts is what Postfix's configuration and postweir's say. It is worked out
// once, and the checks only read it.
type siteFacts struct {
	// own is postweir's configuration, or its defaults unless configured is set.
	own        *config.Config
	configured bool
	router     *route.Routes

	// conf is nil, and all that follows it empty, when only a log is audited.
	conf *postfix.Config
	qmgr postfix.Scope
	// settings lists the assignments that count, in main.cf and in master.cf, and
	// referenced holds the names that their values use as $name.
	settings   []postfix.Setting
	referenced map[string]bool
	// receivesMail is set if the site takes mail from the world, and so has a
	// use for limits and hooks that its own clients skip.
	receivesMail bool

	entrances, returnPorts []*postfix.Service
	// milters lists each milter that some list names.
	milters []string
	// milterWired is set if Postfix names postweir's milter, and wired if it names either hook.
	milterWired, wired bool

	filterRules []postfix.FilterRule
	routes      []routeLine
	// unread lists the tables that may hold routes that we cannot see.
	unread []*postfix.Table
	// limited holds the transports that have a limit, in master.cf's order.
	limited []*transport
	byName  map[string]*transport
}

func (site *siteFacts) readSettings() {
	site.referenced = map[string]bool{}
	for _, s := range site.conf.Assignments() {
		if last, _ := site.conf.For(s.Service).Setting(s.Name); last.Place != s.Place || last.Raw != s.Raw {
			continue
		}
		site.settings = append(site.settings, s)
		for _, name := range postfix.References(s.Raw) {
			site.referenced[name] = true
		}
	}
}

func (site *siteFacts) readHooks() {
	for _, s := range site.settings {
		if s.Name == "smtpd_milters" || s.Name == "non_smtpd_milters" {
			for _, item := range site.conf.For(s.Service).List(s.Name) {
				site.milters = append(site.milters, postfix.ParseHook(item).Endpoint)
			}
		}
	}
	slices.Sort(site.milters)
	site.milters = slices.Compact(site.milters)
	site.milterWired = slices.ContainsFunc(site.milters, site.isOurs)
	site.wired = site.milterWired || slices.ContainsFunc(site.conf.Running("smtpd"), func(service *postfix.Service) bool {
		calls, _ := site.conf.For(service).PolicyCalls(postfix.OwnNetwork)
		return slices.ContainsFunc(calls, func(call postfix.PolicyCall) bool { return site.isOurs(call.Endpoint) })
	})
}

func receivesMail(conf *postfix.Config) bool {
	public := slices.ContainsFunc(conf.List("inet_interfaces"), func(host string) bool { return !postfix.Loopback(host) })
	for _, list := range []string{"mydestination", "relay_domains", "virtual_alias_domains", "virtual_mailbox_domains"} {
		for _, domain := range conf.List(list) {
			if !strings.HasPrefix(domain, "localhost") && (public || domain != conf.Value("myhostname")) {
				return true
			}
		}
	}
	return false
}

func (site *siteFacts) hasMaster() bool { return site.conf != nil && site.conf.HasMaster }

// where is the line that sets a parameter, or main.cf as a whole for a default.
func (site *siteFacts) where(s postfix.Scope, name string) postfix.Place {
	if setting, found := s.Setting(name); found {
		return setting.Place
	}
	return postfix.Place{File: site.conf.MainFile()}
}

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

func (site *siteFacts) purposeOf(endpoint string) purpose {
	switch {
	case site.isOurs(endpoint):
		return postweirs
	case limiterAddress.MatchString(endpoint):
		return limiting
	case otherAddress.MatchString(endpoint):
		return otherPurpose
	}
	return unknownPurpose
}

// isOurs reports whether a hook is postweir's milter or its policy service.
func (site *siteFacts) isOurs(endpoint string) bool {
	return site.conf.SameSocket(endpoint, string(site.own.Milter.Listen)) ||
		site.conf.SameSocket(endpoint, string(site.own.Policy.Listen)) || strings.Contains(endpoint, "postweir")
}
