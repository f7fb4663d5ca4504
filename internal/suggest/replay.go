package suggest

import (
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/limit"
)

const (
	// leastSaved is how many messages a rule must save to be worth pasting.
	leastSaved = 20
	// maxMeters bounds the memory, whatever the size of the history.
	maxMeters = 50_000
)

// isArrival is true for one event of each recipient that was accepted. Refused mail comes again.
func isArrival(m *event.Mail) bool {
	switch m.Action {
	case event.Passed, event.Held, event.Diverted, event.Muted:
		return m.Source != ""
	case event.Refused:
		return m.Observed
	}
	return false
}

// mayCap is true for mail that nothing labelled, and that does not look like account mail.
func mayCap(m *event.Mail) bool {
	return m.Trusted && m.From != "" && !m.Explicit && !m.Exempt && m.Rule == "" && m.Priority == email.Normal && !m.Account
}

// dailyCap catches a slow flood, which stays under an hourly cap all day.
var dailyCap = limit.Limit{Count: 20, Period: 24 * time.Hour}

// hourlyCap is the site's own for low mail, if it has one.
func hourlyCap(cfg *config.Config) limit.Set {
	if own := cfg.Priorities[email.Low].Cap; len(own) > 0 {
		return own
	}
	return limit.MustParse("5/1h")
}

func withDailyCap(set limit.Set) limit.Set {
	if slices.ContainsFunc(set, func(l limit.Limit) bool { return l.Period >= dailyCap.Period }) {
		return set
	}
	return append(slices.Clone(set), dailyCap)
}

// replay applies a cap to the history, at the events' own times.
type replay struct {
	cap    limit.Set
	meters *simplelru.LRU[string, []limit.Meter]
}

func newReplay(set limit.Set) replay {
	meters, _ := simplelru.NewLRU[string, []limit.Meter](maxMeters, nil) // only a size below 1 fails
	return replay{set, meters}
}

// over charges a message to its recipient's cap for a stream, unless there is no room.
func (r replay) over(stream string, m *event.Mail) bool {
	key, claim, now := stream+"\x00"+string(m.Recipient), limit.Claim{N: 1}, m.Time.UnixNano()
	meters, known := r.meters.Get(key)
	if !known {
		meters = make([]limit.Meter, len(r.cap))
		r.meters.Add(key, meters)
	}
	for i, l := range r.cap {
		meters[i] = meters[i].Settle(l, now)
		if meters[i].Level(l, claim, now).Wait > 0 {
			return true
		}
	}
	for i, l := range r.cap {
		meters[i] = meters[i].Charge(l, claim, now)
	}
	return false
}
