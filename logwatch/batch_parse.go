package logwatch

import (
	"hash/maphash"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"postweir/internal/maillog"
	"postweir/internal/provider"
)

// Each parser remembers so many replies' verdicts, and so many servers' providers.
// The log of a backlog repeats a few replies in most of its lines.
const cachedReplies, cachedServers = 256, 1024

// chunkParser is one goroutine's share of a batch.
type chunkParser struct {
	*Batch
	parser Parser
	// previous is the line before the one being read.
	previous string
	// spanned is the last time that was added to this chunk's tally.
	spanned time.Time
	// These two are keyed by hashes, which spares copying the texts.
	verdicts  *simplelru.LRU[uint64, maillog.Verdict]
	providers *simplelru.LRU[uint64, provider.Name]
}

var seed = maphash.MakeSeed()

func newChunkParser(b *Batch) *chunkParser {
	// NewLRU fails only for a size below 1.
	verdicts, _ := simplelru.NewLRU[uint64, maillog.Verdict](cachedReplies, nil)
	providers, _ := simplelru.NewLRU[uint64, provider.Name](cachedServers, nil)
	return &chunkParser{Batch: b, parser: Parser{skipClientAddress: true}, verdicts: verdicts, providers: providers}
}

func (p *chunkParser) parse(c *chunk) {
	c.events, c.filters, c.tally = c.events[:0], nil, Tally{}
	if c.overlong {
		c.tally.Lines++
		c.tally.unreadable(c.text())
		return
	}
	p.parser.Latest, p.spanned, p.previous = c.latest, time.Time{}, c.before
	for line := range strings.Lines(c.text()) {
		c.tally.Lines++
		p.parseLine(c, line)
	}
	p.parseLine(c, "") // ends an exported record
	c.filters = findFilters(c.events, c.text())
}

func (p *chunkParser) parseLine(c *chunk, line string) {
	n := len(c.events)
	if n == cap(c.events) {
		c.events = append(c.events, maillog.Event{})[:n]
	}
	e := &c.events[:n+1][n]
	outcome := p.parser.Parse(line, e)
	if outcome != Parsed && (e.Tag == "" || strings.HasPrefix(e.Tag, "syslogd")) && repeatsOfLastLine(line) > 0 && p.previous != "" {
		// "last message repeated N times" stands for the line before it, at its own time.
		when := e.Time
		outcome = p.parser.Parse(p.previous, e)
		e.Time, e.Repeats = when, repeatsOfLastLine(line)
	} else {
		p.previous = line
	}
	switch outcome {
	case Foreign:
		c.tally.Foreign++
		if reportsLoss(e) && p.inPeriod(e.Time) {
			c.tally.Losses++
			c.tally.LastLoss = Sample{c.tally.Lines, strings.Clone(e.Text[:min(len(e.Text), maxSampleLength)])}
		}
	case Unreadable:
		c.tally.unreadable(line)
	case Parsed:
		c.tally.Postfix++
		if e.Time != p.spanned { // the same time as the last line needs no second look
			if !p.inPeriod(e.Time) {
				c.tally.Outside++
				return
			}
			c.tally.span(e.Time)
			p.spanned = e.Time
		}
		if p.Wants != nil && !p.Wants(e) {
			return
		}
		c.events = c.events[:n+1]
		if e.Kind == maillog.Delivery {
			c.tally.Deliveries++
		}
		if e.Kind == maillog.Delivery || e.Kind == maillog.HostReply {
			p.annotate(e)
		}
	}
}

func (p *chunkParser) providerOf(e *maillog.Event) provider.Name {
	domain := e.Recipient.Domain()
	key := (maphash.String(seed, e.Relay.Host)+uint64(e.Relay.Port))*3 + maphash.String(seed, string(domain))
	name, known := p.providers.Peek(key)
	if !known {
		name = p.Routes.ProviderOf(p.Providers, e)
		// A domain that is its own provider is quick to find, and there are many.
		if !strings.HasPrefix(string(name), string(domain)) {
			p.providers.Add(key, name)
		}
	}
	return name
}

func (p *chunkParser) annotate(e *maillog.Event) {
	e.Provider = p.providerOf(e)
	if e.Status == maillog.Sent {
		return
	}
	key := maphash.String(seed, e.Reply)
	verdict, known := p.verdicts.Get(key)
	if !known {
		verdict = p.Classify(e.Reply)
		p.verdicts.Add(key, verdict)
	}
	e.Verdict = verdict
}
