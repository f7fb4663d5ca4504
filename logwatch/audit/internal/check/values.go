package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"postweir/internal/postfix"
)

var (
	otherTimes = []string{
		"maximal_queue_lifetime", "bounce_queue_lifetime", "minimal_backoff_time", "maximal_backoff_time",
		"queue_run_delay", "anvil_rate_time_unit", "in_flow_delay", "smtp_connection_reuse_time_limit",
	}
	otherNumbers = append([]string{"default_process_limit", "smtp_connection_reuse_count_limit"}, inboundLimits...)
)

func checkValues(site *siteFacts, out *report) {
	for _, s := range site.settings {
		suffix := limitSuffix(s.Name)
		isTime := isDelay(suffix) || slices.Contains(otherTimes, s.Name)
		isNumber := !isTime && (suffix != "" || slices.Contains(otherNumbers, s.Name))
		if !isTime && !isNumber && readers(s.Name) == nil {
			continue
		}
		value, err := site.conf.For(s.Service).Expand(s.Raw)
		// What a swallowed line holds may be secret, and has a finding of its own.
		if len(s.Continued) > 0 && strings.Contains(value, "=") {
			value = strings.Fields(value)[0] + " ..."
		}
		switch {
		case err != nil:
			out.add(Error, invalidValue, s.Place, fmt.Sprintf("Postfix cannot expand %s and stops: %v.", s.Name, err), "Correct the value.")
		case value == "" && len(postfix.References(s.Raw)) > 0 && (isTime || isNumber):
			out.add(Error, invalidValue, s.Place,
				fmt.Sprintf("%s is empty, because $%s is not set. The program that reads it exits, which can stop all mail.", s.Name, postfix.References(s.Raw)[0]),
				"Set that parameter, or write the value out.")
		case isTime:
			checkTime(out, s, value)
		case isNumber:
			checkNumber(out, s, value)
		}
	}
	for _, service := range site.conf.Services {
		if n, err := strconv.Atoi(service.MaxProc); service.MaxProc != "-" && (err != nil || n < 0) {
			out.add(Error, invalidValue, service.Place,
				fmt.Sprintf("The process limit %q of the service %s is not a number, so Postfix does not start.", service.MaxProc, service.Name),
				`Write a whole number, or "-" for the default.`)
		}
	}
}

func checkTime(out *report, s postfix.Setting, value string) {
	const fix = "Write a whole number and one of s, m, h, d or w, as in 2s, with any comment on a line of its own."
	d, rest, ok := parseTime(value, time.Second)
	switch {
	case !ok:
		s.Raw = value
		out.noteUselessLimit(s, "It is not a valid time.")
		out.add(Error, invalidValue, s.Place,
			fmt.Sprintf(`%s = %q is not a valid time. "postfix check" passes, but the program that reads it exits, which can stop all mail.`, s.Name, value),
			fix+" Postfix has no times below one second.")
	case s.Name == "in_flow_delay" && d > 10*time.Second:
		out.add(Error, invalidValue, s.Place, fmt.Sprintf("in_flow_delay = %s is over its maximum of 10s, so Postfix does not start.", value), "Remove it.")
	case rest == "":
	case harmlessTail.MatchString(strings.TrimLeft(value, "0123456789")):
		out.add(Note, invalidValue, s.Place,
			fmt.Sprintf("%s = %q works by accident: Postfix 3.7 ignores what follows the unit, and other versions refuse it.", s.Name, value), fix)
	default:
		out.add(Error, invalidValue, s.Place,
			fmt.Sprintf("%s = %q is read as %s, since Postfix 3.7 stops at the unit's first letter. Other versions exit.", s.Name, value, durationText(d)), fix)
	}
}

func checkNumber(out *report, s postfix.Setting, value string) {
	least := int64(0)
	if limitSuffix(s.Name) == postfix.InitialConcurrency || s.Name == "default_process_limit" {
		least = 1
	}
	if n, err := strconv.ParseInt(value, 10, 32); err != nil || n < least {
		out.add(Error, invalidValue, s.Place,
			fmt.Sprintf("%s = %q is not a whole number of %d or more. The program that reads it exits, which can stop all mail.", s.Name, value, least),
			"Write the number alone, with any comment on a line of its own.")
	}
}

func checkQueueLifetime(site *siteFacts, out *report) {
	const name, day = "maximal_queue_lifetime", 24 * time.Hour
	if d, _, _ := parseTime(site.qmgr.Value(name), day); d > day && !site.milterWired {
		out.add(Note, queueLifetime, site.where(site.qmgr, name),
			fmt.Sprintf("Postfix retries a message for %s (%s), so a password reset or a login code can arrive days after it expired.", durationText(d), name),
			"If this server sends only transactional mail, set maximal_queue_lifetime and bounce_queue_lifetime to 1d or less. postweir can give each priority a retry window instead.")
	}
}

// checkMemoryLimits finds the queue manager's bounds on its own memory, set as
// if they limited a delivery (SCHEDULER_README).
func checkMemoryLimits(site *siteFacts, out *report) {
	const plainlyMeantAsALimit = 100
	for _, s := range site.settings {
		name, found := strings.CutSuffix(s.Name, "_recipient_limit")
		name = strings.TrimSuffix(name, "_extra")
		service := site.conf.Transport(name)
		if n := number(site.qmgr, s.Name); found && (name == "default" || service != nil && service.Delivers()) && n > 0 && n <= plainlyMeantAsALimit {
			out.add(Note, misplacedSetting, s.Place,
				fmt.Sprintf("%s only bounds how many recipients the queue manager keeps in memory. It limits no delivery.", s.Name),
				fmt.Sprintf("For the recipients of one delivery, set %s_destination_recipient_limit instead.", name))
		}
	}
}
