package logwatch

import (
	"io"
	"strings"
	"time"

	"postweir/internal/maillog"
	"postweir/internal/provider"
	"postweir/internal/route"
)

const (
	// maxSamples is how many unreadable lines of each log are kept to be shown.
	maxSamples = 5
	// maxSampleLength is how much of such a line is kept.
	maxSampleLength = 160
)

// Batch reads whole logs once, in memory that does not depend on their size.
type Batch struct {
	// Logs are paths in any order, "-" for Stdin, or "journal".
	Logs  []string
	Stdin io.Reader
	// Since and Until, unless zero, leave out events before the one and from the
	// other on. An event without a time is never left out.
	Since, Until time.Time
	Providers    *provider.Directory
	// Routes, if set, is the routing of the site that wrote the logs.
	Routes *route.Routes
	// Classify is called from several goroutines.
	Classify func(reply string) maillog.Verdict
	// Wants, if set, picks the events that the observer sees. It too is called
	// from several goroutines, which spares the one observer most lines.
	Wants func(*maillog.Event) bool
	// Progress, if set, is told the bytes read so far. The total is -1 if unknown.
	Progress func(done, total int64)
}

// Tally tells what one log held.
type Tally struct {
	Log string
	// Lines counts them all. Blank ones are in none of the three kinds.
	Lines, Postfix, Foreign, Unreadable int
	// Deliveries counts the lines that give a recipient's result.
	Deliveries int
	// CopyOf, if set, names the log that has all of this one's lines, so this one was not read.
	CopyOf string
	// Outside counts the Postfix lines that Since and Until left out.
	Outside int
	// First and Last span the events that were not left out.
	First, Last time.Time
	// Samples holds the first unreadable lines.
	Samples []Sample
	// Losses counts a logger's notices that it dropped lines, and LastLoss is the latest.
	Losses   int
	LastLoss Sample
}

// Sample is the start of a line that could not be read.
type Sample struct {
	Line int
	Text string
}

// unreadable counts the latest line as unreadable, and may keep it as a sample.
func (t *Tally) unreadable(line string) {
	t.Unreadable++
	if len(t.Samples) < maxSamples {
		// A stray line of configuration or of postconf's may hold a password.
		if equals := strings.IndexByte(line, '='); equals >= 0 {
			line = line[:equals+1] + "..."
		}
		line = strings.TrimSpace(line[:min(len(line), maxSampleLength)])
		t.Samples = append(t.Samples, Sample{t.Lines, strings.Clone(line)})
	}
}

func (t *Tally) add(next Tally) {
	for _, sample := range next.Samples {
		if len(t.Samples) < maxSamples {
			t.Samples = append(t.Samples, Sample{t.Lines + sample.Line, sample.Text})
		}
	}
	if next.Losses > 0 {
		t.Losses += next.Losses
		t.LastLoss = Sample{t.Lines + next.LastLoss.Line, next.LastLoss.Text}
	}
	t.Lines += next.Lines
	t.Postfix += next.Postfix
	t.Foreign += next.Foreign
	t.Unreadable += next.Unreadable
	t.Outside += next.Outside
	t.Deliveries += next.Deliveries
	t.span(next.First)
	t.span(next.Last)
}

func (t *Tally) span(when time.Time) {
	switch {
	case when.IsZero():
	case t.First.IsZero():
		t.First, t.Last = when, when
	case when.After(t.Last):
		t.Last = when
	case when.Before(t.First):
		t.First = when
	}
}

func (b *Batch) inPeriod(when time.Time) bool {
	return when.IsZero() || !when.Before(b.Since) && (b.Until.IsZero() || when.Before(b.Until))
}
