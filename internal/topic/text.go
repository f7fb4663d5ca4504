package topic

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strings"

	gomessage "github.com/emersion/go-message"
	"golang.org/x/net/html"

	"postweir/internal/label"
)

// BodySize is how much of a body is read. Where a longer message would be judged
// by its text, it is a topic of its own.
const BodySize = 128 << 10

// maxParts bounds the walk through a message's MIME tree, and with it the depth.
const maxParts = 50

// message is the mail being judged. Its body is decoded only if it is needed.
type message struct {
	header  label.Header
	subject string
	body    []byte

	decoded bool
	texts   strings.Builder
	// files has a checksum for each part that is not text.
	files []byte
	// partial is set if some of the message could not be read.
	partial bool
}

func (m *message) author() string { return shapeOf(string(m.header.Address("From"))) }

var messageID = regexp.MustCompile(`<[^<>\s]+>`)

// threadRoot is the first message that this one refers to (RFC 5322 section 3.6.4), or "".
func (m *message) threadRoot() string {
	for _, id := range messageID.FindAllString(m.header.Raw("References")+m.header.Raw("In-Reply-To"), 2) {
		if !strings.HasPrefix(id, "<reply-") { // GitLab puts a new key for replies first
			return id
		}
	}
	return ""
}

// text is that of all the message's text parts, in their order.
func (m *message) text() string {
	if !m.decoded {
		m.decoded = true
		m.partial = m.decode() != nil || len(m.body) == BodySize
	}
	return m.texts.String()
}

// shape is the same for bodies that differ only in numbers, ids and times.
func (m *message) shape() string {
	shape := shapeOf(m.text()) + string(m.files)
	if m.partial { // what was not read may differ
		return shape + m.header.Raw("Message-ID") + string(m.body)
	}
	return shape
}

func (m *message) decode() error {
	var header gomessage.Header
	for _, name := range []string{"Content-Type", "Content-Transfer-Encoding"} {
		if value := m.header.Raw(name); value != "" {
			header.Set(name, value)
		}
	}
	entity, _ := gomessage.New(header, bytes.NewReader(m.body)) // in an unknown charset, the bytes pass as they are
	parts := 0
	return entity.Walk(func(_ []int, part *gomessage.Entity, _ error) error {
		parts++
		if parts > maxParts {
			return fmt.Errorf("more than %d parts", maxParts)
		}
		kind, _, _ := part.Header.ContentType()
		if strings.HasPrefix(kind, "multipart/") {
			return nil
		}
		content, err := io.ReadAll(part.Body)
		switch {
		case kind == "text/html":
			writeHTMLText(&m.texts, content)
		case strings.HasPrefix(kind, "text/"):
			m.texts.Write(content)
		default:
			sum := sha256.Sum256(content)
			m.files = append(m.files, sum[:]...)
		}
		m.texts.WriteByte('\n')
		return err
	})
}

func writeHTMLText(w *strings.Builder, page []byte) {
	tokens := html.NewTokenizer(bytes.NewReader(page))
	inStyle := false
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		if kind == html.TextToken && !inStyle {
			w.Write(tokens.Text())
			continue
		}
		name, _ := tokens.TagName()
		inStyle = kind == html.StartTagToken && string(name) == "style"
		w.WriteByte(' ')
	}
}
