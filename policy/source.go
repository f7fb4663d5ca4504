package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/wake"
	"postweir/policy/internal/admit"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
)

// SourceCommand is the operator's word on a source.
type SourceCommand string

// The commands.
const (
	// Freeze refuses the source's new mail, and keeps on hold what it has in the queue.
	Freeze SourceCommand = "freeze"
	// Thaw ends that. After a freeze by a quota it is also ResetQuotas, or the next message would freeze it again.
	Thaw SourceCommand = "thaw"
	// ResetQuotas empties the source's own counters, and ResetPools those that it shares too.
	ResetQuotas SourceCommand = "reset"
	ResetPools  SourceCommand = "reset-pools"
)

// SteerSource carries out a command.
func (c sourceCommands) SteerSource(ctx context.Context, command SourceCommand, s Source) (SourceStatus, error) {
	cfg := c.parts.Config()
	name, err := s.name(cfg)
	if err != nil {
		return SourceStatus{}, err
	}
	switch stop := c.parts.Stops.Get(name); command {
	case Freeze:
		// Quotas take patterns, so one may be typed here. But a real name can have a star too.
		isPattern := strings.Contains(name.Value, "*") || strings.HasPrefix(name.Value, "@")
		if isPattern && !c.sourceReport().names(name.Kind)[name] {
			return SourceStatus{}, errors.New(`a freeze takes one name from postweir source list, not a pattern: to stop all that match, add a quota with rate = "0/1h"`)
		}
		if stop.State != source.Frozen {
			c.parts.Stops.Set(name, source.Frozen)
		}
		c.awaitHolds(ctx, name)
	case Thaw:
		if stop.State != source.Frozen {
			return SourceStatus{}, fmt.Errorf("%s is not frozen: see postweir source list", name)
		}
		if stop.Cause != "" {
			err = c.resetQuotas(cfg, name, false)
		}
		if err != nil {
			err = fmt.Errorf("%s is thawed, but still needs postweir source reset %s: %w", name, name.Argument(), err)
		}
		c.parts.Stops.Set(name, source.Active)
		c.endAlerts(name, "thawed")
	case ResetQuotas, ResetPools:
		err = c.resetQuotas(cfg, name, command == ResetPools)
		if stop.State != source.Frozen {
			c.endAlerts(name, "reset")
		}
	default:
		return SourceStatus{}, fmt.Errorf("%.20q is no command for a source", command)
	}
	c.parts.Log.Info("the operator changed a source", "source", name.String(), "command", command)
	if err := cmp.Or(c.orders.Settle(), err); err != nil {
		return SourceStatus{}, err
	}
	return c.Source(s)
}

func (c sourceCommands) endAlerts(name source.Name, done string) {
	why := fmt.Sprintf("the operator has %s %s", done, name)
	c.quotas.Alerts.End(name.String(), why)
	c.results.StartAfresh(name, why)
}

// ForgetQuotas erases, on every host, the counters that are named after a person as a sender or login.
func (c sourceCommands) ForgetQuotas(person email.Address) error {
	cfg := c.parts.Config()
	return errors.Join(c.resetQuotas(cfg, source.OfSender(cfg, string(person)), false), c.resetQuotas(cfg, source.OfLogin(string(person)), false))
}

func (c sourceCommands) resetQuotas(cfg *config.Config, name source.Name, poolsToo bool) error {
	for _, q := range quotasOf(cfg, name) {
		if q.Pool != config.PoolEach && !poolsToo {
			continue
		}
		if err := c.parts.Charger.Counters.Forget(q.Budget.Key); err != nil {
			return fmt.Errorf("cannot reset the %s: %w", q.Budget.Title(), err)
		}
		if subject := admit.AlertSubject(&q); subject != name.String() {
			c.quotas.Alerts.End(subject, "the operator has reset the "+subject)
		}
	}
	return nil
}

// awaitHolds gives the pacer a moment to put a stopped name's deferred mail on
// hold, so that the operator's next command finds it there.
func (c sourceCommands) awaitHolds(ctx context.Context, name source.Name) {
	cfg := c.parts.Config()
	pending := func() bool {
		for t := range c.parts.Tickets.All() {
			deferred := t.State() == ticket.Out && t.Deferred && !t.LeftToPostfix || t.State() == ticket.Reholding
			if deferred && new(t.Names(cfg)).Get(name.Kind) == name {
				return true
			}
		}
		return false
	}
	for began := time.Now(); !cfg.Observe && pending() && time.Since(began) < settleTime && ctx.Err() == nil; {
		wake.Sleep(ctx, 4*pacer.FirstRetry)
	}
}
