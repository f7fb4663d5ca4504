package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"postweir/internal/daemon/wiring"
	"postweir/internal/setup"
)

func setupCommand() *cli.Command {
	return &cli.Command{
		Name:        "setup",
		Usage:       "show, make or undo the changes that connect Postfix to postweir",
		Description: "With no option it only prints the changes. --apply and --undo need root, and can be run again.",
		Flags: []cli.Flag{
			switchFlag("apply", "back up main.cf and master.cf, make the changes, reload Postfix and probe"),
			switchFlag("undo", "remove postweir's lines, send the spool and release its held mail"),
			switchFlag("probe", "only prove that Postfix calls the hooks, with mail that reaches no one"),
			switchFlag("overrides", "print the changes as override lines, for a container that regenerates its files"),
			switchFlag("observe", `with --apply, set mode = "observe", which only logs and counts`),
			&cli.StringFlag{Name: "on-failure", Usage: "what Postfix does while postweir is down: the `ACTION` accept or tempfail", DefaultText: "as before, else accept"},
			&cli.StringFlag{Name: "postfix-config", TakesFile: true, Usage: "Postfix's configuration `FOLDER`", DefaultText: "postfix.config_dir"},
		},
		Before: noArguments,
		Action: runSetup,
	}
}

func runSetup(c *cli.Context) error {
	chosen := 0
	for _, name := range []string{"apply", "undo", "probe", "overrides"} {
		if c.Bool(name) {
			chosen++
		}
	}
	onFailure := setup.Failure(strings.ToLower(c.String("on-failure")))
	if chosen > 1 {
		return errors.New("give only one of --apply, --undo, --probe and --overrides")
	} else if chosen == 1 && c.Bool("observe") && !c.Bool("apply") {
		return errors.New(`--observe goes only with --apply: else set mode = "observe" in postweir's configuration`)
	} else if onFailure != "" && onFailure != setup.Accept && onFailure != setup.Tempfail {
		return fmt.Errorf("--on-failure is accept or tempfail, not %q", onFailure)
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	cfg.Postfix.ConfigDir, err = filepath.Abs(cmp.Or(c.String("postfix-config"), cfg.Postfix.ConfigDir))
	if err != nil {
		return err
	}
	if _, err := cfg.ReadSite(); err != nil {
		return err
	}
	options := setup.Options{Milter: string(cfg.Milter.Listen), Policy: string(cfg.Policy.Listen), OnFailure: onFailure}
	if c.Bool("undo") {
		return wiring.Undo(c.Context, c.App.Writer, cfg, options)
	}
	if cfg.Site() == nil {
		return fmt.Errorf("there is no main.cf in %s: name Postfix's folder with --postfix-config", cfg.Postfix.ConfigDir)
	}
	options.NoRelayOrder = !setup.Instance(cfg.Postfix.ConfigDir).HasRelayOrder(c.Context)
	plan, err := setup.Wire(cfg.Site(), options)
	switch {
	case err != nil:
		return err
	case c.Bool("probe"):
		return wiring.Probe(c.Context, c.App.Writer, cfg, plan)
	case c.Bool("overrides"):
		wiring.PrintOverrides(c.App.Writer, plan)
		return nil
	}
	wiring.PrintPlan(c.App.Writer, cfg, plan)
	if c.Bool("apply") {
		return wiring.Apply(c.Context, c.App.Writer, cfg, plan, c.Bool("observe"))
	}
	if len(plan.Changes) > 0 {
		fmt.Fprint(c.App.Writer, "\nNothing was changed. To make these changes, run this again with --apply.\n"+
			"Add --observe for the first days: postweir then only logs and counts what it would do.\n")
	}
	return nil
}
