// Package label decides what a message is, from the site's rules and the
// X-Notification headers.
//
// Labelling never fails. A header that cannot be understood is ignored, and the
// result carries a warning for the log.
package label

import (
	"net/netip"
	"slices"
	"strings"

	"postweir/internal/email"
)

// Rule labels the mail that meets all its conditions.
type Rule struct {
	// Name tells an operator which rule this is, such as "rule at line 12".
	Name string

	Sender, Login, Client, Recipient Pattern
	From, Subject                    Pattern
	Headers                          []HeaderPattern
	// preset is the one condition of a preset's rule, and nil in the site's own.
	preset func(Header) bool

	// Priority is nil if the rule leaves it to the headers.
	Priority *email.Priority
	Type     email.Type
	Campaign email.Campaign
	Ignore   bool
}

// HeaderPattern is met by any header of that name whose decoded value matches.
type HeaderPattern struct {
	Name  string
	Value Pattern
}

func (p HeaderPattern) matches(h Header) bool {
	for i, field := range h {
		if strings.EqualFold(field.Name, p.Name) && p.Value.Match(h[i:].Text(field.Name)) {
			return true
		}
	}
	return false
}

// Rules are tried in order, and the first match wins.
type Rules []Rule

// Origin is what the envelope tells about who sends a message.
type Origin struct {
	Sender string
	Login  string
	Client netip.Addr
	// NotUrgent is set for a client that urgent_from leaves out. Only the site's own rules can make its mail urgent.
	NotUrgent bool
	// Forwarded marks a stranger's message that a local user or alias sends on. Its
	// headers label nothing, and it is exempt: a digest could not be sent in its author's name.
	Forwarded bool
}

// ByEnvelope labels a recipient where there are no headers to see, as in the
// policy protocol. Rules that need headers are passed over.
func (rules Rules) ByEnvelope(origin Origin, recipient email.Address) email.Labels {
	labels := email.Labels{Exempt: origin.Sender == ""}
	for i := range rules {
		if rule := &rules[i]; !rule.needsHeaders() && rule.matchesOrigin(origin) && rule.Recipient.Match(string(recipient)) {
			return rule.apply(labels)
		}
	}
	return labels
}

// EnvelopeCanBeUrgent reports whether ByEnvelope can ever answer Urgent.
func (rules Rules) EnvelopeCanBeUrgent() bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool {
		return !rule.needsHeaders() && rule.makesUrgent()
	})
}

func (r *Rule) needsHeaders() bool {
	return r.preset != nil || r.From.IsSet() || r.Subject.IsSet() || len(r.Headers) > 0
}

func (r *Rule) makesUrgent() bool { return r.Priority != nil && *r.Priority == email.Urgent }

func (r *Rule) matchesOrigin(origin Origin) bool {
	// A preset goes by headers, which the client or a stranger wrote.
	if r.preset != nil && (origin.Forwarded || origin.NotUrgent && r.makesUrgent()) {
		return false
	}
	if r.Login.IsSet() && (origin.Login == "" || !r.Login.Match(origin.Login)) {
		return false
	}
	return r.Client.MatchClient(origin.Client) && r.matchesSender(origin.Sender)
}

// matchesSender also tries the sender as it was before SRS, since Postfix shows
// a milter the sender of sendmail mail only after rewriting it.
func (r *Rule) matchesSender(sender string) bool {
	if !r.Sender.IsSet() {
		return true
	}
	address := email.AddressOf(sender)
	return r.Sender.Match(string(address)) || email.IsSRS(sender) && r.Sender.Match(string(address.BeforeSRS()))
}

func (r *Rule) matchesHeader(h Header, from email.Address) bool {
	if r.preset != nil {
		return h.Text(priorityHeader) == "" && r.preset(h)
	}
	if r.From.IsSet() && !r.From.Match(string(from)) && !r.From.Match(h.Text("From")) {
		return false
	}
	if r.Subject.IsSet() && !r.Subject.Match(h.Text("Subject")) {
		return false
	}
	for _, condition := range r.Headers {
		if !condition.matches(h) {
			return false
		}
	}
	return true
}

func (r *Rule) apply(labels email.Labels) email.Labels {
	if r.Priority != nil {
		labels.Priority, labels.Explicit = *r.Priority, true
	}
	if r.Type != "" {
		labels.Type, labels.Explicit = r.Type, true
	}
	if r.Campaign != "" {
		labels.Campaign, labels.Bulk = r.Campaign, true
	}
	if r.preset != nil && r.makesUrgent() { // Redmine and Jira put a list's headers on password resets too
		labels.Bulk = false
	}
	labels.Exempt = labels.Exempt || r.Ignore
	return labels
}
