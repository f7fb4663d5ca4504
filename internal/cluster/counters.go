package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"postweir/internal/limit"
	"postweir/internal/wake"
)

// batchSize is the number of steps after which a script takes on no more callers.
const batchSize = 256

// Counters is the limit.Counters that the hosts share. While the host is
// connected its callers wait in a queue for the worker; otherwise it decides
// from the local counters.
type Counters struct {
	local    limit.Counters
	link     *link
	hosts    *Hosts
	ceiling  *ceiling
	turns    *turns
	erasures erasures
	// queued is signalled while the queue is not empty.
	queued wake.Signal

	// mu also makes looking at the local counters and charging them one step.
	// The link, the hosts, the ceiling and the turns may be asked under it.
	mu         sync.Mutex
	queue      []*request
	unreported unreported
}

// request is one caller's steps, which stay together in one script.
type request struct {
	steps []*step
	done  chan struct{}
}

// Take implements limit.Counters.
func (c *Counters) Take(groups ...[]limit.Claim) []limit.Outcome {
	steps := takeSteps(groups)
	c.decide(steps)
	outcomes := make([]limit.Outcome, len(steps))
	for i, step := range steps {
		outcomes[i] = step.outcome()
	}
	return outcomes
}

// Look implements limit.Counters.
func (c *Counters) Look(claims ...limit.Claim) []limit.Level {
	looking := newStep(look, claims)
	c.decide([]*step{looking})
	return looking.outcome().Levels
}

// Refund implements limit.Counters. While the host is disconnected, what was
// charged on the server stays charged there.
func (c *Counters) Refund(outcomes ...limit.Outcome) { c.decide(refundSteps(outcomes)) }

// Forget implements limit.Counters. It reads the name of every key on the server,
// and asks each of the other hosts to forget too.
func (c *Counters) Forget(prefix limit.Key) error {
	if err := c.forgetHere(prefix); err != nil {
		return err
	}
	if err := c.erasures.everywhere(context.Background(), prefix); err != nil {
		return fmt.Errorf("this host has forgotten, but Redis and the other hosts have not, so try again when Redis is back: %w", err)
	}
	return nil
}

func (c *Counters) forgetHere(prefix limit.Key) error {
	c.betweenDecisions(func() { c.unreported.forget(prefix) })
	return c.local.Forget(prefix)
}

func (c *Counters) decide(steps []*step) {
	limited := slices.ContainsFunc(steps, func(s *step) bool { return len(s.tallies) > 0 })
	c.mu.Lock()
	if c.link.problem() != nil || !limited {
		c.decideLocally(steps)
		c.mu.Unlock()
		return
	}
	r := &request{steps: steps, done: make(chan struct{})}
	c.queue = append(c.queue, r)
	c.mu.Unlock()
	c.queued.Send()
	<-r.done
}

// localLimits is valid for as long as the caller holds mu.
func (c *Counters) localLimits() localLimits {
	return localLimits{c.hosts.situation(), c.local, c.ceiling.key, c.ceiling.current(), c.turns, c.link}
}

// decideLocally needs mu.
func (c *Counters) decideLocally(steps []*step) {
	local := c.localLimits()
	for _, step := range steps {
		if step.verb == refund {
			local.refund(step)
			c.unreported.refund(step, local.now)
			continue
		}
		local.decide(step)
		if step.granted {
			c.unreported.charge(step)
		}
	}
}

// The methods from here on are the worker's.

func (c *Counters) betweenDecisions(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// nextBatch takes the oldest requests off the queue.
func (c *Counters) nextBatch() (batch []*request, steps []*step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := 0
	for ; size < len(c.queue) && len(steps) < batchSize; size++ {
		steps = append(steps, c.queue[size].steps...)
	}
	batch, c.queue = c.queue[:size], c.queue[size:]
	if len(c.queue) > 0 {
		c.queued.Send()
	}
	return batch, steps
}

// prepare tells each step how much the local limits let through.
func (c *Counters) prepare(steps []*step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	local := c.localLimits()
	for _, step := range steps {
		local.prepare(step)
	}
}

// applyAnswers brings the local counters in line with the server's answers. It
// returns the steps that were refused for this host's allotment and nothing else.
func (c *Counters) applyAnswers(steps []*step) (short []*step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	local := c.localLimits()
	for _, step := range steps {
		if local.applyAnswer(step) {
			short = append(short, step)
		}
	}
	return short
}

// answerQueue decides locally for all who wait, once the host is disconnected.
func (c *Counters) answerQueue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.queue {
		c.decideLocally(r.steps)
		close(r.done)
	}
	c.queue = nil
	c.unreported.prune(c.link.now())
}

// takeUnreported returns the charges of up to n limits that the server has not
// seen. With the last of them the host counts as connected, so no more can come.
func (c *Counters) takeUnreported(n int) []*step {
	c.mu.Lock()
	defer c.mu.Unlock()
	steps := c.unreported.take(n, c.link.now())
	if len(c.unreported) == 0 {
		c.link.setProblem(nil)
	}
	return steps
}
