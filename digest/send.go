package digest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"postweir/digest/internal/reinject"
	"postweir/digest/internal/spool"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/limit"
)

const (
	// logWait bounds the wait for the log watcher before a bundle.
	logWait = 10 * time.Second
	// removeAtOnce is the most items in one transaction, whose commit brings all their pages into memory.
	removeAtOnce = 250
)

// postfix is the way back into Postfix. See reinject.Client.
type postfix interface {
	Connect(context.Context, config.Reinject) (maxSize int64, err error)
	Send(context.Context, *reinject.Message) (reply string, err error)
	Close()
	Owns(netip.AddrPort) bool
	IsSending(sender, messageID string, isRecipient func(email.Address) bool) bool
}

// sender makes the digests that are due, and hands them to Postfix.
type sender struct {
	*storage
	postfix postfix

	// turn is held by run or flush while it sends, and guards the fields below it.
	turn *semaphore.Weighted
	// vetted is the last arrival for which the log has been read.
	vetted uint64
	outage retry
	// unremoved items were sent or muted, but deleting them from the disk failed.
	unremoved []spool.Item
}

func newSender(s *storage) *sender {
	return &sender{storage: s, postfix: new(reinject.Client), turn: semaphore.NewWeighted(1)}
}

// noRoom is the error for a bundle that must wait for a limit.
type noRoom struct {
	limit string
	wait  time.Duration
}

func (n *noRoom) Error() string { return "waiting for room in " + n.limit }

// serve looks at one mailbox: it drops what is muted, sends one bundle if one is
// due, and puts the mailbox back in the queue. It returns how many items went.
// With retryNow it does not wait for the time of a retry. The caller holds the turn.
func (s *sender) serve(ctx context.Context, box *mailbox, retryNow bool) int {
	p, r := s.review(box), s.index.due.retryOf(box)
	if len(p.ready) == 0 {
		s.index.due.setRetry(box, retry{})
		if !p.due.IsZero() {
			s.index.due.schedule(box, p.due)
		}
		return 0
	}
	defer func() { s.index.due.schedule(box, wallClock()) }()
	if !retryNow && wallClock().Before(r.at) {
		return 0
	}
	sent, err := s.attempt(ctx, box, p.ready)
	next := retry{}
	if full, waits := errors.AsType[*noRoom](err); waits {
		next = r.waiting(err.Error(), wallClock(), full.wait)
	} else if _, refused := errors.AsType[*reinject.Refusal](err); refused {
		next = r.failed(err.Error(), wallClock(), longestRetry)
	} else if err != nil {
		next = r.failed(err.Error(), wallClock(), longestOutageRetry)
	}
	// One line is logged when a delay begins, and one when it turns from waiting to failing or back.
	if err != nil && (r.why == "" || (r.failures == 0) != (next.failures == 0)) && ctx.Err() == nil {
		s.opts.Log.Info("a digest is delayed", "to", box.to, "from", box.from, "why", next.why)
	}
	s.index.due.setRetry(box, next)
	return sent
}

// review plans a mailbox as it is now, and drops what its reader has muted.
func (s *sender) review(box *mailbox) plan {
	items, now := s.index.itemsIn(box), wallClock()
	p := decide(s.opts.entries(items, now), now)
	for i := range p.muted {
		s.record(&p.muted[i].Item, event.Muted, p.muted[i].choice.Why)
	}
	s.settle(itemsOf(p.muted))
	return p
}

// attempt sends the first bundle of the items that are ready. An error means that they stay.
func (s *sender) attempt(ctx context.Context, box *mailbox, ready []entry) (sent int, err error) {
	s.index.change(itemsOf(ready), func(it *item) { it.started = true })
	if wallClock().Before(s.outage.at) {
		return 0, errors.New(s.outage.why)
	}
	ready, err = s.withoutHeld(ctx, box, ready)
	if err != nil || len(ready) == 0 {
		return 0, err
	}
	ready = s.withoutOvertaking(box, ready)
	if len(ready) == 0 {
		return 0, &noRoom{"the send limits for this recipient's earlier mail, which goes first", time.Second}
	}
	undo, err := s.reserve(box, ready)
	if err != nil {
		return 0, err
	}
	defer func() {
		if sent == 0 {
			undo()
		}
	}()
	maxSize, err := s.postfix.Connect(ctx, s.opts.Config().Postfix.Reinject)
	if err != nil {
		return 0, s.noteOutage(ctx, err)
	}
	s.outage = retry{}
	b, err := newBundle(s.storage, ready, maxSize)
	if err != nil {
		s.park(itemsOf(b.entries), spool.Parking{Parked: err.Error()})
		return 0, nil
	}
	return s.deliver(ctx, box, b)
}

// noteOutage makes the other mailboxes wait too, since they would fail in the same way.
func (s *sender) noteOutage(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		s.outage = s.outage.failed(err.Error(), wallClock(), longestOutageRetry)
	}
	return err
}

// withoutHeld waits until the log has been read as far as the newest item, and leaves
// out the items that the log shows to have been put on hold by another filter.
func (s *sender) withoutHeld(ctx context.Context, box *mailbox, ready []entry) ([]entry, error) {
	unvetted := func(e entry) bool { return e.arrival > s.vetted }
	if s.opts.LogCaughtUp == nil || !slices.ContainsFunc(ready, unvetted) {
		return ready, nil
	}
	arrivals, _ := s.index.counts()
	bounded, cancel := context.WithTimeout(ctx, logWait)
	defer cancel()
	if err := s.opts.LogCaughtUp(bounded); err != nil {
		return nil, s.noteOutage(ctx, fmt.Errorf("cannot tell from Postfix's log whether this mail was put on hold: %w", err))
	}
	s.vetted = arrivals
	return slices.DeleteFunc(s.review(box).ready, unvetted), nil
}

// withoutOvertaking leaves out the items that came after a message of their type
// which is still held. That one would arrive last, with an outdated state.
func (s *sender) withoutOvertaking(box *mailbox, ready []entry) []entry {
	if s.opts.HeldSince == nil {
		return ready
	}
	since := map[email.Type]time.Time{}
	for _, kind := range typesOf(ready) {
		since[kind] = s.opts.HeldSince(box.to, box.from, kind)
	}
	return slices.DeleteFunc(ready, func(e entry) bool {
		held := since[e.Recipient.Labels.Type]
		return !held.IsZero() && held.Before(e.Spooled)
	})
}

// reserve charges the send limits. A digest never draws on the urgent reserve.
func (s *sender) reserve(box *mailbox, ready []entry) (undo func(), err error) {
	if s.opts.Budget == nil {
		return func() {}, nil
	}
	newest := ready[len(ready)-1]
	to := newest.Recipient
	to.Labels = email.Labels{Priority: email.Low, Type: to.Labels.Type}
	if slices.ContainsFunc(ready, func(e entry) bool { return e.Recipient.Labels.Priority > email.Low }) {
		to.Labels.Priority = email.Normal
	}
	undo, wait := s.opts.Budget.Reserve(email.Envelope{
		Sender: newest.Sender, SendingDomain: box.from, Trusted: true, Recipients: []email.Recipient{to},
	})
	if wait > 0 {
		return nil, &noRoom{"the global limit or the provider's rate, or for a pause to end", wait}
	}
	return undo, nil
}

// allow charges each of the reader's allowances once. A flush goes even if one is used up.
func (s *sender) allow(entries []entry) (undo func(), err error) {
	var claims []limit.Claim
	charged := map[limit.Key]bool{}
	for i := range entries {
		if claim, limited := allowance(entries[i].choice); limited && !charged[claim.Key] {
			claim.Debt, charged[claim.Key] = entries[i].flushed, true
			claims = append(claims, claim)
		}
	}
	if len(claims) == 0 {
		return func() {}, nil
	}
	outcome := s.opts.Counters.Take(claims)[0]
	if !outcome.Granted {
		return nil, &noRoom{"the recipient's own allowance", outcome.Levels[outcome.Blocker()].Wait}
	}
	return func() { s.opts.Counters.Refund(outcome) }, nil
}

func (s *sender) deliver(ctx context.Context, box *mailbox, b *bundle) (sent int, err error) {
	undo, err := s.allow(b.entries)
	if err != nil {
		return 0, err
	}
	items := itemsOf(b.entries)
	reply, err := s.postfix.Send(ctx, &b.message)
	if err != nil {
		undo()
		if refusal, refused := errors.AsType[*reinject.Refusal](err); refused && refusal.Permanent {
			s.park(items, spool.Parking{Parked: err.Error()})
			return 0, nil
		}
		s.index.change(items, func(it *item) { it.offered = true })
		return 0, err
	}
	s.noteSent(box, items)
	s.settle(items)
	for i := range items {
		if it := &items[i]; it.expiredBy(b.date) {
			s.record(&it.Item, event.Expired, "only named in digest "+b.message.ID+": "+reply)
		} else {
			s.record(&it.Item, event.Digested, b.String()+": "+reply)
		}
	}
	if s.opts.Preferences != nil && b.message.ID != "" {
		types := typesOf(governed(b.entries))
		if len(types) == 0 {
			types = typesOf(b.entries)
		}
		s.opts.Preferences.Sent(b.message.ID, box.to, box.from, types)
	}
	return len(items), nil
}

// noteSent is Overtake for items that leave the spool ahead of older ones, which
// may be parked, too large for the digest, or of a type that goes later.
func (s *sender) noteSent(box *mailbox, sent []item) {
	isSent, newest := map[uint64]bool{}, map[email.Topic]*item{}
	for i := range sent { // oldest first
		isSent[sent[i].ID], newest[sent[i].Topic] = true, &sent[i]
	}
	overtaking := map[email.Topic]*item{}
	for _, left := range s.index.itemsIn(box) {
		for _, about := range []email.Topic{left.Topic, left.Replies} {
			if ahead := newest[about]; about != "" && ahead != nil && ahead.ID > left.ID && !isSent[left.ID] {
				overtaking[about] = ahead
			}
		}
	}
	for about, ahead := range overtaking {
		isLeft := func(it *item) bool { return it.ID < ahead.ID && !isSent[it.ID] }
		s.index.overtake(box, about, isLeft, spool.Later{Subject: oneLine(s.headerOf(ahead).Text("Subject")), Time: ahead.Spooled})
	}
}

// settle takes items out for good. If the disk fails they are not sent again
// while the daemon runs, and tidy keeps trying.
func (s *sender) settle(items []item) {
	for some := range slices.Chunk(stored(items), removeAtOnce) {
		if s.noteWrite(s.spool.Remove(some)) != nil {
			s.unremoved = append(s.unremoved, some...)
		}
	}
	s.index.remove(items)
}
