package logwatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"time"
)

// journalRetry is the wait before a journalctl that has stopped is run again.
const journalRetry = time.Second

// journalFollower reads the journal through journalctl, which needs no cgo.
type journalFollower struct {
	facility string
	started  time.Time
	last     journalEntry

	running *journalProcess // or nil
	failure error
	retryAt time.Time
}

type journalProcess struct {
	entries chan journalEntry
	stop    context.CancelFunc
	// err is set before entries is closed.
	err error
}

func followJournal(facility string, saved *logPosition, log *slog.Logger) (*journalFollower, error) {
	const hint = "this user must be in the group systemd-journal or adm"
	j := &journalFollower{facility: facility, started: time.Now()}
	var err error
	j.last, err = newestJournalEntry(context.Background(), facility)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; %s", ErrNoLog, err, hint)
	}
	if j.last.Cursor == "" {
		log.Warn("the journal shows no mail yet; if Postfix has logged there, " + hint)
	}
	if saved != nil {
		j.last = journalEntry{Cursor: saved.Cursor}
	}
	return j, nil
}

func (j *journalFollower) position() logPosition { return logPosition{Cursor: j.last.Cursor} }

// start runs journalctl from the last entry read. --after-cursor would drop an
// unread entry if that one has been vacuumed, so read skips the repeat itself.
func (j *journalFollower) start(ctx context.Context) {
	args := []string{"--follow", "--no-tail"}
	if j.last.Cursor != "" {
		args = append(args, "--cursor="+j.last.Cursor)
	}
	ctx, stop := context.WithCancel(ctx)
	p := &journalProcess{entries: make(chan journalEntry, 4096), stop: stop}
	j.running = p
	go func() {
		defer close(p.entries)
		cmd, diagnostics := mailJournal(ctx, j.facility, args...)
		p.err = journalError(p.relay(cmd), diagnostics)
	}()
}

// relay queues the command's entries and tells why they ended.
func (p *journalProcess) relay(cmd *exec.Cmd) error {
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err = eachShortLine(out, func(line string) bool {
		if entry := (journalEntry{line: line}); json.Unmarshal([]byte(line), &entry) == nil && entry.Cursor != "" {
			p.entries <- entry
		}
		return true
	})
	if err := errors.Join(err, cmd.Wait()); err != nil {
		return err
	}
	return errors.New("it stopped")
}

func (j *journalFollower) read(ctx context.Context, exhaustive bool, line lineFunc) error {
	if j.running == nil {
		if time.Now().Before(j.retryAt) {
			return j.failure
		}
		j.start(ctx)
	}
	// After a failure, the journal counts as readable only once the new journalctl has caught up.
	if exhaustive || j.failure != nil {
		j.failure = j.catchUp(ctx, line)
	}
	if j.failure == nil {
		j.failure = j.takeWaiting(line)
	}
	if j.failure != nil {
		j.close()
		j.retryAt = time.Now().Add(journalRetry)
	}
	return j.failure
}

// takeWaiting reads the entries that have come, but no more than the queue can hold.
func (j *journalFollower) takeWaiting(line lineFunc) error {
	for range cap(j.running.entries) {
		select {
		case entry, alive := <-j.running.entries:
			if err := j.take(entry, alive, line); err != nil {
				return err
			}
		default:
			return nil
		}
	}
	return nil
}

// catchUp reads up to the entry that is the newest now.
func (j *journalFollower) catchUp(ctx context.Context, line lineFunc) error {
	newest, err := newestJournalEntry(ctx, j.facility)
	for err == nil && newest.Cursor != "" && j.last.Cursor != newest.Cursor && j.last.Microseconds <= newest.Microseconds {
		select {
		case entry, alive := <-j.running.entries:
			err = j.take(entry, alive, line)
		case <-time.After(journalTimeout):
			err = errors.New("journalctl does not deliver the newest entries")
		}
	}
	return err
}

func (j *journalFollower) take(entry journalEntry, alive bool, line lineFunc) error {
	if !alive {
		return j.running.err
	}
	if entry.Cursor != j.last.Cursor {
		line(entry.line, entry.Microseconds < j.started.UnixMicro())
	}
	j.last = entry
	return nil
}

func (j *journalFollower) close() {
	if j.running != nil {
		j.running.stop()
		for range j.running.entries { // until the process is gone
		}
		j.running = nil
	}
}
