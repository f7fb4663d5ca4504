package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/complaint"
	"postweir/internal/maillog"
	"postweir/logwatch/audit/internal/check"
)

// The codes of findings about the traffic, beside those in throttlings.
const (
	codeThrottledElsewhere check.Code = "small-domains-throttle"
	codeMailFails          check.Code = "mail-fails"
	codeMailExpired        check.Code = "mail-expired"
	codeComplaints         check.Code = "complaint-rate"
)

// maxDomainFindings is how many lone domains get a finding of their own.
const maxDomainFindings = 10

// throttlings words the finding for each class, the worst first.
var throttlings = []struct {
	class maillog.Class
	code  check.Code
	verb  string
}{
	{maillog.Blocked, "provider-blocked", "refused mail from this site outright"},
	{maillog.Reputation, "provider-reputation", "deferred mail over this site's reputation"},
	{maillog.RateLimited, "provider-rate-limited", "refused mail for coming too fast"},
}

// findThrottling gives a finding to each provider that throttled. Some small
// domain always does, so those with few such replies share one note.
func (r *Report) findThrottling() {
	var minor []string
	domains := 0
	for i := range r.Providers {
		p := &r.Providers[i]
		if p.throttled() == 0 {
			continue
		}
		attempts := p.attempts()
		if !p.listed {
			attempts = r.Totals.attempts()
			if !maillog.Serious(p.throttled(), attempts) || p.Name == otherDomains || domains == maxDomainFindings {
				minor = append(minor, string(p.Name))
				continue
			}
			domains++
		}
		r.findThrottlingBy(p, attempts)
	}
	if len(minor) > 0 {
		r.find(codeThrottledElsewhere, Note,
			fmt.Sprintf("Small domains sent the odd throttling reply: %s.", firstFew(minor)),
			"Nothing, unless one of them matters to you: --format json lists each with its replies.")
	}
}

func (r *Report) findThrottlingBy(p *ProviderTraffic, attempts int) {
	for _, t := range throttlings {
		replies, severity := p.Replies[t.class], Note
		if replies == 0 {
			continue
		}
		counting := replies
		if t.class == maillog.RateLimited {
			counting -= p.Limited[maillog.MessagesPerConnection] // Postfix just reconnects
		}
		if maillog.Serious(counting, attempts) {
			severity = Warning
		}
		if t.class == maillog.Blocked && severity == Warning && p.listed {
			severity = Error
		}
		message := fmt.Sprintf("%s %s: %s in %s.", p.Name, t.verb, counted(replies, "reply", "replies"), counted(p.attempts(), "attempt", "attempts"))
		if worst := p.worstEpisode(t.class); worst.Replies > 0 {
			message += view{r}.episodeSentence(worst, p.EpisodeCount) + quoteLead + worst.Reply
		}
		r.find(t.code, severity, message, strings.Join(p.remedies[t.class], " "))
	}
}

// findFailures warns of each cause that keeps much mail from arriving. Throttling
// has findings of its own, and greylisting passes by itself.
func (r *Report) findFailures() {
	for _, c := range r.Causes {
		if c.Class.Throttles() || c.Class == maillog.Greylisted || !r.isWidespread(&c) {
			continue
		}
		fix := "Read the reply, and correct what it names."
		if c.Class == maillog.Recipient {
			fix = "Stop mailing the addresses that keep failing: providers hold them against your reputation."
		}
		r.find(codeMailFails, Warning,
			fmt.Sprintf("%s of %s failed, at %s: %s.%s%s", number(c.attempts()), counted(r.Totals.attempts(), "attempt", "attempts"),
				c.where(), c.Reason, quoteLead, c.Reply),
			cmp.Or(c.advice, fix))
	}
}

// isWidespread tells a fault from the odd dead domain or closed mailbox, which every site has.
func (r *Report) isWidespread(c *Cause) bool {
	const few, many = 3, 10
	outbound := r.outbound()
	switch {
	case c.firstTries >= many && c.firstTries*10 >= outbound.Sent:
		return true
	case c.Class == maillog.Recipient:
		return false
	case outbound.Sent == 0 && outbound.attempts() > 0 && c.attempts()*10 >= outbound.attempts():
		return true
	case c.attempts() >= few && c.attempts()*2 >= outbound.attempts():
		return true
	}
	return slices.ContainsFunc(r.Providers, func(p ProviderTraffic) bool {
		count := c.byProvider[p.Name]
		return (p.listed || p.Name == localMail) && count != nil && *count >= few && *count*2 >= p.attempts()
	})
}

// findExpiries warns from one message in a hundred. Fewer are mistyped domains.
func (r *Report) findExpiries() {
	t := r.Totals
	if t.Expired > 0 {
		severity := Note
		if t.Expired*100 >= t.Sent {
			severity = Warning
		}
		r.find(codeMailExpired, severity,
			fmt.Sprintf("%s expired: Postfix gave up after maximal_queue_lifetime, and told the sender.", counted(t.Expired, "message", "messages")),
			"Remove the cause that this report gives for each, and send again what still matters.")
	}
	if t.ForceExpired > 0 {
		r.find(codeMailExpired, Note,
			fmt.Sprintf("%s expired early, at the end of postweir's retry window or by an operator's postsuper -f.", counted(t.ForceExpired, "message", "messages")),
			"Nothing, if that is meant. If not, raise the rate that held this mail back, or lengthen its retry window.")
	}
}

// compareRates draws the conclusion: deferrals speak of the send rate, and
// complaints of how much each person gets.
func (r *Report) compareRates() {
	outbound := r.outbound()
	var deferrals []complaint.Deferrals
	for i := range r.Providers {
		p := &r.Providers[i]
		complaints := r.feed.Provider(p.Name)
		p.Rates = ratesOf(r.feed, p.Counts, complaints)
		if p.Name == localMail {
			continue
		}
		deferrals = append(deferrals, p.deferrals())
		r.findComplaints(p, complaints)
	}
	r.Rates = ratesOf(r.feed, outbound, r.feed.Total)
	if outbound.attempts() > 0 {
		r.Conclusion = r.feed.ConclusionWith(deferrals)
	}
}

func (r *Report) findComplaints(p *ProviderTraffic, complaints complaint.Count) {
	if complaints.Past() == 0 {
		return
	}
	severity := Warning
	if complaints.Past() == complaint.RequiredRate && p.listed {
		severity = Error
	}
	r.find(codeComplaints, severity,
		fmt.Sprintf("Complaints at %s are %s. Providers ask for under %.1f%% and filter mail from %.1f%%.",
			p.Name, r.feed.RateText(complaints), 100*complaint.AdvisedRate, 100*complaint.RequiredRate),
		"Send each person less: tighten the cap under [priority.low] or [priority.normal]. --what-if shows what a cap would save.")
}
