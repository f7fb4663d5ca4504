// Package mx remembers which servers receive each domain's mail, so that a
// hosted domain can share its host's budget.
//
// Asking never waits for DNS: an unknown domain has no servers until a lookup in
// the background, or the log, says otherwise. A failed lookup is tried again later.
package mx

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"postweir/internal/email"
)

const (
	maxDomains    = 200_000
	maxPending    = 1000
	resolvers     = 4
	lookupTimeout = 10 * time.Second
	keepAnswer    = 6 * time.Hour
	keepFailure   = 10 * time.Minute
)

// Lookup is net.Resolver.LookupMX.
type Lookup func(ctx context.Context, domain string) ([]*net.MX, error)

type entry struct {
	// hosts are the servers of the best preference. Anyone can list a large
	// provider as a backup, so the others say nothing.
	hosts []string
	// resolved is false where the hosts come from the log alone.
	resolved bool
	refresh  time.Time
}

// Cache is safe for concurrent use.
type Cache struct {
	lookup  Lookup
	pending chan email.Domain

	mu      sync.Mutex
	entries *simplelru.LRU[email.Domain, entry]
}

// NewCache looks nothing up until Run.
func NewCache(lookup Lookup) *Cache {
	entries, _ := simplelru.NewLRU[email.Domain, entry](maxDomains, nil) // it fails only for a size below one
	return &Cache{lookup: lookup, pending: make(chan email.Domain, maxPending), entries: entries}
}

// Hosts returns a domain's best servers as far as they are known, and asks for
// a lookup if resolve is set and one is due.
func (c *Cache) Hosts(domain email.Domain, resolve bool, now time.Time) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, _ := c.entries.Get(domain)
	if resolve && !now.Before(e.refresh) && isPublic(domain) {
		select {
		case c.pending <- domain:
			e.refresh = now.Add(keepFailure)
			c.put(domain, e)
		default: // its next message asks again
		}
	}
	return e.hosts
}

// Accepted learns that a provider's server took a domain's mail. That may have
// been as its backup, so an answer from DNS stands.
func (c *Cache) Accepted(domain email.Domain, host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, _ := c.entries.Get(domain); !e.resolved && len(e.hosts) == 0 {
		e.hosts = []string{strings.Clone(host)}
		c.put(domain, e)
	}
}

// Strayed learns that a server of no provider answered for a domain, which
// stands alone until it is next looked up or accepted.
func (c *Cache) Strayed(domain email.Domain) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, _ := c.entries.Get(domain); len(e.hosts) > 0 {
		e.hosts = nil
		c.put(domain, e)
	}
}

// put frees the domain from the buffer that it was read into.
func (c *Cache) put(domain email.Domain, e entry) {
	c.entries.Add(email.Domain(strings.Clone(string(domain))), e)
}

// Run does the lookups until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range resolvers {
		workers.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case domain := <-c.pending:
					c.resolve(ctx, domain)
				}
			}
		})
	}
	workers.Wait()
}

func (c *Cache) resolve(ctx context.Context, domain email.Domain) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	records, err := c.lookup(ctx, string(domain)+".") // sorted by preference
	if err != nil || len(records) == 0 {
		return
	}
	e := entry{resolved: true, refresh: time.Now().Add(keepAnswer)}
	for _, record := range records {
		if record.Pref == records[0].Pref {
			e.hosts = append(e.hosts, record.Host)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(domain, e)
}

// RFC 2606 and RFC 6762: no provider receives mail for these.
var reserved = []email.Domain{"test", "example", "invalid", "localhost", "local", "example.com", "example.net", "example.org"}

func isPublic(domain email.Domain) bool {
	return strings.Contains(string(domain), ".") && domain[0] != '[' && !slices.ContainsFunc(reserved, func(name email.Domain) bool {
		rest, below := strings.CutSuffix(string(domain), string(name))
		return below && (rest == "" || strings.HasSuffix(rest, "."))
	})
}
