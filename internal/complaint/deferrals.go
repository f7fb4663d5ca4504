package complaint

import (
	"fmt"

	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/provider"
)

// highDeferrals is the share of delivery attempts that is more than greylisting
// and full mailboxes usually explain.
const highDeferrals = 0.05

// Deferrals counts how many of the attempts to deliver to one provider were deferred.
type Deferrals struct {
	Provider           provider.Name
	Deferred, Attempts int
	// TooFast counts the replies that blame the send rate.
	TooFast int
}

func (d Deferrals) share() float64 { return float64(d.Deferred) / float64(max(d.Attempts, 1)) }

// ConclusionWith puts a sentence about the deferrals before the Conclusion, if mail was sent.
func (s Summary) ConclusionWith(providers []Deferrals) string {
	var total Deferrals
	for _, p := range providers {
		total.Deferred, total.Attempts = total.Deferred+p.Deferred, total.Attempts+p.Attempts
	}
	var tooFast []string
	for _, p := range providers {
		if p.share() >= highDeferrals && maillog.Serious(p.TooFast, total.Attempts) {
			tooFast = append(tooFast, fmt.Sprintf("%s (%.1f%%)", p.Provider, 100*p.share()))
		}
	}
	const shown = 5
	switch {
	case total.Attempts == 0:
		return s.Conclusion()
	case len(tooFast) > 0:
		return "Deferrals say that the send rate is too high for " + email.FirstFew(tooFast, shown) + ". " + s.Conclusion()
	case total.share() >= highDeferrals:
		return "Deferrals are high, but the replies do not blame the send rate. " + s.Conclusion()
	}
	return fmt.Sprintf("Deferrals are under %.0f%% of all attempts. %s", 100*highDeferrals, s.Conclusion())
}
