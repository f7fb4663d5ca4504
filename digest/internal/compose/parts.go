package compose

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/charset"
	"github.com/emersion/go-message/textproto"
	"golang.org/x/text/encoding/unicode"

	"postweir/internal/email"
)

// What lies past these limits is not read, and the original is attached.
const (
	maxTextSize  = 1 << 20
	maxParts     = 100
	maxDepth     = 10
	maxFileNames = 10
)

// parts walks the MIME tree of one message.
type parts struct {
	// count and textSize are how much has been read, towards maxParts and maxTextSize.
	count, textSize int
	files           []string
	// links are those of every alternative, shown or not.
	links []span
	// more is set if the message holds something that its lines do not.
	more bool
}

func (p *parts) read(e entity, depth int) []line {
	kind, params := e.contentType()
	disposition, about := email.MediaType(e.Header.Get("Content-Disposition"))
	name := cmp.Or(about["filename"], params["name"])
	switch {
	case strings.HasPrefix(kind, "multipart/") && depth < maxDepth:
		return p.multipart(e, kind, params["boundary"], depth)
	case (kind == "text/plain" || kind == "text/html") && disposition != "attachment":
		p.more = p.more || name != ""
		return p.text(e, kind, params)
	case kind == "text/x-amp-html" || kind == "text/watch-html": // further renderings of the same text
		p.text(e, "text/html", params)
		return nil
	case kind == "message/rfc822" && disposition != "attachment" && depth < maxDepth:
		p.more = true // it is also a message that can be answered
		return p.message(e, depth)
	case kind == "text/calendar":
		name = "an invitation"
	case strings.HasSuffix(kind, "-signature"):
		name = "a signature"
	}
	p.more = true
	if name != "" && len(p.files) < maxFileNames {
		p.files = append(p.files, displayName(name))
	}
	return nil
}

func (p *parts) multipart(e entity, kind, boundary string, depth int) (lines []line) {
	var plain []line
	reader := textproto.NewMultipartReader(e.Body, boundary)
	for n := 0; ; n++ {
		part, err := reader.NextPart()
		p.count++
		if err != nil || p.count > maxParts {
			p.more = p.more || err != io.EOF || n == 0 || kind == "multipart/signed" //nolint:errorlint // a wrapped EOF is a cut message
			break
		}
		child := entity{message.Header{Header: part.Header}, part}
		if kind == "multipart/digest" && !child.Header.Has("Content-Type") {
			child.Header.Set("Content-Type", "message/rfc822") // RFC 2046 section 5.1.5
		}
		childKind, _ := child.contentType()
		if read := p.read(child, depth+1); kind == "multipart/alternative" && childKind == "text/plain" {
			plain = append(plain, read...)
		} else {
			lines = append(lines, read...)
		}
	}
	return chooseAlternative(plain, lines)
}

// message reads a message within another, under its author and subject.
func (p *parts) message(e entity, depth int) (lines []line) {
	decoded, _ := message.New(e.Header, e.Body)
	content, _ := io.ReadAll(io.LimitReader(decoded.Body, maxTextSize)) // the original is attached in any case
	inner, _ := parseMessage(content)
	for _, field := range []string{"From", "Date", "Subject"} {
		if value, _ := inner.Header.Text(field); value != "" {
			lines = append(lines, line{spans: []span{{text: field + ": " + oneLine(value), bold: true}}, gap: len(lines) == 0})
		}
	}
	return append(lines, p.read(inner, depth+1)...)
}

// Programs that run without a locale, as cron does, call their UTF-8 by a name of ASCII, which is part of UTF-8.
func init() {
	for _, name := range []string{"ansi_x3.4-1968", "ansi_x3.4-1986", "ascii", "iso646-us", "646"} {
		charset.RegisterEncoding(name, unicode.UTF8)
	}
}

// colour is a terminal's code for one, which scripts print even into mail.
var colour = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

func (p *parts) text(e entity, kind string, params map[string]string) []line {
	header := e.Header.Copy()
	header.SetContentType(kind, map[string]string{"charset": cmp.Or(params["charset"], "utf-8")})
	decoded, unknown := message.New(header, e.Body) // with an unknown charset or encoding, the bytes pass as they are
	raw, err := io.ReadAll(io.LimitReader(decoded.Body, int64(maxTextSize-p.textSize)))
	p.textSize += len(raw)
	text := colour.ReplaceAllString(strings.TrimPrefix(string(raw), "\ufeff"), "")
	holds := func(sign string) bool { return strings.Contains(text, sign) }
	if unknown != nil || err != nil || p.textSize == maxTextSize || !utf8.ValidString(text) ||
		slices.ContainsFunc([]string{"\x00", "\x1b", "\ufffd", "-----BEGIN PGP "}, holds) {
		p.more = true
	}
	if kind == "text/plain" {
		lines := plainLines(text, strings.EqualFold(params["format"], "flowed"), strings.EqualFold(params["delsp"], "yes"))
		p.links = append(p.links, linksIn(lines...)...)
		return lines
	}
	page := readHTML(text)
	p.more = p.more || !page.isWhole()
	p.links = slices.Concat(p.links, linksIn(page.lines...), mapped(page.targets, func(url string) span { return span{text: url, url: url} }))
	return page.lines
}

// otherLinks gives a line to each link that the shown lines lack, such as one on an icon.
func (p *parts) otherLinks(shown []line) (lines []line) {
	known := addressesIn(shown)
	for _, link := range p.links {
		if !known[link.url] {
			known[link.url] = true
			lines = append(lines, line{spans: []span{link}})
		}
	}
	return lines
}
