package budget

import (
	"time"

	"postweir/internal/limit"
)

// longestForecast keeps a tiny rate from overflowing a Duration.
const longestForecast = 100 * 365 * 24 * time.Hour

// Forecast adds up what some waiting messages will ask of the limits. The zero value is ready.
type Forecast struct {
	claims map[limit.Key]limit.Claim
	// stopped is the longest pause of a lane that they need.
	stopped time.Duration
}

// Add takes in one message.
func (f *Forecast) Add(p *Plan) {
	if f.claims == nil {
		f.claims = map[limit.Key]limit.Claim{}
	}
	for _, b := range p.Budgets {
		b.N += f.claims[b.Key].N
		f.claims[b.Key] = b.Claim
	}
	if p.LaneStop != nil {
		f.stopped = max(f.stopped, p.LaneStop.Wait)
	}
}

// Wait is how long the slowest limit will take over them all. It is not known if there are none.
func (f *Forecast) Wait(counters limit.Counters) (_ time.Duration, known bool) {
	var slowest time.Duration
	for _, claim := range f.claims {
		if claim.Debt {
			continue
		}
		// The counter tells when there is room for the first of them. The rest go at the limit's rate.
		var rest float64
		for _, l := range claim.Limits {
			room := l.Capacity() - claim.Reserve.Of(l.Capacity())
			if l.Burst > 0 {
				rest = max(rest, float64(claim.N-room)/l.PerSecond())
			} else {
				rest = max(rest, float64((claim.N-1)/room)*l.Period.Seconds())
			}
		}
		slowest = max(slowest, counters.Look(claim)[0].Wait+time.Duration(min(rest, longestForecast.Seconds())*float64(time.Second)))
	}
	return f.stopped + slowest, f.claims != nil
}
