// Package explain tells which limits apply to a person, what became of a
// message, and how a saved message would be labelled. It changes nothing.
package explain

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"postweir/digest"
	"postweir/internal/cluster"
	"postweir/internal/daemon/parts"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/history"
	"postweir/internal/label"
	"postweir/internal/limit"
	"postweir/internal/prefs"
	"postweir/policy"
)

// Answer is the output of `postweir explain --json`.
type Answer struct {
	// These are set for an address.
	Address     email.Address       `json:"address,omitempty"`
	Rules       []string            `json:"rules,omitempty"`
	Caps        []CapLeft           `json:"caps,omitempty"`
	Allowances  []AllowanceLeft     `json:"allowances,omitempty"`
	Preferences *prefs.Person       `json:"preferences,omitempty"`
	Sending     *policy.Explanation `json:"sending,omitempty"`
	// Redis is set if limits are shared.
	Redis *cluster.Status `json:"redis,omitempty"`

	QueueID   email.QueueID `json:"queue_id,omitempty"`
	MessageID string        `json:"message_id,omitempty"`

	Tickets []policy.Ticket `json:"tickets"`
	Spooled []digest.Item   `json:"spooled"`
	// Events are oldest first. Older ones are left out past a limit: mostEvents for an address.
	Events []event.Mail `json:"events"`
}

// CapLeft is how much of one cap is left for a person.
type CapLeft struct {
	Priority email.Priority `json:"priority"`
	// Type is empty for a type that this person has not had lately.
	Type        email.Type  `json:"type,omitempty"`
	Limit       limit.Limit `json:"limit"`
	Left        int         `json:"left"`
	WaitSeconds float64     `json:"wait_seconds"`
}

// AllowanceLeft is about a limit that the reader chose.
type AllowanceLeft struct {
	prefs.Scope
	Limit       limit.Limit `json:"limit"`
	Left        int         `json:"left"`
	WaitSeconds float64     `json:"wait_seconds"`
}

// Explainer asks the parts what they know.
type Explainer struct{ *parts.Parts }

// Question has one of its fields set.
type Question struct {
	// Subject is an address, a queue id, a Message-ID or a source, whichever it looks like.
	Subject string

	MessageID, Login, Sender, Client string
}

// These keep an answer quick. One message is always shown whole, up to ten times mostEvents.
const (
	mostEvents       = 500
	mostSourceEvents = 150
)

// Explain answers a question.
func (x Explainer) Explain(_ context.Context, q Question) (Answer, error) {
	subject := strings.TrimSpace(q.Subject)
	_, isLogin := email.Source(subject).Login()
	if _, err := netip.ParseAddr(subject); err == nil {
		q.Client = subject
	}
	switch {
	case q.MessageID != "":
		return x.messageID(q.MessageID)
	case q.Login != "":
		return x.source(history.Login, q.Login)
	case q.Sender == string(email.NullSource):
		return x.source(history.Source, q.Sender)
	case q.Sender != "":
		return x.source(history.Sender, strings.TrimPrefix(strings.Trim(q.Sender, "<>"), "@"))
	case q.Client != "":
		client, err := netip.ParseAddr(strings.Trim(q.Client, "[]"))
		if err != nil {
			return Answer{}, fmt.Errorf("--client: %w", err)
		}
		return x.source(history.Client, client.Unmap().String())
	case isLogin, !strings.Contains(subject, "@") && strings.ContainsAny(subject, ".<"):
		answer, err := x.source(history.Source, subject)
		return x.orLogin(subject, answer, err)
	case !strings.Contains(subject, "@"):
		answer, err := x.queueID(email.QueueID(strings.Trim(subject, ":*!"))) // as the log and mailq print it
		return x.orLogin(subject, answer, err)
	}
	// A Message-ID looks like an address.
	if answer, err := x.messageID(subject); err != nil || len(answer.Events) > 0 {
		return answer, err
	}
	return x.address(subject)
}

// orLogin replaces an empty answer, if the word is a login that has sent mail.
func (x Explainer) orLogin(word string, answer Answer, err error) (Answer, error) {
	if err == nil && len(answer.Events)+len(answer.Tickets)+len(answer.Spooled) == 0 {
		if sent, err := x.source(history.Login, word); err != nil || len(sent.Events) > 0 {
			return sent, err
		}
	}
	return answer, err
}

func (x Explainer) queueID(id email.QueueID) (Answer, error) {
	events, err := history.Follow(x.History, history.Query{Keys: []history.Key{history.KeyOf(history.QueueID, string(id))}, Most: 10 * mostEvents})
	e := Answer{QueueID: id, Events: events}
	x.addWaiting(&e, id)
	return e, err
}

func (x Explainer) messageID(id string) (Answer, error) {
	key := history.KeyOf(history.MessageID, id)
	e, err := x.follow(key, 10*mostEvents)
	e.MessageID = "<" + key.Value + ">"
	return e, err
}

func (x Explainer) source(field history.Field, name string) (Answer, error) {
	return x.follow(history.KeyOf(field, name), mostSourceEvents)
}

func (x Explainer) follow(key history.Key, most int) (Answer, error) {
	events, err := history.Follow(x.History, history.Query{Keys: []history.Key{key}, Most: most})
	e, seen := Answer{Events: events}, map[email.QueueID]bool{"": true}
	for _, m := range events {
		waited := m.Action == event.Held || m.Action == event.Reheld || m.Action == event.Diverted
		if waited && !seen[m.QueueID] {
			seen[m.QueueID] = true
			x.addWaiting(&e, m.QueueID)
		}
	}
	return e, err
}

// addWaiting adds what is still held or spooled of a message.
func (x Explainer) addWaiting(e *Answer, id email.QueueID) {
	e.Spooled = append(x.Mailer.Find(id), e.Spooled...)
	if ticket, found := x.Engine.Ticket(id); found {
		e.Tickets = append(e.Tickets, ticket)
	}
}

func (x Explainer) address(typed string) (Answer, error) {
	mailbox, err := email.ParseAddress(typed)
	if err != nil {
		return Answer{}, err
	}
	cfg := x.Config()
	address := cfg.Person(mailbox)
	events, err := x.History.Find(history.Query{Keys: []history.Key{history.KeyOf(history.Recipient, string(address))}, Most: mostEvents})
	if err != nil {
		return Answer{}, err
	}
	person, err := x.Preferences.Describe(address)
	e := Answer{
		Address: address, Redis: x.Sharing(), Preferences: new(person), Sending: new(x.Engine.Explain(address)), Spooled: x.Mailer.Waiting(address),
		Events: events,
		Tickets: slices.DeleteFunc(x.Engine.Held(policy.Selection{}), func(t policy.Ticket) bool {
			return !slices.ContainsFunc(t.Recipients, func(to email.Address) bool { return cfg.Person(to) == address })
		}),
	}
	for _, rule := range cfg.Rules {
		if rule.Recipient.IsSet() && rule.Recipient.Match(string(mailbox)) {
			e.Rules = append(e.Rules, ruleText(rule))
		}
	}
	if person.Exempt {
		person.Record = prefs.Record{}
	}
	for _, p := range person.Preferences {
		if claim := p.Allowance(address); len(claim.Limits) > 0 {
			level := x.Counters.Look(claim)[0]
			e.Allowances = append(e.Allowances, AllowanceLeft{p.Scope, level.Limit, level.Left, level.Wait.Seconds()})
		}
	}
	for _, labels := range labelsSeen(e) {
		overruled := labels.Priority != email.Urgent && person.Effective(prefs.Scope{Type: labels.Type}).Frequency != ""
		if overruled || !cfg.CountsApart(labels) && labels.Type != "" {
			continue
		}
		if level := x.Milter.CapLeft(address, labels); level.Limit.Count > 0 {
			e.Caps = append(e.Caps, CapLeft{labels.Priority, labels.Type, level.Limit, level.Left, level.Wait.Seconds()})
		}
	}
	return e, err
}

// labelsSeen lists the kinds of mail that a person had lately, and then each priority with no type.
func labelsSeen(e Answer) (kinds []email.Labels) {
	seen := map[email.Labels]bool{}
	add := func(priority email.Priority, kind email.Type) {
		if labels := (email.Labels{Priority: priority, Type: kind}); !seen[labels] {
			seen[labels], kinds = true, append(kinds, labels)
		}
	}
	for _, m := range e.Events {
		if m.Type != "" {
			add(m.Priority, m.Type)
		}
	}
	for _, item := range e.Spooled {
		add(item.Priority, item.Type)
	}
	for _, priority := range email.Priorities {
		add(priority, "")
	}
	return kinds
}

func ruleText(rule label.Rule) string {
	text := fmt.Sprintf("%s names this recipient (%s)", rule.Name, rule.Recipient)
	if rule.Priority != nil {
		text += ", and sets the priority " + rule.Priority.String()
	}
	if rule.Ignore {
		text += ", and lifts all caps"
	}
	return text
}
