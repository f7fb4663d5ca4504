// Package alert tells the operator about trouble once per episode, and again
// when it is over: in the log and, if one is set, by webhook.
//
// Raising an alert never blocks. A webhook that fails is tried a few times and
// then given up with a log line; the alert itself is in the log either way.
package alert

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"postweir/internal/email"
	"postweir/internal/wake"
	"postweir/internal/webhook"
)

// Kind is a sort of trouble. It is a metric label and a webhook field.
type Kind string

// The kinds.
const (
	Ceiling          Kind = "ceiling"
	Throttled        Kind = "throttled"
	Reputation       Kind = "reputation"
	Blocked          Kind = "blocked"
	DailyQuota       Kind = "daily_quota"
	Quota            Kind = "quota"
	Bounces          Kind = "bounces"
	MailStuck        Kind = "mail_stuck"
	BacklogFilling   Kind = "backlog_filling"
	SpoolFilling     Kind = "spool_filling"
	StoreFailing     Kind = "store_failing"
	StoreDamaged     Kind = "store_damaged"
	RedisUnreachable Kind = "redis_away"
)

// Kinds lists them all.
var Kinds = [...]Kind{Ceiling, Throttled, Reputation, Blocked, DailyQuota, Quota, Bounces, MailStuck, BacklogFilling, SpoolFilling, StoreFailing, StoreDamaged, RedisUnreachable}

const (
	// maxActive bounds the board when thousands of domains throttle at once.
	maxActive       = 1000
	webhookAttempts = 4
)

// Alert is one episode.
type Alert struct {
	Kind Kind `json:"kind"`
	// Subject tells episodes of one kind apart, such as a provider's name.
	Subject string    `json:"subject,omitempty"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

type key struct {
	kind    Kind
	subject string
}

// notice is the webhook's body.
type notice struct {
	Alert
	State string `json:"state"`
	Host  string `json:"host"`
	// Text is the field that chat services show.
	Text string `json:"text"`
}

// Board holds the alerts that are active.
type Board struct {
	log     *slog.Logger
	notices chan notice

	mu     sync.Mutex
	active map[key]Alert
}

// NewBoard logs alerts. They reach a webhook only while Deliver runs.
func NewBoard(log *slog.Logger) *Board {
	return &Board{log: log, notices: make(chan notice, 256), active: map[key]Alert{}}
}

// Raise begins an episode. During one it only updates the message.
func (b *Board) Raise(kind Kind, subject, message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	a, active := b.active[key{kind, subject}]
	if !active && len(b.active) >= maxActive && kind == Throttled {
		return
	}
	if !active {
		a = Alert{Kind: kind, Subject: strings.Clone(subject), Since: time.Now()}
	}
	a.Message = email.Printable(message)
	b.active[key{kind, a.Subject}] = a
	if !active {
		b.announce(a, "firing", slog.LevelWarn)
	}
}

// Clear ends an episode, if there is one.
func (b *Board) Clear(kind Kind, subject, message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a, active := b.active[key{kind, subject}]; active {
		delete(b.active, key{kind, subject})
		a.Message = email.Printable(message)
		b.announce(a, "resolved", slog.LevelInfo)
	}
}

// Active lists the current episodes, oldest first.
func (b *Board) Active() []Alert {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.active), func(x, y Alert) int {
		return cmp.Or(x.Since.Compare(y.Since), cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Subject, y.Subject))
	})
}

func (b *Board) announce(a Alert, state string, level slog.Level) {
	b.log.Log(context.Background(), level, a.Message, "alert", a.Kind, "subject", a.Subject, "state", state)
	select {
	case b.notices <- notice{Alert: a, State: state}:
	default: // the webhook is far behind, and Deliver logs its failures
	}
}

// Deliver posts each alert and recovery, in order, until ctx ends. The URL may
// change between calls, and is "" for no webhook.
func (b *Board) Deliver(ctx context.Context, host string, url func() string) {
	for {
		select {
		case <-ctx.Done():
			return
		case n := <-b.notices:
			n.Host, n.Text = host, chatText.Replace("postweir on "+host+", "+n.State+": "+n.Message)
			if err := post(ctx, url(), n); err != nil && ctx.Err() == nil {
				b.log.Warn("an alert did not reach the webhook", "alert", n.Kind, "error", err)
			}
		}
	}
}

// chatText keeps a provider's reply from making links or mentions in a chat.
var chatText = strings.NewReplacer("<", "‹", ">", "›", "@", "@\u200b", "](", "] (")

// post waits four times as long after each failure.
func post(ctx context.Context, url string, n notice) error {
	if url == "" {
		return nil
	}
	for attempt := 0; ; attempt++ {
		err := webhook.Post(ctx, url, nil, n)
		if err == nil || attempt == webhookAttempts-1 || !wake.Sleep(ctx, time.Second<<(2*attempt)) {
			return err
		}
	}
}
