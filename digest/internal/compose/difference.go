package compose

import (
	"slices"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff/lcs"
)

const (
	// maxWholeLine is the longest line, in characters, that is shown whole if a word in it differs.
	maxWholeLine = 40
	// A word that differs is led up to by at most maxContext others, as in "REMOTE_PORT = 57888",
	// or by fewer if those with letters come to minContext bytes.
	maxContext, minContext = 3, 6
	// minID is the shortest word that is taken for the same id when it changes alike in two places.
	minID = 4
	// maxJoined is the most differences that are put on one line.
	maxJoined = 12
)

// differences collects what a repeat has in place of its first copy.
type differences struct {
	// found has the words to show for each line that differs.
	found [][]span
	// shown holds the words that were replaced, each with its replacement.
	shown map[[2]span]bool
}

// differencesOf compares two messages. Outside the edits, their lines pair off.
func differencesOf(first, repeat []line, edits []lcs.Diff) []line {
	d := differences{shown: map[[2]span]bool{}}
	start, repeatStart := 0, 0
	for _, e := range edits {
		d.compare(first[start:e.Start], repeat[repeatStart:e.ReplStart])
		d.compare(first[e.Start:e.End], repeat[e.ReplStart:e.ReplEnd])
		start, repeatStart = e.End, e.ReplEnd
	}
	d.compare(first[start:], repeat[repeatStart:])
	if len(d.found) == 0 || len(d.found) > maxJoined {
		return mapped(d.found, lineOf)
	}
	all := d.found[0]
	for _, words := range d.found[1:] {
		all = slices.Concat(all, []span{{text: "·"}}, words)
	}
	return []line{lineOf(all)}
}

func (d *differences) compare(first, repeat []line) {
	for i, l := range repeat {
		if i >= len(first) {
			d.add(l.words())
		} else if !slices.Equal(first[i].spans, l.spans) {
			d.add(d.changedWords(first[i].words(), l.words()))
		}
	}
	for _, gone := range first[min(len(repeat), len(first)):] {
		d.add([]span{{text: "[-" + oneLine(gone.wording()) + "-]"}})
	}
}

// changedWords returns the words that differ, with enough of the line to tell what they are.
func (d *differences) changedWords(before, words []span) (shown []span) {
	if len(before) != len(words) {
		return words
	}
	changed, end := 0, 0
	for i, word := range words {
		if word == before[i] || d.isShown(before[i], word) {
			continue
		}
		start := i
		for length := 0; start > max(i-maxContext, end) && length < minContext; {
			start--
			if strings.ContainsFunc(words[start].text, unicode.IsLetter) {
				length += len(words[start].text)
			}
		}
		if start > end && end > 0 {
			shown = append(shown, span{text: "…"})
		}
		shown, changed, end = append(shown, words[start:i+1]...), changed+1, i+1
	}
	if changed > 0 && (2*changed > len(words) || characters([]line{{spans: words}})+len(words)-1 <= maxWholeLine) {
		return words
	}
	return shown
}

// isShown reports whether the same id was replaced in the same way before, as an order's
// number is all over an error report. It notes the replacement.
func (d *differences) isShown(before, after span) bool {
	const punctuation = `"'()[]<>,.:;`
	before.text, after.text = strings.Trim(before.text, punctuation), strings.Trim(after.text, punctuation)
	pair := [2]span{before, after}
	known := d.shown[pair]
	d.shown[pair] = len(after.text) >= minID
	return known
}

func (d *differences) add(words []span) {
	if len(words) > 0 {
		d.found = append(d.found, words)
	}
}

// clauseEnds makes up for the spaces that Chinese and Japanese do not have.
var clauseEnds = strings.NewReplacer("。", "。 ", "、", "、 ", "，", "， ")

// words splits a line at its spaces. A link counts as one word.
func (l line) words() (words []span) {
	var text strings.Builder
	endText := func() {
		for word := range strings.FieldsSeq(clauseEnds.Replace(text.String())) {
			words = append(words, span{text: word})
		}
		text.Reset()
	}
	for _, s := range l.spans {
		if s.url == "" {
			text.WriteString(s.text)
			continue
		}
		endText()
		words = append(words, span{text: s.text, url: s.url})
	}
	endText()
	return words
}

// lineOf puts spaces between the words, and copies them so that their message can be freed.
func lineOf(words []span) (l line) {
	var text strings.Builder
	for i, word := range words {
		if i > 0 {
			text.WriteString(" ")
		}
		if word.url == "" {
			text.WriteString(word.text)
			continue
		}
		l.spans = append(l.spans, span{text: text.String()}, span{text: strings.Clone(word.text), url: strings.Clone(word.url)})
		text.Reset()
	}
	l.spans = append(l.spans, span{text: text.String()})
	return l
}
