package logwatch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"postweir/internal/config"
	"postweir/internal/maillog"
)

// Looking at a file is three system calls and, unlike inotify, works on every
// file system. A log that has been quiet for idleAfter is looked at less often.
const (
	pollEvery     = 20 * time.Millisecond
	idlePollEvery = 100 * time.Millisecond
	idleAfter     = 5 * time.Second
)

var errStopped = errors.New("the log watcher has stopped")

// WatchOptions says what a Watcher follows and whom it tells.
type WatchOptions struct {
	Config config.Live
	// Log gets throttling episodes, unused parameters and trouble with the log.
	Log *slog.Logger
	// Resume keeps the position in the state directory and reads on from it.
	// Without it, the watcher starts at the end of the log and writes no file.
	Resume bool
}

// WatchStatus is how a Watcher is doing.
type WatchStatus struct {
	// Source is the log's path, or "journal".
	Source string `json:"source"`
	// Lag is how far the watcher is behind Postfix: the time that lines take to
	// reach the log, and the time since it last had nothing left to read.
	Lag time.Duration `json:"lag"`
	// Lines counts Postfix's lines since the start.
	Lines int64 `json:"lines"`
	// Problem says why the log cannot be read just now.
	Problem string `json:"problem,omitempty"`
}

// Watcher follows Postfix's log. A log that goes missing or cannot be read is
// reported once and tried again for ever; reading goes on where it left off.
type Watcher struct {
	WatchOptions
	name       string
	source     logSource
	classifier atomic.Pointer[Classifier]
	bookmark   *bookmark // nil unless Resume is set
	unused     *unusedReporter

	// Run's goroutine owns these.
	parser   Parser
	sessions smtpdSessions
	episodes throttleEpisodes

	lag *lagMeter

	catchUp chan chan error
	stopped chan struct{}
	lines   atomic.Int64
	problem atomic.Pointer[string]
}

// NewWatcher finds the log and takes its place in it, so no line written from
// now on is missed. Its error wraps ErrNoLog if there is none to follow.
func NewWatcher(options WatchOptions) (*Watcher, error) {
	w := &Watcher{
		WatchOptions: options,
		unused:       newUnusedReporter(options.Log),
		sessions:     newSMTPDSessions(),
		episodes:     throttleEpisodes{log: options.Log},
		lag:          &lagMeter{atEnd: time.Now()},
		catchUp:      make(chan chan error),
		stopped:      make(chan struct{}),
	}
	w.problem.Store(new(""))
	if err := w.ReloadRules(); err != nil {
		return nil, err
	}
	if err := w.openSource(w.Config()); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Watcher) openSource(cfg *config.Config) (err error) {
	settings := readLogSettings(cfg.Postfix.ConfigDir)
	w.name, err = findLog(cfg.Postfix.Log, settings, syslogFiles)
	if err != nil {
		return err
	}
	var saved *logPosition
	if w.Resume {
		w.bookmark, saved, err = loadBookmark(cfg.StateDir, w.name, w.Log)
		if err != nil {
			return err
		}
	}
	if w.name == config.LogJournal {
		w.source, err = followJournal(settings.facility, saved, w.Log)
	} else {
		w.source, err = followFile(w.name, saved, w.Log)
	}
	if err == nil && w.Resume && saved == nil {
		err = w.bookmark.save(w.source.position())
		if err != nil {
			w.source.close()
		}
	}
	return err
}

// ReloadRules reads the site's reply rules again. If they are wrong, the old ones stay.
func (w *Watcher) ReloadRules() error {
	classifier, err := NewClassifier(w.Config().Postfix.ReplyRules)
	if err == nil {
		w.classifier.Store(classifier)
	}
	return err
}

// Run hands each event but those of kind Other to handle, in order, until ctx
// ends. handle must not keep the pointer or call CaughtUp. Call Run once.
func (w *Watcher) Run(ctx context.Context, handle func(*maillog.Event)) {
	defer close(w.stopped)
	defer w.source.close()
	var checking sync.WaitGroup
	checking.Go(func() { w.unused.run(ctx, w.Config) })
	defer checking.Wait()

	w.Log.Info("following the mail log", "source", w.name)
	var event maillog.Event
	lastLine := time.Now()
	line := func(line string, replayed bool) {
		if w.parser.Parse(line, &event) == Parsed {
			event.Replayed, lastLine = replayed, time.Now()
			w.lag.observe(&event, w.parser.stamps.yearless)
			w.dispatch(&event, handle)
		}
	}
	for {
		wait := pollEvery
		if time.Since(lastLine) >= idleAfter {
			wait = idlePollEvery
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
			_ = w.poll(ctx, false, line) // poll has reported it
		case answer := <-w.catchUp:
			answer <- w.poll(ctx, true, line)
		}
	}
}

func (w *Watcher) poll(ctx context.Context, exhaustive bool, line lineFunc) error {
	began := time.Now()
	err := w.source.read(ctx, exhaustive, line)
	if ctx.Err() != nil {
		return errStopped
	}
	w.noteProblem(err)
	if err != nil {
		return err
	}
	now := time.Now()
	w.lag.reachedEnd(began)
	w.episodes.endQuiet(now)
	if w.Resume {
		w.bookmark.advance(w.source.position, now)
	}
	return nil
}

func (w *Watcher) noteProblem(err error) {
	switch before := *w.problem.Load(); {
	case err == nil && before != "":
		w.Log.Info("the mail log can be read again", "source", w.name)
		w.problem.Store(new(""))
	case err != nil && err.Error() != before:
		w.Log.Error("cannot read the mail log; trying again", "source", w.name, "error", err)
		w.problem.Store(new(err.Error()))
	}
}

func (w *Watcher) dispatch(e *maillog.Event, handle func(*maillog.Event)) {
	w.lines.Add(1)
	switch e.Kind {
	case maillog.Delivery, maillog.HostReply:
		cfg := w.Config()
		e.Provider = cfg.Routes().ProviderOf(cfg.Providers, e)
		if e.Status != maillog.Sent {
			e.Verdict = w.classifier.Load().Classify(e.Reply)
		}
		w.episodes.observe(e, time.Now())
	case maillog.Started:
		w.unused.checkAgain()
	case maillog.UnusedParameter:
		w.unused.logged(e)
	}
	w.sessions.pass(e, handle)
}

// CaughtUp returns nil once every line that was in the log at the time of the
// call has been handed on. It fails if the log cannot be read.
func (w *Watcher) CaughtUp(ctx context.Context) error {
	answer := make(chan error, 1)
	select {
	case w.catchUp <- answer:
	case <-w.stopped:
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Status may be called from any goroutine.
func (w *Watcher) Status() WatchStatus {
	return WatchStatus{Source: w.name, Lag: w.lag.at(time.Now()), Lines: w.lines.Load(), Problem: *w.problem.Load()}
}
