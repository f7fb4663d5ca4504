package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/daemon/api"
	"postweir/policy"
)

func sourceCommand() *cli.Command {
	return &cli.Command{
		Name:        "source",
		Usage:       "see who sends what, and freeze a login, sender or client",
		Description: "The counts are recipients, on this host, in the last 24 hours.",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "rank the logins, senders and clients", Before: noArguments, Action: listSources,
				Flags: []cli.Flag{
					jsonFlag(),
					&cli.StringFlag{Name: "by", Value: "recipients", Usage: "rank by `FIGURE`: recipients, refusals, bounces or quota"},
					&cli.IntFlag{Name: "top", Value: 20, Usage: "list `N` of each kind, or with 0 all"},
				},
			},
			{
				Name: "show", Usage: "show one source's counts and quotas", Action: showSource,
				Flags: append(sourceFlags("the"), jsonFlag()),
			},
			steerSourceCommand(policy.Freeze, "refuse its new mail with 451, and keep what it has in the queue on hold"),
			steerSourceCommand(policy.Thaw, "end a freeze, and let its held mail go; a quota that froze it is reset"),
			steerSourceCommand(policy.ResetQuotas, "give it its full quota again",
				switchFlag("pools", "also reset the counters that it shares with others")),
		},
	}
}

func sourceFlags(prefix string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "login", Usage: prefix + " SASL login `NAME`"},
		&cli.StringFlag{Name: "sender", Usage: prefix + " envelope sender `ADDRESS`"},
		&cli.StringFlag{Name: "client", Usage: prefix + " client at this IP `ADDRESS`; sendmail is 127.0.0.1"},
	}
}

func namedSources(c *cli.Context) (sources []policy.Source, err error) {
	for _, kind := range config.QuotaKinds {
		if c.IsSet(string(kind)) {
			s := policy.Source{Kind: kind, Name: c.String(string(kind))}
			sources, err = append(sources, s), errors.Join(err, s.Check())
		}
	}
	return sources, err
}

func oneSource(c *cli.Context) (policy.Source, error) {
	sources, err := namedSources(c)
	if len(sources) != 1 || c.Args().Present() {
		return policy.Source{}, errors.New("name one source, with --login, --sender or --client")
	}
	return sources[0], err
}

func listSources(c *cli.Context) error {
	return askAndShow(c, api.SourceList, policy.SourceQuery{By: policy.SourceRanking(strings.ToLower(c.String("by"))), Top: c.Int("top")}, printSources)
}

func printSources(w io.Writer, sources []policy.SourceStatus) {
	const heading = "KIND\tNAME\tRECIPIENTS\tREFUSED\tBOUNCED\tQUOTA USED\tHELD\tSTATE"
	printTable(w, "Nobody has sent mail in the last 24 hours.", heading, sources, func(s policy.SourceStatus) []any {
		quota, state := "-", "active"
		if len(s.Quotas) > 0 {
			quota = fmt.Sprintf("%d%%", s.QuotaPercent())
		}
		if s.Frozen {
			state = "frozen"
		}
		return []any{s.Kind, s.Name, s.Recipients, s.Refused, s.Bounced, quota, s.Held, state}
	})
}

func showSource(c *cli.Context) error {
	source, err := oneSource(c)
	if err != nil {
		return err
	}
	return askAndShow(c, api.SourceShow, source, printSource)
}

func steerSourceCommand(command policy.SourceCommand, usage string, more ...cli.Flag) *cli.Command {
	return &cli.Command{
		Name: string(command), Usage: usage, Flags: slices.Concat(sourceFlags("the"), more, []cli.Flag{jsonFlag()}),
		Action: func(c *cli.Context) error {
			source, err := oneSource(c)
			if err != nil {
				return err
			}
			order := api.SourceOrder{Command: command, Source: source}
			if c.Bool("pools") {
				order.Command = policy.ResetPools
			}
			status, err := ask(c, api.SourceSteer, order)
			if err != nil {
				return err
			}
			if status.Frozen {
				noteObserveMode(c)
			}
			return show(c, status, printSource)
		},
	}
}

func noteObserveMode(c *cli.Context) {
	if cfg, err := loadConfig(c); err == nil && cfg.Observe {
		printNotes(c, `the mode is "observe", so its mail passes all the same`)
	}
}

func printSource(w io.Writer, s policy.SourceStatus) {
	r := newReport(w)
	defer r.flush()
	r.cells("Source", s.Source)
	switch {
	case !s.Frozen:
		r.cells("State", "active")
	case s.FrozenFor == "":
		r.row("State", "frozen by the operator since %s", localTime(s.FrozenSince))
	default:
		r.row("State", "frozen since %s: %s", localTime(s.FrozenSince), s.FrozenFor)
	}
	if s.LastSeen.IsZero() {
		r.cells("Last 24h", "no mail seen: is it spelt as in postweir source list?")
	} else {
		r.row("Last 24h", "%s accepted, %d refused; %d sent, %d bounced (%d unknown); last seen %s ago",
			counted(s.Recipients, "recipient", "recipients"), s.Refused, s.Sent, s.Bounced, s.Unknown, age(s.LastSeen))
	}
	for _, q := range s.Quotas {
		r.row("Quota", "%d used of %s (%s)", q.Used, q.Limit, q.Name)
	}
	r.cells("Held", counted(s.Held, "message", "messages"))
	next := func(command, purpose string) { r.row("Next", "postweir %s %s   # %s", command, s.Flag(), purpose) }
	if !s.Frozen && (s.Refused > 0 || s.Unknown > 0) {
		next("source freeze", "to stop it")
	}
	if s.Held > 0 {
		next("queue list", "to see its held mail")
	}
	if s.Frozen && s.Held > 0 {
		next("queue delete", "to destroy that mail")
	}
	if s.Frozen {
		next("source thaw", "to let it send again")
	}
	for _, q := range s.Quotas {
		if q.Capacity > 0 && q.Used >= q.Capacity && q.Pool != config.PoolEach {
			next("source reset --pools", "to empty the "+q.Name)
		} else if q.Capacity > 0 && q.Used >= q.Capacity && !s.Frozen {
			next("source reset", "to give it its quota again")
		}
	}
}
