package prefs

import (
	"cmp"
	"time"

	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/words"
)

// Choice is what a recipient's preferences say about one message. The zero
// value leaves everything to the site's settings.
type Choice struct {
	// Applies is set for mail that preferences can govern, even if the reader
	// has none yet. Only such mail should offer to unsubscribe.
	Applies bool
	// Muted mail is dropped.
	Muted bool
	// Divert sends the message to the digest whatever the caps say: the reader
	// wants digests only, or it is their quiet hours.
	Divert bool
	// Uncapped lifts the site's cap: the reader asked for everything.
	Uncapped bool
	// Allowance is the reader's own "at most N per period", which takes the
	// place of the site's cap and counts digests too. Its Limits are empty if
	// they set none.
	Allowance limit.Claim
	// Why describes the preference for the log, such as "daily digest for likes".
	Why string

	schedule schedule
	zone     *time.Location
	language words.Language
}

// Zone is the reader's own time zone, or nil if they set none.
func (c Choice) Zone() *time.Location { return c.zone }

// Language is the reader's own, or "" if they chose none.
func (c Choice) Language() words.Language { return c.language }

// Due is when a digest may take an item that was spooled at the given time,
// where the site would send it after the given delay. It honours the reader's
// schedule, and is never inside quiet hours that cover now.
func (c Choice) Due(spooled time.Time, after time.Duration, now time.Time) time.Time {
	return c.schedule.due(spooled, after, now)
}

// Choice decides for one recipient of a message. It reads from the file's memory
// map, and waits for no write.
func (s *Store) Choice(to email.Address, from email.Domain, labels email.Labels, now time.Time) Choice {
	cfg := s.config()
	if !governs(cfg, labels) || exempts(cfg, to) {
		return Choice{}
	}
	record, err := s.Replica.read(cfg.Person(to))
	s.reading.Report(s.log, "preferences cannot be read, so mail follows the site's settings", err)
	if len(record.Preferences) == 0 {
		return Choice{Applies: true}
	}
	return choose(record, Scope{Domain: from, Type: labels.Type}, cfg.Preferences.Zone, now)
}

// Allowance is one message's claim on "at most N per period". It is zero for any other frequency.
func (p Preference) Allowance(person email.Address) limit.Claim {
	allowance, ok := p.Frequency.Limit()
	if !ok {
		return limit.Claim{}
	}
	return limit.Claim{Key: limit.PersonKey(person, "allowance", string(p.Domain), string(p.Type)), Limits: limit.Set{allowance}, N: 1}
}

func choose(record Record, mail Scope, siteZone *time.Location, now time.Time) Choice {
	p := record.Effective(mail)
	c := Choice{Applies: true, schedule: scheduleOf(p, siteZone), zone: p.Zone.location(), language: p.Language}
	c.Muted, c.Uncapped, c.Divert = p.Frequency == Never, p.Frequency == All, p.Frequency.IsDigest()
	c.Allowance = p.Allowance(record.Address)
	if p.Frequency != "" {
		c.Why = p.Frequency.describe() + " for " + p.Scope.String()
	}
	if !c.Muted && !c.Divert && c.schedule.isQuiet(now) {
		c.Divert, c.Why = true, "quiet hours "+string(p.Quiet)+" "+cmp.Or(string(p.Zone), siteZone.String())
	}
	return c
}
