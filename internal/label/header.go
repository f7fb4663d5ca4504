package label

import (
	"bytes"
	"mime"
	"net/mail"
	"regexp"
	"strings"

	"github.com/emersion/go-message/charset"

	"postweir/internal/email"
)

// The headers by which an application labels its mail.
const (
	priorityHeader = "X-Notification-Priority"
	TypeHeader     = "X-Notification-Type"
	campaignHeader = "X-Notification-Campaign"
	expiresHeader  = "X-Notification-Expires"
)

// Field is one header as it was sent: not decoded, and perhaps folded.
type Field struct{ Name, Value string }

// Header is a message's fields in their order.
type Header []Field

var (
	words         = &mime.WordDecoder{CharsetReader: charset.Reader}
	addressParser = mail.AddressParser{WordDecoder: words}
	unfold        = strings.NewReplacer("\r", "", "\n", "")
	addressInText = regexp.MustCompile(`[^\s<>(),;:"]+@[^\s<>(),;:"@]+`)
)

// SplitMessage cuts a message, or the start of one, into its header and its body.
func SplitMessage(content []byte) (h Header, body []byte) {
	start := 0 // of the field being read
	for end := 0; end < len(content); {
		line, _, _ := bytes.Cut(content[end:], []byte("\n"))
		end = min(end+len(line)+1, len(content))
		if len(bytes.TrimRight(line, "\r")) == 0 {
			return h, content[end:]
		}
		if end == len(content) || content[end] != ' ' && content[end] != '\t' {
			name, value, _ := strings.Cut(string(content[start:end]), ":")
			h = append(h, Field{Name: name, Value: value})
			start = end
		}
	}
	return h, nil
}

// Raw is the first field of that name on one line, or "".
func (h Header) Raw(name string) string {
	for _, field := range h {
		if strings.EqualFold(field.Name, name) {
			return strings.TrimSpace(unfold.Replace(field.Value))
		}
	}
	return ""
}

// Text is Raw with its encoded words (RFC 2047) decoded.
func (h Header) Text(name string) string {
	raw := h.Raw(name)
	if text, err := words.DecodeHeader(raw); err == nil {
		return text
	}
	return raw
}

// Address is the first address in a field such as From, or "".
func (h Header) Address(name string) email.Address {
	raw := h.Raw(name)
	if list, err := addressParser.ParseList(raw); err == nil && len(list) > 0 {
		return email.AddressOf(list[0].Address)
	}
	// Applications put unquoted names here, as in "Acme, Inc. <a@acme.example>".
	// Their mail must still be kept apart by domain.
	if found := addressInText.FindAllString(raw, -1); len(found) > 0 {
		return email.AddressOf(found[len(found)-1])
	}
	return ""
}
