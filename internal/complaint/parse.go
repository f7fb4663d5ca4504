package complaint

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-message/textproto"

	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/textfile"
)

const (
	// readLimit is how much of a report is looked at. What matters comes before
	// the body of the enclosed message, which may be of any size.
	readLimit     = 4 << 20
	maxDepth      = 5
	maxParts      = 100
	maxRecipients = 100
)

// ErrEmpty means that there was no message at all.
var ErrEmpty = errors.New("the input is empty: give one report, as a mail message")

// Parse reads a report in the Abuse Reporting Format or in Hotmail's. A message
// that is neither has the kind NoReport.
func Parse(input io.Reader) (Report, error) {
	raw, err := readMessage(input)
	if err != nil {
		return Report{}, err
	}
	if bytes.HasPrefix(raw, []byte("From ")) { // local(8) puts an mbox line first
		_, raw, _ = bytes.Cut(raw, []byte("\n"))
	}
	entity, _ := message.Read(bytes.NewReader(raw)) // an unknown charset still gives one
	if entity == nil {
		return Report{Kind: NoReport}, nil
	}
	var found parts
	found.search(entity, 0)
	outer := mail.Header{Header: entity.Header}
	r := found.report(outer)
	// Without a Message-ID the content stands in, less the trace headers, which
	// differ between copies.
	r.ID = r.identify(cmp.Or(bareID(outer.Get("Message-Id")), outer.Get("Date")+found.content))
	return r, nil
}

func readMessage(input io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(textfile.Reader(input), readLimit))
	if err == nil {
		_, err = io.Copy(io.Discard, input) // Postfix takes a closed pipe for a failure
	}
	raw = bytes.TrimLeft(raw, " \t\r\n")
	if err == nil && len(raw) == 0 {
		err = ErrEmpty
	}
	return []byte(lineEnds.Replace(string(raw))), err
}

// lineEnds makes them all alike: the MIME reader misses a boundary whose line ends differently.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parts are the two pieces of a report that matter.
type parts struct {
	feedback, original mail.Header
	hasFeedback        bool
	hasOriginal        bool
	bounce             bool
	// content is the fields of both pieces, to know a report that has no Message-ID.
	content string
	// seen counts the MIME parts.
	seen int
}

func (p *parts) search(entity *message.Entity, depth int) {
	kind, params := email.MediaType(entity.Header.Get("Content-Type"))
	if strings.HasPrefix(kind, "multipart/") {
		for reader := textproto.NewMultipartReader(entity.Body, params["boundary"]); depth < maxDepth && p.seen < maxParts; {
			// Real reports often lack the closing boundary: keep what came before.
			part, err := reader.NextPart()
			p.seen++
			if err != nil {
				return
			}
			decoded, _ := message.New(message.Header{Header: part.Header}, part) // an unknown charset still gives one
			p.search(decoded, depth+1)
		}
		return
	}
	switch kind {
	case "message/feedback-report":
		if !p.hasFeedback {
			p.feedback, p.hasFeedback = p.readFields(entity.Body, false), true
		}
	case "message/delivery-status", "message/global-delivery-status":
		p.bounce = true
	case "message/rfc822", "text/rfc822-headers", "text/rfc822-header", "message/rfc822-headers", "message/global", "message/global-headers":
		if !p.hasOriginal {
			p.original, p.hasOriginal = p.readFields(entity.Body, true), true
		}
	}
}

// readFields skips lines that are no field. Redaction leaves such lines, and the
// libraries give up on a header at the first.
func (p *parts) readFields(body io.Reader, untilBlank bool) (header mail.Header) {
	const maxHeader = 256 << 10
	var fields []string
	for lines := bufio.NewScanner(io.LimitReader(body, maxHeader)); lines.Scan(); {
		line := lines.Text()
		if line == "" && untilBlank && fields != nil {
			break
		}
		if strings.TrimLeft(line, " \t") != line && fields != nil && len(fields[len(fields)-1]) < 4096 {
			fields[len(fields)-1] += line
		} else if line != "" {
			fields = append(fields, line)
		}
	}
	p.content += strings.Join(fields, "\n")
	for _, field := range slices.Backward(fields) { // Add puts a field first
		if name, value, ok := strings.Cut(field, ":"); ok {
			header.Add(strings.TrimRight(name, " \t"), strings.TrimSpace(value))
		}
	}
	return header
}

func (p *parts) report(outer mail.Header) Report {
	reporter := cmp.Or(addresses(outer, "From")...)
	r := Report{
		Kind:      NoReport,
		Reporter:  reporter.Domain(),
		MessageID: bareID(p.original.Get("Message-Id")),
		From:      cmp.Or(addresses(p.original, "From")...).Domain(),
	}
	kind, _ := p.original.Text(label.TypeHeader) // undecoded, if it cannot be decoded
	r.Type = email.TypeOf(kind)
	const hotmailRecipient = "X-HmXmrOriginalRecipient"
	switch {
	case p.hasFeedback:
		r.Kind = feedbackType(p.feedback)
	case p.bounce:
		return Report{Kind: NoReport}
	case p.original.Has(hotmailRecipient), p.hasOriginal && reporter == "staff@hotmail.com":
		r.Kind = Abuse
	case outer.Has("X-Apple-Unsubscribe"):
		return Report{Kind: OptOut, Reporter: r.Reporter, Recipients: addresses(outer, "From")}
	default:
		return Report{Kind: NoReport}
	}
	for _, recipients := range [][]email.Address{
		addresses(p.feedback, "Original-Rcpt-To"), addresses(p.feedback, "Removal-Recipient"),
		addresses(p.original, hotmailRecipient), addresses(p.original, "To"),
	} {
		if r.Recipients == nil {
			r.Recipients = recipients
		}
	}
	return r
}

func feedbackType(feedback mail.Header) Kind {
	words := strings.FieldsFunc(strings.ToLower(feedback.Get("Feedback-Type")), func(r rune) bool { return (r < 'a' || r > 'z') && r != '-' })
	switch {
	case feedback.Has("Auth-Failure"):
		return "auth-failure"
	case len(words) == 0:
		return NoReport
	}
	return Kind(fmt.Sprintf("%.40s", words[0]))
}

// addresses reads every field of that name. A display name is often not valid,
// so where the strict reading fails each word that is an address counts.
func addresses(header mail.Header, name string) (found []email.Address) {
	for _, value := range header.Values(name) {
		list, err := mail.ParseAddressList(value)
		if err != nil {
			if open := strings.LastIndexByte(value, '<'); open >= 0 {
				value = value[open:]
			}
			for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(" \t<>,;", r) }) {
				list = append(list, &mail.Address{Address: word})
			}
		}
		for _, entry := range list {
			if address, err := email.ParseAddress(entry.Address); err == nil && len(found) < maxRecipients && !slices.Contains(found, address) {
				found = append(found, address)
			}
		}
	}
	return found
}
