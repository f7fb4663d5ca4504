package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"postweir/internal/complaint"
	"postweir/internal/control"
	"postweir/internal/daemon/api"
	"postweir/internal/email"
)

// These are from sysexits.h, by which local(8) decides to bounce or to retry.
const (
	exitBadData  = 65
	exitTryAgain = 75
)

// complaintSummary asks the daemon. A zero time leaves that end open.
func complaintSummary(c *cli.Context, since, until time.Time) (complaint.Summary, error) {
	summary, err := ask(c, api.ComplaintSummary, api.Period{Since: since, Until: until})
	if errors.Is(err, control.ErrSilent) {
		printNotes(c, "complaints are left out, since postweir serve is running but does not answer")
	}
	return summary, err
}

func complaintCommand() *cli.Command {
	return &cli.Command{
		Name:  "complaint",
		Usage: "count a feedback report from standard input, or a complaint from another feed",
		Description: "For a Postfix alias: fbl: \"|/usr/bin/postweir complaint --socket /run/postweir/complaint.sock\"\n" +
			"Exits 0 when the report was dealt with, even if it is no complaint; 75 when it should be\n" +
			"given again later; and 65 for no input or a bad address.",
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "socket", Usage: "send the report to `PATH`, the daemon's preferences.complaint_socket, and read no configuration"},
			&cli.StringFlag{Name: "address", Usage: "count a complaint by `ADDRESS`, and read no report"},
			&cli.StringFlag{Name: "id", Usage: "with --address: the feed's `ID` for the report, so that a repeat counts once"},
			&cli.StringFlag{Name: "message-id", Usage: "with --address: the `MESSAGE-ID` of the mail complained about"},
			&cli.StringFlag{Name: "domain", Usage: "with --address: its From `DOMAIN`"},
			&cli.StringFlag{Name: "type", Usage: "with --address: its notification `TYPE`"},
		},
		// A slip in the alias must not bounce the providers' reports.
		OnUsageError: func(_ *cli.Context, err error, _ bool) error { return cli.Exit(err, exitTryAgain) },
		Action: func(c *cli.Context) error {
			outcome, err := submitComplaint(c)
			if _, decided := errors.AsType[cli.ExitCoder](err); decided {
				return err
			} else if errors.Is(err, complaint.ErrEmpty) {
				return cli.Exit(err, exitBadData)
			} else if err != nil {
				return cli.Exit(err, exitTryAgain)
			}
			return show(c, outcome, printComplaint)
		},
	}
}

func submitComplaint(c *cli.Context) (none complaint.Outcome, err error) {
	if c.Args().Present() {
		return none, errors.New("complaint takes no argument: give the report on standard input, or use --address")
	}
	claim := complaint.Claim{Address: c.String("address"), ID: c.String("id"), MessageID: c.String("message-id"), Domain: c.String("domain"), Type: c.String("type")}
	if c.IsSet("address") || claim != (complaint.Claim{}) {
		report, err := claim.Report()
		if err != nil {
			return none, cli.Exit(fmt.Errorf("--address: %w", err), exitBadData)
		}
		return ask(c, api.Complaint, report)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return none, complaint.ErrEmpty
	}
	if c.IsSet("socket") {
		return complaint.Send(c.String("socket"), c.App.Reader)
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return none, err
	}
	_, unreadable := os.ReadDir(cfg.StateDir)
	if path := cfg.Preferences.ComplaintSocket; path != "" && unreadable != nil {
		return complaint.Send(path, c.App.Reader)
	}
	report, err := complaint.Parse(c.App.Reader)
	if err != nil {
		return none, err
	}
	outcome, err := api.Complaint.Call(c.Context, cfg.StateDir, report)
	if err != nil && unreadable != nil && os.Geteuid() != 0 {
		err = fmt.Errorf("%w. For a Postfix alias, set preferences.complaint_socket", err)
	}
	return outcome, err
}

func printComplaint(w io.Writer, o complaint.Outcome) {
	switch {
	case o.Duplicate:
		fmt.Fprintln(w, "not counted again: this report has been counted")
	case o.Kind == complaint.NoReport:
		fmt.Fprintln(w, "not counted: this message is not a feedback report")
	case !o.Counted:
		fmt.Fprintf(w, "not counted: a report of the type %s is not a complaint\n", o.Kind)
	case o.Provider == "":
		fmt.Fprintln(w, "counted")
	default:
		text := fmt.Sprintf("counted: a complaint by %s at %s about the type %s", cmp.Or(o.Recipient, "an unnamed reader"), o.Provider, o.Type)
		if o.MovedTo != "" {
			text += "; moved to a " + o.MovedTo + " digest"
		} else if !o.Ours {
			text += "; it matches no mail on record here"
		}
		fmt.Fprintln(w, email.Printable(text))
	}
}
