package compose

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/words"
)

// Digest is what to write.
type Digest struct {
	// ID is the left side of the Message-ID.
	ID   string
	Date time.Time
	// Zone is the reader's, or nil to use that of the newest notification.
	Zone *time.Location
	// Language is that of the digest's own words.
	Language words.Language
	// To and Sender are the envelope's.
	To, Sender string
	Domain     email.Domain
	// Page and OneClick are the reader's preference links, if there are any.
	Page, OneClick string
	// Notes are the first that one Reader made, in their order. There is at least one.
	Notes []*Note
}

// view is what the templates see. Sites' own templates rely on the exported
// names of these types, which docs/configuration.md lists.
type view struct {
	Subject, Recipient string
	Domain             email.Domain
	Count              int
	// Period runs from the first item to the last, and names the time zone.
	Period   string
	Sections []*section
	Page     string
	// FullText names the attachment that holds everything, if this view leaves out some repeats
	// or is Abridged to a line for each item. Omitted counts the items that it leaves out.
	FullText string
	Abridged bool
	Omitted  int

	locale locale
}

// newView arranges a digest's notes. Without rareFirst, types and threads keep the order in which they came.
func newView(d Digest, rareFirst bool) *view {
	v := &view{
		Recipient: oneLine(d.To), Domain: email.Domain(oneLine(string(d.Domain))), Count: len(d.Notes), Page: d.Page,
		locale: locale{language: d.Language, zone: cmp.Or(d.Zone, d.Notes[len(d.Notes)-1].time.Location())},
	}
	v.setPeriod(d.Notes)
	byType := map[email.Type]*section{}
	for _, it := range slices.Concat(itemsOf(d.Notes, v.locale), laterItems(d.Notes, v.locale)) {
		kind := it.note.kind
		if byType[kind] == nil {
			byType[kind] = &section{Type: kind, Title: oneLine(d.Language.TypeName(kind, v.Domain))}
			v.Sections = append(v.Sections, byType[kind])
		}
		byType[kind].items = append(byType[kind].items, it)
	}
	for _, s := range v.Sections {
		s.footer, s.Threads = takeSharedFooter(s.items), threadsOf(s.items, d.Language)
		for _, it := range s.items {
			it.takeLinks()
			s.Count += it.count()
		}
	}
	v.Subject = describe(v.Sections, d.Notes, d.Language)
	if rareFirst {
		for _, s := range v.Sections {
			slices.SortStableFunc(s.Threads, byRarity)
		}
		slices.SortStableFunc(v.Sections, func(a, b *section) int { return a.busiest().Count - b.busiest().Count })
	}
	return v
}

// executor is a text or an HTML template.
type executor interface {
	Execute(w io.Writer, data any) error
}

func execute(t executor, v *view) (string, error) {
	var out strings.Builder
	err := t.Execute(&out, v)
	return out.String(), err
}

// setPeriod also picks the shortest layout that tells the times in the digest apart.
func (v *view) setPeriod(notes []*Note) {
	full, dated, clock := v.T("2 Jan 2006, 15:04"), v.T("2 Jan, 15:04"), "15:04"
	byTime := func(a, b *Note) int { return a.time.Compare(b.time) }
	from, to := slices.MinFunc(notes, byTime).time.In(v.locale.zone), slices.MaxFunc(notes, byTime).time.In(v.locale.zone)
	for _, n := range notes {
		if n.later.Time.After(to) {
			to = n.later.Time.In(v.locale.zone)
		}
	}
	switch {
	case from.Year() != to.Year():
		v.Period, v.locale.layout = v.T("%s to %s", from.Format(full), to.Format(full)), full
	case from.YearDay() != to.YearDay():
		v.Period, v.locale.layout = v.T("%s to %s", from.Format(dated), to.Format(full)), dated
	case from.Format(clock) != to.Format(clock):
		v.Period, v.locale.layout = v.T("%s to %s", from.Format(full), to.Format(clock)), clock
	default:
		v.Period, v.locale.layout = from.Format(full), clock
	}
	v.Period += " UTC"
	if _, offset := to.Zone(); offset != 0 {
		v.Period += to.Format("-07:00")
	}
}

// T writes one of the digest's own phrases in its language.
func (v *view) T(english string, args ...any) string { return v.locale.language.T(english, args...) }

// Language is the code of that language.
func (v *view) Language() string { return v.locale.language.Code() }

const (
	// minForContents is how many notifications call for a table of contents, if none is repeated.
	minForContents = 10
	// The table names at most maxContents cards. If there are more, up to maxRare are without repeats.
	maxContents, maxRare = 9, 6
)

// contents is the table of contents. Others counts the notifications under the cards that it leaves out.
type contents struct {
	Threads []*thread
	Others  int
}

// Contents names the first cards of each type, which are its rarest, and the cards with repeats. It is nil for a short digest.
func (v *view) Contents() *contents {
	var all, rare, repeated []*thread
	for _, s := range v.Sections {
		for i, card := range s.Cards() {
			all = append(all, card)
			if card.hasRepeats() {
				repeated = append(repeated, card)
			} else if i < max(maxRare/len(v.Sections), 1) && len(rare) < maxRare {
				rare = append(rare, card)
			}
		}
	}
	if len(all) < 2 || len(repeated) == 0 && v.Count < minForContents {
		return nil
	}
	c := &contents{Threads: all, Others: v.Count}
	if len(all) > maxContents {
		c.Threads = slices.Concat(rare, repeated[:min(len(repeated), maxContents-len(rare))])
	}
	for _, t := range c.Threads {
		c.Others -= t.Count
	}
	return c
}
