package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/limit"
)

// Priority is a [priority.NAME] table.
type Priority struct {
	Cap limit.Set
	// PerType gives each notification type a counter of its own.
	PerType bool
	// RetryWindow is zero where expiry is left to Postfix.
	RetryWindow time.Duration
}

func readPriorities(root *table) map[email.Priority]Priority {
	priorities := map[email.Priority]Priority{
		email.Urgent: {PerType: true, RetryWindow: 6 * time.Hour},
		email.Normal: {PerType: true, RetryWindow: 72 * time.Hour},
		email.Low:    {PerType: true, RetryWindow: 24 * time.Hour, Cap: limit.MustParse("5/1h")},
	}
	root.section("priority", func(t *table) {
		for _, priority := range email.Priorities {
			p := priorities[priority]
			t.child(priority.String(), "priority.NAME", p.read)
			priorities[priority] = p
		}
	})
	return priorities
}

func (p *Priority) read(t *table) {
	t.limits("cap", &p.Cap)
	t.flag("per_type", &p.PerType)
	parsed(t, "retry_window", &p.RetryWindow, func(text string) (time.Duration, error) {
		if strings.EqualFold(text, "none") {
			return 0, nil
		}
		return parsePositiveDuration(text)
	})
}

func readRule(t *table) label.Rule {
	rule := label.Rule{Name: fmt.Sprintf("the rule at line %d", t.line())}
	parsed(t, "sender", &rule.Sender, label.ParseAddressPattern)
	parsed(t, "login", &rule.Login, label.ParsePattern)
	parsed(t, "client", &rule.Client, label.ParsePattern)
	parsed(t, "recipient", &rule.Recipient, label.ParseAddressPattern)
	parsed(t, "from", &rule.From, label.ParseAddressPattern)
	parsed(t, "subject", &rule.Subject, label.ParsePattern)
	parsedList(t, "header", &rule.Headers, parseHeaderPattern)

	parsed(t, "priority", &rule.Priority, func(text string) (*email.Priority, error) {
		priority, err := email.ParsePriority(text)
		return &priority, err
	})
	parsed(t, "type", &rule.Type, func(text string) (email.Type, error) { return email.TypeOf(text), nil })
	parsed(t, "campaign", &rule.Campaign, func(text string) (email.Campaign, error) { return email.CampaignOf(text), nil })
	t.flag("ignore", &rule.Ignore)
	if !slices.ContainsFunc([]string{"priority", "type", "campaign", "ignore"}, t.has) {
		t.failTable("this rule does nothing: give it a priority, a type, a campaign or ignore = true")
	}
	return rule
}

var headerName = regexp.MustCompile(`^[!-9;-~]+$`) // RFC 5322 section 3.6.8

func parseHeaderPattern(text string) (label.HeaderPattern, error) {
	name, value, found := strings.Cut(text, ":")
	name = strings.TrimSpace(name)
	if !found || !headerName.MatchString(name) {
		return label.HeaderPattern{}, errors.New(`write "Name: pattern", or "Name: *" for any value`)
	}
	pattern, err := label.ParsePattern(strings.TrimSpace(value))
	return label.HeaderPattern{Name: name, Value: pattern}, err
}
