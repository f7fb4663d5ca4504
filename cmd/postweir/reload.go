package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"postweir/internal/control"
	"postweir/internal/daemon/api"
)

func reloadCommand() *cli.Command {
	return &cli.Command{
		Name:  "reload",
		Usage: "make the daemon read its configuration again, as SIGHUP does",
		Description: "The environment file and Postfix's configuration are read again too. No counts are lost.\n" +
			"A bad configuration is refused, and the old one stays in force.",
		Before: noArguments,
		Action: func(c *cli.Context) error {
			warnings, err := ask(c, api.Reload, control.None{})
			if err != nil {
				return fmt.Errorf("not reloaded: %w", err)
			}
			printNotes(c, warnings...)
			fmt.Fprintln(c.App.Writer, "reloaded")
			return nil
		},
	}
}
