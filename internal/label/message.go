package label

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/limit"
)

// Message is a trusted client's message, ready to be labelled for each recipient.
type Message struct {
	// SendingDomain is the From header's domain, else the sender's.
	SendingDomain email.Domain
	// Warnings name the headers that could not be understood.
	Warnings []error

	fromHeaders email.Labels
	// candidates are the rules that match if their recipient condition does.
	candidates []*Rule
}

// Read does the work that all of a message's recipients share.
func (rules Rules) Read(origin Origin, h Header, now time.Time) Message {
	from := h.Address("From")
	m := Message{SendingDomain: cmp.Or(from.Domain(), email.AddressOf(origin.Sender).Domain())}
	if !origin.Forwarded {
		m.readHeaders(origin, h, now)
	}
	m.fromHeaders.Exempt = origin.Sender == "" || origin.Forwarded
	for i := range rules {
		if rule := &rules[i]; rule.matchesOrigin(origin) && rule.matchesHeader(h, from) {
			m.candidates = append(m.candidates, rule)
			if !rule.Recipient.IsSet() {
				break
			}
		}
	}
	return m
}

// For labels the message for one recipient. The rule is nil if none matched.
func (m Message) For(recipient email.Address) (labels email.Labels, rule *Rule) {
	labels = m.fromHeaders
	for _, candidate := range m.candidates {
		if candidate.Recipient.Match(string(recipient)) {
			labels, rule = candidate.apply(labels), candidate
			break
		}
	}
	if labels.Exempt {
		labels.Expires = time.Time{}
	}
	return labels, rule
}

func (m *Message) readHeaders(origin Origin, h Header, now time.Time) {
	labels := &m.fromHeaders
	labels.Type = email.Type(m.SendingDomain)
	if text := h.Text(TypeHeader); text != "" {
		labels.Type, labels.Explicit = email.TypeOf(text), true
	}
	if text := h.Text(campaignHeader); text != "" {
		labels.Campaign = email.CampaignOf(text)
	}
	if text := h.Text(priorityHeader); text != "" {
		priority, err := email.ParsePriority(text)
		if priority == email.Urgent && origin.NotUrgent {
			err = errors.New("urgent_from does not list this client")
		}
		if err != nil {
			m.Warnings = append(m.Warnings, fmt.Errorf("%s is taken as normal: %w", priorityHeader, err))
		} else {
			labels.Priority, labels.Explicit = priority, true
		}
	}
	if text := h.Text(expiresHeader); text != "" {
		expires, err := parseExpiry(text, now)
		if err != nil {
			m.Warnings = append(m.Warnings, fmt.Errorf("%s is ignored: %w", expiresHeader, err))
		}
		labels.Expires = expires
	}
	labels.Bulk = labels.Campaign != "" || isBulk(h)
}

// isBulk knows a mailing or a list by its headers (RFC 2076, 2369 and 2919).
// List-Unsubscribe alone proves nothing, since receipts carry it too. Its one-click
// form (RFC 8058), which providers demand of mailings, does unless the sender named a type.
func isBulk(h Header) bool {
	switch strings.ToLower(h.Raw("Precedence")) {
	case "bulk", "list", "junk":
		return true
	}
	return h.Raw("List-Id") != "" || h.Raw("List-Post") != "" ||
		h.Raw("List-Unsubscribe-Post") != "" && h.Raw(TypeHeader) == ""
}

func parseExpiry(text string, now time.Time) (time.Time, error) {
	if d, err := limit.ParseDuration(text); err == nil {
		return now.Add(d), nil
	}
	if date, err := email.ParseDate(text); err == nil {
		return date, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 Z0700"} {
		if date, err := time.Parse(layout, text); err == nil {
			return date, nil
		}
	}
	return time.Time{}, fmt.Errorf(`%.60q is neither a duration like "15m" nor a date with its time and a zone like +0100`, text)
}
