package wiring

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"postweir/digest"
	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/daemon/api"
	"postweir/internal/daemon/status"
	"postweir/internal/email"
	"postweir/internal/setup"
	"postweir/policy"
)

// Undo takes the hooks out first, so that no more mail is diverted or held,
// and gives up the long queue ids last, when no ticket needs them.
func Undo(ctx context.Context, out io.Writer, cfg *config.Config, options setup.Options) error {
	options.KeepLongIDs = true
	changed, err := unwire(ctx, out, cfg, options)
	if err != nil {
		return err
	}
	if !changed {
		fmt.Fprintln(out, "Postfix's configuration has no hook of postweir's.")
	} else if _, err := setup.Instance(cfg.Postfix.ConfigDir).Reload(ctx); err != nil {
		return err
	}
	if err := sendAllMail(ctx, out, cfg); err != nil {
		return err
	}
	// No reload follows, which would rename the files of mail just now being delivered.
	options.KeepLongIDs = false
	_, err = unwire(ctx, out, cfg, options)
	return err
}

func unwire(ctx context.Context, out io.Writer, cfg *config.Config, options setup.Options) (changed bool, err error) {
	if _, err := cfg.ReadSite(); err != nil || cfg.Site() == nil {
		return false, err
	}
	plan, err := setup.Unwire(cfg.Site(), options)
	if err != nil {
		return false, err
	}
	printChanges(out, cfg, plan.Changes)
	return len(plan.Changes) > 0, changePostfix(ctx, out, cfg, plan)
}

func sendAllMail(ctx context.Context, out io.Writer, cfg *config.Config) error {
	if err := handBack(ctx, cfg); err != nil {
		return err
	}
	paced, err := awaitPacer(ctx, cfg, out)
	if err != nil {
		return err
	}
	// An SMTP session that was open at the reload may have used the milter since.
	if err := handBack(ctx, cfg); err != nil {
		return err
	}
	released, releaseErr := api.QueueAct.Call(ctx, cfg, api.QueueOrder{Command: policy.Release})
	if errors.Is(releaseErr, policy.ErrNoTickets) {
		releaseErr = nil
	}
	flushed, flushErr := drainSpool(ctx, cfg, out)
	fmt.Fprintf(out, "Held messages released: %d. Spooled items sent: %d.\n", paced+released.Done, flushed.Items)
	if len(released.Left) > 0 {
		releaseErr = errors.Join(releaseErr, fmt.Errorf("%d messages stay on hold: see `postweir queue list`, and release them by id", len(released.Left)))
	}
	if flushed.Left() > 0 {
		flushErr = errors.Join(flushErr, fmt.Errorf("%d items stay in the spool (%s): see `postweir digest list`, then run this again",
			flushed.Left(), email.Printable(flushed.Why)))
	}
	return errors.Join(releaseErr, flushErr)
}

// handBack keeps the daemon from putting mail that a provider defers back on hold.
func handBack(ctx context.Context, cfg *config.Config) error {
	if _, err := api.QueueHandBack.Call(ctx, cfg, control.None{}); !errors.Is(err, policy.ErrNoTickets) {
		return err
	}
	return nil
}

const (
	// lastBurst is the most held mail that an undo sends outside the limits.
	lastBurst = 100
	// patience is longer than the usual ceiling's window.
	patience = 90 * time.Second
	// patienceInPause is short, since the operator's pause does not end by itself.
	patienceInPause = 5 * time.Second
)

// pausedProviders names the providers that the operator has paused, wholly or on some lane.
func pausedProviders(s status.Report) (names []string) {
	isPaused := func(l policy.LaneStatus) bool { return l.State == policy.StateSuspended }
	for _, p := range s.Providers {
		if p.State == policy.StateSuspended || slices.ContainsFunc(p.Lanes, isPaused) {
			names = append(names, email.Printable(string(p.Name)))
		}
	}
	return names
}

// isStuck reports whether mail has stood still for so long that the undo should stop waiting for it.
func isStuck(s status.Report, lastMoved time.Time) bool {
	if len(pausedProviders(s)) > 0 {
		return time.Since(lastMoved) > patienceInPause
	}
	return time.Since(lastMoved) > patience
}

// pauseAdvice is nil if the operator has paused no provider.
func pauseAdvice(s status.Report) error {
	names := pausedProviders(s)
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("mail to %s is paused by the operator: end that with `postweir provider resume NAME`, then run this again", strings.Join(names, ", "))
}

// backlogError counts all the mail that an undo leaves when it gives up on the backlog.
func backlogError(s status.Report) error {
	err := fmt.Errorf("%d messages are held, and are not moving: run this again once `postweir status` shows fewer, "+
		"or first send them outside all limits with `postweir queue release --all`", s.Queue.Held)
	if s.Spool.Items > 0 {
		err = errors.Join(err, fmt.Errorf("%d items stay in the spool", s.Spool.Items))
	}
	if s.Queue.Paused {
		err = errors.Join(err, errors.New("releasing is paused by the operator: end that with `postweir queue resume`, then run this again"))
	}
	return errors.Join(err, pauseAdvice(s))
}

// awaitPacer lets a running daemon bring a backlog down within its limits.
func awaitPacer(ctx context.Context, cfg *config.Config, progress io.Writer) (released int, err error) {
	for before, lastMoved := -1, time.Now(); ; time.Sleep(time.Second) {
		s, err := api.Status.Call(ctx, cfg.StateDir, control.None{})
		if errors.Is(err, control.ErrNoDaemon) && before < 0 {
			return 0, nil
		} else if err != nil {
			return released, err
		}
		held := s.Queue.Held - s.Queue.Kept - s.Queue.InDoubt
		if held < before {
			released, lastMoved = released+before-held, time.Now()
		}
		switch {
		case held <= lastBurst:
			return released, nil
		case s.Queue.Paused || isStuck(s, lastMoved):
			return released, backlogError(s)
		case before < 0:
			fmt.Fprintf(progress, "Releasing %d held messages as the send limits allow. It is safe to interrupt this, and run it again later.\n", held)
		}
		before = held
	}
}

// drainSpool flushes for as long as the send limits let items out.
func drainSpool(ctx context.Context, cfg *config.Config, progress io.Writer) (digest.Flushed, error) {
	sent, left := 0, 0
	for lastSent, told := time.Now(), false; ; time.Sleep(time.Second) {
		f, err := api.SpoolFlush.Call(ctx, cfg, "")
		if err == nil {
			f.Items = max(f.Items, left-f.Left()) // the daemon also sends between two flushes
		}
		if f.Items > 0 {
			lastSent = time.Now()
		}
		sent, left = sent+f.Items, f.Left()
		f.Items = sent
		if err != nil || f.Waiting == 0 {
			return f, err
		}
		s, _ := api.Status.Call(ctx, cfg.StateDir, control.None{}) // if this fails, so does the next flush
		if isStuck(s, lastSent) {
			return f, pauseAdvice(s)
		}
		if !told {
			fmt.Fprintf(progress, "Sending %d spooled items as the send limits allow. Those for a paused provider wait: see `postweir provider list`.\n"+
				"To send all at once, interrupt this, stop postweir, and run it again.\n", f.Waiting)
			told = true
		}
	}
}
