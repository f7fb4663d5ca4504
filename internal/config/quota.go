package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/limit"
)

// Quota is a [[quota]] table. Of each kind and pool, the first that matches applies.
type Quota struct {
	Kind    QuotaKind
	Pattern label.Pattern
	Pool    Pool
	// Rate is empty for "none", and where the quota is Closed by a rate such as "0/1h".
	Rate   limit.Set
	Closed bool
	// Strict refuses a message that is larger than the quota. Otherwise it passes an idle counter, and leaves a debt.
	Strict bool
	// Freeze freezes the source that passes the quota.
	Freeze bool

	// note is what `postweir check` says about it.
	note string
}

// QuotaKind is what a quota counts by.
type QuotaKind string

// The kinds, named as their keys are.
const (
	PerLogin  QuotaKind = "login"
	PerSender QuotaKind = "sender"
	PerClient QuotaKind = "client"
)

// QuotaKinds lists them all.
var QuotaKinds = [...]QuotaKind{PerLogin, PerSender, PerClient}

// Pool says who shares a quota's counter.
type Pool string

// The pools: nobody, those of one domain, and all that the quota matches.
const (
	PoolEach   Pool = "each"
	PoolDomain Pool = "domain"
	PoolAll    Pool = "all"
)

// Matches takes a message's login, sender or client, whichever is of the quota's
// kind. A sender is matched as the envelope has it, with any +tag.
func (q *Quota) Matches(name, envelopeSender string) bool {
	switch q.Kind {
	case PerLogin:
		return q.Pattern.Match(name)
	case PerSender:
		return q.Pattern.Match(string(email.AddressOf(envelopeSender)))
	}
	client, err := netip.ParseAddr(name)
	return err == nil && q.Pattern.MatchClient(client)
}

// isCoveredBy reports whether an earlier quota surely takes every source that this one matches.
func (q *Quota) isCoveredBy(earlier Quota) bool {
	text, first := q.Pattern.String(), earlier.Pattern.String()
	isOneName := !strings.ContainsAny(text, "*?/")
	return earlier.Kind == q.Kind && earlier.Pool == q.Pool &&
		(first == "*" || first == text || isOneName && earlier.Matches(text, text))
}

func readQuota(t *table, earlier []Quota) Quota {
	quota, kinds := Quota{Pool: PoolEach}, 0
	quota.Closed = t.limitsOrZero("rate", &quota.Rate)
	requireRate(t)
	parsed(t, string(PerLogin), &quota.Pattern, label.ParsePattern)
	parsed(t, string(PerSender), &quota.Pattern, label.ParseAddressPattern)
	parsed(t, string(PerClient), &quota.Pattern, label.ParsePattern)
	parsed(t, "pool", &quota.Pool, oneOf(PoolEach, PoolDomain, PoolAll))
	t.flag("freeze", &quota.Freeze)
	quota.Strict = quota.Freeze
	t.flag("strict", &quota.Strict)
	for _, kind := range QuotaKinds {
		if t.has(string(kind)) {
			quota.Kind = kind
			kinds++
		}
	}
	switch {
	case kinds != 1:
		t.failTable(`a quota needs exactly one of login, sender and client, as in login = "*"`)
	case quota.Kind == PerClient && quota.Pool == PoolDomain:
		t.fail("pool", `a client has no domain: write "each" or "all"`)
	case quota.Freeze && !quota.Strict:
		t.fail("strict", "a quota that freezes is always strict: remove this line")
	case slices.ContainsFunc(earlier, quota.isCoveredBy):
		quota.note = fmt.Sprintf("the quota at line %d never applies, since an earlier one of its kind and pool matches first: "+
			"move it up, or give one quota a list of rates", t.line())
	case !quota.Strict && !t.has("strict") && len(quota.Rate) > 0:
		quota.note = fmt.Sprintf("the quota at line %d lets one message with any number of recipients pass: "+
			"add strict = true to refuse such a message, or strict = false to keep it so", t.line())
	}
	return quota
}

func requireRate(t *table) {
	if !t.has("rate") {
		t.fail("rate", `missing: add a line like rate = "100/1h"`)
	}
}
