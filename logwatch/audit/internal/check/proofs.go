package check

import (
	"fmt"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// proof gathers the evidence for one limit of one transport.
type proof struct {
	name  string
	at    postfix.Place
	gauge gauge
	// now is since the last reload; before is the last earlier run that showed anything.
	now, before evidence
	// earlier counts the deliveries of all earlier runs.
	earlier int
}

func (c *Checker) proofsFor(t *transport) []*proof {
	var proofs []*proof
	add := func(suffix string, g gauge) {
		setting, _ := c.limit(t, suffix)
		if name := setting.Name; !inherited(setting) {
			proofs = append(proofs, &proof{name: name, at: setting.Place, gauge: g})
		} else if t.routed {
			proofs = append(proofs, &proof{name: name + " on " + t.Name, at: setting.Place, gauge: g})
		}
	}
	const run = 8
	if t.Command != "smtp" && !t.paced() {
		return nil
	}
	if t.destinationDelay > 0 {
		add(postfix.DestinationDelay, &delayGauge{history{keep: run}, t.destinationDelay})
	}
	if t.transportDelay > 0 {
		add(postfix.TransportDelay, &delayGauge{history{keep: run, overall: true}, t.transportDelay})
	}
	if t.concurrency > 0 && !t.paced() {
		add(postfix.ConcurrencyLimit, &concurrencyGauge{history{keep: maxHistory}, t.concurrency})
	}
	if t.recipients > 0 {
		add(postfix.RecipientLimit, &recipientGauge{limit: t.recipients})
	}
	if t.processes > 0 && !t.paced() && !c.onlyFilters(t) {
		proofs = append(proofs, &proof{
			name: "the process limit of " + t.Name, at: t.Place,
			gauge: &concurrencyGauge{history{keep: maxHistory, overall: true}, t.processes},
		})
	}
	return proofs
}

func (c *Checker) prove() []LimitProof {
	proofs := []LimitProof{}
	for _, t := range c.limited {
		for _, p := range t.proofs {
			proofs = append(proofs, c.judge(t, p))
		}
	}
	proofs = append(proofs, c.proveInbound()...)
	return append(proofs, c.uselessLimits...)
}

// noteUselessLimit records a setting that cannot work, if it is a limit.
func (c *Checker) noteUselessLimit(s postfix.Setting, why string) {
	suffix := limitSuffix(s.Name)
	if suffix != "" && suffix != postfix.CohortLimit && !slices.ContainsFunc(c.uselessLimits, func(p LimitProof) bool { return p.Limit == printable(s.Name) }) {
		c.uselessLimits = append(c.uselessLimits, LimitProof{
			Limit: printable(s.Name), Outcome: NotWorking, Configured: printable(s.Raw), Evidence: why, File: printable(s.File), Line: s.Line,
		})
	}
}

const notRead = "The queue manager does not read it."

// minMisrouted is how many deliveries must miss a transport before that is a pattern.
const minMisrouted = 3

func (c *Checker) judge(t *transport, p *proof) LimitProof {
	e := p.now
	if e.outcome() == TooLittle && p.before.outcome() == Working {
		e = p.before
	}
	result := LimitProof{
		Limit: printable(p.name), Outcome: e.outcome(), Configured: p.gauge.configured(), Measured: p.gauge.measured(e),
		Deliveries: p.earlier + p.now.deliveries, File: printable(p.at.File), Line: p.at.Line,
	}
	switch {
	case !t.routed && len(c.unread) == 0:
		result.Outcome, result.Evidence = NotWorking, "No mail is routed to "+t.Name+"."
	case t.misrouted >= minMisrouted && t.taken == 0:
		result.Outcome = NotWorking
		result.Evidence = fmt.Sprintf("%d deliveries that the routes give to %s were made by another transport, and none by it.", t.misrouted, t.Name)
		message := p.name + " is not working. " + result.Evidence
		if len(c.filterRules) > 0 {
			rule := c.filterRules[0]
			message += fmt.Sprintf(" A FILTER action outranks every route, and %s has one: %s.", rule.Table.Parameter, strings.TrimSuffix(describe(rule.Entry), ","))
		}
		c.add(Warning, limitNotWorking, p.at, message, c.remedy(t))
	case result.Outcome == NotWorking:
		result.Evidence = fmt.Sprintf("%d of %d deliveries since the last reload were over it.", e.over, e.deliveries)
		c.add(Warning, limitNotWorking, p.at,
			fmt.Sprintf("%s is not working. It allows %s, but the log shows %s.", p.name, result.Configured, result.Measured), c.remedy(t))
	case result.Outcome == Working:
		result.Evidence = fmt.Sprintf("It held back %d of %d deliveries.", e.held, e.deliveries)
	case !c.log.read:
		result.Evidence = "No mail log was read, or it shows no mail."
	case p.before.outcome() == NotWorking:
		result.Evidence = "It was exceeded before the last reload, and too little mail has been sent since."
	case !c.traffic.predictable && len(c.traffic.tags[t.tag]) > 1:
		result.Evidence = fmt.Sprintf(`The log does not show which deliveries are its own. Add "-o syslog_name=postfix/%s" to the service.`, t.Name)
	case result.Deliveries == 0:
		result.Evidence = "The log has no delivery by " + t.Name + "."
	default:
		result.Evidence = "Too little mail had to wait for it."
	}
	result.Evidence = printable(result.Evidence)
	return result
}

// remedy points to a finding that explains why a limit failed, if there is one.
func (c *Checker) remedy(t *transport) string {
	for _, f := range c.findings {
		if f.Severity != Note && (f.Code == tableStale || f.Code == perRecipientLimit && strings.Contains(f.Fix, " "+t.Name+"_")) {
			return fmt.Sprintf("Fix the finding %s, which is the likely cause.", f.Code)
		}
	}
	const reload = `"postfix reload": the queue manager reads its limits and texthash tables only then. If the log is older than your last change, audit a newer one.`
	if len(c.filterRules) > 0 && t.misrouted > 0 {
		return "Keep that mail from the FILTER action, or point it at " + t.Name + ". If it is not the cause, run " + reload
	}
	return "The files look right, so run " + reload
}

func (c *Checker) proveInbound() []LimitProof {
	limit, arrivals := number(c.conf.Scope, messageRateLimit), c.traffic.arrivals
	if limit == 0 {
		return nil
	}
	at, per := c.where(c.conf.Scope, messageRateLimit), " messages in "+durationText(arrivals.period)
	result := LimitProof{
		Limit: messageRateLimit, Outcome: TooLittle, Configured: fmt.Sprint(limit, per, " from one client"),
		Deliveries: c.log.bySMTP, Evidence: "No client was refused.", File: printable(at.File), Line: at.Line,
	}
	if arrivals.most > 0 {
		result.Measured = fmt.Sprint(arrivals.most, per, " from all clients")
	}
	if c.traffic.refusals > 0 {
		result.Outcome, result.Evidence = Working, fmt.Sprintf("It refused %d arriving messages. It does not pace delivery.", c.traffic.refusals)
	} else if c.traffic.inboundLimitUnused {
		result.Outcome, result.Evidence = NotWorking, "Every client that may send mail is exempt from it."
	}
	return []LimitProof{result}
}
