package logwatch

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"

	"postweir/internal/maillog"
	"postweir/internal/route"
)

// maxParsers is as many as one observer can keep up with.
const maxParsers = 4

// Read passes every event to observe, the oldest log first and each in its own
// order, with Provider, Verdict and ToFilter set, but not Client. A line that syslog folded is
// passed as often as it was logged. The event and its strings are valid only
// during the call: their memory is then filled with other lines.
func (b Batch) Read(ctx context.Context, observe func(*maillog.Event)) ([]Tally, error) {
	b.Routes = cmp.Or(b.Routes, route.New(nil))
	sources, err := b.findSources(ctx)
	defer func() {
		for _, s := range sources {
			s.close()
		}
	}()
	if err != nil {
		return nil, err
	}

	// Chunks go round: from free to a parser, in order to the observer, and back.
	parsers := min(runtime.GOMAXPROCS(0), maxParsers)
	chunks := 2*parsers + 2
	free, unparsed, ordered := make(chan *chunk, chunks), make(chan *chunk, chunks), make(chan *chunk, chunks)
	for range chunks {
		free <- &chunk{data: make([]byte, 0, chunkSize), parsed: make(chan struct{}, 1)}
	}
	var running sync.WaitGroup
	for range parsers {
		running.Go(func() {
			parser := newChunkParser(&b)
			for c := range unparsed {
				parser.parse(c)
				c.parsed <- struct{}{}
			}
		})
	}
	running.Go(func() {
		defer close(unparsed)
		defer close(ordered)
		err = b.split(ctx, sources, free, func(c *chunk) {
			unparsed <- c
			ordered <- c
		})
	})

	tallies := make([]Tally, len(sources))
	for i, s := range sources {
		tallies[i].Log, tallies[i].CopyOf = s.name, s.copyOf
	}
	filters := knownFilters{routes: b.Routes}
	for c := range ordered {
		<-c.parsed
		tallies[c.source].add(c.tally)
		filters.learn(c.filters)
		for i := range c.events {
			e := &c.events[i]
			e.ToFilter = e.Kind == maillog.Delivery && filters.has(e.Relay)
			for range max(e.Repeats, 1) {
				observe(e)
			}
		}
		free <- c
	}
	running.Wait()
	return tallies, err
}

// split cuts the logs into chunks of whole lines.
func (b Batch) split(ctx context.Context, sources []*source, free <-chan *chunk, emit func(*chunk)) error {
	var done, total int64
	for _, s := range sources {
		if s.size < 0 {
			total = -1
			break
		}
		total += s.size
	}
	for i, s := range sources {
		if s.copyOf != "" {
			done += s.size
			continue
		}
		err := s.split(ctx, free, func(c *chunk) {
			c.source = i
			emit(c)
			if b.Progress != nil {
				b.Progress(done+s.text.stored.count, total)
			}
		})
		if err != nil {
			return fmt.Errorf("reading %s: %w", s.name, err)
		}
		done += s.text.stored.count
		s.close()
	}
	return nil
}
