// Package suggest turns the history into a configuration to paste: rules and caps
// for unlabelled mail that floods people, a ceiling, quotas and provider rates.
//
// It changes nothing. Where the history shows too little, it suggests nothing.
package suggest

import (
	"context"
	"time"

	"postweir/internal/config"
	"postweir/internal/event"
	"postweir/internal/history"
)

// Suggestion is the output of `postweir suggest --json`.
type Suggestion struct {
	// From and To are the times of the oldest and the newest event.
	From       time.Time `json:"from,omitzero"`
	To         time.Time `json:"to,omitzero"`
	Recipients int       `json:"recipients"`

	Senders   []Sender   `json:"senders"`
	Ceiling   *Ceiling   `json:"ceiling"`
	Quotas    []Quota    `json:"quotas"`
	Providers []Provider `json:"providers"`
	// Unusual lists the busiest of the hours that the ceiling and the quotas were not fitted to.
	Unusual []Hour `json:"unusual_hours"`
}

// Make reads the history twice: first to find the floods, then to try the rules on them.
func Make(ctx context.Context, past history.Store, cfg *config.Config, since time.Time) (Suggestion, error) {
	var s Suggestion
	floods, volume, rates := newFloods(cfg), newVolume(), providerRates{}
	err := past.Scan(ctx, since, func(m *event.Mail) {
		if s.From.IsZero() || m.Time.Before(s.From) {
			s.From = m.Time
		}
		if m.Time.After(s.To) {
			s.To = m.Time
		}
		rates.add(m)
		if !isArrival(m) {
			return
		}
		s.Recipients++
		floods.add(m)
		if !cfg.IsLocal(m.Recipient.Domain()) {
			volume.add(m)
		}
	})
	if err != nil {
		return s, err
	}
	trial := newTrial(cfg, floods.senders())
	if len(trial.senders) > 0 {
		err = past.Scan(ctx, since, trial.add)
	}
	s.Senders, s.Providers = trial.result(), rates.result(cfg)
	s.Ceiling, s.Quotas, s.Unusual = volume.result()
	return s, err
}
