package compose

import (
	"slices"
	"strings"
)

// chooseAlternative makes one text of a message's plain text and its HTML. It has
// every word of the HTML, whichever of the two it starts from.
func chooseAlternative(plain, rich []line) []line {
	if len(plain) == 0 || len(rich) == 0 {
		return append(plain, rich...)
	}
	inHTML := termsOf(strings.ToLower(wordingOf(rich))) // plain text often has its headings in capitals
	saysMore, pointsToHTML := false, false
	for _, l := range plain {
		if text := l.wording(); !inHTML.hasWordsOf(strings.ToLower(text)) {
			pointsToHTML = pointsToHTML || strings.Contains(text, "HTML")
			saysMore = saysMore || !strings.Contains(text, "HTML")
		}
	}
	// Where both say the same, the HTML reads better if there are links, since it names them.
	if !saysMore && (pointsToHTML || len(linksIn(plain...)) > 0) {
		return rich
	}
	return withMissing(plain, rich)
}

// withMissing adds to plain, above its footer, the lines and links that only rich has.
func withMissing(plain, rich []line) []line {
	inPlain, linked := termsOf(wordingOf(plain)), addressesIn(plain)
	var missing []line
	for _, l := range rich {
		links := slices.DeleteFunc(linksIn(l), func(link span) bool { return linked[link.url] })
		if !inPlain.hasWordsOf(l.wording()) {
			missing = append(missing, l)
		} else if len(links) > 0 {
			missing = append(missing, linkLine(links))
		}
	}
	body, _ := splitFooter(plain)
	own, _ := splitHistory(body)
	return slices.Insert(plain, len(own), missing...)
}

func wordingOf(lines []line) string { return strings.Join(mapped(lines, line.wording), "\n") }

// linkLine puts links side by side.
func linkLine(links []span) (l line) {
	for i, link := range links {
		if i > 0 {
			l.spans = append(l.spans, span{text: " · "})
		}
		l.spans = append(l.spans, link)
	}
	return l
}
