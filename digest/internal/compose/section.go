package compose

import (
	"html/template"
	"slices"
	"strings"

	"postweir/internal/email"
)

const (
	// minList is how many lone notifications in a row make a list.
	minList = 3
	// maxListed is the most text, in characters, of a notification in a list.
	maxListed = 200
)

// section is the items of one type, as the templates see them.
type section struct {
	Type    email.Type
	Title   string
	Count   int
	Threads []*thread
	footer  []line
	// items are those of all its threads.
	items []*item
}

func (s *section) busiest() *thread {
	return slices.MaxFunc(s.Threads, func(a, b *thread) int { return a.Count - b.Count })
}

// FooterText is the small print that the items had in common.
func (s *section) FooterText() string { return plainText(s.footer) }

// FooterHTML is FooterText with its links.
func (s *section) FooterHTML() template.HTML { return safeHTML(s.footer) }

// takeSharedFooter removes from the items, and returns, the small print that is the
// same in all that have any, links included. No other line ever leaves its item.
func takeSharedFooter(items []*item) (common []line) {
	key := func(l line) string { return plainText([]line{l}) }
	times, footers := map[string]int{}, 0
	for _, it := range items {
		own := map[string]bool{}
		for _, l := range it.footer {
			if isSmallPrint(l) && !own[key(l)] {
				own[key(l)] = true
				times[key(l)]++
			}
		}
		footers += min(len(own), 1)
	}
	isShared := func(l line) bool { return footers > 1 && times[key(l)] == footers }
	for _, it := range items {
		if common == nil && slices.ContainsFunc(it.footer, isShared) {
			common = slices.DeleteFunc(slices.Clone(it.footer), func(l line) bool { return !isShared(l) })
		}
		it.footer = slices.DeleteFunc(slices.Clone(it.footer), isShared)
	}
	return common
}

// Cards is Threads, but short notifications in a row that have one sender and no
// thread, such as likes, become one list: a thread without a Subject.
func (s *section) Cards() (cards []*thread) {
	for rest := s.Threads; len(rest) > 0; {
		run := 0
		for run < len(rest) && rest[run].listsWith(rest[0]) {
			run++
		}
		if run >= minList {
			cards = append(cards, listOf(rest[:run]))
		} else {
			run = max(run, 1)
			cards = append(cards, rest[:run]...)
		}
		rest = rest[run:]
	}
	return cards
}

func (t *thread) listsWith(first *thread) bool {
	it, other := t.Items[0], first.Items[0]
	return t.Count == 1 && len(t.Items) == 1 && it.From != "" && it.From == other.From && it.Address == other.Address && characters(it.body) <= maxListed
}

// listOf shows an item's subject only if its text does not say the same.
func listOf(threads []*thread) *thread {
	list := &thread{From: threads[0].Items[0].From, Count: len(threads), Anchor: threads[0].Anchor}
	for _, t := range threads {
		it := *t.Items[0]
		it.NewTopic = !slices.ContainsFunc(it.body, func(l line) bool { return strings.Contains(l.text(), it.Subject) })
		list.Items = append(list.Items, &it)
	}
	return list
}
