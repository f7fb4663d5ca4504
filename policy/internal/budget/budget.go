package budget

import (
	"fmt"
	"strings"
	"time"

	"postweir/internal/limit"
	"postweir/internal/provider"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/lane"
)

// The kinds of budget. They are part of the counters' stored keys. openRedis in
// internal/daemon names the ceiling, and the kinds that belong to one sending address.
const (
	globalKind   = "global"
	providerKind = "provider"
	backoffKind  = "backoff"
	warmupKind   = "warm-up"
	domainKind   = "domain"
	campaignKind = "campaign"
	quotaKind    = "quota"
)

// Budget is a message's claim on one limit, and the gate at which it waits for it.
type Budget struct {
	limit.Claim
	kind, name string
	Gate       backlog.Gate
}

func newBudget(kind, name string, limits limit.Set, recipients int, gate backlog.Gate) Budget {
	return Budget{limit.Claim{Key: limit.NewKey(kind, name), Limits: limits, N: recipients}, kind, name, gate}
}

// Title names the limit for the operator, as in "provider google".
func (b Budget) Title() string { return strings.TrimSpace(b.kind + " " + b.name) }

// Claims are the budgets as the counters take them.
func Claims(budgets []Budget) []limit.Claim {
	claims := make([]limit.Claim, len(budgets))
	for i := range budgets {
		claims[i] = budgets[i].Claim
	}
	return claims
}

// Gates that belong to no budget have these kinds.
const (
	laneKind   = "lane"
	windowKind = "window"
	// Anyone can point an MX at a provider, so hosted domains have a window apart.
	hostedWindowKind = "hosted window"
)

// CeilingGate is where mail waits for the global limit. A flood, which must leave more
// of that free, waits apart at FloodGate, so that it keeps no other mail from the room.
var (
	CeilingGate = backlog.Gate{Kind: globalKind, Shared: true}
	FloodGate   = backlog.Gate{Kind: globalKind, Name: "flood", Shared: true}
)

// NoGate is that of a quota: mail over a quota is refused, so none waits for it.
var NoGate backlog.Gate

// IsCeiling reports whether a gate is CeilingGate or FloodGate.
func IsCeiling(gate backlog.Gate) bool { return gate.Kind == globalKind }

var ceilingKey = limit.NewKey(globalKind)

// ProviderGate is where mail waits for a provider's configured rate.
func ProviderGate(name provider.Name) backlog.Gate {
	return backlog.Gate{Kind: providerKind, Name: string(name)}
}

// LaneGate is where mail waits out a lane's pause, block or reduced rate.
func LaneGate(id lane.ID) backlog.Gate {
	return backlog.Gate{Kind: laneKind, Name: id.String()}
}

// UntilOpened is the wait for something whose end opens the gate by itself.
const UntilOpened = time.Minute

// Obstacle is why a message cannot go now.
type Obstacle struct {
	// Gate is where it would wait, or NoGate.
	Gate backlog.Gate
	Wait time.Duration
	// Limit and Why are for our log, and Reason is for the SMTP client.
	Limit, Why, Reason string
	// RoomForSmaller is set if only the message's size is in the way, at a limit of this Period.
	RoomForSmaller bool
	Period         time.Duration
}

func (b Budget) exhausted(level limit.Level) *Obstacle {
	room := level.Left - b.Reserve.Of(level.Limit.Capacity())
	return &Obstacle{
		Gate: b.Gate, Wait: level.Wait, Limit: b.Title() + " " + level.Limit.String(), Why: "no room",
		Reason:         fmt.Sprintf("%s limit of %s reached", b.Title(), level.Limit),
		RoomForSmaller: room > 0 && room < b.N, Period: level.Limit.Period,
	}
}
