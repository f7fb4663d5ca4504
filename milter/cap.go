package milter

import (
	"cmp"
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/limit"
	"postweir/internal/topic"
)

// applyCaps decides for each recipient whether the message passes, is diverted or
// is muted, and charges their caps. It runs once enough of the body has come to tell
// its topic, so that the rest is kept only if someone is diverted.
func (s *Server) applyCaps(m *message) {
	m.capsApplied = true
	m.envelope.MessageID = m.header.Raw("Message-ID")
	m.kind = kindOf(m, s.options.Spool)
	if m.kind != ordinary || !m.envelope.Trusted || m.noMemory || m.spellings > maxRecipients || isVerification(m) {
		return
	}
	now := time.Now()
	origin := label.Origin{Sender: m.envelope.Sender, Login: m.envelope.Login, Client: m.envelope.Client.Addr(), Forwarded: isForwarded(m)}
	labelled := m.config.Label(origin, m.header, now)
	m.envelope.SendingDomain, m.warnings = labelled.SendingDomain, labelled.Warnings

	var capped []*recipient
	var claims [][]limit.Claim
	for _, r := range m.recipients {
		labels, rule := labelled.For(email.AddressOf(r.Spelling))
		r.Labels = labels
		if rule != nil {
			r.Rule = rule.Name
		}
		if claim := s.applyPreferences(m, r, now); len(claim.Limits) > 0 {
			capped, claims = append(capped, r), append(claims, []limit.Claim{claim})
		}
	}
	m.envelope.From = m.header.Address("From")
	if !slices.ContainsFunc(m.recipients, func(r *recipient) bool { return r.Labels.Priority == email.Urgent }) {
		m.envelope.Subject = m.header.Text("Subject")
	}
	for i, charge := range chargeCaps(s.options.Counters, m, capped, claims) {
		if r := capped[i]; !charge.Granted {
			r.disposition, r.limit = diverted, "cap "+charge.Levels[0].Limit.String()
			r.why = cmp.Or(r.why, "the recipient is over the cap for "+capName(m.config, r.Labels)+" mail")
		}
	}
	m.capped = m.capped || len(claims) > 0 || m.has(diverted) || m.has(muted)
	if m.has(diverted) && !m.config.Observe && m.tooLarge == "" {
		m.envelope.Topic = m.facts().Topic
		m.keepContent()
	}
}

// chargeCaps takes each recipient's claim, and keeps the charges for a refund.
func chargeCaps(counters limit.Counters, m *message, recipients []*recipient, claims [][]limit.Claim) []limit.Outcome {
	if len(claims) == 0 {
		return nil
	}
	outcomes := counters.Take(claims...)
	limitTypes(counters, m, recipients, outcomes)
	m.charges = append(m.charges, outcomes...)
	return outcomes
}

func (s *Server) refund(m *message) {
	if len(m.charges) > 0 {
		s.options.Counters.Refund(m.charges...)
	}
}

// applyPreferences settles a recipient's disposition if their own choice does, and
// otherwise returns the cap that decides it.
func (s *Server) applyPreferences(m *message, r *recipient, now time.Time) (none limit.Claim) {
	if r.Labels.Exempt {
		return none
	}
	choice := s.options.Preferences.Choice(r.Address, m.envelope.SendingDomain, r.Labels, now)
	switch {
	case choice.Muted:
		r.disposition, r.limit, r.why = muted, "preference", choice.Why
	case choice.Divert && m.config.Digest.Enabled: // without digests it would be refused for ever
		r.disposition, r.limit, r.why = diverted, "preference", choice.Why
	case len(choice.Allowance.Limits) > 0:
		r.why, choice.Allowance.N = choice.Why, 1
		return choice.Allowance
	case !choice.Uncapped:
		return s.applyType(m, r)
	}
	return none
}

// applyType settles the disposition of news and of a type that goes in digests
// only. For other mail it returns the site's cap.
func (s *Server) applyType(m *message, r *recipient) (none limit.Claim) {
	claim, settings := siteCap(m.config, r.Address, r.Labels), m.config.Types[r.Labels.Type]
	switch {
	case len(claim.Limits) == 0 && !settings.DigestOnly:
	case isNews(s.options.Counters, m, r, settings):
		m.capped = true
	case settings.DigestOnly:
		r.disposition, r.limit, r.why = diverted, "cap 0", "this type goes in digests only"
	default:
		r.hasTypesCap = !settings.OwnCap && m.config.CountsApart(r.Labels)
		return claim
	}
	return none
}

func isNews(counters limit.Counters, m *message, r *recipient, settings config.Type) bool {
	if len(settings.News) == 0 || settings.OnlyMentions && !m.facts().Personal {
		return false
	}
	news := topic.News{Counters: counters, To: r.Address, From: m.envelope.SendingDomain, Type: r.Labels.Type, Limits: settings.News}
	granted, charges := news.Take(m.facts())
	m.charges = append(m.charges, charges...)
	return granted
}

func capName(cfg *config.Config, labels email.Labels) string {
	if cfg.Types[labels.Type].OwnCap {
		return string(labels.Type)
	}
	return labels.Priority.String()
}

// CapLeft tells what is left of the site's cap for mail with these labels. The
// level is zero if there is no cap.
func (s *Server) CapLeft(to email.Address, labels email.Labels) limit.Level {
	return s.options.Counters.Look(siteCap(s.options.Config(), to, labels))[0]
}
