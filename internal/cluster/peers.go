package cluster

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"postweir/internal/provider"
	"postweir/internal/wake"
)

// rowLife is how long a state is kept after its last change.
const rowLife = 7 * 24 * time.Hour

// Peers carries what a host learns about providers to the others in its group,
// or the freezes and pauses to all hosts. The state that was published last wins.
type Peers struct {
	link      *link
	table     *table
	published wake.Signal
	updates   chan map[provider.Name][]byte

	mu      sync.Mutex
	latest  map[string]row
	pending map[string]row
	pruned  time.Time
}

func newPeers(link *link, known membership, name string) *Peers {
	return &Peers{
		link: link, table: newTable(link, known, name, rowLife),
		published: wake.New(), updates: make(chan map[provider.Name][]byte, 1),
		latest: map[string]row{}, pending: map[string]row{},
	}
}

// Publish never blocks. While the host is disconnected the state waits here.
func (p *Peers) Publish(name provider.Name, state []byte) {
	now := p.link.now()
	p.mu.Lock()
	defer p.mu.Unlock()
	r := row{string(name), max(now, p.latest[string(name)].changed+1), bytes.Clone(state)}
	p.latest[r.key], p.pending[r.key] = r, r
	p.published.Send()
}

// Updates gives the states that other hosts have published since the last value was read.
func (p *Peers) Updates() <-chan map[provider.Name][]byte { return p.updates }

func (p *Peers) sync(ctx context.Context) error {
	oldest := p.link.now().add(-rowLife)
	p.mu.Lock()
	if time.Since(p.pruned) > time.Hour {
		maps.DeleteFunc(p.latest, func(_ string, r row) bool { return r.changed < oldest })
		p.pruned = time.Now()
	}
	if !p.table.filled {
		p.pending, p.table.filled = maps.Clone(p.latest), true
	}
	rows := slices.Collect(maps.Values(p.pending))
	clear(p.pending)
	p.mu.Unlock()
	if err := p.table.push(ctx, rows); err != nil {
		p.table.filled = false
		return err
	}
	return p.table.pull(ctx, p.merge)
}

func (p *Peers) merge(rows []row) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	news := map[provider.Name][]byte{}
	select {
	case news = <-p.updates: // not read yet, so add to it
	default:
	}
	for _, r := range rows {
		if r.changed > p.latest[r.key].changed {
			p.latest[r.key], news[provider.Name(r.key)] = r, r.value
		}
	}
	if len(news) > 0 {
		p.updates <- news
	}
	return nil
}
