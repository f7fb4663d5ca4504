package ticket

import "postweir/internal/email"

// maxReaders is the most recipients of a notification. A message with more is a mailing.
const maxReaders = 100

// reader is one person's mail of one type from one sending domain.
type reader struct {
	to   email.Address
	from email.Domain
	kind email.Type
}

// readers finds the notifications on hold for a person. The book's lock guards it.
type readers map[reader]map[*Ticket]bool

// set enters or removes a ticket.
func (r readers) set(t *Ticket, present bool) {
	if t.state == Out || t.state == Kept || t.Bulk() || len(t.Recipients) > maxReaders {
		return
	}
	for _, to := range t.Recipients {
		key := reader{to, t.Origin.SendingDomain, t.Labels.Type}
		if r[key] == nil {
			r[key] = map[*Ticket]bool{}
		}
		r[key][t] = true
		if !present {
			delete(r[key], t)
		}
		if len(r[key]) == 0 {
			delete(r, key)
		}
	}
}
