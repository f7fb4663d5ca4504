package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/urfave/cli/v2"

	"postweir/internal/event"
	"postweir/internal/postfix/queue"
	"postweir/internal/socket"
)

func queueHelperCommand() *cli.Command {
	return &cli.Command{
		Name:  "queue-helper",
		Usage: "release, re-hold and expire mail for a daemon that is not root",
		Description: "Run this as root. It takes its socket from systemd or else listens on\n" +
			"postfix.queue_helper, and acts only on well-formed queue ids.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Value: "postweir", Usage: "without systemd, let the user `NAME` open the socket"},
		},
		Before: noArguments,
		Action: runQueueHelper,
	}
}

func runQueueHelper(c *cli.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("queue-helper must run as root, since postsuper does")
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := helperListener(cfg.Postfix.QueueHelper, c.String("user"))
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // a log reader that goes away must not stop the releases
	output := event.NewOutput(c.App.ErrWriter)
	defer output.Close()
	log := slog.New(slog.NewTextHandler(output, nil))
	log.Info("queue helper ready", "socket", listener.Addr().String(), "postfix", cfg.Postfix.ConfigDir)
	queue.ServeHelper(ctx, listener, cfg.Postfix.ConfigDir, log)
	return nil
}

func helperListener(path, userName string) (net.Listener, error) {
	if passed, err := activation.Listeners(); err != nil {
		return nil, err
	} else if len(passed) > 0 {
		if _, unix := passed[0].(*net.UnixListener); !unix || len(passed) > 1 {
			return nil, errors.New("systemd must pass one listening unix socket: set ListenStream=PATH and Accept=no")
		}
		return passed[0], nil
	}
	owner, err := user.Lookup(userName)
	if err != nil {
		return nil, fmt.Errorf("%w: name the daemon's user with --user", err)
	}
	uid, err := strconv.Atoi(owner.Uid)
	if err != nil {
		return nil, err
	}
	syscall.Umask(0o022) // until its mode is set, only root can connect
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	listener, err := socket.Listen("unix", path, 0o600)
	if err != nil {
		return nil, err
	}
	if err := os.Lchown(path, uid, -1); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
