package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/daemon"
	"postweir/internal/daemon/status"
	"postweir/internal/daemon/wiring"
	"postweir/internal/email"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:        "check",
		Usage:       "validate the configuration without starting anything",
		Description: "Exits 0 if serve would accept it. Otherwise prints the file, line and fix of each problem, and exits 1.",
		Before:      noArguments,
		Action:      check,
	}
}

func check(c *cli.Context) error {
	cfg, warnings, err := daemon.LoadConfig(configFile(c))
	if err != nil {
		return err
	}
	if log := cfg.Postfix.Log; filepath.IsAbs(log) {
		if _, err := os.Stat(log); err != nil {
			warnings = append(warnings, "postfix.log cannot be found, and held mail waits until it can: "+err.Error())
		}
	}
	warnings = append(warnings, cfg.Policy.QuotaNotes()...)
	warnings = append(warnings, wiring.Outdated(cfg)...)
	printNotes(c, warnings...)
	fmt.Fprintf(c.App.Writer, "%s: ok\n", cmp.Or(cfg.File, "the defaults, as there is no "+config.DefaultFile))
	fmt.Fprintf(c.App.Writer, "mode %s; ceiling %s, from %s; rules: %d\n", status.Mode(cfg), cfg.Policy.Global, cfg.Policy.GlobalSource, len(cfg.Rules))
	for _, priority := range email.Priorities {
		fmt.Fprintf(c.App.Writer, "cap on %s mail: %s\n", priority, cfg.Priorities[priority].Cap)
	}
	return nil
}
