package compose

import (
	"bytes"
	"cmp"
	"html/template"
	"io"
	"mime/quotedprintable"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"postweir/internal/words"
)

const (
	// maxHTML, as encoded, stays below the size at which Gmail clips a message, about 102 KB.
	maxHTML = 95_000
	// maxBrief is more one-line items than can fit in maxHTML.
	maxBrief = 600
	// fewRepeats is how many repeats of a message the HTML shows if it has no room for all.
	fewRepeats = 10
	// briefLength is how much of an item an abridged digest shows, in characters.
	briefLength = 120
	// fullTextFile holds all items when the HTML cannot.
	fullTextFile = "all-notifications.txt"
)

// fitHTML shows everything if it can, else only the latest repeats, else each item in a line,
// else only the latest items. It may take repeats out of the view.
func fitHTML(t *template.Template, v *view) (html string, abridged bool, err error) {
	var items []*item
	for _, s := range v.Sections {
		items = append(items, s.items...)
	}
	differing := 0 // the repeats that have a line of their own
	for _, it := range items {
		if it.Repeats != nil {
			differing += len(it.Repeats.Items)
		}
	}
	if len(items)+differing <= maxBrief {
		html, err = execute(t, v)
		if err != nil || encodedSize(html) <= maxHTML {
			return html, false, err
		}
	}
	v.FullText = fullTextFile
	if differing > fewRepeats && len(items) <= maxBrief {
		for _, it := range items {
			it.Repeats = it.Repeats.latest(fewRepeats)
		}
		html, err = execute(t, v)
		if err != nil || encodedSize(html) <= maxHTML {
			return html, true, err
		}
	}
	for room := min(len(items), maxBrief); ; {
		html, err = execute(t, v.abridged(room))
		size := encodedSize(html)
		if err != nil || size <= maxHTML || room == 1 {
			return html, true, err
		}
		room = max(1, room*maxHTML/size*95/100)
	}
}

func encodedSize(text string) int {
	var encoded bytes.Buffer
	encoder := quotedprintable.NewWriter(&encoded)
	_, _ = io.WriteString(encoder, text) // a buffer takes all
	encoder.Close()
	return encoded.Len()
}

// latest is a copy with at most n items. It is nil if r is.
func (r *repeats) latest(n int) *repeats {
	if r == nil {
		return nil
	}
	short, older := *r, max(len(r.Items)-n, 0)
	short.Items, short.Omitted = r.Items[older:], r.Omitted+older
	return &short
}

// abridged has room for so many items, in a line each. The types share that room.
func (v *view) abridged(room int) *view {
	short := *v
	short.Abridged, short.Omitted, short.Sections = true, v.Count, nil
	sections := v.Sections[:min(len(v.Sections), room)]
	shares := map[*section]int{}
	for i, s := range slices.SortedStableFunc(slices.Values(sections), func(a, b *section) int { return len(a.items) - len(b.items) }) {
		shares[s] = min(len(s.items), room/(len(sections)-i))
		room -= shares[s]
	}
	for _, s := range sections {
		kept := s.latest(shares[s], v.locale.language)
		short.Sections = append(short.Sections, kept)
		for _, t := range kept.Threads {
			short.Omitted -= t.Count - t.Omitted
		}
	}
	return &short
}

// latest keeps n items: each thread's last, then each one's last but one, and so
// on, so that a busy thread does not crowd out a quiet one.
func (s *section) latest(n int, language words.Language) *section {
	type place struct {
		thread       *thread
		behind, rank int
	}
	places := make([]place, 0, len(s.items))
	for _, t := range s.Threads {
		for i, it := range t.Items {
			places = append(places, place{t, len(t.Items) - i, it.order})
		}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(a.behind-b.behind, b.rank-a.rank) })
	shares := map[*thread]int{}
	for _, p := range places[:n] {
		shares[p.thread]++
	}
	short := &section{Type: s.Type, Title: s.Title, Count: s.Count}
	for _, t := range s.Threads {
		if shares[t] == 0 {
			continue
		}
		kept := &thread{Count: t.Count, Omitted: t.Count, Anchor: t.Anchor}
		for _, it := range t.Items[len(t.Items)-shares[t]:] {
			kept.Items, kept.Omitted = append(kept.Items, it.brief(language.T("Open"))), kept.Omitted-it.count()
		}
		kept.setSubjects(language)
		kept.From = t.From
		short.Threads = append(short.Threads, kept)
	}
	return short
}

// brief keeps the item's first words, and its main link under the given name.
func (it *item) brief(open string) *item {
	short := *it
	short.Repeats = it.Repeats.latest(0)
	short.body, short.footer, short.ReplyLink, short.Unsubscribe, short.Links = nil, nil, "", "", nil
	var text strings.Builder
	for i, l := range it.body {
		if l.quote {
			continue
		}
		if text.Len() > 0 && !isWrapped(it.body[i-1].text(), l.text()) {
			text.WriteString(" ·")
		}
		text.WriteString(" ")
		for _, s := range l.spans {
			if s.isBare() {
				s.text = siteOf(s.url)
			}
			text.WriteString(s.text)
		}
	}
	if text.Len() > 0 {
		short.body = []line{{spans: []span{{text: shorten(oneLine(text.String()), briefLength)}}}}
	}
	if url := it.mainLink(); url != "" {
		short.Links = []link{{Text: open, URL: url}}
	}
	return &short
}

// siteOf is the host of a web address, or the mailbox of a mail address.
func siteOf(url string) string {
	_, rest, _ := strings.Cut(url, ":")
	site, _, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
	return site
}

var (
	leadsToSubject = regexp.MustCompile(`(?i)\b(view|open|see|show|read|review|details|ansehen|anzeigen|öffnen|voir|ouvrir|ver|abrir)\b`)
	leadsElsewhere = regexp.MustCompile(`(?i)^@|unsubscribe|settings|preferences|profile|/(u|users?|people|members|help|my)(/|$)`)
)

// mainLink picks the link that most likely leads to what the subject names. The first
// one often leads to a person. Among equals the longest address is the most particular.
func (it *item) mainLink() (best string) {
	subject := termsOf(strings.ToLower(it.Subject))
	bestScore := 0
	for _, l := range slices.Concat(it.note.body, labelLinks(it.note.footer)) {
		for i, s := range l.spans {
			if !strings.HasPrefix(s.url, "http") {
				continue
			}
			score := s.scoreAgainst(subject)
			if leadsToSubject.MatchString(s.label()) && !s.isBare() || s.isBare() && leadsToSubject.MatchString(l.wording()) {
				score += 4
			}
			leadsSentence := i == 0 && !isLink(l) || strings.HasPrefix(it.Subject, s.text+" ")
			isPerson := s.text == it.From || leadsSentence && !strings.ContainsFunc(s.text, unicode.IsDigit)
			if isPerson || l.quote || leadsElsewhere.MatchString(s.text) || leadsElsewhere.MatchString(s.url) {
				score -= 6
			}
			if best == "" || score > bestScore || score == bestScore && len(s.url) > len(best) {
				best, bestScore = s.url, score
			}
		}
	}
	return best
}

// scoreAgainst counts the words of a subject that a link has in its name or its path. A number counts twice.
func (s span) scoreAgainst(subject terms) (score int) {
	_, path, _ := strings.Cut(s.url, siteOf(s.url))
	if !s.isBare() {
		path += " " + s.text
	}
	for _, word := range slices.Compact(slices.Sorted(wordsIn(strings.ToLower(path)))) {
		if subject[termOf(word)] && isDigit(word[0]) {
			score += 2
		} else if subject[termOf(word)] {
			score++
		}
	}
	return score
}
