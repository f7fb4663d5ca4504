package compose

import (
	"cmp"
	"html/template"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-message/mail"

	"postweir/internal/email"
	"postweir/internal/words"
)

// locale is how a digest writes its own phrases and its items' times.
type locale struct {
	language words.Language
	zone     *time.Location
	layout   string
}

// item is one notification as the templates see it.
type item struct {
	Subject string
	// NewSubject is set if it differs from the one before it in the thread, and
	// NewTopic if by more than a "Re:".
	NewSubject, NewTopic bool
	// From is the sender's name, or else their Address.
	From, Address string
	Time          time.Time
	When          string
	// ReplyTo is empty if the sender takes no replies.
	ReplyTo, ReplyLink string
	Unsubscribe        string
	// UnsubscribeShown is set if that link is in the item's text already.
	UnsubscribeShown bool
	// Links are those of its footer that stand alone, and those that its text does not show.
	Links []link
	// Attachment names the attached original, which holds these Files.
	Attachment string
	Files      []string
	// AttachmentNote says so in a sentence.
	AttachmentNote string
	// Cut is set if the text goes on in the original.
	Cut, Expired bool
	// Later marks a newer message on the topic, which is only named because the reader has it.
	Later bool
	// Repeats is nil unless the item stands for later copies too.
	Repeats *repeats

	// newest is the note of its last copy, and order is that one's place in the digest.
	note, newest *Note
	order        int
	body, footer []line
}

type link struct {
	Text, URL string
	// IsBare is set if it has no name, and Text is its address made short.
	IsBare bool
}

var noReply = regexp.MustCompile(`(?i)^(no|do[-_.]?not)[-_.]?reply\b`)

func newItem(n *Note, order int, l locale) *item {
	at := n.time.In(l.zone)
	it := &item{
		Subject: n.subject, From: cmp.Or(n.from.Name, n.from.Address), Address: n.from.Address, Time: at, When: at.Format(l.layout),
		Unsubscribe: n.unsubscribeLink(), Files: n.files, Cut: n.cut, Expired: n.expired,
		note: n, newest: n, order: order, body: n.body, footer: n.footer,
	}
	it.UnsubscribeShown = addressesIn(slices.Concat(n.body, n.footer))[it.Unsubscribe]
	if n.original != nil {
		it.Attachment = n.fileName(order)
		it.AttachmentNote = l.language.T("See the attached %s", it.Attachment)
		if n.cut {
			it.AttachmentNote = l.language.T("The whole message is attached as %s", it.Attachment)
		}
		if len(n.files) > 0 {
			it.AttachmentNote = l.language.T("%s, with %s", it.AttachmentNote, strings.Join(n.files, ", "))
		}
	}
	replyTo := mapped(n.replyTo, func(a *mail.Address) string { return a.Address })
	if len(replyTo) == 0 && n.from.Address != "" && !noReply.MatchString(n.from.Address) {
		replyTo = []string{n.from.Address}
	}
	if len(replyTo) > 0 && !n.expired {
		it.ReplyTo, it.ReplyLink = strings.Join(replyTo, ", "), replyLink(replyTo, n)
	}
	return it
}

// maxSubject is the longest subject that is written, in characters.
const maxSubject = 200

// replyLink starts a reply to the notification itself (RFC 6068 section 6.1).
func replyLink(to []string, n *Note) string {
	escape := func(text string) string {
		return strings.NewReplacer("+", "%20", "%40", "@").Replace(url.QueryEscape(text))
	}
	address := strings.ReplaceAll(strings.Join(mapped(to, escape), ","), "%2B", "+")
	link := "mailto:" + address + "?subject=" + escape("Re: "+shorten(withoutRe(n.subject), maxSubject))
	if n.id != "" {
		link += "&in-reply-to=" + escape("<"+n.id+">")
	}
	return link
}

// takeLinks moves the lines of the footer that are only a link into Links.
func (it *item) takeLinks() {
	it.footer = slices.DeleteFunc(labelLinks(it.footer), func(l line) bool {
		if !isLink(l) {
			return false
		}
		only := linksIn(l)[0]
		it.Links = append(it.Links, link{only.label(), only.url, only.isBare()})
		return true
	})
}

// Text is the notification's own text.
func (it *item) Text() string { return plainText(it.body) }

// HTML is Text with its links.
func (it *item) HTML() template.HTML { return safeHTML(it.body) }

// FooterText is the small print that no other item repeats.
func (it *item) FooterText() string { return plainText(it.footer) }

// FooterHTML is FooterText with its links.
func (it *item) FooterHTML() template.HTML { return safeHTML(it.footer) }

// WholeText is Text, but is not cut for a message that has repeats, since they share the rest too.
func (it *item) WholeText() string {
	if it.Repeats != nil && it.Cut {
		return plainText(it.Repeats.first.lines[1:])
	}
	return it.Text()
}

// count is how many of the digest's messages the item stands for.
func (it *item) count() int {
	switch {
	case it.Later:
		return 0
	case it.Repeats != nil:
		return it.Repeats.Count
	}
	return 1
}

// repeats is the further copies of an item.
type repeats struct {
	// Count includes the item itself, and Last is the time of the last copy.
	Count int
	Last  string
	// Items are the copies that differ from the item, with only that for their text.
	// Omitted counts those that abridged HTML leaves out.
	Items   []*item
	Omitted int

	first *firstCopy
}

// addRepeat makes the item stand for a later copy too.
func (it *item) addRepeat(repeat *item, l locale) {
	if it.Repeats == nil {
		it.Repeats = &repeats{Count: 1, first: repeat.note.first}
	}
	repeat.body, repeat.footer = repeat.note.differences, nil
	if len(repeat.body) == 0 && it.newest != it.note && len(it.newest.differences) > 0 { // or the difference would seem to last
		repeat.body = []line{{spans: []span{{text: l.language.T("The same as the first again.")}}}}
	}
	it.Repeats.Count++
	it.Repeats.Last, it.order, it.newest = repeat.When, repeat.order, repeat.note

	if repeat.ReplyTo == it.ReplyTo {
		repeat.ReplyTo, repeat.ReplyLink = "", ""
	}
	repeat.UnsubscribeShown = repeat.UnsubscribeShown || repeat.Unsubscribe == it.Unsubscribe || addressesIn(repeat.body)[repeat.Unsubscribe]
	if len(repeat.body) > 0 || repeat.Attachment != "" || repeat.ReplyTo != "" || !repeat.UnsubscribeShown {
		it.Repeats.Items = append(it.Repeats.Items, repeat)
	}
}

// itemsOf makes one item of each note, or of a note and its repeats.
func itemsOf(notes []*Note, l locale) (items []*item) {
	repeats := map[*firstCopy]int{}
	for _, n := range notes {
		repeats[n.first]++
	}
	byNote := map[*Note]*item{}
	for i, n := range notes {
		it := newItem(n, i, l)
		if n.first != nil && n.first.collapses(repeats[n.first]) {
			byNote[n.first.note].addRepeat(it, l)
		} else {
			items, byNote[n] = append(items, it), it
		}
	}
	return items
}

// laterItems names the message that overtook a topic's last note, so that the
// digest does not leave the reader with an alert that is over.
func laterItems(notes []*Note, l locale) (items []*item) {
	last, later := map[email.Topic]*Note{}, map[email.Topic]Later{}
	for _, n := range notes {
		last[n.topic] = n
		if n.later.Time.After(later[n.topic].Time) {
			later[n.topic] = n.later
		}
	}
	for _, n := range notes {
		newer := later[n.topic]
		if last[n.topic] != n || newer.Time.IsZero() || newer.Time.Before(n.spooled) {
			continue
		}
		it := newItem(&Note{
			kind: n.kind, topic: n.topic, from: n.from, time: newer.Time, subject: shorten(oneLine(newer.Subject), maxTitle),
			body: []line{{spans: []span{{text: l.language.T("This came later, and was already sent to you."), bold: true}}}},
		}, len(notes)+len(items), l)
		it.Later, it.ReplyTo, it.ReplyLink = true, "", ""
		items = append(items, it)
	}
	return items
}
