package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"postweir/internal/config"
	"postweir/internal/wake"
)

const (
	// reportInterval is how often a host reports to the others and hears from them.
	reportInterval = 250 * time.Millisecond
	// backgroundTimeout bounds every call, also those that no mail waits for.
	backgroundTimeout = 5 * time.Second
	// Two clocks are taken to run apart by at most one part in clockDrift.
	clockDrift = 1000
)

var errStarting = errors.New("the host has yet to join")

// micros is a time on the server's clock, in Unix microseconds.
type micros int64

func (m micros) add(d time.Duration) micros { return m + micros(d.Microseconds()) }

func (m micros) nanos() int64 { return int64(m) * int64(time.Microsecond) }

// link is the connection to the server: whether it works, and what time it is there.
type link struct {
	client   *redis.Client
	settings config.Redis
	keys     keyNames
	log      *slog.Logger

	mu sync.Mutex
	// failure is why the host is disconnected, or nil. Only the worker changes it.
	failure error
	// At the local time replied, the server's clock read serverTime.
	replied    time.Time
	serverTime micros
}

func newLink(client *redis.Client, settings config.Redis, perGroup []string, log *slog.Logger) *link {
	now := time.Now()
	return &link{
		client: client, settings: settings, keys: keyNames{settings.Prefix, settings.Group, perGroup}, log: log,
		failure: errStarting, replied: now, serverTime: micros(now.UnixMicro()),
	}
}

// problem is why the host is disconnected, or nil.
func (l *link) problem() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

func (l *link) setProblem(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = cause
}

// now estimates the server's time.
func (l *link) now() micros {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.serverTime.add(time.Since(l.replied))
}

// setClock takes the time of a reply. One that was slow on its way does not set
// the estimate back, or a refund would look for its charge too late.
func (l *link) setClock(ofReply micros) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	elapsed := now.Sub(l.replied)
	estimate := l.serverTime.add(elapsed - elapsed/clockDrift)
	if l.failure != nil || estimate < ofReply || estimate > ofReply.add(l.settings.Timeout) {
		estimate = ofReply
	}
	l.replied, l.serverTime = now, estimate
}

// syncTimeout bounds a call that no mail waits for, and so how long a hung server can delay a stop.
func (l *link) syncTimeout() time.Duration { return max(2*l.settings.Timeout, time.Second) }

// askForReports asks every host to report now.
func (l *link) askForReports(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.settings.Timeout)
	defer cancel()
	return l.client.Publish(ctx, l.keys.of("news"), "").Err()
}

// listen passes on those requests. A host that misses one reports at its usual time.
func (l *link) listen(ctx context.Context, reportNow wake.Signal) {
	subscription := l.client.Subscribe(ctx, l.keys.of("news"))
	context.AfterFunc(ctx, func() { subscription.Close() })
	for range subscription.Channel() {
		reportNow.Send()
	}
}

// repeat runs a job every reportInterval and at every early signal while the host
// is connected, until ctx ends. It logs a run of failures once.
func (l *link) repeat(ctx context.Context, what string, early <-chan struct{}, job func(context.Context) error) {
	const tolerated = 3 // if the server has just become unreachable, the alert says so
	for failures := 0; ctx.Err() == nil; {
		if l.problem() == nil {
			err := job(ctx)
			failures++
			if err == nil {
				failures = 0
			} else if failures == tolerated && ctx.Err() == nil {
				l.log.Warn(what+" are not being shared through Redis; postweir keeps trying", "error", err)
			}
		}
		wake.Wait(ctx, early, reportInterval*time.Duration(1+min(failures, 10)))
	}
}
