package milter

import (
	"fmt"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/limit"
)

const (
	// maxTypes is how many types may start a cap of their own for one recipient within
	// the cap's period. Otherwise a new type on each message would escape every cap.
	maxTypes = 20
	// A type that starts a cap more often than this is one of the site's usual ones.
	// It is then not counted, which saves a second counter for each recipient of a mailing.
	usualType = 1000
)

// siteCap is what one message takes of the cap that the site sets for these labels. It has no limits if there is none.
func siteCap(cfg *config.Config, to email.Address, labels email.Labels) limit.Claim {
	limits := cfg.Cap(labels)
	if len(limits) == 0 {
		return limit.Claim{}
	}
	if !cfg.CountsApart(labels) {
		labels.Type = ""
	}
	return limit.Claim{Key: limit.PersonKey(to, "cap", labels.Priority.String(), string(labels.Type)), Limits: limits, N: 1}
}

// limitTypes moves the recipients who have had too many types to the cap of their
// whole priority. It takes the outcomes of their own caps, and replaces those.
func limitTypes(counters limit.Counters, m *message, recipients []*recipient, outcomes []limit.Outcome) {
	var places []int
	var claims [][]limit.Claim
	for i, r := range recipients {
		level := outcomes[i].Levels[0]
		wasIdle := outcomes[i].Granted && level.Left == level.Limit.Capacity()-1
		if wasIdle && r.hasTypesCap {
			places, claims = append(places, i), append(claims, typeClaims(r, level.Limit))
		}
	}
	if len(claims) == 0 {
		return
	}
	counted := counters.Take(claims...)
	m.charges = append(m.charges, counted...)
	for n, i := range places {
		if isUsual := counted[n].Levels[0].Wait > 0; counted[n].Granted || isUsual {
			continue
		}
		r := recipients[i]
		counters.Refund(outcomes[i])
		labels := r.Labels
		labels.Type = ""
		outcomes[i] = counters.Take([]limit.Claim{siteCap(m.config, r.Address, labels)})[0]
		r.why = fmt.Sprintf("the recipient has had %d types of %s mail, and is over the cap that further ones share", maxTypes, labels.Priority)
	}
}

// typeClaims counts a type that starts a cap: first for the whole site, then for the recipient.
func typeClaims(r *recipient, l limit.Limit) []limit.Claim {
	period := l.Period
	if l.Burst > 0 { // a bucket is idle again as soon as its one token is back
		period = max(l.Period/time.Duration(l.Count), time.Millisecond)
	}
	return []limit.Claim{
		{Key: limit.NewKey("type", string(r.Labels.Type)), Limits: limit.Set{{Count: usualType, Period: time.Hour}}, N: 1},
		{Key: limit.PersonKey(r.Address, "types", r.Labels.Priority.String()), Limits: limit.Set{{Count: maxTypes, Period: period}}, N: 1},
	}
}
