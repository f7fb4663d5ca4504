package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const (
	// maxCauseDomains bounds the lone domains that are counted for one cause.
	maxCauseDomains = 200
	// firstRetry is about when Postfix tries a message again (minimal_backoff_time).
	firstRetry = 4 * time.Minute
)

// Cause is one reason why mail was deferred or bounced: that of a reply rule.
type Cause struct {
	Class    maillog.Class `json:"class"`
	Rule     string        `json:"rule,omitempty"`
	Reason   string        `json:"reason"`
	Deferred int           `json:"deferred"`
	Bounced  int           `json:"bounced"`
	// Expired counts the messages that were still deferred for it when their time ran out.
	Expired int `json:"expired"`
	// Providers names those where it happened most.
	Providers []provider.Name `json:"providers"`
	// Reply is the first one.
	Reply string `json:"reply"`

	advice string
	// byProvider holds pointers, since storing a count would also store the key, which is in the read buffer.
	byProvider map[provider.Name]*int
	// firstTries leaves out retries, of which one dead domain can cause hundreds.
	firstTries int
}

func (c *Cause) attempts() int { return c.Deferred + c.Bounced }

// causes counts failed attempts by the reason of their reply's rule.
type causes map[string]*Cause

func (all causes) add(e *maillog.Event, name provider.Name, listed bool) *Cause {
	c := all[e.Verdict.Reason]
	if c == nil {
		c = &Cause{
			Class: e.Verdict.Class, Rule: e.Verdict.Rule, Reason: e.Verdict.Reason, Reply: excerpt(e.Reply),
			advice: e.Verdict.Advice, byProvider: map[provider.Name]*int{},
		}
		all[c.Reason] = c
	}
	if e.Status == maillog.Deferred {
		c.Deferred++
	} else {
		c.Bounced++
	}
	if e.Delay < firstRetry {
		c.firstTries++
	}
	if count := c.byProvider[name]; count != nil {
		*count++
	} else if listed || len(c.byProvider) < maxCauseDomains {
		c.byProvider[provider.Name(strings.Clone(string(name)))] = new(1)
	}
	return c
}

// sorted has the most frequent first.
func (all causes) sorted() []Cause {
	const named = 3
	list := []Cause{}
	for _, c := range all {
		c.Providers = slices.SortedFunc(maps.Keys(c.byProvider), func(a, b provider.Name) int {
			return cmp.Or(*c.byProvider[b]-*c.byProvider[a], cmp.Compare(a, b))
		})
		c.Providers = c.Providers[:min(len(c.Providers), named)]
		list = append(list, *c)
	}
	slices.SortFunc(list, func(a, b Cause) int { return cmp.Or(b.attempts()-a.attempts(), cmp.Compare(a.Reason, b.Reason)) })
	return list
}

// where names the providers, and says if there were more.
func (c *Cause) where() string {
	names := make([]string, len(c.Providers))
	for i, name := range c.Providers {
		names[i] = string(name)
	}
	if len(c.byProvider) > len(names) {
		return strings.Join(names, ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

func causeText(c Cause) string {
	if len(c.Providers) == 0 {
		return c.Reason
	}
	return c.Reason + " (" + c.where() + ")"
}
