// Package parts is the running daemon's open parts, for the code that reads or
// changes several of them: the commands, the status and the metrics.
package parts

import (
	"time"

	"postweir/digest"
	"postweir/internal/alert"
	"postweir/internal/cluster"
	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/event"
	"postweir/internal/history"
	"postweir/internal/limit"
	"postweir/internal/prefs"
	"postweir/internal/store"
	"postweir/logwatch"
	"postweir/milter"
	"postweir/policy"
)

// Parts is filled in while the daemon starts, and does not change after that.
// Each part guards its own state.
type Parts struct {
	Version string
	Started time.Time
	Config  config.Live
	Log     *event.Log
	// Output is what Log writes to.
	Output *event.Output
	Alerts *alert.Board

	History history.Store
	// HistoryProblem tells why the history is in memory against the configuration.
	HistoryProblem error

	Counters limit.Counters
	// Hosts is nil without Redis.
	Hosts       *cluster.Hosts
	Preferences *prefs.Store
	// Complaints also has the history of sent mail.
	Complaints *complaint.History
	Engine     *policy.Engine
	Mailer     *digest.Mailer
	Milter     *milter.Server
	// Watcher is nil if there is no log to follow.
	Watcher *logwatch.Watcher

	// Stores are the database files of all the parts.
	Stores []*store.DB
}

// Sharing returns nil on a host that shares nothing.
func (p *Parts) Sharing() *cluster.Status {
	if p.Hosts == nil {
		return nil
	}
	return new(p.Hosts.Status())
}
