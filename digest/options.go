package digest

import (
	"context"
	"time"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/limit"
	"postweir/internal/prefs"
)

// Budget applies the send limits to digests: the global ceiling and the providers' rates.
type Budget interface {
	// Reserve charges one bundle. With a wait above zero it has charged nothing.
	Reserve(env email.Envelope) (undo func(), wait time.Duration)
}

// Preferences is what recipients have asked for.
type Preferences interface {
	Choice(to email.Address, from email.Domain, labels email.Labels, now time.Time) prefs.Choice
	// Links returns the recipient's page and the address that mutes these types
	// in one click. Either may be empty.
	Links(to email.Address, from email.Domain, types []email.Type) (page, oneClick string)
	// Sent notes a bundle that Postfix took, so that a complaint can be tied to it.
	Sent(messageID string, to email.Address, from email.Domain, types []email.Type)
}

// Options are what a Mailer works with. The last five may be nil.
type Options struct {
	Config      config.Live
	Log         *event.Log
	Alerts      *alert.Board
	Counters    limit.Counters
	Budget      Budget
	Preferences Preferences
	// LogCaughtUp returns once Observe has seen all that Postfix has logged so far.
	LogCaughtUp func(context.Context) error
	// Holds is shared with the policy engine.
	Holds *holds.Register
	// HeldSince is when a person's oldest message of a type arrived that is held for pacing, or zero.
	HeldSince func(to email.Address, from email.Domain, kind email.Type) time.Time
}
