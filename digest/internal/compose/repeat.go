package compose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
	"github.com/emersion/go-message/mail"

	"postweir/internal/email"
)

const (
	// maxVariants is how many wordings of one topic are shown apart. A job that failed
	// once must not vanish among its successes, but an error report that names each
	// visitor's browser must not be shown in full for each.
	maxVariants = 3
	// maxReworded is the percentage of a message that may be worded differently in a repeat.
	maxReworded = 10
	// maxComparedLines bounds the text that is kept for later messages to be compared with.
	maxComparedLines = 200_000
)

// series is the messages that may repeat each other.
type series struct {
	kind  email.Type
	topic email.Topic
	from  mail.Address
	// state is "firing" or the like, if the subject begins with one.
	state string
}

// form is the messages of a series that differ only in numbers, ids, times and addresses.
type form struct {
	series
	shapes term
}

// repeatFinder remembers the first copies in one digest.
type repeatFinder struct {
	byForm map[form]*firstCopy
	// variants are the latest first copies of each series.
	variants map[series][]*firstCopy
	lines    int
}

// find returns the earlier message that this one repeats, and what differs from it.
// If there is none it returns nil, and remembers this one.
func (f *repeatFinder) find(n *Note, lines []line) (first *firstCopy, differences []line) {
	this := &firstCopy{note: n, lines: lines, shapes: mapped(lines, line.shape), characters: characters(lines)}
	s := series{n.kind, n.topic, n.from, stateOf(n.subject)}
	key := form{s, termOf(strings.Join(this.shapes, "\n"))}
	first = f.byForm[key]
	// A reply's topic is its thread, which does not make it the same thing again.
	if first == nil && len(f.variants[s]) == maxVariants && !n.isReply() {
		first = this.nearest(f.variants[s])
	}
	if first != nil {
		return first, differencesOf(first.lines, lines, lcs.DiffLines(first.shapes, this.shapes))
	}
	if f.lines+len(lines) <= maxComparedLines {
		variants := append(f.variants[s], this)
		f.byForm[key], f.variants[s] = this, variants[max(len(variants)-maxVariants, 0):]
		f.lines += len(lines)
	}
	return nil, nil
}

var trouble = regexp.MustCompile(`(?i)fail|error|fatal|critical|warning|denied|fehl|échec|erreur|[✗❌]`)

func troublesIn(shapes []string) []string {
	return trouble.FindAllString(strings.Join(shapes, "\n"), -1)
}

// nearest returns the variant whose wording differs least, or nil if all differ too much.
// One word of trouble is too much.
func (c *firstCopy) nearest(variants []*firstCopy) (best *firstCopy) {
	least := c.characters * maxReworded / 100
	for _, v := range variants {
		reworded := 0
		edits := lcs.DiffLines(v.shapes, c.shapes)
		for _, d := range edits {
			reworded += max(characters(v.lines[d.Start:d.End]), characters(c.lines[d.ReplStart:d.ReplEnd]))
		}
		changesTrouble := func(d lcs.Diff) bool {
			return !slices.Equal(troublesIn(v.shapes[d.Start:d.End]), troublesIn(c.shapes[d.ReplStart:d.ReplEnd]))
		}
		if reworded < least && !slices.ContainsFunc(edits, changesTrouble) {
			best, least = v, reworded
		}
	}
	return best
}

// shape is a line without what changes from one copy to the next: the addresses of links,
// anything with a digit in it, the names of days and months, and the width of spaces.
func (l line) shape() string {
	shape := make([]byte, 0, 128)
	for _, s := range l.spans {
		if s.url != "" {
			shape = append(shape, "<link>"...)
		}
		for rest := s.text; rest != "" && !s.isBare(); {
			size, changes := leadingID(rest)
			switch {
			case changes:
				shape = append(shape, '0')
			case rest[0] != ' ':
				shape = append(shape, rest[:size]...)
			}
			rest = rest[size:]
		}
	}
	return string(shape)
}

const daysAndMonths = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"

// leadingID measures the ASCII letters, digits and hyphens that begin a text, or else its first byte.
func leadingID(text string) (size int, changes bool) {
	for ; size < len(text); size++ {
		c := text[size]
		if isDigit(c) {
			changes = true
		} else if c != '-' && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') {
			break
		}
	}
	return max(size, 1), changes || size == 3 && strings.Contains(daysAndMonths, text[:size])
}
