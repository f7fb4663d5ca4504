package main

import (
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/daemon/api"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:        "backup",
		Usage:       "copy the databases into a new folder, while mail keeps flowing",
		ArgsUsage:   "FOLDER",
		Description: "To restore, stop postweir, copy the files into state_dir, and give them to its user.",
		Before:      oneArgument("name one new folder for the backup"),
		Action:      withConfig(backup),
	}
}

func backup(c *cli.Context, cfg *config.Config) error {
	folder := filepath.Clean(c.Args().First())
	if err := api.Backup(c.Context, cfg.StateDir, folder); err != nil {
		return err
	}
	return api.EachDatabase(folder, func(path string) error {
		_, err := fmt.Fprintf(c.App.Writer, "%s  %s\n", path, fileSize(path))
		return err
	})
}
