package budget

import (
	"fmt"
	"slices"
	"strings"

	"postweir/internal/config"
	"postweir/internal/limit"
	"postweir/policy/internal/source"
)

// Quota is one [[quota]] table as it applies to one source.
type Quota struct {
	*config.Quota
	Source source.Name
	// Budget is the source's own, or that of its pool.
	Budget Budget
}

// Quotas finds the first quota of each kind and pool that matches a message's
// sources. sender is the envelope's, which keeps a +tag that the source's name may lack.
func Quotas(cfg *config.Config, names *source.Names, sender string, recipients int) (quotas []Quota) {
	for i := range cfg.Policy.Quotas {
		table := &cfg.Policy.Quotas[i]
		name := names.Get(source.Kind(table.Kind))
		found := slices.ContainsFunc(quotas, func(q Quota) bool { return q.Kind == table.Kind && q.Pool == table.Pool })
		if !found && name.Value != "" && table.Matches(name.Value, sender) {
			quotas = append(quotas, Quota{table, name, quotaBudget(table, name, recipients)})
		}
	}
	return slices.DeleteFunc(quotas, func(q Quota) bool { return len(q.Rate) == 0 && !q.Closed })
}

func quotaBudget(table *config.Quota, name source.Name, recipients int) Budget {
	if table.Pool == config.PoolEach {
		return newBudget(quotaKind, name.String(), table.Rate, recipients, NoGate)
	}
	title := fmt.Sprintf("of all %ss", name.Kind)
	if at := strings.LastIndexByte(name.Value, '@'); table.Pool == config.PoolDomain && at >= 0 {
		title = fmt.Sprintf("of the %ss at %s", name.Kind, name.Value[at+1:])
	} else if table.Pool == config.PoolDomain {
		title = fmt.Sprintf("of the %ss without a domain", name.Kind)
	}
	b := newBudget(quotaKind, title, table.Rate, recipients, NoGate)
	b.Key = limit.NewKey(quotaKind, title, table.Pattern.String()) // two tables share no pool
	return b
}

// BudgetsOf is what the quotas charge.
func BudgetsOf(quotas []Quota) []Budget {
	budgets := make([]Budget, len(quotas))
	for i := range quotas {
		budgets[i] = quotas[i].Budget
	}
	return budgets
}

// NeverFits tells why the message would be refused even if nothing had been sent, if it would.
func (q *Quota) NeverFits() *Obstacle {
	title := q.Budget.Title()
	if q.Closed {
		return &Obstacle{Limit: title + " 0", Why: "it allows no mail", Reason: title + " allows no mail"}
	}
	for _, l := range q.Rate {
		if q.Strict && q.Budget.N > l.Capacity() {
			why := fmt.Sprintf("a message with %d recipients can never fit", q.Budget.N)
			return &Obstacle{
				Limit: title + " " + l.String(), Why: why, Period: l.Period,
				Reason: fmt.Sprintf("%s %s, which is %s: send to at most %d at once", why, title, l, l.Capacity()),
			}
		}
	}
	return nil
}

// Excess is a quota that a message would pass.
type Excess struct {
	Quota
	*Obstacle
	// Freezes is false where only this host's share is used up, as while Redis is down: the source has kept to its quota.
	Freezes bool
}

// Exceeded finds a quota that has no room for the message, and prefers one that freezes.
func (c Charger) Exceeded(quotas []Quota) (excess Excess, found bool) {
	if len(quotas) == 0 {
		return Excess{}, false
	}
	levels := c.Counters.Look(Claims(BudgetsOf(quotas))...)
	for i, q := range quotas {
		obstacle, freezes := q.NeverFits(), q.Freeze
		if level := levels[i]; obstacle == nil && level.Wait > 0 {
			obstacle = q.Budget.exhausted(level)
			if level.Left >= q.Budget.N || !slices.Contains(q.Rate, level.Limit) {
				obstacle.Reason, freezes = "this host's share of "+q.Budget.Title()+" is used up", false
			}
		}
		if obstacle != nil && (!found || freezes && !excess.Freezes) {
			excess, found = Excess{q, obstacle, freezes}, true
		}
	}
	return excess, found
}
