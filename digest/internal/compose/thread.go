package compose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/words"
)

// thread is the items about one thing, oldest first.
type thread struct {
	Subject string
	// From is set if several items all have this sender.
	From string
	// Count includes repeats, and the Omitted ones that abridged HTML leaves out.
	Count, Omitted int
	Items          []*item
	// Anchor is what the table of contents links to.
	Anchor string
}

// threadsOf groups items by topic, by the messages that they refer to or, if they refer to none,
// by subject. A topic with repeats stays by itself, so that it hides no other with the same subject.
func threadsOf(items []*item, language words.Language) (threads []*thread) {
	repeated := map[email.Topic]bool{}
	for _, it := range items {
		repeated[it.note.topic] = repeated[it.note.topic] || it.Repeats != nil
	}
	known := map[string]*thread{}
	for _, it := range items {
		n := it.note
		keys := slices.Concat(n.references, []string{n.inReplyTo, n.id})
		if n.topic != "" {
			keys = slices.Insert(keys, 0, "topic "+string(n.topic)) // no id has a space
		}
		subject := ""
		if !repeated[n.topic] {
			subject = "subject " + alertState.ReplaceAllString(strings.ToLower(withoutRe(n.subject)), "")
		}
		var t *thread
		for _, key := range keys {
			t = cmp.Or(t, known[key])
		}
		if t == nil && len(n.references) == 0 && n.inReplyTo == "" {
			t = known[subject]
		}
		if t == nil {
			t = &thread{Anchor: fmt.Sprintf("t%d", it.order)}
			threads = append(threads, t)
		}
		t.Items, t.Count = append(t.Items, it), t.Count+it.count()
		for _, key := range append(keys, subject) {
			if key != "" {
				known[key] = t
			}
		}
	}
	for _, t := range threads {
		slices.SortStableFunc(t.Items, func(a, b *item) int { return a.order - b.order }) // repeats go by their last copy
		t.setSubjects(language)
	}
	return threads
}

// setSubjects gives a thread the subject of its newest message, and marks where the subject changes.
func (t *thread) setSubjects(language words.Language) {
	latest := t.Items[len(t.Items)-1]
	previous := latest.newest.subject
	if i := slices.IndexFunc(t.Items, func(it *item) bool { return withoutRe(it.Subject) == withoutRe(previous) }); i >= 0 {
		previous = t.Items[i].Subject
	}
	t.Subject = cmp.Or(previous, language.T("(no subject)"))
	for _, it := range t.Items {
		it.NewSubject = it.Subject != previous
		it.NewTopic = it.NewSubject && withoutRe(it.Subject) != withoutRe(previous)
		previous = it.Subject
	}
	if t.Count > 1 && !slices.ContainsFunc(t.Items, func(it *item) bool { return it.From != latest.From || it.Address != latest.Address }) {
		t.From = latest.From
	}
}

func (t *thread) hasRepeats() bool {
	return slices.ContainsFunc(t.Items, func(it *item) bool { return it.Repeats != nil })
}

// byRarity puts first the thread whose rarest message has fewer copies, and then the shorter one.
func byRarity(a, b *thread) int {
	fewestCopies := func(t *thread) int {
		fewest := t.Count
		for _, it := range t.Items {
			fewest = min(fewest, cmp.Or(it.count(), fewest))
		}
		return fewest
	}
	return cmp.Or(fewestCopies(a)-fewestCopies(b), a.Count-b.Count)
}
