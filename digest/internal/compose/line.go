package compose

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

const (
	// maxURL is above what browsers and mail clients reliably open.
	maxURL = 4000
	// maxLinks is the most that are shown of one notification.
	maxLinks = 40
)

// span is a run of text, which may be a link.
type span struct {
	text, url string
	bold      bool
}

// isBare is true of a link that has no name but its address.
func (s span) isBare() bool { return s.text == s.url }

// line is all that is kept of a notification's layout. It is never empty.
type line struct {
	spans []span
	// gap starts a paragraph.
	gap, quote, code bool
}

func (l line) text() string {
	var text strings.Builder
	for _, s := range l.spans {
		text.WriteString(s.text)
	}
	return text.String()
}

// wording is a line without its bare addresses.
func (l line) wording() string {
	var text strings.Builder
	for _, s := range l.spans {
		if s.isBare() {
			text.WriteString(" ")
		} else {
			text.WriteString(s.text)
		}
	}
	return text.String()
}

func linksIn(lines ...line) (links []span) {
	for _, l := range lines {
		for _, s := range l.spans {
			if s.url != "" {
				links = append(links, s)
			}
		}
	}
	return links
}

// addressesIn is where the lines' links lead.
func addressesIn(lines []line) map[string]bool {
	addresses := map[string]bool{}
	for _, link := range linksIn(lines...) {
		addresses[link.url] = true
	}
	return addresses
}

// characters counts what a reader must read, which a bare address is not.
func characters(lines []line) (n int) {
	for _, l := range lines {
		for _, s := range l.spans {
			if !s.isBare() {
				n += utf8.RuneCountInString(s.text)
			}
		}
	}
	return n
}

// truncate copies as much as fits, so that the rest can be freed.
func truncate(lines []line, mostLines, mostCharacters int) (kept []line, cut bool) {
	links := 0
	for _, l := range lines {
		if len(kept) == mostLines {
			return kept, true
		}
		spans := l.spans
		l.spans = nil
		for _, s := range spans {
			if s.url != "" {
				links++
			}
			if !s.isBare() {
				size := utf8.RuneCountInString(s.text)
				cut, s.text = size > mostCharacters, shorten(s.text, mostCharacters)
				mostCharacters -= size
			}
			l.spans = append(l.spans, span{strings.Clone(s.text), strings.Clone(s.url), s.bold})
			if cut || links > maxLinks {
				return append(kept, l), true
			}
		}
		kept = append(kept, l)
	}
	return kept, false
}

// shorten cuts text after so many characters, at a word's end if one is near.
func shorten(text string, most int) string {
	for at := range text {
		most--
		if most < 0 {
			if blank := strings.LastIndexByte(text[:at], ' '); blank > 0 && at-blank < 15 {
				at = blank
			}
			return text[:at] + "…"
		}
	}
	return text
}

// clean removes what is not text. Direction controls go too, since they could
// turn round what follows in the digest; the HTML finds the direction by itself.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r >= ' ' && r <= '~':
			return r
		case r >= 0x80 && r <= 0x9f: // mail programs read ISO-8859-1 as Windows-1252, which has "€" and "–" here
			return charmap.Windows1252.DecodeByte(byte(r))
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, text)
}

func oneLine(text string) string { return strings.Join(strings.Fields(clean(text)), " ") }

// isBlank also knows the invisible characters with which mail pads its preview.
func isBlank(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != ' ' && r != '\u034f' && !unicode.Is(unicode.Cf, r) })
}

// safeURL returns a web or mail address fit for a link, and "" for anything else.
func safeURL(raw string) string {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(raw), ":")
	scheme = strings.ToLower(scheme)
	web := (scheme == "http" || scheme == "https") && strings.HasPrefix(rest, "//") && len(rest) > 2
	if !web && (scheme != "mailto" || rest == "") || len(rest) > maxURL {
		return ""
	}
	var safe strings.Builder
	safe.WriteString(scheme + ":")
	for _, r := range rest {
		switch {
		case r == '\t' || r == '\r' || r == '\n': // browsers skip these
		case !unicode.IsPrint(r) || slices.Contains([]rune(` "<>\`), r):
			safe.WriteString(url.PathEscape(string(r)))
		default:
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, element := range list {
		converted[i] = convert(element)
	}
	return converted
}
