package route

import (
	"regexp"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// Entrances lists the smtpd services that take new mail.
func Entrances(conf *postfix.Config) []*postfix.Service {
	back := ReturnPorts(conf)
	return slices.DeleteFunc(conf.Running("smtpd"), func(s *postfix.Service) bool { return slices.Contains(back, s) })
}

// IsInternal reports whether an smtpd service is for a mail stack's own use, such
// as releases from a quarantine or health checks: it has a port of its own, takes
// no mail from logins elsewhere, and its own -o switches all milters off.
func IsInternal(conf *postfix.Config, service *postfix.Service) bool {
	s := conf.For(service)
	miltersOff := service.Sets("smtpd_milters") && s.Value("smtpd_milters") == "" ||
		service.Sets("receive_override_options") && s.Has("receive_override_options", "no_milters")
	return miltersOff && !isPublic(service) && !s.Admits(postfix.LoggedIn)
}

// IsFiltered reports whether a service sends its mail to a content filter or a proxy filter.
func IsFiltered(conf *postfix.Config, service *postfix.Service) bool {
	s := conf.For(service)
	return s.Value("content_filter") != "" || s.Value("smtpd_proxy_filter") != ""
}

// isPublic is true of the ports for SMTP and submission, and of the smtpd behind postscreen.
func isPublic(service *postfix.Service) bool {
	_, port := service.Listens()
	return service.Type != "inet" || port == 25 || port == 465 || port == 587
}

// ReturnPorts lists the smtpd services by which a content filter hands mail back.
// No setting of Postfix's declares one, so without conf.ReturnServices they are
// told by the marks that FILTER_README and SMTPD_PROXY_README give them.
func ReturnPorts(conf *postfix.Config) []*postfix.Service {
	servers := conf.Running("smtpd")
	if conf.ReturnServices != nil {
		return slices.DeleteFunc(servers, func(s *postfix.Service) bool { return !slices.Contains(conf.ReturnServices, s.Name) })
	}
	filters := filterSettings{conf, ContentFilters(conf), distinctValues(conf, "smtpd_proxy_filter", "smtpd")}
	var marked, possible []*postfix.Service
	for _, service := range servers {
		switch {
		case isPublic(service) || filters.sendsToFilter(service):
		case filters.marks(service):
			marked = append(marked, service)
		case filters.couldReturnTo(service):
			possible = append(possible, service)
		}
	}
	// Beside a marked port, one that only skips the filter is an application's,
	// unless there are enough proxy filters for each to have its own.
	if len(marked) == 0 || len(marked)+len(possible) <= len(filters.proxies) {
		return append(marked, possible...)
	}
	return marked
}

// ContentFilters lists what content_filter is set to, for any service that takes mail in.
func ContentFilters(conf *postfix.Config) []string {
	return distinctValues(conf, "content_filter", "smtpd", "pickup", "qmqpd")
}

// distinctValues lists the values that a parameter has in the services that run these programs.
func distinctValues(conf *postfix.Config, parameter string, commands ...string) (values []string) {
	for _, service := range conf.Running(commands...) {
		if value := conf.For(service).Value(parameter); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// filterSettings holds what a site has set as its after-queue and its before-queue (proxy) filters.
type filterSettings struct {
	conf                *postfix.Config
	afterQueue, proxies []string
}

func (f filterSettings) exist() bool { return len(f.afterQueue)+len(f.proxies) > 0 }

// existOrByRule also reads the tables, for a FILTER action.
func (f filterSettings) existOrByRule() bool {
	if f.exist() {
		return true
	}
	rules, _ := f.conf.FilterRules()
	return len(rules) > 0
}

// leadsTo reports whether a value of content_filter names a service's port.
func leadsTo(service *postfix.Service, filter string) bool {
	_, port := service.Listens()
	_, nexthop, _ := strings.Cut(filter, ":")
	return port != 0 && postfix.ParseNexthop(nexthop, "").Port == port
}

func (f filterSettings) isTarget(service *postfix.Service) bool {
	return slices.ContainsFunc(f.afterQueue, func(filter string) bool { return leadsTo(service, filter) })
}

func (f filterSettings) skipsRecipientChecks(service *postfix.Service) bool {
	return f.conf.For(service).Has("receive_override_options", "no_unknown_recipient_checks")
}

// sendsToFilter is true of a service whose mail has yet to be filtered. In a chain
// of filters, as Zimbra has, the later ports have a filter too, but do not count.
func (f filterSettings) sendsToFilter(service *postfix.Service) bool {
	looksLikeReturn := f.skipsRecipientChecks(service) || service.Sets("smtpd_authorized_xforward_hosts")
	inChain := f.isTarget(service) || service.Sets("content_filter") && len(f.afterQueue) > 1 && looksLikeReturn
	return IsFiltered(f.conf, service) && (!inChain || leadsTo(service, f.conf.For(service).Value("content_filter")))
}

var returnPortName = regexp.MustCompile(`(?i)re-?inject|after-?filter|filtered|return`)

// marks reports whether a service has the settings of a return port.
func (f filterSettings) marks(service *postfix.Service) bool {
	_, port := service.Listens()
	name, _ := service.Override("syslog_name")
	ownFilter := service.Sets("content_filter")
	if f.exist() && (f.isTarget(service) || service.Sets("smtpd_authorized_xforward_hosts") || port == 10025 || returnPortName.MatchString(name.Raw)) {
		return true
	}
	return f.skipsRecipientChecks(service) && (f.exist() || ownFilter) ||
		ownFilter && service.Sets("receive_override_options") && f.existOrByRule()
}

// couldReturnTo is true of a service that only goes around the filters. A proxy
// filter is set port by port, so beside one, any loopback port does that.
func (f filterSettings) couldReturnTo(service *postfix.Service) bool {
	host, _ := service.Listens()
	return (service.Sets("content_filter") || service.Sets("smtpd_proxy_filter")) && f.existOrByRule() ||
		len(f.proxies) > 0 && postfix.Loopback(host)
}
