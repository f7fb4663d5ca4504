package follow

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/policy/internal/budget"
)

const (
	// maxUnfollowed is above the 20,000 messages of Postfix's active queue.
	maxUnfollowed = 30_000
	// maxKept is how many of one message's results are kept until it is known whose it is.
	maxKept = 50
)

// unfollowed remembers what the log has said of the latest messages without a ticket.
type unfollowed struct {
	messages *lru.Cache[email.QueueID, *message]
}

// message is used only by the goroutine that reads the log.
type message struct {
	sender budget.Sender
	// deliveries and removed are kept in case it turns out to be our mail, back
	// from a content filter. linked is set once it has.
	deliveries      []maillog.Event
	removed, linked bool
}

func newUnfollowed() unfollowed {
	messages, _ := lru.New[email.QueueID, *message](maxUnfollowed) // it fails only for a size below one
	return unfollowed{messages}
}

func (u unfollowed) note(id email.QueueID) *message {
	m, known := u.messages.Get(id)
	if !known {
		m = new(message)
		u.messages.Add(email.QueueID(strings.Clone(string(id))), m)
	}
	return m
}

// senderOf is the zero Sender if the line that names it was not seen.
func (u unfollowed) senderOf(id email.QueueID) budget.Sender {
	if m, known := u.messages.Peek(id); known {
		return m.sender
	}
	return budget.Sender{}
}

func (u unfollowed) noteSender(line *maillog.Event) {
	address := strings.Clone(line.Sender)
	u.note(line.QueueID).sender = budget.Sender{Source: email.SourceOf("", address), Address: address}
}

func (u unfollowed) keep(line *maillog.Event) {
	if m := u.note(line.QueueID); len(m.deliveries) < maxKept {
		m.deliveries = append(m.deliveries, maillog.Event{
			Kind: line.Kind, Status: line.Status, Echo: line.Echo, Replayed: line.Replayed,
			Recipient: email.Address(strings.Clone(string(line.Recipient))),
			Verdict:   maillog.Verdict{Class: line.Verdict.Class, Dimension: line.Verdict.Dimension},
		})
	}
}

func (u unfollowed) removed(id email.QueueID, siteHasFilter bool) {
	if !siteHasFilter {
		u.messages.Remove(id)
		return
	}
	m := u.note(id)
	m.removed, m.deliveries = true, nil
}
