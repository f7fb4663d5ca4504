package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"postweir/internal/daemon/api"
	"postweir/internal/daemon/explain"
	"postweir/internal/event"
	"postweir/internal/limit"
	"postweir/policy"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:        "explain",
		Usage:       "show the limits on an address, what became of a message or of a source's mail, or how a saved one is labelled",
		ArgsUsage:   "ADDRESS | QUEUE-ID | MESSAGE-ID | SOURCE | --message FILE... [ADDRESS]",
		Description: "A SOURCE is login:NAME, or the domain of a sender that did not log in.",
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "message-id", Usage: "show the message with this `MESSAGE-ID`"},
			&cli.StringFlag{Name: "message", TakesFile: true, Usage: "label the message in `FILE` (- is standard input); needs no daemon"},
			&cli.StringFlag{Name: "sender", Usage: "show the mail from the envelope sender or domain `ADDRESS`; with --message, use it in place of Return-Path or From"},
			&cli.StringFlag{Name: "login", Usage: "show the mail of the SASL login `NAME`; with --message, take it as sent by that login"},
			&cli.StringFlag{Name: "client", Usage: "show the mail from the client `IP`; with --message, use it in place of a trusted one"},
		},
		Action: runExplain,
	}
}

func runExplain(c *cli.Context) error {
	if c.IsSet("message") {
		return explainMessage(c)
	}
	q := explain.Question{MessageID: c.String("message-id"), Login: c.String("login"), Sender: c.String("sender"), Client: c.String("client")}
	flags := slices.DeleteFunc([]string{q.MessageID, q.Login, q.Sender, q.Client}, func(value string) bool { return value == "" })
	if c.NArg() == 1 {
		q = explain.Question{Subject: c.Args().First()}
	} else if c.NArg() > 1 || len(flags) != 1 {
		return errors.New("name one address, queue id, Message-ID or source, or a file after --message")
	}
	return askAndShow(c, api.Explain, q, printExplanation)
}

func printExplanation(w io.Writer, e explain.Answer) {
	r := newReport(w)
	defer r.flush()
	if e.Address != "" {
		printLimitsOf(r, e)
	}
	const mostRows = 20
	for _, t := range e.Tickets[:min(len(e.Tickets), mostRows)] {
		r.row("In Postfix", "%s is %s since %s, and last waited for: %s", t.QueueID, t.State, localTime(t.Arrived), t.Limit)
	}
	for _, item := range e.Spooled[:min(len(e.Spooled), 3)] {
		if item.Parked {
			r.row("Spooled", "%s for %s is parked: %s", item.QueueID, item.Recipient, item.Why)
		} else {
			r.row("Spooled", "%s for %s goes in a digest at %s", item.QueueID, item.Recipient, localTime(item.Due))
		}
	}
	if len(e.Spooled) > 3 {
		r.row("Spooled", "and %d more: postweir digest list %s", len(e.Spooled)-3, cmp.Or(string(e.Address), string(e.QueueID)))
	}
	if len(e.Events) == 0 {
		r.row("History", "none is kept of this; for older mail, see the logs of postweir and Postfix")
		return
	}
	if e.QueueID != "" || e.MessageID != "" {
		printOrigin(r, e.Events)
	}
	r.gap()
	if len(e.Events) > mostRows {
		r.cells(fmt.Sprintf("The last %d events (--json has the last %d):", mostRows, len(e.Events)))
	}
	r.cells("TIME", "QUEUE ID", "SOURCE", "RECIPIENT", "PRIORITY", "TYPE", "RULE", "WHAT HAPPENED")
	for _, m := range e.Events[max(0, len(e.Events)-mostRows):] {
		priority := m.Priority.String()
		if !slices.Contains(event.Actions[:], m.Action) {
			priority = "-" // Postfix's log does not know it
		}
		what := slices.DeleteFunc([]string{m.Verb(), m.Limit, m.Relay, m.Why}, func(s string) bool { return s == "" })
		r.cells(localTime(m.Time), cmp.Or(m.QueueID, "-"), cmp.Or(m.Source, "-"), cmp.Or(m.Recipient, "-"),
			priority, cmp.Or(m.Type, "-"), cmp.Or(m.Rule, "-"), strings.Join(what, ": "))
	}
}

func printOrigin(r report, events []event.Mail) {
	i := slices.IndexFunc(events, func(m event.Mail) bool { return m.Source != "" })
	if i < 0 {
		return
	}
	m, client := events[i], "sendmail"
	if m.Client.IsValid() {
		client = m.Client.String()
	}
	if m.Login != "" {
		client += ", logged in as " + m.Login
	}
	r.row("From", "<%s> by %s", m.Sender, client)
	if m.MessageID != "" {
		r.row("Message-ID", "%s", m.MessageID)
	}
}

func printLimitsOf(r report, e explain.Answer) {
	r.row("Address", "%s", e.Address)
	for _, rule := range e.Rules {
		r.row("Rule", "%s", rule)
	}
	const mostCaps = 25
	for i, c := range e.Caps {
		if i == mostCaps && c.Type != "" {
			r.row("Cap", "further types are left out (--json has them all)")
		}
		if i >= mostCaps && c.Type != "" {
			continue
		}
		r.row("Cap", "%s mail of %s: %s", c.Priority, cmp.Or(string(c.Type), "any other type"), leftText(c.Limit, c.Left, c.WaitSeconds))
	}
	for _, line := range e.Preferences.Lines() {
		r.row("Preference", "%s", line)
	}
	for _, a := range e.Allowances {
		r.row("Allowance", "%s: %s", a.Scope, leftText(a.Limit, a.Left, a.WaitSeconds))
	}
	if e.Sending.Local {
		r.row("Provider", "none: local mail spends no send budget")
	}
	for _, p := range []*policy.ProviderStatus{e.Sending.Provider, e.Sending.Relayhost} {
		if p != nil {
			r.row("Provider", "%s: %s, at the rate %s", p.Name, p.State, p.CurrentRate)
		}
	}
	for _, l := range e.Sending.Limits {
		r.row("Limit", "%s: %s", l.Name, leftText(l.Limit, l.Left, l.WaitSeconds))
	}
	switch s := e.Redis; {
	case s == nil:
	case !s.Connected:
		r.row("Redis", "cannot be reached, so the figures above are of this host's 1/%d share, and a wait lasts only until the next check", s.Shares)
	case !s.DataLost.IsZero():
		r.row("Redis", "lost its data at %s: for one window of each limit, mail must also fit this host's 1/%d share", localTime(s.DataLost), s.Shares)
	}
}

func leftText(l limit.Limit, left int, waitSeconds float64) string {
	left = max(left, 0) // a debt shows in the wait
	if waitSeconds > 0 {
		return fmt.Sprintf("%s, %d left, room again in %s", l, left, time.Duration(waitSeconds+1)*time.Second)
	}
	return fmt.Sprintf("%s, %d left", l, left)
}
