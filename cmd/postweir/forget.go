package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"postweir/internal/daemon/api"
	"postweir/internal/email"
)

func forgetCommand() *cli.Command {
	return &cli.Command{
		Name:      "forget",
		Usage:     "erase all that is stored about one person",
		ArgsUsage: "ADDRESS",
		Description: "Deletes their spooled mail, preferences (opt-outs too), counters, complaints and history, and\n" +
			"overwrites the freed space. Postfix's queue, logs and backups are not touched. Needs the daemon.",
		Before: oneArgument("name one address to forget"),
		Action: forget,
	}
}

func forget(c *cli.Context) error {
	address, err := email.ParseAddress(c.Args().First())
	if err != nil {
		return err
	}
	items, err := ask(c, api.Forget, address)
	if err == nil {
		fmt.Fprintf(c.App.Writer, "forgot %s; spooled messages deleted: %d\n", email.Printable(string(address)), items)
	}
	return err
}
