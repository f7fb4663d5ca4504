package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/event"
	"postweir/internal/maillog"
	"postweir/logwatch"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name:      "watch",
		Usage:     "follow the mail log, and flag throttling and unused parameters as they appear",
		ArgsUsage: "[LOG]",
		Description: "LOG is a file or \"journal\"; left out, it is the configured log, or is found.\n" +
			"Starts at the end of the log and reports on standard error until interrupted.\n" +
			"It changes nothing and keeps no state, so it can run beside the daemon.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "postfix-config", TakesFile: true, Usage: "Postfix's configuration is in `DIR`", DefaultText: "config_dir in [postfix]"},
		},
		Action: watch,
	}
}

func watch(c *cli.Context) error {
	if c.NArg() > 1 || c.Args().First() == "-" {
		return cli.Exit("watch follows one file, or the journal; postweir audit reads several logs, or standard input", 1)
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	if c.IsSet("postfix-config") {
		cfg.Postfix.ConfigDir = c.String("postfix-config")
	}
	if c.Args().Present() {
		cfg.Postfix.Log = c.Args().First()
	}
	log := event.NewLog(c.App.ErrWriter).Logger
	// ReadSite's warnings are about caps, of which watch applies none.
	if _, err := cfg.ReadSite(); err != nil {
		log.Warn("a relayhost's replies will be counted by recipient domain", "error", err)
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	watcher, err := logwatch.NewWatcher(logwatch.WatchOptions{Config: func() *config.Config { return cfg }, Log: log})
	if err != nil {
		return err
	}
	watcher.Run(ctx, func(*maillog.Event) {})
	return nil
}
