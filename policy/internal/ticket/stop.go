package ticket

import (
	"postweir/internal/config"
	"postweir/policy/internal/source"
)

// Names tells whose message it is. A ticket of format 1 knows only its campaign.
func (m *Message) Names(cfg *config.Config) source.Names {
	if m.Origin.Source == "" {
		return source.Names{source.OfCampaign(m.Labels.Campaign)}
	}
	return source.NamesOf(cfg, m.Origin.Login, m.Origin.Sender, m.Origin.Client, m.Labels.Campaign)
}

// SourceStop finds the freeze, pause or cancellation that governs the message. Mail from
// sendmail that came over a quota is kept like that of a frozen source.
func (m *Message) SourceStop(cfg *config.Config, stops *source.Stops) source.Stop {
	if cfg.Observe || !m.OverQuota && stops.None() {
		return source.Stop{State: source.Active}
	}
	stop := stops.Of(new(m.Names(cfg)))
	if m.OverQuota && stop.State != source.Frozen {
		return source.Stop{State: source.Frozen}
	}
	return stop
}
