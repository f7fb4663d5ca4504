package complaint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/provider"
	"postweir/internal/store"
)

// retention is how long counts, reports and the record of sent mail are kept.
const retention = 90 * 24 * time.Hour

// Options are what a History needs.
type Options struct {
	Config config.Live
	Log    *slog.Logger
	// ProviderOf is called for all mail sent, off the mail path, and must not wait for DNS.
	ProviderOf func(email.Domain) provider.Name
	// MoveToDigest is told of each complaint about mail that this host sent. It
	// names the digest that the complainer gets from now on, if they were moved.
	MoveToDigest func(Mail) (digest string, err error)
	// AboutCampaign, if set, is told of each complaint that is counted about a campaign's mail.
	AboutCampaign func(email.Campaign)
}

// History records the mail that was sent, from the stream of events, and counts
// complaints against it. A crash loses the last seconds of sent mail.
type History struct {
	options Options
	db      *store.DB
	unsaved *store.Buffer[Mail]
	// counting makes two copies of a report take turns.
	counting sync.Mutex
}

// Open opens the history's file.
func Open(o Options) (*History, error) {
	db, err := store.OpenOrSetAside(o.Config().StateDir, format, "complaints are counted from zero again, and those about earlier mail move nobody",
		func(db *store.DB) error { return db.ReadThrough(tallyBucket) })
	if err != nil {
		return nil, err
	}
	h := &History{options: o, db: db}
	h.unsaved = store.NewBuffer("the sent mail that complaints are matched with", o.Log, h.addSent)
	return h, nil
}

// Take implements event.Reader.
func (h *History) Take(m event.Mail) {
	if m.IsSent() {
		h.unsaved.Add(Mail{
			Time: time.Now(), MessageID: m.MessageID, To: h.options.Config().Person(m.Recipient), From: m.SendingDomain,
			Types: []email.Type{m.Type}, Campaign: m.Campaign,
		})
	}
}

// Sent notes a message to one recipient. A digest has the types of all its items.
func (h *History) Sent(messageID string, to email.Address, from email.Domain, types []email.Type) {
	h.unsaved.Add(Mail{Time: time.Now(), MessageID: messageID, To: h.options.Config().Person(to), From: from, Types: slices.Clone(types)})
}

// addSent records a batch of mail, oldest first.
func (h *History) addSent(batch []Mail) error {
	cfg, tallies := h.options.Config(), tallies{}
	providers := map[email.Domain]provider.Name{}
	for _, m := range batch {
		domain := m.To.Domain()
		if providers[domain] == "" {
			providers[domain] = h.provider(domain)
		}
		tallies.add(m.Time, providers[domain], m.countedAs(), Count{Sent: 1})
	}
	return h.db.Write(func(tx *bbolt.Tx) error {
		return errors.Join(appendJournal(tx, batch, cfg.Preferences.HistorySize), tallies.save(tx, cfg.Providers))
	})
}

func (h *History) provider(domain email.Domain) provider.Name {
	if domain == "" {
		return unknown
	}
	return h.options.ProviderOf(domain)
}

// Summary counts the complaints and the mail sent from since to until, by the
// hour. A zero time leaves that end open.
func (h *History) Summary(since, until time.Time) (Summary, error) {
	h.unsaved.Flush()
	return summarize(h.db, since, until)
}

// Forget erases a person's mail and reports. The counts name nobody, and stay.
func (h *History) Forget(address email.Address) error {
	h.unsaved.Flush()
	if person := h.options.Config().Person(address); person != address { // there may be records from before fold_plus_tags was set
		return errors.Join(h.forget(address), h.forget(person))
	}
	return h.forget(address)
}

func (h *History) forget(person email.Address) error {
	h.counting.Lock()
	defer h.counting.Unlock()
	return errors.Join(forgetInJournal(h.db, person), h.dropReports(context.Background(), func(seen seenReport) bool { return seen.Address == person }))
}

func (h *History) dropReports(ctx context.Context, drop func(seenReport) bool) error {
	return h.db.Sweep(ctx, reportsBucket, func(_ *bbolt.Tx, _, value []byte) bool {
		var seen seenReport
		return json.Unmarshal(value, &seen) != nil || drop(seen)
	})
}

// sweep removes what is past its retention.
func (h *History) sweep(ctx context.Context, now time.Time) error {
	oldest := now.Add(-retention)
	return errors.Join(
		h.dropReports(ctx, func(seen seenReport) bool { return seen.Time.Before(oldest) }),
		h.db.Sweep(ctx, tallyBucket, func(_ *bbolt.Tx, key, _ []byte) bool { return bytes.Compare(key, timeKey(oldest)) < 0 }),
		h.db.Write(func(tx *bbolt.Tx) error { return trimJournal(tx, h.options.Config().Preferences.HistorySize, oldest) }),
	)
}

// Run writes the sent mail and removes old records, until ctx ends.
func (h *History) Run(ctx context.Context) {
	wait := store.SweepDaily(ctx, h.options.Log, h.sweep)
	defer wait()
	h.unsaved.Run(ctx)
}

// Close writes what is pending and closes the file.
func (h *History) Close() error {
	h.unsaved.Flush()
	return h.db.Close()
}

// Stores lists the files for a backup.
func (h *History) Stores() []*store.DB { return []*store.DB{h.db} }
