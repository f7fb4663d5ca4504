// Package compose turns notifications into one digest, in plain text and HTML.
//
// A Reader makes a Note of each message (reader.go). Write arranges the notes as the
// items, threads and sections that the templates see (view.go), and makes a Letter of the result.
//
// No markup of a notification reaches the digest: each is reduced to lines of
// text and links, which are escaped afresh. Reading never fails. Whatever the
// summary cannot carry whole, because it is long, signed, broken or more than
// text, is attached unchanged. So is a message with a word or a link that turns
// out to be missing from the finished digest. Writing fails only in a site's own
// template, or if such a message cannot be read again.
package compose

import (
	"cmp"
	"fmt"

	"postweir/internal/config"
)

// Write composes a digest.
func Write(d Digest, cfg config.Digest) (*Letter, error) {
	l, err := render(d, cfg)
	if err != nil {
		return nil, err
	}
	attached, err := l.complete(d, cfg)
	if err == nil && attached { // the text must name the new attachments
		l, err = render(d, cfg)
	}
	if err != nil {
		return nil, err
	}
	return l, l.assemble(headerOf(d, cfg.From, l.Subject), d.Notes)
}

// complete attaches the originals of what either alternative lacks, and reports whether there were any.
// What a site's own template leaves out is the site's choice, so the built-in text is checked in its place.
func (l *Letter) complete(d Digest, cfg config.Digest) (attached bool, err error) {
	text := l.Text
	if cfg.Text != nil {
		text, err = execute(builtinText, newView(d, false))
		if err != nil {
			return false, err
		}
	}
	attached, err = attachIncomplete(d.Notes, text)
	if err != nil || l.abridged || cfg.HTML != nil { // abridged HTML comes with the text as a file
		return attached, err
	}
	more, err := attachIncomplete(d.Notes, plainText(readHTML(l.HTML).lines))
	return attached || more, err
}

// attachIncomplete keeps the promise that nothing is lost: it attaches the original of each
// note that has a word or link which the digest's text lacks, and reports whether there was one.
// It looks only at the result, so that no rule which tidies a digest can get round it.
func attachIncomplete(notes []*Note, text string) (attached bool, err error) {
	shown := termsOf(text)
	for _, n := range notes {
		if n.original != nil || shown.hasAll(n.terms) {
			continue
		}
		n.original, err = n.reload()
		if err != nil {
			return false, err
		}
		attached = true
	}
	return attached, nil
}

// render fills in all of a letter but its Content.
func render(d Digest, cfg config.Digest) (l *Letter, err error) {
	v := newView(d, showsRepeats(cfg))
	if cfg.Subject != nil {
		v.Subject, err = execute(cfg.Subject, v)
		if err != nil {
			return nil, fmt.Errorf("digest.subject: %w", err)
		}
	}
	v.Subject = shorten(withoutTickets(v.Subject, d.Notes), maxSubject)
	l = &Letter{Subject: v.Subject}
	l.Text, err = execute(cmp.Or(cfg.Text, builtinText), v)
	if err != nil {
		return nil, fmt.Errorf("digest.text_template: %w", err)
	}
	l.HTML, l.abridged, err = fitHTML(cmp.Or(cfg.HTML, builtinHTML), v)
	if err != nil {
		return nil, fmt.Errorf("digest.html_template: %w", err)
	}
	return l, nil
}

const sample = "From: Ada <ada@example.org>\r\nSubject: Hello\r\nList-Unsubscribe: <https://example.org/stop>\r\n\r\n" +
	"Hello %d\r\n\r\n-- \r\nSent by example.org\r\n"

// Check runs the site's templates on a sample, since only that finds an unknown field.
func Check(cfg config.Digest) error {
	r := NewReader(cfg)
	d := Digest{ID: "sample", To: "bob@example.org", Domain: "example.org", Page: "https://example.org/page"}
	for i := range 20 { // enough to be shown as repeats
		content := fmt.Appendf(nil, sample, i)
		d.Notes = append(d.Notes, r.Read(Source{Content: content, Type: "comment", Topic: "hello", Attach: i == 0, Expired: i == 2}))
	}
	_, err := Write(d, cfg)
	return err
}
