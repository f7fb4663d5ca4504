package check

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

var limitSuffixes = []string{
	postfix.DestinationDelay, postfix.TransportDelay, postfix.ConcurrencyLimit,
	postfix.InitialConcurrency, postfix.RecipientLimit, postfix.CohortLimit,
}

// limitSuffix tells which of the queue manager's limits a parameter is, for one
// transport or for all. It is empty for any other parameter.
func limitSuffix(name string) string {
	for _, suffix := range limitSuffixes {
		if strings.HasSuffix("_"+name, suffix) && (name != suffix[1:] || postfix.Builtin(name)) {
			return suffix
		}
	}
	return ""
}

func isDelay(suffix string) bool {
	return suffix == postfix.DestinationDelay || suffix == postfix.TransportDelay
}

// inherited reports whether a limit is the one for all transports.
func inherited(s postfix.Setting) bool { return strings.HasPrefix(s.Name, "default_") }

const messageRateLimit = "smtpd_client_message_rate_limit"

var inboundLimits = []string{
	messageRateLimit, "smtpd_client_recipient_rate_limit", "smtpd_client_connection_rate_limit", "smtpd_client_connection_count_limit",
}

var routingParameters = []string{
	route.TransportMaps, route.SenderTransportMaps, route.SenderRelayMaps, "default_transport", "relay_transport", "relayhost",
}

// readers names the programs that act on a parameter, for those that people put
// on the wrong service.
func readers(name string) []string {
	switch {
	case limitSuffix(name) != "":
		return []string{"qmgr", "oqmgr", "nqmgr"}
	case slices.Contains(routingParameters, name):
		return []string{"trivial-rewrite"}
	case name == "non_smtpd_milters" || name == "header_checks":
		return []string{"cleanup"}
	case name == "content_filter":
		return []string{"smtpd", "pickup", "qmqpd"}
	case name == "smtpd_milters" || slices.Contains(postfix.RestrictionLists, name) || slices.Contains(inboundLimits, name):
		return []string{"smtpd"}
	case strings.HasPrefix(name, "smtp_connection_") && postfix.Builtin(name):
		return []string{"smtp"}
	}
	return nil
}

const policyStep = "check_policy_service"

func beforeRecipients(list string) bool {
	return slices.Index(postfix.RestrictionLists, list) < slices.Index(postfix.RestrictionLists, "smtpd_relay_restrictions")
}

var (
	timeValue = regexp.MustCompile(`^(\d{1,9})(?:([smhdw])(.*))?$`)
	timeUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour}
	// harmlessTail is a unit spelt out, a comment, or both.
	harmlessTail = regexp.MustCompile(`^(s(ec(ond)?s?)?|m(in(ute)?s?)?|h((ou)?rs?)?|d(ays?)?|w(eeks?)?)(\s*#.*)?$`)
)

// parseTime reads a time as Postfix 3.7 does, which ignores all that follows
// the unit's first letter. That rest is returned.
func parseTime(value string, defaultUnit time.Duration) (d time.Duration, rest string, ok bool) {
	match := timeValue.FindStringSubmatch(value)
	if match == nil {
		return 0, "", false
	}
	n, _ := strconv.ParseInt(match[1], 10, 64)
	if match[2] != "" {
		defaultUnit = timeUnits[match[2]]
	}
	// Postfix counts seconds in 32 bits.
	if n*int64(defaultUnit/time.Second) >= 1<<31 {
		return 0, "", false
	}
	return time.Duration(n) * defaultUnit, match[3], true
}

// seconds is zero for an invalid time, which checkValues reports.
func seconds(s postfix.Scope, name string) time.Duration {
	d, _, _ := parseTime(s.Value(name), time.Second)
	return d
}

// number is zero for an invalid number, which checkValues reports.
func number(s postfix.Scope, name string) int {
	n, _ := strconv.Atoi(s.Value(name))
	return max(n, 0)
}

// durationText writes a time in the largest unit that divides it.
func durationText(d time.Duration) string {
	n, unit := d/time.Second, "second"
	for name, size := range map[string]time.Duration{"minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour} {
		if d%size == 0 && d/size < n {
			n, unit = d/size, name
		}
	}
	if n != 1 {
		unit += "s"
	}
	return fmt.Sprintf("%d %s", n, unit)
}
