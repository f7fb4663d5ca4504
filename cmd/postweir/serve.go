package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/urfave/cli/v2"

	"postweir/internal/daemon"
	"postweir/internal/daemon/status"
	"postweir/internal/event"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:  "serve",
		Usage: "run the milter, the policy server, the digest mailer and the log watcher",
		Description: "Logs to standard error. SIGHUP reloads the configuration, and SIGTERM stops it cleanly.\n" +
			"Exits 78 if the configuration is wrong, and 1 if it cannot start for another reason.",
		Before: noArguments,
		Action: serve,
	}
}

// exitBadConfig is EX_CONFIG of sysexits.h. The unit tells systemd not to restart on it.
const exitBadConfig = 78

func serve(c *cli.Context) error {
	ctx, stopSignals := signal.NotifyContext(c.Context, syscall.SIGTERM, os.Interrupt)
	defer stopSignals()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not stop the mail

	cfg, warnings, err := daemon.LoadConfig(configFile(c))
	if err != nil {
		return cli.Exit(err, exitBadConfig)
	}
	output := event.NewOutput(os.Stderr)
	defer output.Close()
	log := event.NewLog(output)
	slog.SetDefault(log.Logger) // go-milter and net/http write to the standard logger
	for _, warning := range warnings {
		log.Warn(warning)
	}

	d, err := daemon.Start(daemon.Options{ConfigFile: configFile(c), Config: cfg, Version: version(), Log: log, Output: output})
	if err != nil {
		return err
	}
	log.Info("postweir is ready", "version", version(), "mode", status.Mode(cfg), "milter", cfg.Milter.Listen, "policy", cfg.Policy.Listen,
		"ceiling", cfg.Policy.Global.String(), "ceiling_from", cfg.Policy.GlobalSource, "state_dir", cfg.StateDir)
	notify(log, systemd.SdNotifyReady)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-hangups:
			d.Reload()
		}
	}

	stopSignals() // a second signal ends the process at once
	notify(log, systemd.SdNotifyStopping)
	if err := d.Close(); err != nil {
		log.Error("cannot stop cleanly", "error", err)
		return cli.Exit("", 1)
	}
	log.Info("postweir has stopped")
	return nil
}

func notify(log *event.Log, state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		log.Warn("cannot notify systemd", "error", err)
	}
}
