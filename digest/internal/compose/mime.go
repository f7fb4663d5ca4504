package compose

import (
	"bufio"
	"bytes"
	"io"
	"mime"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/charset"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-message/textproto"

	"postweir/internal/email"
)

const (
	// maxHeaderSize is how much of a header is read. A message with more is attached.
	maxHeaderSize = 1 << 20
	// maxLineLength is without the CRLF (RFC 5322 section 2.1.1).
	maxLineLength = 998

	// These bound what is taken from a header: a name in characters, the others in bytes.
	maxName      = 80
	maxAddress   = 320
	maxMessageID = 900
)

// splitHeader cuts a message after its first empty line.
func splitHeader(content []byte) (header, body []byte) {
	size := 0
	for l := range bytes.Lines(content) {
		size += len(l)
		if len(bytes.TrimRight(l, "\r\n")) == 0 {
			break
		}
	}
	return content[:size], content[size:]
}

func isField(l []byte) bool {
	name, _, found := bytes.Cut(l, []byte(":"))
	name = bytes.TrimRight(name, " \t")
	return found && len(name) > 0 && !bytes.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' })
}

// parseHeader skips the lines that are no header fields, and reports whether there were none.
func parseHeader(raw []byte) (h message.Header, sound bool) {
	var fields []byte
	sound, keeping := len(raw) <= maxHeaderSize, false
	for l := range bytes.Lines(raw[:min(len(raw), maxHeaderSize)]) {
		if l[0] != ' ' && l[0] != '\t' {
			keeping = isField(l)
		}
		if keeping {
			fields = append(fields, l...)
		} else if len(bytes.TrimRight(l, "\r\n")) > 0 {
			sound = false
		}
	}
	header, err := textproto.ReadHeader(bufio.NewReader(bytes.NewReader(append(fields, "\r\n\r\n"...))))
	return message.Header{Header: header}, sound && err == nil
}

// entity is a MIME entity whose body is not yet decoded.
type entity struct {
	Header message.Header
	Body   io.Reader
}

func parseMessage(content []byte) (e entity, sound bool) {
	raw, body := splitHeader(content)
	header, sound := parseHeader(raw)
	return entity{header, bytes.NewReader(body)}, sound
}

func (e entity) contentType() (string, map[string]string) {
	kind, params := email.MediaType(e.Header.Get("Content-Type"))
	if !strings.Contains(kind, "/") {
		kind = "text/plain" // RFC 2045 section 5.2
	}
	return kind, params
}

// MessageID returns the value of a message's Message-ID header.
func MessageID(content []byte) string {
	e, _ := parseMessage(content)
	return e.Header.Get("Message-Id")
}

// RequiresTLS reports whether a message was sent with REQUIRETLS (RFC 8689), which
// Postfix records in a header from version 3.11 (REQUIRETLS_README).
func RequiresTLS(content []byte) bool {
	e, _ := parseMessage(content)
	return requiresTLS(e.Header)
}

func requiresTLS(h message.Header) bool { return strings.EqualFold(h.Get("Require-TLS-ESMTP"), "yes") }

var (
	bracketed     = regexp.MustCompile(`<([!-;=?-~]+)>`)
	addressInText = regexp.MustCompile(`[^\s<>(),;:"]+@[^\s<>(),;:"@]+`)
)

// messageIDs is more lenient than RFC 5322, as the applications that make them are.
func messageIDs(h mail.Header, field string) (ids []string) {
	for _, match := range bracketed.FindAllStringSubmatch(h.Get(field), 1000) {
		if len(match[1]) <= maxMessageID {
			ids = append(ids, strings.Clone(match[1]))
		}
	}
	return ids
}

func addresses(h mail.Header, field string) (list []*mail.Address) {
	list, err := h.AddressList(field)
	if err != nil {
		// Applications write names unquoted, as in "Acme, Inc. <a@acme.example>".
		text, _ := h.Text(field)
		list = nil
		if found := addressInText.FindAllStringIndex(text, 100); len(found) > 0 {
			at := found[len(found)-1]
			list = []*mail.Address{{Name: strings.Trim(text[:at[0]], ` "<`), Address: text[at[0]:at[1]]}}
		}
	}
	const most = 10
	list = slices.DeleteFunc(list[:min(len(list), most)], func(a *mail.Address) bool {
		return len(a.Address) > maxAddress || oneLine(a.Address) != a.Address
	})
	for _, a := range list {
		a.Name = displayName(a.Name)
	}
	return list
}

var encodedWords = mime.WordDecoder{CharsetReader: charset.Reader}

// displayName decodes a name even within quotes, where RFC 2047 forbids what senders do anyway.
func displayName(name string) string {
	if decoded, err := encodedWords.DecodeHeader(name); err == nil {
		name = decoded
	}
	return shorten(oneLine(name), maxName)
}

// transferEncoding is the plainest that carries a message unchanged (RFC 2045 section 2.7).
func transferEncoding(content []byte) string {
	header, _ := splitHeader(content)
	if _, sound := parseHeader(header); !sound || !bytes.HasSuffix(header, []byte("\r\n\r\n")) {
		return "base64" // Postfix would mend the header of an attached message
	}
	if slices.ContainsFunc(header, is8Bit) {
		return "base64" // the header of a message/rfc822 is ASCII, and few programs open message/global
	}
	for l := range bytes.Lines(content) {
		l = bytes.TrimSuffix(l, []byte("\r\n"))
		if len(l) > maxLineLength || bytes.ContainsAny(l, "\r\n\x00") {
			return "base64"
		}
	}
	if slices.ContainsFunc(content, is8Bit) {
		return "8bit"
	}
	return "7bit"
}

func is8Bit(b byte) bool { return b >= utf8.RuneSelf }
