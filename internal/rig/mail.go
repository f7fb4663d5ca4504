package rig

import (
	"bytes"
	"io"
	"strings"
	"time"

	"github.com/emersion/go-message"
	_ "github.com/emersion/go-message/charset" // to read mail in any character set
	"github.com/emersion/go-message/mail"
)

// Mail is a message that a Receiver accepted. To read any other, set only Data.
type Mail struct {
	From string
	To   []string
	Data []byte
	At   time.Time
	// Client is the sender's IP address.
	Client string
}

// Part is a leaf of the MIME tree, decoded. An attached message is one part.
type Part struct {
	Type, Filename string
	Body           []byte
}

// Header returns the decoded value of a header, or "".
func (m Mail) Header(name string) string {
	entity, _ := message.Read(bytes.NewReader(m.Data))
	if entity == nil {
		return ""
	}
	text, _ := entity.Header.Text(name) // the raw value if it cannot be decoded
	return text
}

// Subject returns the decoded subject.
func (m Mail) Subject() string { return m.Header("Subject") }

// Parts returns the parts in order, as far as the message can be read.
func (m Mail) Parts() (parts []Part) {
	entity, _ := message.Read(bytes.NewReader(m.Data))
	if entity == nil {
		return nil
	}
	_ = entity.Walk(func(_ []int, part *message.Entity, _ error) error {
		if kind, _, _ := part.Header.ContentType(); !strings.HasPrefix(kind, "multipart/") {
			filename, _ := (&mail.AttachmentHeader{Header: part.Header}).Filename()
			body, _ := io.ReadAll(part.Body)
			parts = append(parts, Part{kind, filename, body})
		}
		return nil
	})
	return parts
}

// Text returns the first plain text part, with LF line ends.
func (m Mail) Text() string { return m.first("text/plain") }

// HTML returns the first HTML part, with LF line ends.
func (m Mail) HTML() string { return m.first("text/html") }

func (m Mail) first(kind string) string {
	for _, part := range m.Parts() {
		if part.Type == kind {
			return strings.ReplaceAll(string(part.Body), "\r\n", "\n")
		}
	}
	return ""
}

// IsDigest tells a digest from the mail that a Message makes and from a bounce.
func (m Mail) IsDigest() bool { return m.Header("Auto-Submitted") == "auto-generated" }
