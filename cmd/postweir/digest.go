package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"postweir/digest"
	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/daemon/api"
	"postweir/internal/email"
	"postweir/internal/topic"
)

func digestCommand() *cli.Command {
	return &cli.Command{
		Name: "digest", Usage: "see and send the mail that waits for a digest",
		Subcommands: []*cli.Command{{
			Name: "list", ArgsUsage: "[ADDRESS|QUEUE-ID]", Action: listDigests, Flags: append(spoolFilterFlags(), jsonFlag()),
			Usage: "list the digests to come, or the items of one person, message, type or topic",
		}, {
			Name: "show", ArgsUsage: "ADDRESS|QUEUE-ID", Action: showDigest,
			Usage: "print a person's next digest, or one spooled message, without sending it",
			Flags: []cli.Flag{
				switchFlag("html", "print the HTML version"),
				switchFlag("raw", "print the whole message, as an .eml file"),
				&cli.StringFlag{Name: "domain", Usage: "show the digest from this sending `DOMAIN`"},
				&cli.StringFlag{Name: "type", Usage: "show the digest that holds mail of this `TYPE`"},
			},
		}, {
			Name: "flush", ArgsUsage: "[ADDRESS]", Action: flushDigests, Flags: []cli.Flag{jsonFlag()},
			Usage: "send digests now, as far as the global limit and the providers' rates allow",
		}, {
			Name: "resend", ArgsUsage: "[ADDRESS|QUEUE-ID]",
			Usage:  "put parked mail back in line; what a rule held must be named by its queue id",
			Action: changeParked(api.DigestResend, "put back in line"),
		}, {
			Name: "discard", ArgsUsage: "[ADDRESS|QUEUE-ID]", Action: discardSpooled,
			Usage: "delete parked mail; count the waiting mail of a person, a type or a topic, and with --yes delete that too",
			Flags: append(spoolFilterFlags(), switchFlag("yes", "delete all that is selected")),
		}},
	}
}

// spoolSelection reads the one argument, if there is one. Only a queue id has no @.
func spoolSelection(c *cli.Context) (s digest.Selection, err error) {
	argument := c.Args().First()
	switch {
	case c.NArg() == 0:
		return s, nil
	case c.NArg() > 1:
		return s, fmt.Errorf("%s takes one argument, but got %d", c.Command.Name, c.NArg())
	case argument != "" && !strings.Contains(argument, "@"):
		return digest.Selection{QueueID: email.QueueID(argument)}, nil
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return s, err
	}
	address, err := email.ParseAddress(argument)
	return digest.Selection{Address: cfg.Person(address)}, err
}

func listDigests(c *cli.Context) error {
	s, err := filteredSelection(c)
	if err != nil {
		return err
	}
	if s != (digest.Selection{}) {
		return askAndShow(c, api.DigestItems, s, printSpooledItems)
	}
	return askAndShow(c, api.DigestList, control.None{}, printPendingDigests)
}

func printPendingDigests(w io.Writer, list []digest.Pending) {
	printTable(w, "Nothing is spooled.", "RECIPIENT\tFROM\tITEMS\tPARKED\tSIZE\tOLDEST\tDUE\tNOTE", list, func(p digest.Pending) []any {
		return []any{p.Recipient, p.SendingDomain, p.Items, p.Parked, config.Size(p.Bytes), spoolTime(p.Oldest), spoolTime(p.Due), p.Why}
	})
}

func printSpooledItems(w io.Writer, list []digest.Item) {
	printTable(w, "Nothing is spooled.", "QUEUE-ID\tRECIPIENT\tTYPE\tTOPIC\tSIZE\tSPOOLED\tDUE\tFROM\tSUBJECT\tNOTE", list, func(it digest.Item) []any {
		return []any{
			it.QueueID, it.Recipient, it.Type, it.Topic, config.Size(it.Bytes), spoolTime(it.Spooled), spoolTime(it.Due),
			cmp.Or(it.From, string(it.SendingDomain)), it.Subject, it.Why,
		}
	})
}

func spoolTime(t time.Time) string {
	if t.IsZero() {
		return "parked"
	}
	return localTime(t)
}

func showDigest(c *cli.Context) error {
	s, err := filteredSelection(c)
	if err != nil {
		return err
	}
	if !c.Args().Present() || c.Bool("html") && c.Bool("raw") {
		return errors.New("show takes an address or a queue id, and at most one of --html and --raw")
	}
	previews, err := ask(c, api.DigestShow, s)
	if err != nil {
		return err
	}
	var domains []email.Domain
	previews = slices.DeleteFunc(previews, func(p digest.Preview) bool {
		domains = append(domains, p.SendingDomain)
		return c.IsSet("domain") && p.SendingDomain != email.DomainOf(c.String("domain"))
	})
	if len(previews) == 0 || len(previews) > 1 && (c.Bool("html") || c.Bool("raw")) {
		return fmt.Errorf("choose one of the sending domains %q with --domain, or a separate digest with --type", slices.Compact(domains))
	}
	for _, p := range previews {
		switch {
		case c.Bool("html"):
			err = printMail(c.App.Writer, []byte(p.HTML))
		case c.Bool("raw"):
			err = printMail(c.App.Writer, p.Message)
		default:
			err = printMail(c.App.Writer, fmt.Appendf(nil, "Subject: %s\n\n%s\n", p.Subject, p.Text))
		}
		if p.More > 0 {
			fmt.Fprintf(c.App.ErrWriter, "%d more would follow in another message.\n", p.More)
		}
	}
	return err
}

// printMail writes exact bytes to a file or a pipe, and only text to a terminal.
func printMail(w io.Writer, content []byte) (err error) {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		_, err = w.Write(content)
		return err
	}
	for line := range bytes.Lines(content) {
		_, err = fmt.Fprintln(w, email.Printable(string(bytes.TrimRight(line, "\r\n"))))
	}
	return err
}

func flushDigests(c *cli.Context) error {
	s, err := spoolSelection(c)
	if err != nil {
		return err
	}
	if s.QueueID != "" {
		return fmt.Errorf("%q is not a mail address like ada@example.org", s.QueueID)
	}
	f, err := ask(c, api.DigestFlush, s.Address)
	if err != nil {
		return err
	}
	if err := show(c, f, printFlushed); err != nil || f.Failed+f.Refused == 0 {
		return err
	}
	return errors.New(email.Printable(f.Why))
}

func printFlushed(w io.Writer, f digest.Flushed) {
	fmt.Fprintf(w, "Messages sent: %d, with %s in them.\n", f.Messages, counted(f.Items, "item", "items"))
	if f.Waiting > 0 {
		fmt.Fprintf(w, "Waiting for room in the global limit or a provider's rate, or for a pause to end: %d.\n", f.Waiting)
	}
	if f.Failed > 0 {
		fmt.Fprintf(w, "To be tried again: %d.\n", f.Failed)
	}
	if f.Parked > 0 {
		fmt.Fprintf(w, "Parked: %d. See `postweir digest list`, then `resend` or `discard`.\n", f.Parked)
	}
}

func changeParked(route control.Route[digest.Selection, int], done string) cli.ActionFunc {
	return func(c *cli.Context) error {
		s, err := spoolSelection(c)
		if err != nil {
			return err
		}
		n, err := ask(c, route, s)
		if err == nil {
			fmt.Fprintf(c.App.Writer, "Parked items %s: %d.\n", done, n)
		}
		return err
	}
}

func spoolFilterFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "type", Usage: "only mail of this `TYPE`"},
		&cli.StringFlag{Name: "topic", Usage: "only mail of this `TOPIC`, as digest list or X-Notification-Topic names it"},
	}
}

// filteredSelection is spoolSelection with --type and --topic.
func filteredSelection(c *cli.Context) (digest.Selection, error) {
	s, err := spoolSelection(c)
	if err != nil {
		return s, err
	}
	if err := refuseEmptyFlags(c, "type", "topic"); err != nil {
		return s, err
	}
	s.Type = email.TypeOf(c.String("type"))
	if c.IsSet("topic") {
		s.Topic = topic.Parse(c.String("topic"))
	}
	return s, nil
}

func discardSpooled(c *cli.Context) error {
	s, err := filteredSelection(c)
	if err != nil {
		return err
	}
	if s == (digest.Selection{}) {
		return errors.New("name an address or a queue id, or give --type or --topic")
	}
	if c.Bool("yes") {
		n, err := ask(c, api.DigestDiscardAll, s)
		if err == nil {
			fmt.Fprintf(c.App.Writer, "Items discarded: %d.\n", n)
		}
		return err
	}
	onlyCounts := s.Type != "" || s.Topic != ""
	if !onlyCounts {
		if err := changeParked(api.DigestDiscard, "discarded")(c); err != nil {
			return err
		}
	}
	n, err := ask(c, api.DigestCount, s)
	switch {
	case err != nil:
	case n > 0:
		fmt.Fprintf(c.App.Writer, "Items still spooled: %d. Add --yes to discard them; their recipients are not told.\n", n)
	case onlyCounts:
		fmt.Fprintln(c.App.Writer, "No such mail is spooled.")
	}
	return err
}
