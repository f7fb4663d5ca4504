package prefs

import (
	"errors"
	"time"

	"postweir/internal/complaint"
	"postweir/internal/email"
)

// ForDigests gives the digest mailer its readers' choices and links, and records the digests that it sends.
type ForDigests struct {
	*Store
	// History is nil while no daemon runs.
	History *complaint.History
}

// Choice gives the reader's language also for mail that no preference governs.
func (d ForDigests) Choice(to email.Address, from email.Domain, labels email.Labels, now time.Time) Choice {
	choice := d.Store.Choice(to, from, labels, now)
	if cfg := d.config(); !choice.Applies && !exempts(cfg, to) {
		record, _ := d.Replica.read(cfg.Person(to)) // without it the digest is in the site's language
		choice.language = record.Effective(Scope{Domain: from}).Language
	}
	return choice
}

// Links makes the links for a digest. If that fails they are empty, so that the digest is still sent.
func (d ForDigests) Links(to email.Address, from email.Domain, types []email.Type) (page, oneClick string) {
	if from == "" {
		return "", "" // they would govern the mail of every domain
	}
	urls, err := d.Store.Links.Mint(Link{Address: to, Domain: from, Types: types})
	if err != nil && !errors.Is(err, ErrNoPages) {
		d.log.Error("no link to the preferences could be made", "to", to, "error", err)
	}
	return urls.Page, urls.OneClick
}

// Sent notes a digest that went to one recipient, and lists its types on their page.
func (d ForDigests) Sent(messageID string, to email.Address, from email.Domain, types []email.Type) {
	for _, kind := range types {
		d.Types.Saw(to, from, kind)
	}
	if d.History != nil {
		d.History.Sent(messageID, to, from, types)
	}
}
