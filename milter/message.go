package milter

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/limit"
	"postweir/internal/topic"
)

// Postfix's own defaults are 1,000 recipients and 10 MB.
const (
	// maxRecipients cannot be waived, since the send limits must see every recipient.
	maxRecipients = 100_000
	// Past one of these two a message is not diverted, and passes its caps.
	maxHeaderSize   = config.Size(4 << 20)
	maxDivertedSize = config.Size(150 << 20)

	// Beyond usualHeaderSize, headers share maxHeaderMemory. While that is used up, such mail gets 451.
	usualHeaderSize = config.Size(64 << 10)
	maxHeaderMemory = 32 << 20
	// fieldCost is what a header field takes in memory besides its text.
	fieldCost = 48
)

// message is one transaction, from MAIL FROM to its end.
type message struct {
	config *config.Config
	// envelope gets its recipients at the end: those that pass.
	envelope   email.Envelope
	recipients []*recipient
	byMailbox  map[email.Address]*recipient
	// spellings counts the RCPT commands, also those past maxRecipients.
	spellings  int
	header     label.Header
	headerSize config.Size
	// body is its start, as far as it is needed to tell the topic.
	body []byte
	// topicFacts is nil until facts is called.
	topicFacts *topic.Facts
	// borrowed is how much of headerMemory the header takes, and noMemory is set if that ran out.
	headerMemory *semaphore.Weighted
	borrowed     int64
	noMemory     bool
	// tooLarge names the limit that keeps the message out of a digest.
	tooLarge string

	// The rest is set by applyCaps.
	capsApplied bool
	kind        kind
	// capped is set if some cap or preference applied. charges are for a refund.
	capped   bool
	charges  []limit.Outcome
	warnings []error
	// content stays nil unless someone is diverted.
	content *content
}

// recipient is one mailbox. Postfix delivers to it once, however often it is named.
type recipient struct {
	email.Recipient
	// spellings are exactly what the client wrote, as a delete needs them.
	spellings   []string
	disposition disposition
	// hasTypesCap is set if the cap is that of their priority, counted for this type alone.
	hasTypesCap bool
	// limit and why explain a disposition other than passes.
	limit, why string
}

// kind tells mail that needs no decision from the rest.
type kind uint8

const (
	ordinary kind = iota
	// ownDigest was charged by the mailer before it was sent.
	ownDigest
	// setupProbe is a test message of postweir's own, which is counted and discarded.
	setupProbe
)

// disposition is what becomes of the message for one recipient.
type disposition uint8

const (
	passes disposition = iota
	diverted
	muted
)

func newMessage(cfg *config.Config, headerMemory *semaphore.Weighted, client netip.AddrPort, sender, login string) *message {
	return &message{
		headerMemory: headerMemory,
		config:       cfg,
		envelope:     email.Envelope{Sender: mailboxIn(sender), Client: client, Login: login, Trusted: cfg.Trusts(client, login)},
		byMailbox:    map[email.Address]*recipient{},
	}
}

func (m *message) viaSendmail() bool { return !m.envelope.Client.IsValid() }

func (m *message) addRecipient(spelling string) {
	m.spellings++
	if m.spellings > maxRecipients {
		return
	}
	written := qualified(mailboxIn(spelling), m.config.Origin())
	mailbox := email.AddressOf(written)
	r := m.byMailbox[mailbox]
	if r == nil {
		r = &recipient{Recipient: email.Recipient{
			Address: m.config.Person(mailbox), Spelling: written, Labels: email.Labels{Exempt: true},
		}}
		m.byMailbox[mailbox] = r
		m.recipients = append(m.recipients, r)
	}
	r.spellings = append(r.spellings, spelling)
}

func (m *message) addHeader(name, value string) {
	// Of a stranger's header only the Message-ID is read, since a digest may come
	// back through an untrusted address. So no limit of ours refuses inbound mail.
	if !m.envelope.Trusted && (len(m.header) > 0 || !strings.EqualFold(name, "Message-ID")) {
		return
	}
	size := int64(len(name) + len(value) + fieldCost)
	m.headerSize += config.Size(size)
	switch {
	case m.headerSize > maxHeaderSize:
		m.tooLarge = fmt.Sprintf("a header of more than %s", maxHeaderSize)
		return
	case m.headerSize <= usualHeaderSize:
	case m.noMemory || !m.headerMemory.TryAcquire(size):
		m.noMemory = true
		return
	default:
		m.borrowed += size
	}
	m.header = append(m.header, label.Field{Name: name, Value: value})
}

// addToStart takes a chunk of the body before the caps are applied, and reports whether they now can be.
func (m *message) addToStart(chunk []byte) (enough bool) {
	if m.body == nil {
		m.body = chunk // most mail has just one, and the library does not use it again
	} else {
		m.body = append(m.body, chunk...)
	}
	return len(m.body) >= topic.BodySize || !m.envelope.Trusted
}

// facts are worked out when they are first needed. For most mail they never are.
func (m *message) facts() topic.Facts {
	if m.topicFacts == nil {
		m.topicFacts = new(topic.Of(m.header, m.body))
	}
	return *m.topicFacts
}

var toCRLF = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")

// keepContent rebuilds the header byte for byte, so that signatures hold: Postfix
// sends each value with its leading space, and folds with a bare LF.
func (m *message) keepContent() {
	m.content = &content{dir: m.config.StateDir}
	for _, field := range m.header {
		m.content.write(fmt.Appendf(nil, "%s:%s\r\n", field.Name, toCRLF.Replace(field.Value)))
	}
	m.content.write([]byte("\r\n"))
	m.content.write(m.body)
}

func (m *message) addContent(chunk []byte) {
	switch {
	case m.content == nil:
	case config.Size(m.content.size)+config.Size(len(chunk)) > maxDivertedSize:
		m.tooLarge = fmt.Sprintf("more than %s", maxDivertedSize)
		m.dropContent()
	default:
		m.content.write(chunk)
	}
}

func (m *message) dropContent() {
	m.content.close()
	m.content = nil
}

// passDiverted lets the message go to those who were to get it in a digest.
func (m *message) passDiverted() {
	for _, r := range m.recipients {
		if r.disposition == diverted {
			r.disposition = passes
		}
	}
	m.dropContent()
}

func (m *message) close() {
	m.dropContent()
	if m.borrowed > 0 {
		m.headerMemory.Release(m.borrowed)
	}
}

// envelopeOf lists the recipients that share a disposition.
func (m *message) envelopeOf(d disposition) email.Envelope {
	envelope := m.envelope
	for _, r := range m.recipients {
		if r.disposition == d {
			envelope.Recipients = append(envelope.Recipients, r.Recipient)
		}
	}
	return envelope
}

func (m *message) has(d disposition) bool {
	return slices.ContainsFunc(m.recipients, func(r *recipient) bool { return r.disposition == d })
}
