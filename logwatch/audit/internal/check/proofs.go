package check

import (
	"fmt"
	"strings"
)

// proveTransports sets each limit of each transport against the log.
func proveTransports(site *siteFacts, log *logFacts, tr *traffic, out *report) (proofs []LimitProof) {
	for _, t := range site.limited {
		u := tr.byName[t.Name]
		for _, p := range u.proofs {
			proofs = append(proofs, judge(site, log, tr, out, u, p))
		}
	}
	return proofs
}

// minMisrouted is how many deliveries must miss a transport before that is a pattern.
const minMisrouted = 3

func judge(site *siteFacts, log *logFacts, tr *traffic, out *report, t *usage, p *proof) LimitProof {
	e := p.now
	if e.outcome() == TooLittle && p.before.outcome() == Working {
		e = p.before
	}
	result := LimitProof{
		Limit: p.name, Outcome: e.outcome(), Configured: p.gauge.configured(), Measured: p.gauge.measured(e),
		Deliveries: p.earlier + p.now.deliveries, File: p.at.File, Line: p.at.Line,
	}
	switch {
	case !t.routed && len(site.unread) == 0:
		result.Outcome, result.Evidence = NotWorking, "No mail is routed to "+t.Name+"."
	case t.misrouted >= minMisrouted && t.taken == 0:
		result.Outcome = NotWorking
		result.Evidence = fmt.Sprintf("%d deliveries that the routes give to %s were made by another transport, and none by it.", t.misrouted, t.Name)
		message := p.name + " is not working. " + result.Evidence
		if len(site.filterRules) > 0 {
			rule := site.filterRules[0]
			message += fmt.Sprintf(" A FILTER action outranks every route, and %s has one: %s.", rule.Table.Parameter, strings.TrimSuffix(describe(rule.Entry), ","))
		}
		out.add(Warning, limitNotWorking, p.at, message, remedy(site, out, t))
	case result.Outcome == NotWorking:
		result.Evidence = fmt.Sprintf("%d of %d deliveries since the last reload were over it.", e.over, e.deliveries)
		out.add(Warning, limitNotWorking, p.at,
			fmt.Sprintf("%s is not working. It allows %s, but the log shows %s.", p.name, result.Configured, result.Measured), remedy(site, out, t))
	case result.Outcome == Working:
		result.Evidence = fmt.Sprintf("It held back %d of %d deliveries.", e.held, e.deliveries)
	case !log.read:
		result.Evidence = "No mail log was read, or it shows no mail."
	case p.before.outcome() == NotWorking:
		result.Evidence = "It was exceeded before the last reload, and too little mail has been sent since."
	case !tr.predictable && len(tr.tags[t.tag]) > 1:
		result.Evidence = fmt.Sprintf(`The log does not show which deliveries are its own. Add "-o syslog_name=postfix/%s" to the service.`, t.Name)
	case result.Deliveries == 0:
		result.Evidence = "The log has no delivery by " + t.Name + "."
	default:
		result.Evidence = "Too little mail had to wait for it."
	}
	return result
}

// remedy points to a finding that explains why a limit failed, if there is one.
func remedy(site *siteFacts, out *report, t *usage) string {
	for _, f := range out.findings {
		if f.Severity != Note && (f.Code == tableStale || f.Code == perRecipientLimit && strings.Contains(f.Fix, " "+t.Name+"_")) {
			return fmt.Sprintf("Fix the finding %s, which is the likely cause.", f.Code)
		}
	}
	const reload = `"postfix reload": the queue manager reads its limits and texthash tables only then. If the log is older than your last change, audit a newer one.`
	if len(site.filterRules) > 0 && t.misrouted > 0 {
		return "Keep that mail from the FILTER action, or point it at " + t.Name + ". If it is not the cause, run " + reload
	}
	return "The files look right, so run " + reload
}
