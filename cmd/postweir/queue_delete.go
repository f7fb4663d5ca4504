package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"postweir/internal/daemon/api"
	"postweir/internal/postfix/queue"
	"postweir/policy"
)

func queueDeleteCommand() *cli.Command {
	return &cli.Command{
		Name: "delete", Usage: "destroy held mail, without a bounce (needs root)", ArgsUsage: "[QUEUE-ID...]",
		Description: "Shows the count and asks. It takes kept mail too. To reach a source's deferred\n" +
			"mail, first put that on hold with postweir source freeze or campaign pause.",
		Flags: selectionFlags(
			&cli.BoolFlag{Name: "all", Usage: "all the mail that postweir holds, except what is in doubt", DisableDefaultText: true},
			&cli.BoolFlag{Name: "yes", Usage: "do not ask", DisableDefaultText: true}, jsonFlag()),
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
