// Package share exchanges named states with the site's other hosts. It does not
// look into them, and no mail waits for it. It cannot fail: a state that does
// not arrive is for its owner to do without, or to offer again.
package share

import (
	"context"

	"postweir/internal/provider"
	"postweir/internal/wake"
)

// Peers are the site's other hosts. policy.Peers has the contract.
type Peers interface {
	Publish(name provider.Name, state []byte)
	Updates() <-chan map[provider.Name][]byte
}

// Exchange publishes our state of each name that is added to unshared, and hands
// the states of the other hosts to adopt, until ctx ends.
func Exchange(ctx context.Context, peers Peers, unshared *wake.Pending[string], ours func(name string) []byte, adopt func(name string, theirs []byte)) {
	updates := peers.Updates()
	for {
		select {
		case <-ctx.Done():
			return
		case <-unshared.Added:
			for name := range unshared.Take() {
				peers.Publish(provider.Name(name), ours(name))
			}
		case states, open := <-updates:
			if !open {
				updates = nil
			}
			for name, theirs := range states {
				adopt(string(name), theirs)
			}
		}
	}
}
