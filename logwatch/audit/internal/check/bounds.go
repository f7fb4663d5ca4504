package check

import (
	"hash/maphash"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// These bound memory. Past them, evidence is dropped, which can hide a fault
// but never invents one. Messages in flight are kept in plain maps: each is added
// and removed once, and an LRU makes that a tenth of the audit's time.
const (
	maxDestinations = 4000
	maxDomains      = 10_000
	maxMessages     = 50_000
)

func newLRU[K comparable, V any](size int) *simplelru.LRU[K, V] {
	cache, _ := simplelru.NewLRU[K, V](size, nil) // fails only for a size below 1
	return cache
}

var seed = maphash.MakeSeed()

// hashOf stands in for text from the log, whose memory must not be kept.
func hashOf(text string) uint64 { return maphash.String(seed, text) }
