package main

import (
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"postweir/internal/control"
	"postweir/internal/daemon/api"
	"postweir/policy"
)

func campaignCommand() *cli.Command {
	return &cli.Command{
		Name:        "campaign",
		Usage:       "follow a mailing, and pause or cancel it",
		Description: "The counts are recipients, on this host. Each command also governs mail that arrives later.",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "show how far each campaign has come", Flags: []cli.Flag{jsonFlag()}, Before: noArguments,
				Action: func(c *cli.Context) error {
					return askAndShow(c, api.CampaignList, control.None{}, printCampaigns)
				},
			},
			steerCampaignCommand(policy.PauseCampaign, "keep its mail on hold"),
			steerCampaignCommand(policy.ResumeCampaign, "end a pause or a cancellation"),
			steerCampaignCommand(policy.CancelCampaign, "return its waiting mail to the sender, and refuse later mail with 550"),
		},
	}
}

func steerCampaignCommand(command policy.CampaignCommand, usage string) *cli.Command {
	return &cli.Command{
		Name: string(command), Usage: usage, ArgsUsage: "NAME", Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 {
				return fmt.Errorf("name one campaign to %s: see postweir campaign list", command)
			}
			status, err := ask(c, api.CampaignSteer, api.CampaignOrder{Command: command, Name: c.Args().First()})
			if err != nil {
				return err
			}
			if status.State != policy.CampaignActive {
				noteObserveMode(c)
			}
			if status.LastSeen.IsZero() && status.Waiting == 0 {
				printNotes(c, "this host has seen no mail of that campaign: is it spelt as in postweir campaign list?")
			}
			return show(c, status, func(w io.Writer, s policy.CampaignStatus) { printCampaigns(w, []policy.CampaignStatus{s}) })
		},
	}
}

func printCampaigns(w io.Writer, campaigns []policy.CampaignStatus) {
	const heading = "CAMPAIGN\tSTATE\tSENT\tWAITING\tBOUNCED\tCOMPLAINTS\tDONE"
	printTable(w, "No campaign has had mail in the last 30 days.", heading, campaigns, func(c policy.CampaignStatus) []any {
		done := "-"
		switch {
		case c.Why != "":
			done = "paused, since " + c.Why
		case !c.Done.IsZero():
			done = "about " + localTime(c.Done)
		case c.Waiting == 0 && c.State == policy.CampaignActive:
			done = "nothing waits"
		}
		return []any{c.Name, c.State, c.Sent, c.Waiting, c.Bounced, c.Complaints, done}
	})
}
