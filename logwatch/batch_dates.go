package logwatch

import (
	"iter"
	"strings"
	"time"

	"postweir/internal/maillog"
)

const (
	halfYear = 183 * 24 * time.Hour
	// stepBack is how far a log without years may jump back, as it does when
	// files are joined in the wrong order. Any further is taken as next year.
	stepBack = halfYear / 2
)

// dates places a log in time, which gives its lines their year.
type dates struct {
	// written is when the file was last changed: no line is later.
	written time.Time
	// first is the date of its first line, and last the latest one known.
	first, last time.Time
	yearless    bool
}

// readEnds dates a log by the lines at its two ends.
func (d *dates) readEnds(head, tail string) {
	p := Parser{Latest: d.written.Add(zoneSlack)}
	for when := range p.times(tail) {
		d.last = when
	}
	if soon := d.last.Add(stepBack); !d.last.IsZero() && soon.Before(p.Latest) {
		p.Latest = soon
	}
	for when := range p.times(head) {
		d.first, d.yearless = when, p.stamps.yearless
		break
	}
	if d.last.Before(d.first) {
		d.last = d.first
	}
}

// advance gives Parser.Latest for the log's next chunk, and so carries the
// year forward over New Year.
func (d *dates) advance(text string) time.Time {
	if d.first.IsZero() {
		return d.written.Add(zoneSlack)
	}
	latest := d.first.Add(2*halfYear - stepBack)
	if end := d.last.Add(zoneSlack); end.After(latest) {
		latest = end
	}
	p := Parser{Latest: latest}
	for when := range p.times(text) {
		d.first = when
		break
	}
	return latest
}

// times yields the time of each line that has one, whichever program wrote it.
func (p *Parser) times(text string) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		var e maillog.Event
		for line := range strings.Lines(text) {
			p.Parse(line, &e)
			if !e.Time.IsZero() && !yield(e.Time) {
				return
			}
		}
	}
}
