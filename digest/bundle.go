package digest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"postweir/digest/internal/compose"
	"postweir/digest/internal/reinject"
	"postweir/digest/internal/spool"
	"postweir/internal/config"
	"postweir/internal/email"
)

// bundle is one message for Postfix, and the spooled items that are in it.
type bundle struct {
	opts    *Options
	spool   *spool.Spool
	cfg     config.Digest
	maxSize int64
	date    time.Time

	entries []entry
	message reinject.Message
	// letter is nil for an item that goes as the original.
	letter *compose.Letter
}

func (b *bundle) String() string {
	if b.letter == nil {
		return "sent alone, as the original"
	}
	return fmt.Sprintf("one of %d in digest %s", len(b.entries), b.message.ID)
}

// goesAsOriginal is true of a single item that has not expired. One that a newer message has
// overtaken needs a digest to say so, if there is room: attaching it may add a third to its size.
func (b *bundle) goesAsOriginal() bool {
	e := &b.entries[0]
	return len(b.entries) == 1 && !e.expiredBy(b.date) && (e.Later.Time.IsZero() || e.Size > b.maxSize/2)
}

// newBundle makes one message of as many of the items as fit, oldest first. After
// an error, the bundle's entries are the items at fault.
func newBundle(s *storage, ready []entry, postfixLimit int64) (b *bundle, err error) {
	cfg := s.opts.Config().Digest
	b = &bundle{opts: s.opts, spool: s.spool, cfg: cfg, maxSize: int64(cfg.MaxSize), date: wallClock()}
	if postfixLimit > 0 {
		b.maxSize = min(b.maxSize, postfixLimit)
	}
	b.entries = firstInLine(ready, b.maxSize)
	defer func() { // one strange message must not stop the daemon at every start
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the digest could not be written: %v", cause)
		}
	}()
	notes, err := b.read()
	if err != nil {
		return b, err
	}
	for !b.goesAsOriginal() {
		letter, err := b.write(notes[:len(b.entries)])
		if err != nil {
			return b, err
		}
		size := int64(len(letter.Content))
		if size <= b.maxSize || len(b.entries) == 1 {
			b.letter = letter
			b.address(letter.Content)
			return b, nil
		}
		b.entries = b.entries[:max(1, int64(len(b.entries))*b.maxSize*9/10/size)]
	}
	original, rest, err := b.spool.Stream(&b.entries[0].Item)
	b.address(original)
	b.message.Rest = rest
	return b, err
}

// firstInLine picks the items of an earlier attempt if there was one. Otherwise
// it leaves those that must go alone until last, so that they split no digest.
func firstInLine(ready []entry, maxSize int64) []entry {
	for _, leave := range []func(entry) bool{
		func(e entry) bool { return !e.offered },
		func(e entry) bool { return e.Size > maxSize },
	} {
		if picked := slices.DeleteFunc(slices.Clone(ready), leave); len(picked) > 0 {
			return picked
		}
	}
	return ready[:1]
}

// read summarises the bundle's items one by one, and cuts it where it is full. Mail that requires
// TLS and mail that does not are bundled apart, since the former bounces at most providers.
func (b *bundle) read() (notes []*compose.Note, err error) {
	if b.goesAsOriginal() {
		return nil, nil
	}
	reader := compose.NewReader(b.cfg)
	var taken []entry
	var size int64
	var requiresTLS bool
	for i := range b.entries {
		e := &b.entries[i]
		content, err := b.spool.Load(&e.Item)
		if err != nil {
			b.entries = b.entries[i : i+1]
			return nil, err
		}
		if i == 0 {
			requiresTLS = compose.RequiresTLS(content)
		} else if compose.RequiresTLS(content) != requiresTLS {
			continue
		}
		note := reader.Read(b.source(e.Item, content, e.expiredBy(b.date), b.cfg.AttachAlways))
		size += note.Weight()
		if size > b.maxSize && i > 0 {
			break
		}
		taken, notes = append(taken, *e), append(notes, note)
	}
	b.entries = taken
	return notes, nil
}

func (b *bundle) source(it spool.Item, content []byte, expired, attach bool) compose.Source {
	return compose.Source{
		Content: content, Reload: func() ([]byte, error) { return b.spool.Load(&it) },
		Type: it.Recipient.Labels.Type, Topic: it.Topic, Time: it.Spooled, Later: compose.Later(it.Later), Expired: expired, Attach: attach,
	}
}

func (b *bundle) write(notes []*compose.Note) (*compose.Letter, error) {
	newest := &b.entries[len(b.entries)-1]
	d := compose.Digest{
		ID: digestID(b.entries), Date: b.date, To: newest.Recipient.Spelling,
		Sender: newest.Sender, Domain: newest.Domain, Notes: notes,
	}
	for i := range b.entries {
		choice := b.entries[i].choice
		d.Zone, d.Language = cmp.Or(choice.Zone(), d.Zone), cmp.Or(choice.Language(), d.Language)
	}
	mailLanguage := compose.LanguageOf(notes)
	if preferences := b.opts.Preferences; preferences != nil {
		// The reader's zone and language hold even for types that no preference governs.
		general := preferences.Choice(newest.Recipient.Address, newest.Domain, email.Labels{Explicit: true}, b.date)
		d.Zone, d.Language = cmp.Or(d.Zone, general.Zone()), cmp.Or(d.Language, general.Language())
		page, oneClick := preferences.Links(newest.Recipient.Address, newest.Domain, typesOf(governed(b.entries)))
		d.Page, d.OneClick = mailLanguage.InLink(page), mailLanguage.InLink(oneClick)
	}
	d.Language = cmp.Or(d.Language, mailLanguage, b.opts.Config().Preferences.Language)
	cfg := b.cfg
	letter, err := compose.Write(d, cfg)
	if err != nil && (cfg.Subject != nil || cfg.Text != nil || cfg.HTML != nil) {
		b.opts.Log.Warn("a digest template failed, so the built-in ones were used", "error", err)
		cfg.Subject, cfg.Text, cfg.HTML = nil, nil, nil
		return compose.Write(d, cfg)
	}
	return letter, err
}

// address takes the newest item's envelope, so that bounces still reach the application.
func (b *bundle) address(content []byte) {
	newest := &b.entries[len(b.entries)-1]
	b.message = reinject.Message{
		Sender: newest.Sender, Recipient: newest.Recipient.Spelling, Content: content,
		ID: compose.MessageID(content), RequireTLS: compose.RequiresTLS(content),
	}
}

// digestID is the same for the same items, across retries and restarts, and
// differs for any others: mailboxes drop a message whose Message-ID they know.
func digestID(entries []entry) string {
	hash := sha256.New()
	for i := range entries {
		e := &entries[i]
		fmt.Fprintf(hash, "%d %q %q %x\n", e.ID, e.QueueID, e.Recipient.Address, e.Sum)
	}
	return fmt.Sprintf("digest.%x", hash.Sum(nil)[:16])
}

// governed are the entries that preferences apply to. Only these can be unsubscribed from.
func governed(entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !e.choice.Applies })
}

func typesOf(entries []entry) (types []email.Type) {
	for i := range entries {
		types = append(types, entries[i].Recipient.Labels.Type)
	}
	slices.Sort(types)
	return slices.Compact(types)
}
