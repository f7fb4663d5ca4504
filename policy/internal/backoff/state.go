package backoff

import (
	"math"
	"time"

	"postweir/internal/maillog"
)

// Phase is where a lane stands.
type Phase string

// The phases. In Paused and Blocked only probes are sent.
const (
	Normal     Phase = ""
	Paused     Phase = "paused"
	Blocked    Phase = "blocked"
	Recovering Phase = "recovering"
)

const (
	// longerPause is the factor for trouble that slowing down does not cure.
	longerPause  = 4
	longestPause = 6 * time.Hour
	jitter       = 0.2
	// probePatience is how long a probe's answer is awaited before another goes.
	probePatience = 15 * time.Second
	// underWay is how long after a block a success may still be from before it.
	underWay = time.Minute
)

// State is one lane's backoff. It is stored, and shared between hosts.
type State struct {
	Phase Phase           `json:"phase,omitempty"`
	Cause maillog.Verdict `json:"cause,omitzero"`
	Reply string          `json:"reply,omitempty"`
	// Changed decides between two hosts' states.
	Changed time.Time `json:"changed,omitzero"`
	// Struck is when the last pause began, and Until when the next probe is due.
	Struck time.Time `json:"struck,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	// CountsFrom is when the first probe of this pause went, or when the lane resumed.
	// It is zero in a pause before any probe. Replies to earlier attempts are ignored.
	CountsFrom time.Time `json:"resumed,omitzero"`
	// Strikes is how often the next pause is doubled.
	Strikes int `json:"strikes,omitempty"`
	// Rate is the reduced rate, set at Stepped. Refused is the one that was too much.
	Rate    float64   `json:"rate,omitempty"`
	Refused float64   `json:"refused,omitempty"`
	Stepped time.Time `json:"stepped,omitzero"`
	measurement
	// UrgentRefused is when urgent mail was first refused in this pause, and
	// UrgentUntil when it is next retried.
	UrgentRefused time.Time `json:"urgent_refused,omitzero"`
	UrgentUntil   time.Time `json:"urgent_until,omitzero"`
}

// Slows reports whether a reply is a reason to send less.
func Slows(v maillog.Verdict) bool { return v.Class.Throttles() && !v.Dimension.PerDelivery() }

// aboutRate reports whether a lower rate would have avoided a refusal.
func aboutRate(v maillog.Verdict) bool {
	return v.Class == maillog.RateLimited && v.Dimension != maillog.DailyQuota
}

// Stopped reports whether only probes may be sent.
func (s State) Stopped() bool { return s.Phase == Paused || s.Phase == Blocked }

// ReplyCounts reports whether the reply to an attempt begun then tells anything new.
func (s State) ReplyCounts(begun time.Time) bool {
	return !begun.Before(s.CountsFrom) && (!s.Stopped() || !s.CountsFrom.IsZero())
}

// Doubled is first, doubled so many times, but no more than longest.
func Doubled(first time.Duration, times int, longest time.Duration) time.Duration {
	return time.Duration(min(math.Ldexp(float64(first), times), float64(longest)))
}

// Outdated reports whether a learnt rate is to be forgotten, since the provider has long not objected.
func (s State) Outdated(now time.Time) bool {
	return s.Phase == Recovering && s.Learnt.Known() && now.Sub(s.Struck) > memory
}
