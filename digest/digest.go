// Package digest keeps diverted mail and sends it on in bundles: one for each
// recipient and sending domain, and one more for each separate type, through the site's own Postfix.
//
// A message is on disk before Divert returns, and leaves only after Postfix has
// answered 250 to the bundle that holds it, or because its recipient muted it.
// A crash between that answer and the removal repeats the bundle. A 4xx or an
// outage is retried without end. A 5xx, or a hold that someone else placed on
// the message, parks its items until the operator resends or discards them.
package digest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"

	"postweir/digest/internal/compose"
	"postweir/digest/internal/reinject"
	"postweir/digest/internal/spool"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/holds"
	"postweir/internal/maillog"
	"postweir/internal/store"
)

// Mailer is the spool and the sender of digests.
type Mailer struct {
	*storage
	sender *sender
}

// Open reads the spool. Nothing is sent until Run or Flush is called.
func Open(opts Options) (*Mailer, error) {
	if err := Check(opts.Config()); err != nil {
		return nil, err
	}
	file, err := spool.Open(opts.Config().StateDir)
	if err != nil {
		return nil, err
	}
	opts.Holds = cmp.Or(opts.Holds, holds.NewRegister())
	s := &storage{opts: &opts, spool: file, index: newIndex()}
	m := &Mailer{storage: s, sender: newSender(s)}
	if err := file.Each(func(stored spool.Item) { m.index.add(stored) }); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	m.Reconsider("")
	return m, nil
}

// Check finds what loading a configuration cannot: a template that names an
// unknown field, and a certificate or password file that is of no use.
func Check(cfg *config.Config) error {
	return errors.Join(compose.Check(cfg.Digest), reinject.Check(cfg.Postfix.Reinject))
}

// Run sends digests as they come due, until ctx ends.
func (m *Mailer) Run(ctx context.Context) { m.sender.run(ctx) }

// Flush sends what is spooled for one person, or with "" for everyone, whatever
// the schedules say. The send limits still hold, and parked items stay.
func (m *Mailer) Flush(ctx context.Context, address email.Address) (Flushed, error) {
	return m.sender.flush(ctx, address)
}

// Close closes the spool, once Run has returned.
func (m *Mailer) Close() error {
	m.saveOvertaken()
	return m.spool.Close()
}

// Stores lists the files to back up.
func (m *Mailer) Stores() []*store.DB { return []*store.DB{m.spool.DB} }

// Divert stores a message for the envelope's recipients. It is on disk if the
// result is nil, and after an error nothing of it is. A recipient who has the
// same bytes from the same sender waiting already does not get them twice,
// unless that copy is parked or has expired.
func (m *Mailer) Divert(env email.Envelope, content []byte) error {
	return m.DivertLarge(env, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
}

// DivertLarge is Divert for a message in a file. It holds only a few megabytes of it in memory at a time.
func (m *Mailer) DivertLarge(env email.Envelope, content *io.SectionReader) error {
	return m.add(env, content)
}

// Overtake notes that a message has passed while older ones of its topic may
// still be spooled, so that their digest does not end on an outdated state. It calls
// describe only if something is spooled for a recipient, and waits for no disk:
// a crash forgets the notes of the last second.
func (m *Mailer) Overtake(env email.Envelope, describe func() (about email.Topic, subject string)) {
	for _, r := range env.Recipients {
		if box := m.index.mailbox(r.Address, env.SendingDomain); box != nil {
			about, subject := describe()
			m.index.overtake(box, about, func(*item) bool { return true }, spool.Later{Subject: oneLine(subject), Time: wallClock()})
		}
	}
}

// Observe takes each line of Postfix's log, and parks mail that a rule has held.
func (m *Mailer) Observe(line *maillog.Event) {
	if m.opts.Holds.Note(line) != holds.No {
		m.parkHeld(line.QueueID)
	}
}

// OwnsConnection reports whether an SMTP client is the mailer itself.
func (m *Mailer) OwnsConnection(client netip.AddrPort) bool { return m.sender.postfix.Owns(client) }

// IsSending recognises the bundle that is on its way into Postfix, for when the
// mailer's address is translated in between. It matches once per attempt.
func (m *Mailer) IsSending(sender string, to email.Address, messageID string) bool {
	cfg := m.opts.Config()
	return m.sender.postfix.IsSending(sender, messageID, func(ours email.Address) bool { return cfg.Person(ours) == cfg.Person(to) })
}

// Reconsider applies changed preferences to what is spooled for one person, or
// with "" for everyone. It returns at once; Run does the work.
func (m *Mailer) Reconsider(address email.Address) {
	m.index.due.wakeNow(m.index.mailboxes(address)...)
}
