package wake

import "sync"

// Pending is the set of things that one goroutine has yet to look at. It is safe for concurrent use.
type Pending[K comparable] struct {
	// Added is sent whenever a key is added. Several sets may share it.
	Added Signal

	mu   sync.Mutex
	keys map[K]bool
}

// Add never blocks.
func (p *Pending[K]) Add(key K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.keys == nil {
		p.keys = map[K]bool{}
	}
	p.keys[key] = true
	p.Added.Send()
}

// Remove withdraws a key that has not been taken.
func (p *Pending[K]) Remove(key K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.keys, key)
}

// Take returns the keys, and leaves the set empty.
func (p *Pending[K]) Take() map[K]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	keys := p.keys
	p.keys = nil
	return keys
}
