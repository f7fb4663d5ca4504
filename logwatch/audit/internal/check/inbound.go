package check

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"postweir/internal/postfix"
)

const paceInstead = "To pace what leaves, use a transport with a rate delay, or postweir's policy service."

// checkInbound finds the limits on arriving mail that are taken for limits on the
// mail that leaves. It reports whether messageRateLimit limits no client at all.
func checkInbound(site *siteFacts, out *report) (rateLimitIdle bool) {
	const defaultConnections = 50
	for _, setting := range site.settings {
		n := number(site.conf.For(setting.Service), setting.Name)
		raised := setting.Name == "smtpd_client_connection_count_limit" && n >= defaultConnections
		if !slices.Contains(inboundLimits, setting.Name) || n == 0 || raised {
			continue
		}
		if idle := checkInboundLimit(site, out, setting); idle && setting.Name == messageRateLimit {
			rateLimitIdle = true
		}
	}
	if seconds(site.conf.Scope, "in_flow_delay") > time.Second {
		out.add(warnIf(!site.receivesMail && len(site.limited) == 0), inboundLimit, site.where(site.conf.Scope, "in_flow_delay"),
			"in_flow_delay pauses arriving mail, and only while the queue manager lags behind. It does not pace delivery.", paceInstead)
	}
	return rateLimitIdle
}

// checkInboundLimit reports whether every client that may send mail is exempt from the limit.
func checkInboundLimit(site *siteFacts, out *report, setting postfix.Setting) (idle bool) {
	applies, useful, exempt := false, false, true
	for _, service := range site.entrances {
		s := site.conf.For(service)
		if effective, _ := s.Setting(setting.Name); effective.Place != setting.Place {
			continue
		}
		exceptions, complete := s.Clients("smtpd_client_event_limit_exceptions")
		applies = true
		useful = useful || s.Admits(postfix.LoggedIn) || site.receivesMail && s.Admits(postfix.Outsider)
		exempt = exempt && (!complete || !slices.ContainsFunc(s.OwnClients(), func(a netip.Addr) bool { return !exceptions.Contains(a) }))
	}
	switch {
	case !applies:
	case len(site.conf.Running("anvil")) == 0:
		out.add(Warning, inboundLimit, setting.Place, setting.Name+" is not enforced: master.cf has no anvil service to do the counting.",
			`Add "anvil unix - - n - 1 anvil" to master.cf.`)
	case exempt:
		message := setting.Name + " limits clients that connect to Postfix, not the mail that leaves, and mynetworks is exempt from it."
		if !useful {
			message += " No other client may send mail here, so it limits nothing."
			idle = true
		}
		out.add(warnIf(!useful), inboundLimit, setting.Place, message, paceInstead)
	default:
		out.add(warnIf(!useful), inboundLimit, setting.Place,
			fmt.Sprintf("%s paces nothing: with smtpd_client_event_limit_exceptions narrowed, it refuses your own application with a 4xx reply, and mail that is not sent again is lost.", setting.Name),
			paceInstead)
	}
	return idle
}

func proveInbound(site *siteFacts, log *logFacts, idle bool) []LimitProof {
	limit, arrivals := number(site.conf.Scope, messageRateLimit), log.arrivals
	if limit == 0 {
		return nil
	}
	at, per := site.where(site.conf.Scope, messageRateLimit), " messages in "+durationText(arrivals.period)
	result := LimitProof{
		Limit: messageRateLimit, Outcome: TooLittle, Configured: fmt.Sprint(limit, per, " from one client"),
		Deliveries: log.bySMTP, Evidence: "No client was refused.", File: at.File, Line: at.Line,
	}
	if arrivals.most > 0 {
		result.Measured = fmt.Sprint(arrivals.most, per, " from all clients")
	}
	if log.refusals > 0 {
		result.Outcome, result.Evidence = Working, fmt.Sprintf("It refused %d arriving messages. It does not pace delivery.", log.refusals)
	} else if idle {
		result.Outcome, result.Evidence = NotWorking, "Every client that may send mail is exempt from it."
	}
	return []LimitProof{result}
}
