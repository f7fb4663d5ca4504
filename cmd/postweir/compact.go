package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/daemon/api"
	"postweir/internal/store"
)

func compactCommand() *cli.Command {
	return &cli.Command{
		Name:        "compact",
		Usage:       "shrink the database files, with the daemon stopped",
		Description: "The files reuse their free space but never give it back. Run this after an unusually large backlog.",
		Before:      noArguments,
		Action:      withConfig(compact),
	}
}

func compact(c *cli.Context, cfg *config.Config) error {
	return api.EachDatabase(cfg.StateDir, func(path string) error {
		before := fileSize(path)
		if err := store.Compact(path); errors.Is(err, store.ErrLocked) {
			return fmt.Errorf("%w: stop the daemon first", err)
		} else if err != nil {
			return err
		}
		_, err := fmt.Fprintf(c.App.Writer, "%s  %s -> %s\n", path, before, fileSize(path))
		return err
	})
}
