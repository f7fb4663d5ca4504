package policy

import (
	"context"
	"slices"

	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/policy/internal/ticket"
)

// The daemon cannot delete mail. `postweir queue delete` does that itself, as
// root, between SetAside and NoteDeleted.

// SetAside keeps the selected mail on hold, so that none of it leaves while it is
// being deleted. It takes only messages that the operator was shown, and mail in
// doubt only if the selection vouches for it.
func (c queueCommands) SetAside(ctx context.Context, s Selection, shown []email.QueueID) ([]Ticket, Result, error) {
	isShown := map[email.QueueID]bool{}
	for _, id := range shown {
		isShown[id] = true
	}
	selected := slices.DeleteFunc(c.Held(s), func(t Ticket) bool { return !isShown[t.QueueID] })
	result, err := c.act(ctx, setAside, s, selected)
	return slices.DeleteFunc(selected, func(t Ticket) bool { return result.Left[t.QueueID] != "" }), result, err
}

// NoteDeleted logs each deletion and ends its ticket, which the mail log may have done already.
func (c queueCommands) NoteDeleted(deleted []Ticket) error {
	cfg := c.parts.Config()
	for _, t := range deleted {
		gone := ticket.Ticket{ID: t.QueueID, Message: ticket.Message{
			Recipients: t.Recipients, Labels: email.Labels{Priority: t.Priority, Type: t.Type, Campaign: t.Campaign},
		}}
		gone.Report(c.parts.Log, cfg, event.Deleted, "the operator asked for it")
		c.parts.Tickets.Apply(t.QueueID, ticket.Removed)
	}
	return c.parts.File.Save()
}
