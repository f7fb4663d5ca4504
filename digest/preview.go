package digest

import (
	"cmp"
	"fmt"
	"slices"

	"postweir/digest/internal/compose"
	"postweir/internal/email"
)

// Preview is a message as it would be sent.
type Preview struct {
	SendingDomain email.Domain `json:"sending_domain"`
	Subject       string       `json:"subject"`
	Text          string       `json:"text"`
	HTML          string       `json:"html"`
	// Message is the whole of it. For a bundle of one, it is the original.
	Message []byte `json:"message"`
	// Items are in it, and More would follow in other messages.
	Items int `json:"items"`
	More  int `json:"more"`
}

// Preview composes the next digest from each sending domain for one person, or
// shows one message by itself. It changes nothing.
func (m *Mailer) Preview(s Selection) (previews []Preview, err error) {
	var lists [][]item
	if found := m.index.itemsOf(s.QueueID); s.QueueID != "" && len(found) > 0 {
		lists = append(lists, found[:1])
	} else if s.Address != "" {
		for _, box := range m.index.mailboxes(s.Address) {
			lists = append(lists, m.index.itemsIn(box))
		}
	}
	for _, items := range lists {
		entries := slices.DeleteFunc(m.opts.entries(items, wallClock()), func(e entry) bool { return e.choice.Muted })
		if len(entries) == 0 { // show the parked items rather than nothing
			for _, it := range items {
				entries = append(entries, entry{item: it})
			}
		}
		for _, together := range byDigest(entries) {
			if !slices.ContainsFunc(together, func(e entry) bool { return s.matches(&e.item) }) {
				continue
			}
			p, err := m.preview(together)
			if err != nil {
				return nil, err
			}
			previews = append(previews, p)
		}
	}
	if len(previews) == 0 {
		return nil, fmt.Errorf("nothing is spooled for %s", cmp.Or(string(s.QueueID), string(s.Address)))
	}
	return previews, nil
}

func (m *Mailer) preview(entries []entry) (Preview, error) {
	b, err := newBundle(m.storage, entries, 0)
	if err == nil && b.letter == nil { // summarise the original, so that there is something to read
		b.message.Content, err = m.spool.Load(&b.entries[0].Item)
		if err != nil {
			return Preview{}, err
		}
		note := compose.NewReader(b.cfg).Read(b.source(b.entries[0].Item, b.message.Content, false, false))
		b.letter, err = b.write([]*compose.Note{note})
	}
	if err != nil {
		return Preview{}, err
	}
	return Preview{
		SendingDomain: entries[0].Domain, Subject: b.letter.Subject, Text: b.letter.Text, HTML: b.letter.HTML,
		Message: b.message.Content, Items: len(b.entries), More: len(entries) - len(b.entries),
	}, nil
}
