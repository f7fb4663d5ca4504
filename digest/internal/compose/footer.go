package compose

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// maxFooterLines is how far from its end a message's footer may begin.
	maxFooterLines = 14
	// maxSmallPrint is the longest line of small print, in bytes.
	maxSmallPrint = 1000
)

var smallPrint = regexp.MustCompile(`unsubscribe|you(’|'| a)?re (receiving|getting) this|you (have )?received this|^sent by |^view it on |` +
	`(notification|email) (settings|preferences)|reply (directly )?to this e?-?mail|do not reply|this (e?-?mail|message) was sent|` +
	`sie erhalten diese|vous recevez ce|recibes? este (correo|mensaje)`)

func isSmallPrint(l line) bool {
	text := l.text()
	return len(text) < maxSmallPrint && smallPrint.MatchString(strings.ToLower(text))
}

// isRule is true of a line that only separates, like the "-- " before a signature.
func isRule(text string) bool { return text != "-" && strings.Trim(text, "-—_= ") == "" }

// isLink is true of a line that holds one link and no other word.
func isLink(l line) bool {
	return len(linksIn(l)) == 1 && !slices.ContainsFunc(l.spans, func(s span) bool {
		return s.url == "" && strings.ContainsFunc(s.text, func(r rune) bool { return isInWord(r) || unicode.IsSymbol(r) })
	})
}

// splitFooter finds a signature, or the lines of small print that end a message.
func splitFooter(lines []line) (body, footer []line) {
	start := len(lines)
	for i := len(lines) - 1; i > 0 && i >= len(lines)-maxFooterLines && !lines[i].quote; i-- {
		text, below := lines[i].text(), lines[i+1:start]
		endsMessage := len(below) == 0 || len(below) == 1 && isLink(below[0])
		if text == "--" || text == "—" || isRule(text) && len(below) == 0 || endsMessage && isSmallPrint(lines[i]) {
			start = i
		}
	}
	return lines[:start], slices.DeleteFunc(slices.Clone(lines[start:]), func(l line) bool { return isRule(l.text()) })
}

// labelLinks turns "View it online:" and the address after it into one link.
func labelLinks(footer []line) (labelled []line) {
	for _, l := range footer {
		spans, previous := l.spans, len(labelled)-1
		if len(spans) == 1 && spans[0].isBare() && previous >= 0 && len(linksIn(labelled[previous])) == 0 &&
			strings.HasSuffix(labelled[previous].text(), ":") {
			spans, labelled = []span{{text: labelled[previous].text()}, spans[0]}, labelled[:previous]
		}
		label, introduces := strings.CutSuffix(strings.TrimSpace(spans[0].text), ":")
		if introduces && label != "" && len(label) <= maxShownURL && len(spans) == 2 && spans[0].url == "" && spans[1].isBare() {
			spans = []span{{text: label, url: spans[1].url}}
		}
		labelled = append(labelled, line{spans: spans})
	}
	return labelled
}
