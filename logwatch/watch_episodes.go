package logwatch

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const (
	// An episode is over once the provider has accepted mail, and has not
	// throttled for quietAfterSuccess.
	quietAfterSuccess = 10 * time.Minute
	// quietWithoutMail ends one where no more mail was tried. It is longer than the
	// gaps between Postfix's retries and between the pacer's probes.
	quietWithoutMail = 12 * time.Hour
	maxOpenEpisodes  = 10_000
)

// throttleEpisodes logs when a provider begins to throttle, when it gets worse,
// and when it is over, rather than every reply.
type throttleEpisodes struct {
	log   *slog.Logger
	open  map[provider.Name]*throttleEpisode
	swept time.Time
	// overflowed is set while episodes go unreported for their number.
	overflowed bool
}

type throttleEpisode struct {
	began, last time.Time
	replies     int
	severity    int
	accepted    bool // since last
}

// severityOf orders verdicts by how badly the postmaster needs to hear of them.
func severityOf(v maillog.Verdict) int {
	switch {
	case v.Dimension.PerDelivery():
		return 0
	case v.Dimension == maillog.DailyQuota:
		return 2
	}
	return 1 + 2*slices.Index(maillog.Classes[:], v.Class)
}

func (t *throttleEpisodes) observe(e *maillog.Event, now time.Time) {
	// A local delivery agent's refusal is no provider's.
	remote := e.Daemon == "smtp" || e.Daemon == "" || e.Daemon == e.Tag
	if e.Replayed || e.Echo || !remote || e.Provider == "" {
		return
	}
	episode := t.open[e.Provider]
	if e.Status == maillog.Sent && episode != nil {
		episode.accepted = true
	}
	if !e.Verdict.Class.Throttles() {
		return
	}
	if episode == nil {
		episode = t.begin(e.Provider, now)
		if episode == nil {
			return
		}
		t.warn("throttling began", e)
	} else if severityOf(e.Verdict) > episode.severity {
		t.warn("throttling got worse", e)
	}
	episode.last, episode.accepted = now, false
	episode.severity = max(episode.severity, severityOf(e.Verdict))
	episode.replies++
}

func (t *throttleEpisodes) begin(name provider.Name, now time.Time) *throttleEpisode {
	// Lone domains, which are many and have a dot, cannot crowd out the large providers.
	if len(t.open) >= maxOpenEpisodes && strings.Contains(string(name), ".") || len(t.open) >= 2*maxOpenEpisodes {
		if !t.overflowed {
			t.log.Warn("too many domains are throttling to report each", "reported", len(t.open))
		}
		t.overflowed = true
		return nil
	}
	if t.open == nil {
		t.open = map[provider.Name]*throttleEpisode{}
	}
	episode := &throttleEpisode{began: now}
	t.open[provider.Name(strings.Clone(string(name)))] = episode
	return episode
}

func (t *throttleEpisodes) warn(message string, e *maillog.Event) {
	attributes := []any{"provider", e.Provider, "class", e.Verdict.Class}
	if e.Verdict.Dimension != "" {
		attributes = append(attributes, "dimension", e.Verdict.Dimension)
	}
	t.log.Warn(message, append(attributes,
		"rule", e.Verdict.Rule, "queue_id", e.QueueID, "reply", e.Reply, "advice", e.Verdict.Advise())...)
}

// endQuiet ends the episodes that are over. It looks once every ten seconds.
func (t *throttleEpisodes) endQuiet(now time.Time) {
	if now.Sub(t.swept) < 10*time.Second {
		return
	}
	t.swept = now
	for name, episode := range t.open {
		if quiet := now.Sub(episode.last); quiet >= quietWithoutMail || episode.accepted && quiet >= quietAfterSuccess {
			t.log.Info("throttling ended", "provider", name, "replies", episode.replies,
				"lasted", episode.last.Sub(episode.began).Round(time.Second), "accepted_since", episode.accepted)
			delete(t.open, name)
		}
	}
	t.overflowed = t.overflowed && len(t.open) > maxOpenEpisodes/2
}
