package compose

import (
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-message/mail"

	"postweir/internal/config"
	"postweir/internal/email"
)

// Past these, or past maxLinks, a notification is long: the digest shows its beginning and attaches it.
const (
	maxCharacters = 3000
	maxLines      = 60
)

// Source is a spooled message.
type Source struct {
	Content []byte
	// Reload fetches Content again, should it have to be attached after all. If it is nil, Content is kept.
	Reload func() ([]byte, error)
	Type   email.Type
	// Topic may be empty, for a message that repeats no other.
	Topic email.Topic
	// Time is when it was spooled.
	Time  time.Time
	Later Later
	// Expired mail is only named. Attach asks for the original whatever it holds.
	Expired, Attach bool
}

// Reader summarises the messages of one digest, in their order.
type Reader struct {
	// inFull is set for a site's own templates that would not show repeats.
	inFull  bool
	repeats repeatFinder
	// said has the phrases under each subject, which are not shown again where a reply quotes them.
	said map[string]terms
}

// NewReader returns a Reader whose notes suit the site's templates.
func NewReader(cfg config.Digest) *Reader {
	return &Reader{
		inFull:  !showsRepeats(cfg),
		repeats: repeatFinder{byForm: map[form]*firstCopy{}, variants: map[series][]*firstCopy{}},
		said:    map[string]terms{},
	}
}

// Read summarises a message.
func (r *Reader) Read(s Source) *Note {
	entity, sound := parseMessage(s.Content)
	n := &Note{kind: s.Type, topic: s.Topic, time: s.Time, spooled: s.Time, later: s.Later, expired: s.Expired, reload: s.Reload}
	sound = n.readHeader(mail.Header{Header: entity.Header}) && sound
	if s.Expired {
		return n
	}
	if s.Reload == nil {
		n.reload = func() ([]byte, error) { return s.Content, nil }
	}
	var p parts
	lines := p.read(entity, 0)
	links := p.otherLinks(lines)
	n.files = p.files

	all := slices.Concat([]line{{spans: []span{{text: withoutRe(n.subject)}}}}, lines, links)
	if n.topic != "" && !r.inFull {
		n.first, n.differences = r.repeats.find(n, all)
	}
	if n.first == nil || !n.first.collapses(1) {
		r.summarise(n, lines, links)
	}
	switch {
	case s.Attach || !sound || p.more || n.cut:
		n.original = s.Content
	case n.first != nil:
		n.terms = n.first.newTerms(all)
	default:
		n.terms = termsOf(plainText(all)).without(nil)
	}
	return n
}

// summarise sets a note's body and footer to what there is room for.
func (r *Reader) summarise(n *Note, lines, links []line) {
	body, footer := splitFooter(lines)
	var history []line
	if n.isReply() {
		body, history = splitHistory(body)
	}
	subject := strings.ToLower(withoutRe(n.subject))
	if r.said[subject] == nil {
		r.said[subject] = terms{}
	}
	history, attributions := notYetShown(history, r.said[subject])
	remember(lines, r.said[subject])

	n.body, n.cut = truncate(body, maxLines, maxCharacters)
	if n.cut {
		return
	}
	history, historyCut := truncate(history, maxHistoryLines, maxHistoryCharacters)
	footer, footerCut := truncate(slices.Concat(attributions, footer, links), maxLines, maxCharacters)
	n.body, n.footer, n.cut = slices.Concat(n.body, history), footer, historyCut || footerCut
}
