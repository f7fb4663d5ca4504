package suggest

import (
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/event"
	"postweir/internal/limit"
	"postweir/internal/maillog"
	"postweir/internal/provider"
)

// Provider is what one provider was seen to accept.
type Provider struct {
	Name provider.Name `json:"name"`
	// Listed is false for a domain that belongs to no provider.
	Listed        bool `json:"listed"`
	Accepted      int  `json:"accepted"`
	BusiestMinute int  `json:"busiest_minute"`
	// TooFast counts its replies that said to slow down. Without enough of them, Rate is empty.
	TooFast int       `json:"too_fast"`
	Rate    limit.Set `json:"rate,omitempty"`
}

const (
	maxProviders = 5000
	// A provider that refuses for this long has an hourly limit as well.
	longRefusal = 10 * time.Minute
)

// window counts the events of the last 60 steps.
type window struct {
	counts [60]int
	newest int64
}

// at moves on to a step, adds n there, and returns the sum.
func (w *window) at(step int64, n int) (sum int) {
	for s := max(w.newest, step-60) + 1; s <= step; s++ {
		w.counts[s%60] = 0
	}
	w.newest = max(w.newest, step)
	w.counts[w.newest%60] += n
	for _, count := range w.counts {
		sum += count
	}
	return sum
}

// acceptance follows one provider's answers.
type acceptance struct {
	Provider
	lastMinute, lastHour window
	busiestHour          int
	// refusingSince is the first "too fast" since mail was last accepted.
	refusingSince time.Time
	refusedLong   bool
	// beforeRefusal has what was accepted in the minute before each such first refusal.
	beforeRefusal []int
}

// rate is a tenth under what the provider usually accepted before it refused.
func (a *acceptance) rate() limit.Set {
	under := func(n int) int { return max(1, n*9/10) }
	slices.Sort(a.beforeRefusal)
	median := a.beforeRefusal[(len(a.beforeRefusal)-1)/2]
	rate := limit.Set{{Count: under(median), Period: time.Minute}}
	if a.refusedLong {
		rate = append(rate, limit.Limit{Count: under(a.busiestHour), Period: time.Hour})
	}
	return rate
}

type providerRates map[provider.Name]*acceptance

func (r providerRates) add(m *event.Mail) {
	if m.Provider == "" || m.Time.Unix() < 0 || r[m.Provider] == nil && len(r) == maxProviders {
		return
	}
	if r[m.Provider] == nil {
		r[m.Provider] = &acceptance{Provider: Provider{Name: m.Provider}}
	}
	a, second := r[m.Provider], m.Time.Unix()
	switch {
	case m.Action == event.Delivered:
		a.Accepted, a.refusingSince = a.Accepted+1, time.Time{}
		a.BusiestMinute = max(a.BusiestMinute, a.lastMinute.at(second, 1))
		a.busiestHour = max(a.busiestHour, a.lastHour.at(second/60, 1))
	case m.Class != maillog.RateLimited:
	case a.refusingSince.IsZero():
		a.TooFast, a.refusingSince = a.TooFast+1, m.Time
		const mostSamples = 1000
		if n := a.lastMinute.at(second, 0); n > 0 && len(a.beforeRefusal) < mostSamples {
			a.beforeRefusal = append(a.beforeRefusal, n)
		}
	default:
		a.TooFast++
		a.refusedLong = a.refusedLong || m.Time.Sub(a.refusingSince) >= longRefusal
	}
}

// result lists the providers that need a rate, and the busiest of the others.
func (r providerRates) result(cfg *config.Config) (providers []Provider) {
	const mostWithoutRate = 5
	withoutRate := 0
	for _, name := range mostFirst(r, func(a *acceptance) int { return a.Accepted }) {
		a := r[name]
		_, a.Listed = cfg.Providers.Get(name)
		switch {
		case len(a.beforeRefusal) > 0 && maillog.Serious(a.TooFast, a.Accepted+a.TooFast):
			a.Rate = a.rate()
		case a.Accepted > 0 && withoutRate < mostWithoutRate:
			withoutRate++
		default:
			continue
		}
		providers = append(providers, a.Provider)
	}
	return providers
}
