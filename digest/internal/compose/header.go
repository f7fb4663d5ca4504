package compose

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"

	"postweir/internal/email"
)

var (
	domainName = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,9}$`)
	plainValue = regexp.MustCompile(`^[ -~]+$`)
	// Text that looks like an encoded word must not be decoded as one.
	inert = strings.NewReplacer("=?", "=\u200b?")
)

// headerOf sets the fields from last to first, which is how go-message orders them.
func headerOf(d Digest, author, subject string) message.Header {
	var h mail.Header
	domain := string(d.Domain)
	if !domainName.MatchString(domain) {
		domain = "localhost"
	}
	h.Set("MIME-Version", "1.0")
	if d.Language != "" {
		h.Set("Content-Language", d.Language.Code())
	}
	setTLSFields(&h, d.Notes)
	setListFields(&h, d)
	h.Set("X-Auto-Response-Suppress", "All") // Exchange ignores RFC 3834
	h.Set("Auto-Submitted", "auto-generated")
	setReplyFields(&h, d.Notes)
	h.Set("Message-ID", "<"+d.ID+"@"+domain+">")
	h.Set("Date", d.Date.Format(time.RFC1123Z))
	setFolded(&h, "Subject", encodeSubject(inert.Replace(subject)))
	h.Set("To", format(&mail.Address{Address: unquoted(d.To)}))
	setFolded(&h, "From", format(authorOf(d, author, domain)))
	return h.Header
}

// authorOf is the site's choice, else the newest item's author. Their name is
// kept only if they wrote all the items.
func authorOf(d Digest, configured, domain string) *mail.Address {
	if author, err := mail.ParseAddress(strings.ReplaceAll(configured, "{domain}", domain)); err == nil {
		return author
	}
	author := d.Notes[len(d.Notes)-1].from
	if author.Address == "" || shared(d.Notes, func(n *Note) mail.Address { return n.from }) != author {
		author.Name = domain
	}
	if email.AddressOf(author.Address).Domain() != d.Domain || needsUTF8(format(&author)) {
		author.Address = unquoted(d.Sender)
	}
	if email.AddressOf(author.Address).Domain() != d.Domain || d.Domain == "" {
		author.Address = "postmaster@" + domain
	}
	return &author
}

// unquoted turns an envelope's address into what mail.Address holds, and quotes again.
func unquoted(address string) string {
	address = oneLine(address)
	if at := strings.LastIndexByte(address, '@'); at > 0 {
		if local, err := mail.ParseAddress(address[:at] + "@localhost"); err == nil {
			return strings.TrimSuffix(local.Address, "@localhost") + address[at:]
		}
	}
	return address
}

// format gives the domain in ASCII, so that only a local part can call for SMTPUTF8.
func format(a *mail.Address) string {
	address := a.Address
	if at := strings.LastIndexByte(address, '@'); at >= 0 {
		address = address[:at+1] + string(email.DomainOf(address[at+1:]))
	}
	return (&mail.Address{Name: inert.Replace(a.Name), Address: address}).String()
}

// needsUTF8 is true of a formatted address that only SMTPUTF8 may carry. Postfix
// would bounce such a digest at providers that lack it, though they took the originals.
func needsUTF8(formatted string) bool { return !plainValue.MatchString(formatted) }

// setReplyFields keeps only what all items share, so that a reply never lands in the wrong thread.
func setReplyFields(h *mail.Header, notes []*Note) {
	references := notes[0].references
	for _, n := range notes {
		same := 0
		for same < min(len(references), len(n.references)) && references[same] == n.references[same] {
			same++
		}
		references = references[:same]
	}
	h.SetMsgIDList("References", references)
	if id := shared(notes, func(n *Note) string { return n.inReplyTo }); id != "" {
		h.SetMsgIDList("In-Reply-To", []string{id})
	}
	mailboxes := func(n *Note) string {
		return strings.Join(mapped(n.replyTo, func(a *mail.Address) string { return format(&mail.Address{Address: a.Address}) }), ", ")
	}
	named := func(n *Note) string { return strings.Join(mapped(n.replyTo, format), ", ") }
	if replyTo := cmp.Or(shared(notes, named), shared(notes, mailboxes)); replyTo != "" && !needsUTF8(replyTo) {
		setFolded(h, "Reply-To", replyTo)
	}
}

// setListFields offers our own way to unsubscribe, else one that all the items have.
func setListFields(h *mail.Header, d Digest) {
	unsubscribe := shared(d.Notes, func(n *Note) string { return n.unsubscribe })
	post := shared(d.Notes, func(n *Note) string { return n.unsubscribePost })
	if d.OneClick != "" {
		unsubscribe, post = "<"+d.OneClick+">", "List-Unsubscribe=One-Click"
	} else if d.Page != "" {
		unsubscribe, post = "<"+d.Page+">", ""
	}
	// RFC 8058 section 3.1 allows one click only on an https address.
	if setUnfolded(h, "List-Unsubscribe", unsubscribe) && strings.Contains(strings.ToLower(unsubscribe), "<https:") {
		setUnfolded(h, "List-Unsubscribe-Post", post)
	}
	setUnfolded(h, "List-Id", shared(d.Notes, func(n *Note) string { return n.listID }))
}

// setTLSFields asks for TLS if any item did, and waives it only if all did (RFC 8689).
func setTLSFields(h *mail.Header, notes []*Note) {
	if slices.ContainsFunc(notes, func(n *Note) bool { return n.requiresTLS }) {
		h.Set("Require-TLS-ESMTP", "yes")
	} else if shared(notes, func(n *Note) bool { return n.waivesTLS }) {
		h.Set("TLS-Required", "No")
	}
}

// encodeSubject makes encoded words that fit a line together with "Subject: ", which those of package mime do not.
func encodeSubject(subject string) string {
	if subject == "" || plainValue.MatchString(subject) {
		return subject
	}
	const bytesPerWord = 39
	var words []string
	for subject != "" {
		end := min(len(subject), bytesPerWord)
		for end < len(subject) && !utf8.RuneStart(subject[end]) {
			end--
		}
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(subject[:end]))+"?=")
		subject = subject[end:]
	}
	return strings.Join(words, " ")
}

// setFolded keeps a field's lines within 76 characters (RFC 2047 section 2), as far as its words
// allow. go-message leaves the whole field unfolded once a word does not fit the first line.
func setFolded(h *mail.Header, name, value string) {
	const width = 76
	field, lineStart := name+":", 0
	for word := range strings.FieldsSeq(value) {
		if len(field)-lineStart+1+len(word) > width {
			field += "\r\n"
			lineStart = len(field)
		}
		field += " " + word
	}
	h.AddRaw([]byte(field + "\r\n"))
}

// setUnfolded keeps a field on one line, since a fold would break its address. It reports whether the value fits.
func setUnfolded(h *mail.Header, name, value string) bool {
	field := name + ": " + value
	if len(field) > maxLineLength || !plainValue.MatchString(value) {
		return false
	}
	h.AddRaw([]byte(field + "\r\n"))
	return true
}
