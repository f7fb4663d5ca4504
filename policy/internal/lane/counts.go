package lane

import (
	"cmp"
	"maps"
	"strings"
	"sync"
	"time"

	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const (
	// MaxCounted is how many providers are counted by name. Further lone domains
	// are counted under "default" unless they are in trouble.
	MaxCounted = 500
	// A lone domain's counts move to "default" after so long without mail.
	idleCounts = time.Hour
)

// Counts are a provider's deliveries since the daemon started, in recipients.
type Counts struct {
	Sent     int64 `json:"sent"`
	Deferred int64 `json:"deferred"`
	Bounced  int64 `json:"bounced"`
	// Replies counts the refusals by class.
	Replies map[maillog.Class]int64 `json:"replies"`
	// TooFast counts those that blame the send rate.
	TooFast int64 `json:"too_fast"`
}

func (c *Counts) count(line *maillog.Event) {
	switch line.Status {
	case maillog.Sent:
		c.Sent++
		return
	case maillog.Deferred:
		c.Deferred++
	case maillog.Bounced:
		c.Bounced++
	}
	c.Replies[cmp.Or(line.Verdict.Class, maillog.Unrelated)]++
	if line.Verdict.Class == maillog.RateLimited && !line.Verdict.Dimension.PerDelivery() {
		c.TooFast++
	}
}

func (c *Counts) add(other Counts) {
	c.Sent, c.Deferred, c.Bounced = c.Sent+other.Sent, c.Deferred+other.Deferred, c.Bounced+other.Bounced
	c.TooFast += other.TooFast
	for class, n := range other.Replies {
		c.Replies[class] += n
	}
}

// Deliveries counts each provider's answers, for status and metrics. The zero value is ready.
type Deliveries struct {
	mu        sync.Mutex
	providers map[provider.Name]*recentCounts
}

type recentCounts struct {
	Counts
	last time.Time
}

// Count adds a delivery line. A provider that is notable is always counted by name.
func (d *Deliveries) Count(name provider.Name, notable bool, line *maillog.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.providers[name] == nil && !notable && len(d.providers) >= MaxCounted {
		name = provider.Default
	}
	c := d.of(name)
	c.count(line)
	c.last = time.Now()
}

func (d *Deliveries) of(name provider.Name) *recentCounts {
	if d.providers == nil {
		d.providers = map[provider.Name]*recentCounts{}
	}
	if d.providers[name] == nil {
		d.providers[provider.Name(strings.Clone(string(name)))] = &recentCounts{Counts: Counts{Replies: map[maillog.Class]int64{}}}
	}
	return d.providers[name]
}

// All returns a copy of the counts.
func (d *Deliveries) All() map[provider.Name]Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := make(map[provider.Name]Counts, len(d.providers))
	for name, c := range d.providers {
		counts := c.Counts
		counts.Replies = maps.Clone(counts.Replies)
		all[name] = counts
	}
	return all
}

// Tidy moves the counts of idle lone domains to "default".
func (d *Deliveries) Tidy(providers *provider.Directory) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, c := range d.providers {
		if _, listed := providers.Get(name); !listed && time.Since(c.last) > idleCounts {
			d.of(provider.Default).add(c.Counts)
			delete(d.providers, name)
		}
	}
}
