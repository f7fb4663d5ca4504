package digest

import (
	"time"

	"postweir/digest/internal/spool"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/prefs"
)

// entry is an item with its reader's wishes.
type entry struct {
	item
	choice prefs.Choice
	// allowed is when the reader's own allowance has room; zero if it has now.
	allowed time.Time
	// after is how long the site lets its type wait for a digest.
	after time.Duration
	// digest is its type if that has a digest of its own, and empty for the common one.
	digest email.Type
}

// due is when the item calls for a digest.
func (e *entry) due(now time.Time) time.Time {
	if e.started || e.flushed {
		return e.earliest(now)
	}
	return later(e.choice.Due(e.Spooled, e.after, now), e.allowed)
}

// earliest is when the reader lets the item go with a digest that another has called for.
func (e *entry) earliest(now time.Time) time.Time {
	if e.flushed {
		return now
	}
	return later(e.choice.Due(e.Spooled, 0, now), e.allowed)
}

func itemsOf(entries []entry) []item {
	items := make([]item, len(entries))
	for i := range entries {
		items[i] = entries[i].item
	}
	return items
}

// byDigest splits a mailbox's entries into the common digest and those of separate types.
func byDigest(entries []entry) (digests [][]entry) {
	places := map[email.Type]int{}
	for _, e := range entries {
		if _, known := places[e.digest]; !known {
			places[e.digest] = len(digests)
			digests = append(digests, nil)
		}
		digests[places[e.digest]] = append(digests[places[e.digest]], e)
	}
	return digests
}

// plan is what to do with a mailbox now.
type plan struct {
	muted []entry
	// ready is empty unless a digest is due.
	ready []entry
	// due is when the first item calls for a digest; zero if none waits.
	due time.Time
}

// decide sorts a mailbox's items. The first to come due takes with it the items
// of its digest that only the site's delay was holding back, but none that the reader wants later.
func decide(entries []entry, now time.Time) (p plan) {
	var first email.Type
	for i := range entries {
		e := &entries[i]
		if e.choice.Muted {
			p.muted = append(p.muted, *e)
			continue
		}
		if due := e.due(now); p.due.IsZero() || due.Before(p.due) {
			p.due, first = due, e.digest
		}
	}
	if p.due.IsZero() || p.due.After(now) {
		return p
	}
	for i := range entries {
		if e := &entries[i]; e.digest == first && !e.choice.Muted && !e.earliest(now).After(now) {
			p.ready = append(p.ready, *e)
		}
	}
	return p
}

// entries asks for the reader's wishes about the items of one mailbox that are not parked.
func (o *Options) entries(items []item, now time.Time) []entry {
	cfg := o.Config()
	entries := make([]entry, 0, len(items))
	known := map[email.Labels]entry{}
	for _, it := range items {
		if it.Parked != "" {
			continue
		}
		labels := it.Recipient.Labels
		labels.Expires = time.Time{}
		e, asked := known[labels]
		if !asked {
			e.choice, e.after = o.choice(&it.Item, now), cfg.DigestAfter(labels.Type)
			if cfg.Types[labels.Type].Separate {
				e.digest = labels.Type
			}
			if claim, limited := allowance(e.choice); limited {
				if wait := o.Counters.Look(claim)[0].Wait; wait > 0 {
					e.allowed = now.Add(wait)
				}
			}
			known[labels] = e
		}
		e.item = it
		entries = append(entries, e)
	}
	return entries
}

func (o *Options) choice(it *spool.Item, now time.Time) prefs.Choice {
	if o.Preferences == nil {
		return prefs.Choice{}
	}
	return o.Preferences.Choice(it.Recipient.Address, it.Domain, it.Recipient.Labels, now)
}

// allowance is what one digest takes of the reader's own limit, if they have set one.
func allowance(choice prefs.Choice) (claim limit.Claim, limited bool) {
	claim = choice.Allowance
	claim.N = 1
	return claim, len(claim.Limits) > 0
}
