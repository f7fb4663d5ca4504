package audit

import "postweir/internal/complaint"

// Rates sets the two signs of trouble side by side, as fractions.
type Rates struct {
	// DeferralRate is a share of the attempts.
	DeferralRate float64 `json:"deferral_rate"`
	// Complaints is nil when there is no feed. ComplaintRate is nil also when
	// none came, since each provider has a feed of its own, or none.
	Complaints    *int     `json:"complaints"`
	ComplaintRate *float64 `json:"complaint_rate"`

	complaintText string
}

func ratesOf(feed complaint.Summary, counts Counts, complaints complaint.Count) Rates {
	rates := Rates{DeferralRate: share(counts.Deferred, counts.attempts()), complaintText: feed.RateText(complaints)}
	if feed.HasFeed {
		rates.Complaints = &complaints.Complaints
	}
	if complaints.Rate() > 0 {
		rates.ComplaintRate, rates.complaintText = new(complaints.Rate()), percent(complaints.Rate())
	}
	return rates
}

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }
