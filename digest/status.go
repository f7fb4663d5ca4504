package digest

import (
	"cmp"
	"time"

	"postweir/internal/email"
	"postweir/internal/prefs"
)

// Status counts what is spooled.
func (m *Mailer) Status() Status {
	s := m.index.status()
	s.Bytes, s.Limit = m.spool.Used(), int64(m.opts.Config().Digest.SpoolSize)
	return s
}

// Pending is what waits for one recipient from one sending domain.
type Pending struct {
	Recipient     email.Address `json:"recipient"`
	SendingDomain email.Domain  `json:"sending_domain"`
	// Items includes the Parked ones.
	Items  int       `json:"items"`
	Parked int       `json:"parked"`
	Bytes  int64     `json:"bytes"`
	Oldest time.Time `json:"oldest"`
	// Due is when the next digest is tried; zero if all items are parked.
	Due time.Time `json:"due,omitzero"`
	// Why is the cause of a delay, or of parking.
	Why string `json:"why,omitempty"`
}

// List describes every digest to come, by recipient.
func (m *Mailer) List() []Pending {
	list := []Pending{}
	for _, box := range m.index.mailboxes("") {
		items := m.describe(box, m.index.itemsIn(box))
		if len(items) == 0 {
			continue
		}
		p := Pending{Recipient: box.to, SendingDomain: box.from, Items: len(items), Oldest: items[0].Spooled}
		for _, it := range items {
			p.Bytes += it.Bytes
			if it.Parked {
				p.Parked++
				p.Why = cmp.Or(p.Why, it.Why)
			} else if p.Due.IsZero() || it.Due.Before(p.Due) {
				p.Due, p.Why = it.Due, cmp.Or(it.Why, p.Why)
			}
		}
		list = append(list, p)
	}
	return list
}

// Item is one spooled message for one recipient.
type Item struct {
	QueueID       email.QueueID  `json:"queue_id"`
	Recipient     email.Address  `json:"recipient"`
	SendingDomain email.Domain   `json:"sending_domain"`
	Sender        string         `json:"sender"`
	Priority      email.Priority `json:"priority"`
	Type          email.Type     `json:"type"`
	Topic         email.Topic    `json:"topic,omitempty"`
	From          string         `json:"from"`
	Subject       string         `json:"subject"`
	Bytes         int64          `json:"bytes"`
	Spooled       time.Time      `json:"spooled"`
	// Due is when its digest is tried; zero if it is parked.
	Due    time.Time `json:"due,omitzero"`
	Parked bool      `json:"parked"`
	// Why is the cause of parking or of a delay, or the preference that sets Due.
	Why string `json:"why,omitempty"`
}

// Waiting lists what is spooled for one person.
func (m *Mailer) Waiting(address email.Address) []Item { return m.Items(Selection{Address: address}) }

// Find lists what is spooled of one message.
func (m *Mailer) Find(id email.QueueID) []Item {
	if id == "" {
		return []Item{}
	}
	return m.Items(Selection{QueueID: id})
}

// Items lists the selected items, each with the From and Subject of its message.
func (m *Mailer) Items(s Selection) []Item {
	list := []Item{}
	for _, box := range m.mailboxesOf(s) {
		items := m.index.itemsIn(box)
		for i, described := range m.describe(box, items) {
			if s.matches(&items[i]) {
				header := m.headerOf(&items[i])
				described.From, described.Subject = oneLine(header.Text("From")), oneLine(header.Text("Subject"))
				list = append(list, described)
			}
		}
	}
	return list
}

// describe tells of each of a mailbox's items when it goes, and why.
func (m *Mailer) describe(box *mailbox, items []item) (list []Item) {
	r, now := m.index.due.retryOf(box), wallClock()
	entries := m.opts.entries(items, now)
	next := map[email.Type]time.Time{}
	for _, together := range byDigest(entries) {
		next[together[0].digest] = later(decide(together, now).due, r.at)
	}
	for _, it := range items {
		labels := it.Recipient.Labels
		described := Item{
			QueueID: it.QueueID, Recipient: box.to, SendingDomain: box.from, Sender: it.Sender, Priority: labels.Priority,
			Type: labels.Type, Topic: it.Topic, Bytes: it.Size, Spooled: it.Spooled, Parked: it.Parked != "", Why: it.Parked,
		}
		if !described.Parked { // each of these has an entry, in the same order
			e := &entries[0]
			entries = entries[1:]
			described.Due, described.Why = next[e.digest], cmp.Or(r.why, e.choice.Why)
			if e.earliest(now).After(later(described.Due, now)) {
				described.Due = e.due(now)
			}
		}
		list = append(list, described)
	}
	return list
}

// Mutable counts a person's spooled items that muting would delete, by their
// sending domain and type.
func (m *Mailer) Mutable(address email.Address) map[prefs.Scope]int {
	counts, now := map[prefs.Scope]int{}, wallClock()
	if address == "" { // which would select everyone
		return counts
	}
	for _, it := range m.selected(Selection{Address: address}) {
		if choice := m.opts.choice(&it.Item, now); choice.Applies && !choice.Muted {
			counts[prefs.Scope{Domain: it.Domain, Type: it.Recipient.Labels.Type}]++
		}
	}
	return counts
}
