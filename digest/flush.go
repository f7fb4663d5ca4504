package digest

import (
	"cmp"
	"context"
	"slices"

	"postweir/internal/email"
)

// Flushed is the result of a flush.
type Flushed struct {
	// Messages went to Postfix, and held this many Items.
	Messages int `json:"messages"`
	Items    int `json:"items"`
	// Waiting items go as soon as the ceiling and their provider have room.
	Waiting int `json:"waiting"`
	// Failed items met a 4xx or an outage, and will be tried again.
	Failed int `json:"failed"`
	// Parked items need the operator. Refused of them were parked during this flush.
	Parked  int `json:"parked"`
	Refused int `json:"refused"`
	// Why is the cause for one of the items that are left.
	Why string `json:"why,omitempty"`
}

// Left counts the items that are still in the spool.
func (f Flushed) Left() int { return f.Waiting + f.Failed + f.Parked }

func (s *sender) flush(ctx context.Context, address email.Address) (f Flushed, err error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return f, err
	}
	defer s.turn.Release(1)
	defer s.postfix.Close()
	s.outage = retry{}
	for _, box := range s.index.mailboxes(address) {
		if ctx.Err() != nil {
			return f, ctx.Err()
		}
		s.flushMailbox(ctx, box, &f)
	}
	return f, nil
}

// flushMailbox sends bundles until one is delayed or all have gone, and adds the outcome to f.
func (s *sender) flushMailbox(ctx context.Context, box *mailbox, f *Flushed) {
	wanted := map[uint64]bool{}
	s.index.change(s.index.itemsIn(box), func(it *item) {
		it.flushed = it.Parked == ""
		wanted[it.ID] = it.flushed
	})
	var r retry
	for r.why == "" && slices.ContainsFunc(s.index.itemsIn(box), func(it item) bool { return it.flushed }) {
		if sent := s.serve(ctx, box, true); sent > 0 {
			f.Messages++
			f.Items += sent
		}
		r = s.index.due.retryOf(box)
	}
	for _, it := range s.index.itemsIn(box) {
		switch {
		case it.Parked != "":
			f.Parked++
			if wanted[it.ID] && !it.Held {
				f.Refused++
				f.Why = it.Parked
			}
		case r.failures > 0:
			f.Failed++
			f.Why = r.why
		default:
			f.Waiting++
			f.Why = cmp.Or(f.Why, r.why)
		}
	}
}
