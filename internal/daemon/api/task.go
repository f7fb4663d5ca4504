package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"postweir/digest"
	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/counter"
	"postweir/internal/daemon/parts"
	"postweir/internal/event"
	"postweir/internal/maillog"
	"postweir/internal/prefs"
	"postweir/logwatch"
	"postweir/policy"
)

// Task is work that the daemon does or, when there is none, the command itself.
type Task[Request, Answer any] struct {
	route control.Route[Request, Answer]
	// open opens the files of the one part that do needs, for as long as use runs.
	open func(ctx context.Context, cfg *config.Config, use func(*parts.Parts) error) error
	do   func(context.Context, *parts.Parts, Request) (Answer, error)
}

func (t Task[Request, Answer]) handle(mux *http.ServeMux, p *parts.Parts) {
	t.route.Handle(mux, func(ctx context.Context, request Request) (Answer, error) { return t.do(ctx, p, request) })
}

// Call asks the daemon, and opens the files only if there is none.
func (t Task[Request, Answer]) Call(ctx context.Context, cfg *config.Config, request Request) (Answer, error) {
	answer, err := t.route.Call(ctx, cfg.StateDir, request)
	if errors.Is(err, control.ErrNoDaemon) {
		err = t.open(ctx, cfg, func(p *parts.Parts) (err error) {
			answer, err = t.do(ctx, p, request)
			return err
		})
	}
	return answer, err
}

func openTickets(ctx context.Context, cfg *config.Config, use func(*parts.Parts) error) error {
	replay := func(observe func(*maillog.Event)) { _ = replayLog(ctx, cfg, observe) } // without it, more mail is in doubt
	return policy.WhileDown(ctx, cfg, replay, func(engine *policy.Engine) error { return use(&parts.Parts{Engine: engine}) })
}

// replayLog reads on from the daemon's place in the log. It works on a link to
// the saved position, because the daemon must still read those lines itself.
func replayLog(ctx context.Context, cfg *config.Config, observe func(*maillog.Event)) (err error) {
	const position = "log-position.json"
	scratch := *cfg
	scratch.StateDir, err = os.MkdirTemp("", "postweir")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch.StateDir)
	if err := os.Symlink(filepath.Join(cfg.StateDir, position), filepath.Join(scratch.StateDir, position)); err != nil {
		return err
	}
	watcher, err := logwatch.NewWatcher(logwatch.WatchOptions{
		Config: func() *config.Config { return &scratch }, Log: slog.New(slog.DiscardHandler), Resume: true,
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer stop()
	reading.Go(func() { watcher.Run(ctx, observe) })
	return watcher.CaughtUp(ctx)
}

// openPrefs says on standard error that it uses the files.
func openPrefs(_ context.Context, cfg *config.Config, use func(*parts.Parts) error) error {
	log := event.NewLog(io.Discard)
	log.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return withPrefs(cfg, log, func(store *prefs.Store) error {
		fmt.Fprintf(os.Stderr, "postweir: no daemon is running, so this uses the files in %s\n", cfg.StateDir)
		return use(&parts.Parts{Preferences: store})
	})
}

// openSpool gives a mailer that sends outside the limits, like all mail while the
// daemon is down. If there is no spool, use is not called.
func openSpool(_ context.Context, cfg *config.Config, use func(*parts.Parts) error) error {
	// Root must not create a file that the daemon's user could not open later.
	if _, err := os.Stat(filepath.Join(cfg.StateDir, "spool.db")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	log := event.NewLog(io.Discard)
	return withPrefs(cfg, log, func(store *prefs.Store) error {
		mailer, err := digest.Open(digest.Options{
			Config: func() *config.Config { return cfg }, Log: log, Alerts: alert.NewBoard(log.Logger),
			Counters: counter.NewMemory(), Preferences: prefs.ForDigests{Store: store},
		})
		if err != nil {
			return err
		}
		return errors.Join(use(&parts.Parts{Mailer: mailer}), mailer.Close())
	})
}

func withPrefs(cfg *config.Config, log *event.Log, use func(*prefs.Store) error) error {
	store, err := prefs.Open(prefs.Options{Config: func() *config.Config { return cfg }, Log: log})
	if err != nil {
		return err
	}
	return errors.Join(leaveToOwner(cfg.StateDir, store), use(store), store.Close())
}

// leaveToOwner gives files that root has just made to the daemon's user.
func leaveToOwner(stateDir string, store *prefs.Store) error {
	info, err := os.Stat(stateDir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	for _, db := range store.Stores() {
		if owner.Uid != 0 {
			err = errors.Join(err, os.Lchown(filepath.Join(stateDir, db.Name()), int(owner.Uid), int(owner.Gid)))
		}
	}
	return err
}
