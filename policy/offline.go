package policy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/counter"
	"postweir/internal/event"
	"postweir/internal/maillog"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/ticketdb"
)

// ErrNoTickets means that no daemon has used the state directory, so it holds no mail.
var ErrNoTickets = errors.New("postweir has never held mail with this state directory")

// WhileDown opens the tickets of a daemon that is not running. Only Held, Act
// and PauseQueue may be used on the engine. replay hands on the lines that the
// daemon had not read, which show whose its last holds are.
func WhileDown(ctx context.Context, cfg *config.Config, replay func(observe func(*maillog.Event)), use func(*Engine) error) error {
	if _, err := os.Stat(filepath.Join(cfg.StateDir, ticketdb.FileName)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (%s)", ErrNoTickets, cfg.StateDir)
	}
	e, err := load(offlineOptions(cfg))
	if err != nil {
		return err
	}
	replay(func(line *maillog.Event) {
		line.Replayed = true
		e.Observe(line)
	})
	pacer.Reconciler{Orders: e.orders}.Once(ctx)
	return errors.Join(use(e), e.Close())
}

// offlineOptions ask no DNS, log nothing, and leave the daemon's counters alone.
func offlineOptions(cfg *config.Config) Options {
	offline := *cfg
	offline.Policy.ResolveMX = false
	log := event.NewLog(io.Discard)
	return Options{Config: func() *config.Config { return &offline }, Counters: counter.NewMemory(), Log: log, Alerts: alert.NewBoard(log.Logger)}
}
