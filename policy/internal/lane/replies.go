package lane

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/provider"
	"postweir/policy/internal/backoff"
)

// How many recipients must get a reply before it counts, and how far apart at most.
const (
	recipientsToPause = 2
	throttleMemory    = 10 * time.Minute
	recipientsToBlock = 3
	blockMemory       = 24 * time.Hour
	maxRecipients     = 8

	// lanesToWiden is how many lanes must be refused, with no success between, to stop their whole way out.
	lanesToWiden = 3

	maxReplyLength = 500
)

// Reply is a provider's answer to one attempt.
type Reply struct {
	Lane      ID
	Line      *maillog.Event
	Recipient email.Address
	// Begun is when the attempt began.
	Begun  time.Time
	Urgent bool
}

// Objects reports whether the provider has told us to slow down or stop.
func (r Reply) Objects() bool {
	return !r.Line.Echo && backoff.Slows(r.Line.Verdict) && r.Line.Status != maillog.Sent
}

// streams tells whether a provider gets mail on one lane or on several. With one,
// the operator sees that lane under the provider's name.
type streams struct {
	first   ID
	several bool
}

func (s *streams) note(id ID) {
	if s.first == (ID{}) {
		s.first = id.clone()
	}
	s.several = s.several || id != s.first || id.Transport != ""
}

// evidence says whether a refusal can stop a lane.
type evidence uint8

const (
	// needsRecipients: it counts once enough recipients have had it.
	needsRecipients evidence = iota
	// recordOnly: it is remembered, but stops nothing yet.
	recordOnly
	// conclusive: it confirms what is known of the whole way out.
	conclusive
)

func (e evidence) suffices(recipients, wanted int) bool {
	return e == conclusive || e == needsRecipients && recipients >= wanted
}

// lane is a State with the recent replies that may change it.
type lane struct {
	State
	id                       ID
	throttledFor, blockedFor refused[email.Address]
	attempts                 backoff.Gauge
	accepted                 backoff.RunCounter
	lastUsed                 time.Time
	// adopted is the Changed of the last backoff that came from another host.
	adopted time.Time
	// alertSubject is set while it has an alert.
	alertSubject string
	// refusedDomains is kept for a whole way out: its lanes that were refused since the last success.
	refusedDomains refused[email.Domain]
	// beforeWidening is a way out's earlier backoff. It is kept from when some lanes' stop
	// is widened to all of them until a further lane is refused too.
	beforeWidening *backoff.State
	// streams is kept for a whole provider.
	streams streams
}

func (l *lane) inputs(cfg *config.Config, now time.Time) backoff.Inputs {
	settings, _ := cfg.Providers.Get(l.id.Provider)
	return backoff.Inputs{
		First: cfg.Backoff.First, Max: cfg.Backoff.Max, Configured: settings.Rate,
		Measured: float64(l.attempts.PerSecond(now)), Run: l.accepted.Run(now), Chance: rand.Float64(),
	}
}

// hear takes the backoff one step on.
func (l *lane) hear(cfg *config.Config, r Reply, strength evidence, now time.Time) {
	if !r.Line.Echo {
		l.attempts.Add(now)
	}
	b := l.Backoff
	switch {
	case r.Line.Kind == maillog.HostReply && (!r.Objects() || b.Stopped()):
		// Postfix tries the next server, whose answer decides a probe.
	case r.Objects():
		l.hearObjection(cfg, r, strength, now)
		if r.Urgent {
			l.Backoff = l.Backoff.PutOffUrgent(l.inputs(cfg, now), now)
		}
	case r.Line.Status == maillog.Sent:
		l.blockedFor.clear()
		l.accepted.Add(now)
		if l.Troubled() {
			l.Backoff = b.Success(r.Begun, l.inputs(cfg, now), now)
		}
	case b.Phase == backoff.Paused && b.ReplyCounts(r.Begun) && r.Line.Verdict.Class == maillog.Recipient:
		l.Backoff = b.ProbeAgain(0, now)
	case b.Stopped() && b.ReplyCounts(r.Begun):
		l.Backoff = b.ProbeAgain(cfg.Backoff.First, now)
	}
}

func (l *lane) hearObjection(cfg *config.Config, r Reply, strength evidence, now time.Time) {
	b, cause := l.Backoff, r.Line.Verdict
	if !b.Stopped() && !b.ReplyCounts(r.Begun) {
		return
	}
	// On a stopped lane, the refusal of a probe is enough.
	step, confirmed := b.Strike, b.Stopped() && b.ReplyCounts(r.Begun)
	switch {
	case cause.Class == maillog.Blocked && b.Phase != backoff.Blocked:
		recipients := l.blockedFor.add(r.Recipient, maxRecipients, blockMemory, now)
		if strength.suffices(recipients, recipientsToBlock) {
			step, confirmed = b.Block, true
		}
	case !b.Stopped():
		recipients := l.throttledFor.add(r.Recipient, maxRecipients, throttleMemory, now)
		confirmed = strength.suffices(recipients, l.recipientsToPause(cfg, cause))
	}
	if !confirmed {
		return
	}
	l.throttledFor.clear()
	cause.HelpURL = fmt.Sprintf("%.*s", maxReplyLength, cause.HelpURL)
	reply := fmt.Sprintf("%.*s", maxReplyLength, email.Printable(r.Line.Reply))
	l.Backoff = step(cause, reply, l.inputs(cfg, now), now)
}

// evidenceForLane is called on a way out. It tells whether this refusal can stop the
// lane that got it: at once, after enough recipients, or not at all.
func (l *lane) evidenceForLane(r Reply, several, laneIsStopped bool) evidence {
	switch {
	case !l.Backoff.Stopped() || laneIsStopped:
		return needsRecipients
	case !several: // the way out stands for its only lane
		return recordOnly
	case l.Backoff.ReplyCounts(r.Begun):
		// A probe of the way out that is refused stops its own lane too, so that the next comes from another.
		return conclusive
	}
	return needsRecipients
}

// hearFromLane is hear for a whole way out, of a reply that one of its lanes got.
func (l *lane) hearFromLane(cfg *config.Config, r Reply, several bool, now time.Time) {
	before, strength := l.Backoff, needsRecipients
	switch {
	case r.Line.Status == maillog.Sent:
		l.refusedDomains.clear()
		if before.Stopped() && several && !r.Begun.Before(before.Struck) {
			l.reopen(now)
		}
	case !r.Objects():
	case !before.Stopped():
		lanes := l.refusedDomains.add(r.Lane.Domain, lanesToWiden, throttleMemory, now)
		if lanes < lanesToWiden {
			strength = recordOnly
		}
	case !before.ReplyCounts(r.Begun):
	case slices.Contains(l.refusedDomains.names, r.Lane.Domain):
		// That lane was known to be refused, so its probe has told nothing of the others.
		l.refusedDomains.forget(func(d email.Domain) bool { return d == r.Lane.Domain })
		l.Backoff = before.ProbeAgain(0, now)
		return
	default:
		l.beforeWidening = nil
	}
	l.hear(cfg, r, strength, now)
	if l.Backoff.Stopped() && !before.Stopped() {
		// The other lanes may not be affected, so the next of them tests that at once.
		l.Backoff.Until, l.beforeWidening = now, &before
		// What healthy lanes happened to send is no measure of what the provider takes.
		l.Backoff.RunEnded = time.Time{}
	}
}

// reopen ends the stop of a whole way out, since the provider accepted mail on one of its lanes.
// Only a limit on its rate, confirmed by a further lane, still holds for them all.
func (l *lane) reopen(now time.Time) {
	if earlier := l.beforeWidening; earlier != nil {
		l.resume(true, now)
		l.Backoff = *earlier
		l.Backoff.CountsFrom, l.Backoff.Changed = now, now
		return
	}
	l.resume(l.Backoff.Cause.Class != maillog.RateLimited, now)
}

// recipientsToPause is one where a pause slows a single domain, or where our own
// relay says that the day's quota is used up.
func (l *lane) recipientsToPause(cfg *config.Config, cause maillog.Verdict) int {
	settings, listed := cfg.Providers.Get(l.id.Provider)
	oneDomain := !listed || len(settings.Domains) == 1 && len(settings.MX) == 0
	if oneDomain || settings.IsRelay() && cause.Dimension == maillog.DailyQuota {
		return 1
	}
	return recipientsToPause
}

// loneTolerance is the share of throttled attempts at which the warm-up that all
// lone domains share still advances: among thousands, one always objects.
const loneTolerance = 0.05

func (l *lane) advanceWarmup(now time.Time) {
	tolerated := 0.0
	if l.id.Provider == provider.Default {
		tolerated = loneTolerance
	}
	l.Ramp = l.Ramp.Advance(tolerated, now)
}

func (l *lane) countForWarmup(days []int, r Reply, now time.Time) {
	if l.Ramp.Day >= len(days) {
		return
	}
	l.advanceWarmup(now)
	if r.Line.Status == maillog.Sent {
		l.Ramp.Sent++
	} else if r.Objects() {
		l.Ramp.Throttled++
	}
}

// resume ends a pause or block by the provider. With fullRate it ends the reduced rate too.
func (l *lane) resume(fullRate bool, now time.Time) {
	l.throttledFor.clear()
	l.blockedFor.clear()
	l.refusedDomains.clear()
	l.beforeWidening = nil
	if fullRate {
		l.Backoff = backoff.Reset(now)
	} else if l.Backoff.Stopped() {
		l.Backoff = l.Backoff.Resume(now)
	}
}
