package compose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/emersion/go-message/mail"

	"postweir/internal/email"
	"postweir/internal/words"
)

const (
	// maxTitle is the longest subject that is shown whole, in characters.
	maxTitle = 500
	// A thread's root and its latest messages are enough to place a reply (RFC 5537 section 3.4.4).
	maxReferences = 20
	// minSaving is how many characters collapsing must save. A few short messages read better whole.
	minSaving = 300
)

// Later is a newer message on the same topic, which the reader already has.
type Later struct {
	Subject string
	Time    time.Time
}

// Note is what a digest shows of one message.
type Note struct {
	kind  email.Type
	topic email.Topic
	// time is from the Date header, if it has one.
	time, spooled time.Time
	later         Later
	expired       bool
	subject       string
	from          mail.Address
	replyTo       []*mail.Address
	// The ids have no angle brackets.
	id, inReplyTo string
	references    []string
	// These are raw header values.
	listID, unsubscribe, unsubscribePost string
	language                             words.Language
	// requiresTLS and waivesTLS are the two requests of RFC 8689.
	requiresTLS, waivesTLS bool

	body, footer []line
	cut          bool
	files        []string
	// first is the earlier message that this one repeats but for the differences.
	first       *firstCopy
	differences []line
	// terms must be in the digest. A repeat has only those that its first copy lacks.
	terms []term
	// original is set if it is to be attached, and reload fetches it.
	original []byte
	reload   func() ([]byte, error)
}

// Weight estimates how many bytes the note adds to a digest, which holds its text twice.
func (n *Note) Weight() int64 {
	const itemMarkup, repeatMarkup = 120, 20
	size := itemMarkup + len(n.subject) + len(n.from.Name) + 2*len(n.from.Address) + len(n.unsubscribe) + len(plainText(n.body))
	if n.first != nil {
		size = repeatMarkup + len(plainText(n.differences))
	}
	if n.original != nil && transferEncoding(n.original) == "base64" {
		size += len(n.original) / 5
	}
	return int64(2*size + len(n.original))
}

// LanguageOf is the Content-Language of the newest note that names one in the catalogue, or "".
func LanguageOf(notes []*Note) (l words.Language) {
	for _, n := range notes {
		l = cmp.Or(n.language, l)
	}
	return l
}

// shared is the value that all notes have, or else the zero value.
func shared[T comparable](notes []*Note, value func(*Note) T) (none T) {
	all := value(notes[0])
	if slices.ContainsFunc(notes, func(n *Note) bool { return value(n) != all }) {
		return none
	}
	return all
}

func (n *Note) isReply() bool {
	return n.inReplyTo != "" || len(n.references) > 0 || withoutRe(n.subject) != n.subject
}

// readHeader reports whether the subject could be carried whole.
func (n *Note) readHeader(h mail.Header) (whole bool) {
	subject, err := h.Subject()
	n.subject = shorten(oneLine(subject), maxTitle)
	if date, err := email.ParseDate(h.Get("Date")); err == nil {
		n.time = date
	}
	if from := addresses(h, "From"); len(from) > 0 {
		n.from = *from[0]
	} else {
		n.from.Name = displayName(h.Get("From"))
	}
	n.replyTo = addresses(h, "Reply-To")
	n.id, n.inReplyTo = cmp.Or(messageIDs(h, "Message-Id")...), cmp.Or(messageIDs(h, "In-Reply-To")...)
	n.references = messageIDs(h, "References")
	if len(n.references) > maxReferences {
		n.references = slices.Concat(n.references[:1], n.references[len(n.references)-maxReferences+1:])
	}
	n.listID, n.unsubscribePost = h.Get("List-Id"), h.Get("List-Unsubscribe-Post")
	n.language = words.Match(h.Get("Content-Language"))
	n.requiresTLS, n.waivesTLS = requiresTLS(h.Header), strings.EqualFold(h.Get("TLS-Required"), "no")
	n.unsubscribe, _ = h.Text("List-Unsubscribe") // some libraries encode long values
	return err == nil && !strings.ContainsRune(subject, utf8.RuneError) && utf8.RuneCountInString(subject) <= maxTitle
}

// unsubscribeLink prefers a web address to a mail address (RFC 2369 section 3.2).
func (n *Note) unsubscribeLink() (link string) {
	for _, match := range bracketed.FindAllStringSubmatch(strings.Join(strings.Fields(n.unsubscribe), ""), 10) {
		url := safeURL(match[1])
		if strings.HasPrefix(url, "http") {
			return url
		}
		link = cmp.Or(link, url)
	}
	return link
}

var notInFileName = regexp.MustCompile(`[^a-z0-9]+`)

// fileName names the original of the digest's i-th note.
func (n *Note) fileName(i int) string {
	name := notInFileName.ReplaceAllString(strings.ToLower(withoutRe(n.subject)), "-")
	return fmt.Sprintf("%d-%s.eml", i+1, cmp.Or(strings.Trim(name[:min(len(name), 40)], "-"), "message"))
}

var replyPrefix = regexp.MustCompile(`(?i)^((re|aw|sv|antw|odp|回复|答复)(\[\d+\])? ?[:：] ?)+`)

// withoutRe removes what a reply puts before a subject.
func withoutRe(subject string) string { return subject[len(replyPrefix.FindString(subject)):] }

// alertState leads the subjects of monitoring mail. An alert and its recovery belong together.
var alertState = regexp.MustCompile(`^[\[(* ]*(firing|resolved|alerting|problem|recovery|recovered|triggered|critical|warning|ok)(:\d+)? ?[\]):*-]+ *`)

func stateOf(subject string) string {
	if match := alertState.FindStringSubmatch(strings.ToLower(subject)); match != nil {
		return match[1]
	}
	return ""
}

// firstCopy is a message that later ones are compared with. Its first line is its subject.
type firstCopy struct {
	note   *Note
	lines  []line
	shapes []string
	// characters is the length of the lines.
	characters int
	// terms is filled when the first repeat comes.
	terms terms
}

// collapses reports whether so many repeats are worth showing as differences.
func (c *firstCopy) collapses(repeats int) bool { return repeats*c.characters >= minSaving }

// newTerms lists the terms of a repeat that the first copy lacks.
func (c *firstCopy) newTerms(repeat []line) []term {
	if c.terms == nil {
		c.terms = termsOf(plainText(c.lines))
	}
	var others []line
	for i, l := range repeat {
		if i >= len(c.lines) || !slices.Equal(l.spans, c.lines[i].spans) {
			others = append(others, l)
		}
	}
	return termsOf(plainText(others)).without(c.terms)
}
