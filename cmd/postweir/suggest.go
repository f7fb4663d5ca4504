package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"postweir/internal/daemon/api"
	"postweir/internal/suggest"
)

func suggestCommand() *cli.Command {
	return &cli.Command{
		Name:  "suggest",
		Usage: "print rules, caps, a ceiling, quotas and provider rates that fit the history",
		Description: "Let postweir run for a few days first, in observe mode if you like.\n" +
			"It changes nothing, and never suggests a cap for mail that looks like account mail.",
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "since", Usage: "read only from `TIME`: a date, or an age like 3d", DefaultText: "all that is kept"},
		},
		Before: noArguments,
		Action: func(c *cli.Context) error {
			since, _, err := parseMoment(c.String("since"), time.Now())
			if err != nil {
				return fmt.Errorf("--since: %w", err)
			}
			return askAndShow(c, api.Suggest, since, suggest.WriteTOML)
		},
	}
}
