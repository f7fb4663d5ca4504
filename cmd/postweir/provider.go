package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"postweir/internal/control"
	"postweir/internal/daemon/api"
	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/policy"
)

func providerCommand() *cli.Command {
	return &cli.Command{
		Name:  "provider",
		Usage: "see and overrule the pace at which each provider is sent to",
		Description: "NAME is a provider, a domain (which stands for its provider), a relay's host, or a lane:\n" +
			"PROVIDER/DOMAIN is one sending domain's mail, and PROVIDER/all/TRANSPORT one transport's.",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "show each provider's state, rate and held mail", Before: noArguments, Action: listProviders,
				Flags: []cli.Flag{
					jsonFlag(),
					switchFlag("all", "also the domains of no provider that have no trouble"),
				},
			},
			overruleCommand(policy.Pause, "stop a provider's mail, except urgent mail, until resume", policy.PauseAll,
				switchFlag("urgent", "stop urgent mail too")),
			overruleCommand(policy.Resume, "end a pause or a block, and keep any reduced rate", "", nil),
			overruleCommand(policy.Reset, "end a pause or a block, and send at the full rate", policy.RestartWarmup,
				switchFlag("warmup", "instead, begin its warm-up again")),
		},
	}
}

// overruleCommand sends the variant if its flag is set.
func overruleCommand(command policy.ProviderCommand, usage string, variant policy.ProviderCommand, flag *cli.BoolFlag) *cli.Command {
	flags := []cli.Flag{jsonFlag()}
	if flag != nil {
		flags = append(flags, flag)
	}
	return &cli.Command{
		Name: string(command), Usage: usage, ArgsUsage: "NAME", Flags: flags,
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 {
				return fmt.Errorf("name one provider, domain, relay or lane, as in: postweir provider %s google", command)
			}
			order := api.ProviderOrder{Command: command, Name: c.Args().First()}
			if flag != nil && c.Bool(flag.Name) {
				order.Command = variant
			}
			status, err := ask(c, api.ProviderOverrule, order)
			if err != nil {
				return err
			}
			return show(c, status, func(w io.Writer, p policy.ProviderStatus) {
				if !strings.Contains(order.Name, "/") {
					fmt.Fprintf(w, "%s: %s, rate %s\n", email.Printable(string(p.Name)), p.State, p.CurrentRate)
				}
				for _, l := range p.Lanes {
					fmt.Fprintf(w, "%s: %s, rate %s\n", email.Printable(l.Name), l.State, l.CurrentRate)
				}
			})
		},
	}
}

func listProviders(c *cli.Context) error {
	providers, err := ask(c, api.ProviderList, control.None{})
	if err != nil {
		return err
	}
	if !c.Bool("all") && !c.Bool("json") {
		providers = slices.DeleteFunc(providers, func(p policy.ProviderStatus) bool {
			return !p.Listed && p.State == policy.StateNormal && p.Held == 0 && len(p.Lanes) == 0
		})
	}
	return show(c, providers, printProviderTable)
}

func printProviderTable(w io.Writer, providers []policy.ProviderStatus) {
	table := newReport(w)
	table.cells("PROVIDER", "STATE", "RATE", "HELD", "SENT", "DEFERRED", "BOUNCED")
	var replies strings.Builder
	said := func(name string, class maillog.Class, reply string) {
		if reply != "" {
			fmt.Fprintf(&replies, "\n%s, %s: %s\n", email.Printable(name), class, email.Printable(reply))
		}
	}
	for _, p := range providers {
		state := stateText(p.State, p.NextProbe)
		if p.WarmupDay > 0 {
			state += fmt.Sprintf(", warm-up day %d", p.WarmupDay)
		}
		table.cells(p.Name, state, rateText(p.CurrentRate, p.Rate), p.Held, p.Sent, p.Deferred, p.Bounced)
		said(string(p.Name), p.Class, p.Reply)
		for _, l := range p.Lanes {
			table.cells("  "+l.Name, stateText(l.State, l.NextProbe), rateText(l.CurrentRate, p.Rate), l.Held, "", "", "")
			if l.Reply != p.Reply {
				said(l.Name, l.Class, l.Reply)
			}
		}
	}
	table.flush()
	fmt.Fprint(w, replies.String())
}

func stateText(state policy.ProviderState, nextProbe time.Time) string {
	if wait := time.Until(nextProbe); wait > 0 {
		return fmt.Sprintf("%s, probe in %s", state, wait.Round(time.Second))
	}
	return string(state)
}

func rateText(current, configured string) string {
	if current == configured || configured == "none" {
		return current
	}
	return current + " of " + configured
}
