package compose

import (
	"bytes"
	"slices"
	"strings"

	"github.com/emersion/go-message"
)

// Letter is a finished digest.
type Letter struct {
	Subject, Text, HTML string
	// Content is the whole message.
	Content []byte
	// abridged is set if the HTML leaves something out, so that Text is attached as a file too.
	abridged bool
}

// assemble writes Content: text and HTML as alternatives, then any attachments.
func (l *Letter) assemble(header message.Header, notes []*Note) error {
	var out bytes.Buffer
	var files []*message.Entity
	if l.abridged {
		files = append(files, textPart(attachment(fullTextFile), "text/plain", l.Text))
	}
	for i, n := range notes {
		if n.original != nil {
			files = append(files, originalPart(attachment(n.fileName(i)), n.original))
		}
	}
	if slices.ContainsFunc(files, func(e *message.Entity) bool { return e.Header.Get("Content-Transfer-Encoding") == "8bit" }) {
		// The whole must say so too (RFC 2045 section 6.4), and go-message takes this field out of a multipart's header.
		out.WriteString("Content-Transfer-Encoding: 8bit\r\n")
	}
	kind := "multipart/alternative"
	parts := []*message.Entity{textPart(message.Header{}, "text/plain", l.Text), textPart(message.Header{}, "text/html", l.HTML)}
	if len(files) > 0 {
		kind, parts = "multipart/mixed", slices.Insert(files, 0, multipart(message.Header{}, kind, parts))
	}
	err := multipart(header, kind, parts).WriteTo(&out)
	l.Content = out.Bytes()
	return err
}

func multipart(h message.Header, kind string, parts []*message.Entity) *message.Entity {
	h.SetContentType(kind, nil)
	entity, _ := message.NewMultipart(h, parts) // it fails only on a charset or an encoding, and there is none
	return entity
}

func attachment(name string) (h message.Header) {
	h.SetContentDisposition("attachment", map[string]string{"filename": name})
	return h
}

func textPart(h message.Header, kind, text string) *message.Entity {
	h.Set("Content-Transfer-Encoding", "quoted-printable")
	h.SetContentType(kind, map[string]string{"charset": "utf-8"})
	return &message.Entity{Header: h, Body: strings.NewReader(text)}
}

// originalPart holds a message byte for byte. One that SMTP would alter goes
// as a file, since message/rfc822 may not be encoded (RFC 2046 section 5.2.1).
func originalPart(h message.Header, content []byte) *message.Entity {
	kind, encoding := "message/rfc822", transferEncoding(content)
	if encoding == "base64" {
		kind = "application/octet-stream"
	}
	h.Set("Content-Transfer-Encoding", encoding)
	h.SetContentType(kind, nil)
	return &message.Entity{Header: h, Body: bytes.NewReader(content)}
}
