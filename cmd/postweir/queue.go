package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/daemon/api"
	"postweir/internal/email"
	"postweir/internal/postfix/queue"
	"postweir/internal/provider"
	"postweir/policy"
)

func queueCommand() *cli.Command {
	return &cli.Command{
		Name:  "queue",
		Usage: "see and steer the mail that postweir has put on Postfix's hold queue",
		Description: "These commands also work while the daemon is down. They never touch mail that\n" +
			"someone else held. They exit 1 if a selected message was left as it is.",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "list held mail, by priority and age", ArgsUsage: "[QUEUE-ID...]",
				Flags: selectionFlags(jsonFlag()), Action: withConfig(listQueue),
			},
			queueActCommand(policy.Release, "send held mail now, outside all limits", "released"),
			queueActCommand(policy.Expire, "return held mail to its sender", "returned to the sender"),
			queueActCommand(policy.Keep, "leave mail on hold until it is released or expired by its id", "kept on hold"),
			queueDeleteCommand(),
			queuePauseCommand("pause", "stop releasing and expiring held mail", true,
				"No held mail is released until postweir queue resume. New mail that has room still passes."),
			queuePauseCommand("resume", "release held mail again", false, "Held mail is released as room comes."),
		},
	}
}

func selectionFlags(more ...cli.Flag) []cli.Flag {
	return slices.Concat([]cli.Flag{
		&cli.StringFlag{Name: "provider", Usage: "only mail for the provider, relay, lane or one domain `NAME`"},
		&cli.StringFlag{Name: "campaign", Usage: "only mail of the campaign `NAME`"},
		&cli.StringFlag{Name: "priority", Usage: "only mail of this `PRIORITY`: urgent, normal or low"},
		switchFlag("in-doubt", "only mail that someone else may have held too"),
	}, sourceFlags("only mail of the"), more)
}

func readSelection(c *cli.Context, cfg *config.Config) (s policy.Selection, err error) {
	s.Provider, s.InDoubt = provider.Name(email.DomainOf(c.String("provider"))), c.Bool("in-doubt")
	name, _, _ := strings.Cut(string(s.Provider), "/")
	if _, listed := cfg.Providers.Get(provider.Name(name)); s.Provider != "" && !listed && !strings.Contains(name, ".") {
		return s, fmt.Errorf("%.80q is neither a provider nor a domain: see postweir provider list --all", s.Provider)
	}
	s.Sources, err = namedSources(c)
	if err != nil {
		return s, err
	}
	s.Campaign = email.CampaignOf(c.String("campaign"))
	for _, id := range c.Args().Slice() {
		if id == "ALL" {
			return s, errors.New("ALL is no queue id: --all selects all the mail that postweir holds")
		}
		s.IDs = append(s.IDs, email.QueueID(strings.TrimRight(id, "!*"))) // as mailq marks them
	}
	if c.IsSet("priority") {
		s.Priority = new(email.Priority)
		*s.Priority, err = email.ParsePriority(c.String("priority"))
	}
	return s, err
}

func listQueue(c *cli.Context, cfg *config.Config) error {
	selection, err := readSelection(c, cfg)
	if err != nil {
		return err
	}
	tickets, err := api.QueueList.Call(c.Context, cfg, selection)
	if err != nil && !errors.Is(err, policy.ErrNoTickets) {
		return err
	}
	return show(c, append([]policy.Ticket{}, tickets...), printTickets)
}

func printTickets(w io.Writer, tickets []policy.Ticket) {
	printTable(w, "No such mail is held.", "QUEUE ID\tSTATE\tPRIORITY\tAGE\tTO\tWAITS FOR", tickets, func(t policy.Ticket) []any {
		to := string(t.Recipients[0])
		if more := len(t.Recipients) - 1; more > 0 {
			to += fmt.Sprintf(" and %d more", more)
		}
		return []any{t.QueueID, t.State, t.Priority, age(t.Arrived), to, t.Limit}
	})
}

func queueActCommand(command policy.Command, usage, done string) *cli.Command {
	all := switchFlag("all", "all the mail that postweir holds, except what is kept or in doubt")
	return &cli.Command{
		Name: string(command), Usage: usage, ArgsUsage: "[QUEUE-ID...]", Flags: selectionFlags(all, jsonFlag()),
		Action: func(c *cli.Context) error {
			cfg, s, err := requiredSelection(c)
			if err != nil {
				return err
			}
			result, err := api.QueueAct.Call(c.Context, cfg, api.QueueOrder{Command: command, Selection: s})
			if err != nil && (len(s.IDs) > 0 || !errors.Is(err, policy.ErrNoTickets)) {
				return err
			}
			return showQueueResult(c, result, done)
		},
	}
}

// requiredSelection is for a command that acts, and so must be told on what.
func requiredSelection(c *cli.Context) (*config.Config, policy.Selection, error) {
	cfg, err := loadConfig(c)
	if err != nil {
		return nil, policy.Selection{}, err
	}
	s, err := readSelection(c, cfg)
	if err == nil && len(s.IDs)+len(s.Sources) == 0 && s.Provider == "" && s.Campaign == "" && s.Priority == nil && !s.InDoubt && !c.Bool("all") {
		err = fmt.Errorf("say which mail to %s: give queue ids, --login, --sender, --client, --provider, --campaign, --priority, --in-doubt or --all", c.Command.Name)
	}
	return cfg, s, err
}

// showQueueResult exits 1 if a message was left.
func showQueueResult(c *cli.Context, result policy.Result, done string) error {
	err := show(c, result, func(w io.Writer, result policy.Result) {
		fmt.Fprintf(w, "Messages %s: %d\n", done, result.Done)
		for _, id := range slices.Sorted(maps.Keys(result.Left)) {
			fmt.Fprintf(w, "%s was left: %s\n", email.Printable(string(id)), result.Left[id])
		}
	})
	if err == nil && len(result.Left) > 0 {
		return cli.Exit("", 1)
	}
	return err
}

func queuePauseCommand(name, usage string, paused bool, done string) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, Before: noArguments,
		Action: func(c *cli.Context) error {
			if _, err := askOrDo(c, api.QueuePause, paused); err != nil {
				return err
			}
			fmt.Fprintln(c.App.Writer, done)
			return nil
		},
	}
}

func queueDeleteCommand() *cli.Command {
	return &cli.Command{
		Name: "delete", Usage: "destroy held mail, without a bounce (needs root)", ArgsUsage: "[QUEUE-ID...]",
		Description: "Shows the count and asks. It takes kept mail too. To reach a source's deferred\n" +
			"mail, first put that on hold with postweir source freeze or campaign pause.",
		Flags: selectionFlags(
			switchFlag("all", "all the mail that postweir holds, except what is in doubt"),
			switchFlag("yes", "do not ask"), jsonFlag()),
		Action: deleteHeld,
	}
}

func deleteHeld(c *cli.Context) error {
	if err := refuseEmptyFlags(c, "provider", "campaign"); err != nil {
		return err
	}
	cfg, s, err := requiredSelection(c)
	if err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return queue.ErrDeleteNeedsRoot
	}
	shown, err := api.QueueList.Call(c.Context, cfg, s)
	if err != nil {
		return err
	}
	if len(shown) > 0 && !c.Bool("yes") && !confirmDeletion(c, shown) {
		return errors.New("nothing was deleted: answer yes, or add --yes")
	}
	result, err := api.DeleteHeld(c.Context, cfg, s, shown)
	if err != nil {
		return err
	}
	return showQueueResult(c, result, "deleted")
}

func confirmDeletion(c *cli.Context, tickets []policy.Ticket) bool {
	recipients := 0
	for _, t := range tickets {
		recipients += len(t.Recipients)
	}
	fmt.Fprintf(c.App.ErrWriter, "Delete %s to %s for good, without a bounce? [y/N] ",
		counted(len(tickets), "message", "messages"), counted(recipients, "recipient", "recipients"))
	answer, _ := bufio.NewReader(c.App.Reader).ReadString('\n') // no answer is no
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
