package digest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"postweir/digest/internal/spool"
	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/label"
	"postweir/internal/topic"
)

// The spool's alert begins and ends at these percentages of its limit.
const fillingAbove, filledBelow = 80, 70

var heldByOthers = spool.Parking{Parked: "a rule in Postfix put the message on hold", Held: true}

// storage keeps the spool on disk and its index in step, and raises their alerts.
type storage struct {
	opts  *Options
	spool *spool.Spool
	index *index
	// admitting is held while a new item enters the index.
	admitting sync.Mutex
	// full is when the spool last refused a message for its size, or nil.
	full atomic.Pointer[time.Time]
}

// add stores a message, and queues the mailboxes of its recipients for their digests.
func (s *storage) add(env email.Envelope, content *io.SectionReader) error {
	cfg, now := s.opts.Config(), wallClock()
	stale := func() []spool.Item { return s.index.staleFor(env, now) }
	added, err := s.spool.Add(env, content, s.parkingOf(env.QueueID), now, int64(cfg.Digest.SpoolSize), stale)
	if errors.Is(err, spool.ErrFull) {
		s.full.Store(new(time.Now()))
		s.opts.Alerts.Raise(alert.SpoolFilling, "", fmt.Sprintf("the digest spool of %s is full, and mail over a cap gets 451: "+
			"see `postweir digest list`, or raise digest.spool_size", cfg.Digest.SpoolSize))
		return err
	}
	if s.noteWrite(err) != nil {
		return err
	}
	if repeats := len(env.Recipients) - len(added); repeats > 0 {
		s.opts.Log.Info("the same message is in the spool already, and is not stored again", "queue_id", env.QueueID, "recipients", repeats)
	}
	for _, it := range added {
		// A hold that the log tells of meanwhile is either known here, or parkHeld finds the item in the index.
		s.admitting.Lock()
		it.Parking = cmp.Or(it.Parking, s.parkingOf(it.QueueID))
		box := s.index.add(it)
		s.admitting.Unlock()

		if it.Held {
			s.saveParking([]spool.Item{it}, it.Parking)
		} else {
			s.index.due.schedule(box, s.opts.choice(&it, now).Due(now, cfg.DigestAfter(it.Recipient.Labels.Type), now))
		}
	}
	return nil
}

// parkingOf parks a new item if the log has told of a hold before the milter saw the message.
func (s *storage) parkingOf(id email.QueueID) spool.Parking {
	if s.opts.Holds.Of(id) == holds.No {
		return spool.Parking{}
	}
	return heldByOthers
}

// parkHeld parks what is spooled of a message that a rule has put on hold.
func (s *storage) parkHeld(id email.QueueID) {
	s.admitting.Lock()
	items := s.index.itemsOf(id)
	s.admitting.Unlock()
	s.park(items, heldByOthers)
}

// park holds items back at once, even if that cannot be written to the disk.
func (s *storage) park(items []item, parking spool.Parking) {
	var parked []spool.Item
	s.index.change(items, func(it *item) {
		if !it.Held {
			it.Parking, it.offered, it.flushed = parking, false, false
			parked = append(parked, it.Item)
		}
	})
	if len(parked) > 0 {
		s.saveParking(parked, parking)
	}
}

func (s *storage) saveParking(parked []spool.Item, parking spool.Parking) {
	_ = s.noteWrite(s.spool.Park(parked, parking)) // the alert tells of it
	for i := range parked {
		s.record(&parked[i], event.Parked, parking.Parked)
	}
}

// erase deletes items, and tells how many. If the disk fails they all stay.
func (s *storage) erase(items []item) (int, error) {
	if len(items) == 0 {
		return 0, nil
	}
	if err := s.noteWrite(s.spool.Remove(stored(items))); err != nil {
		return 0, err
	}
	s.index.remove(items)
	return len(items), nil
}

// saveOvertaken writes the notes of Overtake to the disk.
func (s *storage) saveOvertaken() {
	if changed := s.index.takeUnsaved(); len(changed) > 0 {
		_ = s.noteWrite(s.spool.SetLater(stored(changed))) // the alert tells of it, and the notes still hold in memory
	}
}

// findTopics gives a topic to the items that were stored without one.
func (s *storage) findTopics(ctx context.Context) {
	for _, box := range s.index.mailboxes("") {
		for _, old := range s.index.itemsIn(box) {
			if old.Topic != "" || ctx.Err() != nil {
				continue
			}
			start, err := s.spool.LoadStart(&old.Item, 2*topic.BodySize)
			if err != nil {
				continue // sending it will fail too, and park it
			}
			about := topic.OfMessage(start).Topic
			s.index.change([]item{old}, func(it *item) { it.Topic = about })
		}
	}
}

// headerOf is empty if the message cannot be read.
func (s *storage) headerOf(it *item) label.Header {
	start, _ := s.spool.LoadStart(&it.Item, 32<<10)
	header, _ := label.SplitMessage(start)
	return header
}

func oneLine(text string) string { return fmt.Sprintf("%.300s", email.Printable(text)) }

func (s *storage) record(it *spool.Item, action event.Action, why string) {
	s.opts.Log.Record(event.For(it.QueueID, it.Recipient, action, "", why))
}

// noteWrite raises or clears the alert for a failing disk, and returns its argument.
func (s *storage) noteWrite(err error) error {
	if err != nil {
		s.opts.Alerts.Raise(alert.StoreFailing, s.spool.Name(), "the digest spool cannot be written, and mail over a cap gets 451: "+err.Error())
	} else {
		s.opts.Alerts.Clear(alert.StoreFailing, s.spool.Name(), "the digest spool can be written again")
	}
	return err
}

// updateAlerts raises or clears those for a filling spool, parked mail and overdue digests.
func (s *storage) updateAlerts() {
	alerts, full := s.opts.Alerts, s.full.Load()
	used, limit := config.Size(s.spool.Used()), s.opts.Config().Digest.SpoolSize
	if used*100 >= limit*fillingAbove {
		alerts.Raise(alert.SpoolFilling, "", fmt.Sprintf("the digest spool holds %s of %s, and mail over a cap gets 451 "+
			"once it is full: see `postweir digest list`, or raise digest.spool_size", used, limit))
	} else if used*100 < limit*filledBelow && (full == nil || time.Since(*full) > time.Minute) {
		alerts.Clear(alert.SpoolFilling, "", "the digest spool has room again")
	}
	if _, parked := s.index.counts(); parked > 0 {
		alerts.Raise(alert.MailStuck, "parked", fmt.Sprintf("diverted mail is parked (%d in all): see `postweir digest list`", parked))
	} else {
		alerts.Clear(alert.MailStuck, "parked", "no diverted mail is parked any more")
	}
	if n, oldest := s.index.due.stuck(wallClock()); n > 0 {
		alerts.Raise(alert.MailStuck, "digests", fmt.Sprintf("digests are overdue (%d in all): %s", n, oldest.why))
	} else {
		alerts.Clear(alert.MailStuck, "digests", "digests are going out again")
	}
}
