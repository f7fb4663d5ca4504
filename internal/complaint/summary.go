package complaint

import (
	"fmt"
	"slices"
	"time"

	"postweir/internal/email"
	"postweir/internal/provider"
)

const (
	// AdvisedRate is the share of complaints that Gmail advises staying under.
	AdvisedRate = 0.001
	// RequiredRate is the share that Gmail and Yahoo require staying under.
	RequiredRate = 0.003
	// Below minSent one complaint is already past the advised rate.
	minSent = 1000
)

// Count is the complaints that came in a period and the mail that went in it.
type Count struct {
	Sent       int `json:"sent"`
	Complaints int `json:"complaints"`
}

func (c Count) plus(d Count) Count { return Count{c.Sent + d.Sent, c.Complaints + d.Complaints} }

// Rate is complaints per message sent, and 0 if none was.
func (c Count) Rate() float64 {
	if c.Sent == 0 {
		return 0
	}
	return float64(c.Complaints) / float64(c.Sent)
}

// reaches reports whether the count is at the rate, with enough mail or complaints to show it.
func (c Count) reaches(rate float64) bool {
	return c.Rate() >= rate && (c.Sent >= minSent || c.Complaints > 1)
}

// Past is the highest of the providers' two bounds that the count has reached, or 0.
func (c Count) Past() float64 {
	for _, rate := range []float64{RequiredRate, AdvisedRate} {
		if c.reaches(rate) {
			return rate
		}
	}
	return 0
}

// Row is the count for one provider or one type.
type Row struct {
	Name string `json:"name"`
	Count
}

// Summary is the complaints of a period.
type Summary struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// HasFeed is false until a first complaint comes: no rate is known, not even 0%.
	HasFeed    bool      `json:"has_feed"`
	LastReport time.Time `json:"last_report,omitzero"`
	Total      Count     `json:"total"`
	// Providers and Types have the most complaints first.
	Providers []Row `json:"providers"`
	Types     []Row `json:"types"`
}

// Provider is the count for one provider. Mail is counted under its recipient's
// provider, so the relayhost, which carries it all, has the total.
func (s Summary) Provider(name provider.Name) Count {
	if name == provider.Relayhost {
		return s.Total
	}
	if i := slices.IndexFunc(s.Providers, func(r Row) bool { return r.Name == string(name) }); i >= 0 {
		return s.Providers[i].Count
	}
	return Count{}
}

// RateText shows one of the summary's counts in a table. Each provider has a
// feed of its own, or none, so no complaint is never shown as 0%.
func (s Summary) RateText(c Count) string {
	switch {
	case !s.HasFeed:
		return "no feed"
	case c.Complaints == 0:
		return "none reported"
	case c.Sent == 0:
		return fmt.Sprintf("%d, none sent", c.Complaints)
	}
	return fmt.Sprintf("%.2f%% (%d of %d)", 100*c.Rate(), c.Complaints, c.Sent)
}

// Conclusion says whether the caps are tight enough. It judges each provider as well as
// the total, because mail to providers with no feed lowers the total rate.
func (s Summary) Conclusion() string {
	if !s.HasFeed {
		return "No complaint feed has reported, so the complaint rate is not known: pipe feedback reports to postweir complaint."
	}
	rows := slices.Concat(s.Providers, []Row{{Name: "all providers", Count: s.Total}})
	for _, rate := range []float64{RequiredRate, AdvisedRate} {
		i := slices.IndexFunc(rows, func(r Row) bool { return r.reaches(rate) })
		if i < 0 {
			continue
		}
		bound := "that providers advise staying under"
		if rate == RequiredRate {
			bound = "at which providers filter or refuse mail"
		}
		return email.Printable(fmt.Sprintf("Complaints at %s are %s, past the %.1f%% %s: a cap is too loose. Most are about the type %q.",
			rows[i].Name, s.RateText(rows[i].Count), 100*rate, bound, s.Types[0].Name))
	}
	switch {
	case s.Total.Complaints == 0:
		return "No complaint was reported in this period; the last came on " + s.LastReport.Format(time.DateOnly) + "."
	case s.Total.Sent < minSent:
		return fmt.Sprintf("Complaints: %d, against %d messages sent, which is too few for a rate.", s.Total.Complaints, s.Total.Sent)
	}
	return fmt.Sprintf("Complaints are %s, under the advised %.1f%%: the caps are tight enough.", s.RateText(s.Total), 100*AdvisedRate)
}
