// Package history keeps the stream of events, with what Postfix's log later says
// of each recipient, and searches it. It holds no text of any message.
//
// Mail never waits for it. A crash loses the last five seconds. While the disk is
// full or stuck, events are dropped with a line in the log.
package history

import (
	"context"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/label"
)

// Store is where the events are kept: File, or else Memory.
type Store interface {
	event.Reader
	// Find returns the newest events that match, oldest first.
	Find(Query) ([]event.Mail, error)
	// Scan visits all events since a time, oldest first. The pointer is valid only during the call.
	Scan(ctx context.Context, since time.Time, visit func(*event.Mail)) error
	// Forget erases the events of a recipient, and their name from the mail that they sent.
	Forget(context.Context, email.Address) error
}

// Field is something that events can be found by.
type Field uint8

// The fields. Their numbers are part of the file's index.
const (
	Recipient Field = iota
	QueueID
	MessageID
	Source
	Login
	// Sender is the envelope sender, or its domain.
	Sender
	Client
)

// Key is one value of a field.
type Key struct {
	Field Field
	Value string
}

// KeyOf spells a value as the history does, however it was typed.
func KeyOf(field Field, value string) Key {
	value = strings.TrimSpace(value)
	switch field {
	case MessageID:
		value = strings.Trim(value, "<>")
	case Source, Login, Sender:
		value = strings.ToLower(value)
	}
	return Key{field, cut(value)}
}

var (
	messageFields = []Field{Recipient, QueueID, MessageID}
	allFields     = []Field{Recipient, QueueID, MessageID, Source, Login, Sender, Client}
)

// eachKey visits the keys of some fields by which an event can be found.
func eachKey(m *event.Mail, fields []Field, visit func(Key)) {
	for _, field := range fields {
		for _, value := range valuesOf(m, field) {
			if value != "" {
				visit(KeyOf(field, value))
			}
		}
	}
}

func valuesOf(m *event.Mail, field Field) (values [2]string) {
	switch field {
	case Recipient:
		values = [2]string{string(m.Recipient), string(m.OrigRecipient)}
	case QueueID:
		values[0] = string(m.QueueID)
	case MessageID:
		values[0] = m.MessageID
	case Source:
		values[0] = string(m.Source)
	case Login:
		values[0] = m.Login
	case Sender:
		values = [2]string{m.Sender, m.Sender[strings.LastIndexByte(m.Sender, '@')+1:]}
	case Client:
		if m.Source != "" {
			values[0] = label.ClientOrLoopback(m.Client).String()
		}
	}
	return values
}

// Query selects the events that have any of some keys.
type Query struct {
	Keys []Key
	// Since may be zero.
	Since time.Time
	// Most bounds the answer.
	Most int
}

func (q Query) matcher() func(*event.Mail) bool {
	wanted := map[Key]bool{}
	var fields []Field
	for _, key := range q.Keys {
		wanted[key] = true
		if !slices.Contains(fields, key.Field) {
			fields = append(fields, key.Field)
		}
	}
	return func(m *event.Mail) (found bool) {
		eachKey(m, fields, func(key Key) { found = found || wanted[key] })
		return found && !m.Time.Before(q.Since)
	}
}

// Follow is Find with all else that happened to the same messages. It goes by
// their queue ids, and through content filters, which give a message a new one.
func Follow(store Store, q Query) ([]event.Mail, error) {
	events, err := store.Find(q)
	if err != nil || len(events) == 0 {
		return nil, err
	}
	// One message can have many recipients, and each of them several events.
	more := Query{Since: events[0].Time, Most: 10 * q.Most}
	more.Keys = slices.Clone(q.Keys)
	const mostFilters = 3
	for range 1 + mostFilters {
		known := len(more.Keys)
		more.Keys = withQueueIDs(more.Keys, events)
		if len(more.Keys) == known {
			break
		}
		events, err = store.Find(more)
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

func withQueueIDs(keys []Key, events []event.Mail) []Key {
	known := map[Key]bool{{QueueID, ""}: true}
	for _, key := range keys {
		known[key] = true
	}
	for _, m := range events {
		for _, id := range []email.QueueID{m.QueueID, m.QueuedAs} {
			if key := (Key{QueueID, string(id)}); !known[key] {
				known[key] = true
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// erase takes a person out of an event, which then is empty if they were its recipient.
func erase(m *event.Mail, person email.Address, fold func(email.Address) email.Address) (changed bool) {
	is := func(address string) bool { return address != "" && fold(email.AddressOf(address)) == person }
	switch {
	case is(string(m.Recipient)), is(string(m.OrigRecipient)):
		*m = event.Mail{}
	case is(m.Sender), is(m.Login), is(string(m.From)):
		m.Origin, m.From, m.Subject, m.Limit, m.Why = event.Origin{}, "", "", "", "" // a quota's name and a reply can have theirs
	default:
		return false
	}
	return true
}
