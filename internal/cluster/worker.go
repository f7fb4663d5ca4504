package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"postweir/internal/alert"
	"postweir/internal/wake"
)

const (
	reconnectInterval = 500 * time.Millisecond
	// lateChargesPerScript keeps each script short, since it blocks the server.
	lateChargesPerScript = 500
)

var errNoAnswer = errors.New("it did not answer in time")

// worker is the one goroutine that decides through the server, and that notices
// when it is unreachable. Nothing else uses its server or its reporter, so they have no lock.
type worker struct {
	link     *link
	server   *server
	hosts    *Hosts
	ceiling  *ceiling
	counters *Counters
	reporter *reporter
	alerts   *alert.Board
	// reportNow is signalled when another host wants a report at once.
	reportNow wake.Signal
}

func (w *worker) run(ctx context.Context) {
	tick := time.NewTicker(reportInterval)
	defer tick.Stop()
	for ctx.Err() == nil {
		if w.link.problem() != nil {
			if wake.Sleep(ctx, reconnectInterval) {
				w.reconnect(ctx, backgroundTimeout)
			}
			continue
		}
		var err error
		select {
		case <-ctx.Done():
		case <-tick.C:
			err = w.reporter.timedReport(ctx)
		case <-w.reportNow:
			err = w.reporter.timedReport(ctx)
		case <-w.counters.queued:
			err = w.serve(ctx)
		}
		if err != nil {
			w.disconnect(ctx, err)
		}
	}
	w.disconnect(ctx, ctx.Err())
}

// serve answers the oldest requests with one script.
func (w *worker) serve(ctx context.Context) (err error) {
	batch, steps := w.counters.nextBatch()
	if time.Since(w.reporter.lastReport) > 2*reportInterval { // as after a pause of the whole process
		err = w.reporter.report(ctx, nil)
	}
	if err == nil && len(steps) > 0 {
		steps, err = w.decide(ctx, steps)
	}
	if err != nil {
		w.link.setProblem(err)
		w.counters.decide(steps)
	}
	for _, r := range batch {
		close(r.done)
	}
	return err
}

// decide decides through the server. If that fails, it returns the steps that are still open.
func (w *worker) decide(ctx context.Context, steps []*step) (open []*step, err error) {
	short, err := w.attempt(ctx, steps)
	if errors.Is(err, errDataLost) {
		err = w.reporter.report(ctx, nil)
		if err == nil {
			short, err = w.attempt(ctx, steps)
		}
	}
	if err != nil {
		return steps, err
	}
	if len(short) == 0 || time.Now().Before(w.reporter.borrowAfter) {
		return nil, nil
	}
	err = w.reporter.borrow(ctx, w.ceiling.needsOf(short))
	if err == nil {
		_, err = w.attempt(ctx, short)
	}
	return short, err
}

// attempt runs the steps once. It returns those that the site has room for, and
// this host's allotment of the ceiling has not.
func (w *worker) attempt(ctx context.Context, steps []*step) (short []*step, err error) {
	w.counters.prepare(steps)
	if err := w.send(ctx, steps); err != nil {
		return nil, err
	}
	w.link.setClock(w.server.now)
	w.hosts.setStamp(w.server.stamp)
	return w.counters.applyAnswers(steps), nil
}

func (w *worker) send(ctx context.Context, steps []*step) error {
	ctx, cancel := context.WithTimeout(ctx, w.link.settings.Timeout)
	defer cancel()
	return w.server.run(ctx, steps)
}

// disconnect answers everyone who is waiting, and all who come later, from the local counters.
func (w *worker) disconnect(ctx context.Context, cause error) {
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = errNoAnswer
	}
	w.link.setProblem(cause)
	w.counters.answerQueue()
	if ctx.Err() != nil {
		return
	}
	share := fmt.Sprintf("this host keeps to its share of every limit, as one of %d", w.hosts.situation().place.of)
	if len(w.hosts.membership().Hosts) == 0 && w.link.settings.Hosts <= 1 {
		share = "this host knows of no others, so it allows the whole of every limit: set redis.hosts"
	}
	w.alerts.Raise(alert.RedisUnreachable, "", fmt.Sprintf("Redis is unreachable (%v); %s", cause, share))
}

// reconnect tries once to go back to deciding through the server.
func (w *worker) reconnect(ctx context.Context, within time.Duration) {
	if err := w.rejoin(ctx, within); err != nil {
		w.disconnect(ctx, err)
		return
	}
	w.alerts.Clear(alert.RedisUnreachable, "", "Redis is back, and limits are shared again")
}

func (w *worker) rejoin(ctx context.Context, within time.Duration) error {
	connecting, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	if err := w.link.client.Ping(connecting).Err(); err != nil {
		return err
	}
	if err := w.reporter.join(ctx); err != nil {
		return err
	}
	for w.link.problem() != nil {
		for steps := range slices.Chunk(w.counters.takeUnreported(lateChargesPerScript), lateChargesPerScript) {
			if err := w.send(ctx, steps); err != nil {
				return err
			}
		}
	}
	return nil
}
