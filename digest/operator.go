package digest

import (
	"errors"
	"slices"

	"postweir/digest/internal/spool"
	"postweir/internal/email"
)

// Selection names spooled items: one message's, else one person's, else all. A
// type or a topic narrows that.
type Selection struct {
	QueueID email.QueueID `json:"queue_id,omitempty"`
	Address email.Address `json:"address,omitempty"`
	Type    email.Type    `json:"type,omitempty"`
	Topic   email.Topic   `json:"topic,omitempty"`
}

func (s Selection) matches(it *item) bool {
	return (s.QueueID == "" || it.QueueID == s.QueueID) &&
		(s.Type == "" || it.Recipient.Labels.Type == s.Type) && (s.Topic == "" || it.Topic == s.Topic)
}

func (m *Mailer) mailboxesOf(s Selection) (boxes []*mailbox) {
	if s.QueueID == "" {
		return m.index.mailboxes(s.Address)
	}
	seen := map[*mailbox]bool{}
	for _, it := range m.index.itemsOf(s.QueueID) {
		if !seen[it.box] {
			boxes, seen[it.box] = append(boxes, it.box), true
		}
	}
	return boxes
}

func (m *Mailer) selected(s Selection) (items []item) {
	for _, box := range m.mailboxesOf(s) {
		items = append(items, slices.DeleteFunc(m.index.itemsIn(box), func(it item) bool { return !s.matches(&it) })...)
	}
	return items
}

// Count tells how many items are selected.
func (m *Mailer) Count(s Selection) int { return len(m.selected(s)) }

// Resend puts parked items back in line, and tells how many. Mail that a rule
// held may be spam or a leak, so it must be named by its queue id.
func (m *Mailer) Resend(s Selection) (int, error) {
	items := slices.DeleteFunc(m.selected(s), func(it item) bool { return it.Parked == "" || it.Held && s.QueueID == "" })
	if len(items) == 0 {
		return 0, nil
	}
	if err := m.noteWrite(m.spool.Park(stored(items), spool.Parking{})); err != nil {
		return 0, err
	}
	m.index.change(items, func(it *item) {
		it.Parking, it.started = spool.Parking{}, true
		m.index.due.wakeNow(it.box)
	})
	m.logEach(items, "parked mail is back in line, by the operator's command")
	return len(items), nil
}

// Discard deletes the parked items of one message or one person, and tells how many.
func (m *Mailer) Discard(s Selection) (int, error) {
	if s == (Selection{}) {
		return 0, errors.New("name an address or a queue id")
	}
	items := slices.DeleteFunc(m.selected(s), func(it item) bool { return it.Parked == "" })
	n, err := m.erase(items)
	m.logEach(items[:n], "parked mail is discarded, by the operator's command")
	return n, err
}

// DiscardAll deletes the selected items, parked or not, and tells how many.
func (m *Mailer) DiscardAll(s Selection) (int, error) {
	if s == (Selection{}) {
		return 0, errors.New("name an address, a queue id, a type or a topic")
	}
	items := m.selected(s)
	n, err := m.erase(items)
	m.logEach(items[:n], "spooled mail is discarded, by the operator's command")
	return n, err
}

// Forget deletes all that is spooled for one person, and tells how many items that was.
func (m *Mailer) Forget(address email.Address) (int, error) {
	if address == "" {
		return 0, errors.New("name an address")
	}
	return m.erase(m.selected(Selection{Address: address}))
}

func (m *Mailer) logEach(items []item, message string) {
	for i := range items {
		m.opts.Log.Info(message, "queue_id", items[i].QueueID, "to", items[i].Recipient.Address)
	}
}
