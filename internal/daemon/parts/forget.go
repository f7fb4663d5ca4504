package parts

import (
	"context"
	"errors"

	"postweir/internal/email"
	"postweir/internal/limit"
)

// Forget removes one person from every part, and returns the number of spooled items deleted.
func (p *Parts) Forget(ctx context.Context, given email.Address) (int, error) {
	address := p.Config().Person(given)
	// The spool goes first: without their preferences, what they had muted could be sent.
	items, err := p.Mailer.Forget(address)
	if err != nil {
		return 0, err
	}
	err = errors.Join(p.Preferences.Forget(given), p.Complaints.Forget(given), p.Engine.Forget(address),
		p.Engine.ForgetQuotas(address), p.Counters.Forget(limit.PersonKey(address)), p.scrub(ctx, address))
	p.Log.Info("a person was forgotten", "spooled_items", items, "complete", err == nil)
	return items, err
}

// ForgetForPeer does what another host asks. It leaves the preferences alone: their deletion
// travels like any other change, so it cannot undo what the person has asked for since.
func (p *Parts) ForgetForPeer(ctx context.Context, person email.Address) error {
	items, err := p.Mailer.Forget(person)
	err = errors.Join(err, p.Engine.Forget(person), p.Preferences.Types.Forget(person), p.Complaints.Forget(person), p.scrub(ctx, person))
	if err == nil {
		p.Log.Info("a person was forgotten at another host's request", "spooled_items", items)
	}
	return err
}

// scrub comes after the deletions. It erases the person's events, and overwrites the pages that were freed.
func (p *Parts) scrub(ctx context.Context, person email.Address) error {
	err := p.History.Forget(ctx, person)
	for _, db := range p.Stores {
		err = errors.Join(err, db.Scrub(ctx))
	}
	return err
}
