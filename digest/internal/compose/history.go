package compose

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Quoted history that is new to the digest is shown up to here, and else attached.
const (
	maxHistoryLines      = 8
	maxHistoryCharacters = 500
	// maxRemembered bounds the words that one message adds to the phrases.
	maxRemembered = 5000
)

var (
	// attribution is "On 3 May 2024 at 10:15, Ada wrote:", in any language that dates it.
	attribution = regexp.MustCompile(`(?i)((\d:\d\d|\b20\d\d\b|\w@\w).*|\b(wrote|schrieb|écrit|escribió|scritto|schreef) ?)[:：]$`)
	// Outlook quotes with a header block and no marks, and Discourse under a heading.
	originalMessage = regexp.MustCompile(`(?i)^(-{2,} ?original message ?-{2,}|\*?previous replies\*?)$`)
	quotedHeader    = regexp.MustCompile(`^(From|Sent|Date|To|Cc|Subject): `)
)

func isAttribution(l line) bool {
	text := l.text()
	return len(text) < 300 && (strings.HasSuffix(text, ":") || strings.HasSuffix(text, "：")) && attribution.MatchString(text)
}

// splitHistory finds the quotation that trails a reply. One above or within the
// reply is its context, and one with nothing above it is the news itself.
func splitHistory(body []line) (own, history []line) {
	start := len(body)
	for start > 0 && body[start-1].quote {
		start--
	}
	switch unmarked := unmarkedHistory(body[:start]); {
	case unmarked >= 0:
		start = unmarked
	case start == 0 || start == len(body):
		return body, nil
	case isAttribution(body[start-1]):
		start--
		if start > 0 && !body[start].gap && strings.HasPrefix(body[start-1].text(), "On ") {
			start-- // it was wrapped
		}
	case strings.HasSuffix(body[start-1].text(), ":"):
		return body, nil
	}
	if start == 0 || start == 1 && strings.HasSuffix(body[0].text(), ",") { // a greeting alone
		return body, nil
	}
	history = slices.Clone(body[start:])
	for i := range history {
		history[i].quote = true
	}
	return body[:start], history
}

func unmarkedHistory(body []line) int {
	for i, l := range body {
		text := l.text()
		if !l.quote && (originalMessage.MatchString(text) ||
			strings.HasPrefix(text, "From: ") && i+1 < len(body) && strings.HasPrefix(body[i+1].text(), "Sent: ")) {
			return i
		}
	}
	return -1
}

// phrasesIn lists each word, and each pair of neighbouring words. By these a
// quotation is recognised however it was wrapped.
func phrasesIn(lines ...line) (phrases []term) {
	var previous term
	for _, l := range lines {
		for text := range strings.FieldsFuncSeq(l.text(), func(r rune) bool { return unicode.IsSpace(r) || r == '<' || r == '>' || r == '*' }) {
			word := termOf(text)
			phrases = append(phrases, word)
			if previous != 0 {
				phrases = append(phrases, previous*31+word)
			}
			previous = word
		}
	}
	return phrases
}

// remember adds a message's phrases to those that have been said.
func remember(lines []line, said terms) {
	full := len(said) + 2*maxRemembered
	for _, phrase := range phrasesIn(lines...) {
		if len(said) < full {
			said[phrase] = true
		}
	}
}

// notYetShown drops the lines of history that the digest has shown already. Of the
// attributions that led to them, it returns the new ones apart, to say what was quoted.
func notYetShown(history []line, said terms) (kept, attributions []line) {
	leadsToKept := false
	for i, l := range slices.Backward(history) {
		text := l.text()
		leads := isAttribution(l) || quotedHeader.MatchString(text) || originalMessage.MatchString(text) ||
			strings.HasPrefix(text, "On ") && i+1 < len(history) && !history[i+1].gap && isAttribution(history[i+1])
		isNew := !said.hasAll(phrasesIn(l))
		if !leads {
			leadsToKept = isNew
		}
		if leadsToKept {
			kept = append(kept, l)
		} else if leads && isNew {
			attributions = append(attributions, l)
		}
	}
	if len(attributions) > 0 {
		attributions[0].spans = slices.Concat(attributions[0].spans, []span{{text: " […]"}})
	}
	slices.Reverse(kept)
	slices.Reverse(attributions)
	return kept, attributions
}
