package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/counter"
	"postweir/internal/daemon/parts"
	"postweir/internal/event"
	"postweir/internal/limit"
	"postweir/internal/rig"
)

func TestWatchdogIsFedOnlyAfterADecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan error, 3)
		results <- nil
		results <- errors.New("no file descriptors")
		results <- nil
		var fed atomic.Int32
		decide := func() error {
			select {
			case err := <-results:
				return err
			case <-t.Context().Done(): // the fourth hangs
				return context.Canceled
			}
		}
		go feedWatchdog(t.Context(), slog.New(slog.DiscardHandler), time.Second, decide, func() { fed.Add(1) })
		time.Sleep(time.Hour)
		if fed.Load() != 2 {
			t.Errorf("fed %d times, want 2", fed.Load())
		}
	})
}

// stuckCounters hangs in Take until it is let go.
type stuckCounters struct {
	limit.Counters
	entered, letGo chan struct{}
}

func (s stuckCounters) Take(groups ...[]limit.Claim) []limit.Outcome {
	s.entered <- struct{}{}
	<-s.letGo
	return s.Counters.Take(groups...)
}

func TestTrialWaitsForTheMiltersDecision(t *testing.T) {
	dir := rig.TempDir(t)
	cfg, err := config.Parse("f", fmt.Appendf(nil, "state_dir = %q\nmilter.listen = 'unix:%[1]s/milter'\npolicy.listen = ''\npostfix.log = 'none'", dir))
	if err != nil {
		t.Fatal(err)
	}
	log := event.NewLog(io.Discard)
	d := &Daemon{Parts: parts.Parts{Config: func() *config.Config { return cfg }, Log: log, Alerts: alert.NewBoard(log.Logger)}}
	counters := stuckCounters{counter.NewMemory(), make(chan struct{}, 10), make(chan struct{})}
	d.Counters = counters
	if err := errors.Join(d.openPreferences(), d.openPolicy(), d.openMailer(), d.openMilter()); err != nil {
		t.Fatal(err)
	}
	d.runner.startJobs()
	defer d.runner.close()

	decided := make(chan error, 1)
	go func() { decided <- trial{hooks: cfg, readParts: func() {}}.decide() }()
	select {
	case <-counters.entered:
	case err := <-decided:
		t.Fatalf("the trial ended without charging a cap: %v", err)
	}
	if len(decided) > 0 {
		t.Error("the trial ended while the counters were stuck")
	}
	close(counters.letGo)
	if err := <-decided; err != nil {
		t.Error(err)
	}
}
