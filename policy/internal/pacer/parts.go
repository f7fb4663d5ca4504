// Package pacer releases held mail as room comes, puts mail that a provider has
// deferred back on hold, and returns what has waited too long. It is the only
// caller of Postfix's queue commands.
//
// The intent to release or re-hold is on disk before the act. After a crash, a
// failed command or a gap in the log, the tickets are compared with the real
// queue. While the commands fail, held mail stays and an alert says so.
package pacer

import (
	"context"
	"time"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/maillog"
	"postweir/internal/wake"
	"postweir/policy/internal/backlog"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
	"postweir/policy/internal/ticketdb"
)

// Proof tells whether anything but postweir could have held a message. See holds.Proof.
type Proof interface {
	Check(context.Context) holds.Verdict
	Note(context.Context, *maillog.Event)
}

// Parts are the state that the pacer, the log's follower and the operator's commands share. Each guards its own.
type Parts struct {
	Config config.Live
	Log    *event.Log
	Alerts *alert.Board
	// Work is the signal by which the other parts wake the pacer.
	Work wake.Signal

	File     *ticketdb.File
	Tickets  *ticket.Book
	Lanes    *lane.Table
	Stops    *source.Stops
	Backlog  *backlog.Backlog
	Expected *backlog.Expected
	Router   budget.Router
	Charger  budget.Charger
	Holding  *Holding
	Health   *Health
	Windows  *Windows
	Proof    Proof
}

// RoutesOf tells where a ticket's mail is going.
func (p *Parts) RoutesOf(cfg *config.Config, t *ticket.Ticket) []budget.Route {
	return p.Router.Routes(cfg, budget.SenderOf(&t.Origin), t.Recipients)
}

// PlanOf tells what a ticket's mail needs in order to go.
func (p *Parts) PlanOf(cfg *config.Config, t *ticket.Ticket, now time.Time) budget.Plan {
	return p.Router.Plan(cfg, demandOf(t), now)
}

func demandOf(t *ticket.Ticket) *budget.Demand {
	return &budget.Demand{
		Priority: t.Labels.Priority, Campaign: t.Labels.Campaign, Bulk: t.Bulk(), From: budget.SenderOf(&t.Origin),
		Recipients: t.Recipients, AlsoLocal: t.AlsoLocal, NoBackoff: t.LeftToPostfix, Retry: t.Reholds > 0,
	}
}
