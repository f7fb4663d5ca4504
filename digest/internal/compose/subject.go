package compose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"postweir/internal/words"
)

// describe is the built-in subject: the busiest thread or, for several types, their counts.
func describe(sections []*section, notes []*Note, language words.Language) string {
	const namedTypes, titleLength = 3, 90
	if len(sections) > 1 {
		var types []string
		for _, s := range sections[:min(len(sections), namedTypes)] {
			types = append(types, fmt.Sprintf("%s (%d)", s.Title, s.Count))
		}
		if others := len(sections) - len(types); others > 0 {
			types = append(types, language.T("and %d other types", others))
		}
		return language.T("%d notifications: %s", len(notes), strings.Join(types, ", "))
	}
	busiest := sections[0].busiest()
	about := shorten(withoutTickets(withoutRe(busiest.Subject), notes), titleLength)
	switch {
	case len(notes) == 1 && notes[0].expired:
		return language.T("Expired notification: %s", about)
	case len(notes) == 1:
		return language.T("Notification: %s", about)
	case slices.ContainsFunc(sections[0].Threads, func(t *thread) bool { return t.Subject != busiest.Subject }):
		about += ", " + language.T("and %d on other subjects", len(notes)-busiest.Count)
	}
	return language.T("%d notifications: %s", len(notes), about)
}

// ticket is how trackers name an issue in a subject: "[Web - Bug #12]", "[Bug 12]", "[Forum - msg12]", "(WEB-12)", "#12:".
var ticket = regexp.MustCompile(`\[[^\]]*(#|\s|msg|-)\d+\s*\]|\(?\b[A-Z][A-Z0-9]+-\d+\b\)?|#\d+:`)

// withoutTickets removes from a subject the tickets that only some of the notes are about.
// A tracker files a reply under the ticket that its subject names, and the reader may mean another.
func withoutTickets(subject string, notes []*Note) string {
	return oneLine(ticket.ReplaceAllStringFunc(subject, func(name string) string {
		isAbout := func(n *Note) bool { return strings.Contains(n.subject, name) }
		if slices.ContainsFunc(notes, isAbout) && !shared(notes, isAbout) {
			return ""
		}
		return name
	}))
}
