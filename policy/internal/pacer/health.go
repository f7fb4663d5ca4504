package pacer

import (
	"sync/atomic"

	"postweir/internal/alert"
	"postweir/policy/internal/ticketdb"
)

const pausedKey = "paused"

// Health tells whether held mail is being released: the operator may have paused
// that, or Postfix's commands may be failing.
type Health struct {
	alerts *alert.Board
	bucket *ticketdb.Bucket

	paused  atomic.Bool
	failure atomic.Pointer[error]
	// listingWanted asks for the tickets to be compared with the queue soon.
	listingWanted atomic.Bool
}

// LoadHealth reads the stored pause.
func LoadHealth(file *ticketdb.File, alerts *alert.Board) (*Health, error) {
	h := &Health{alerts: alerts}
	var err error
	h.bucket, err = ticketdb.Load(file, ticketdb.Pacer,
		func(_ string, paused bool) { h.paused.Store(paused) },
		func(string) (bool, bool) { return h.Paused(), true })
	return h, err
}

// Paused reports whether the operator has stopped all releasing and expiry.
func (h *Health) Paused() bool { return h.paused.Load() }

func (h *Health) setPaused(paused bool) {
	h.paused.Store(paused)
	h.bucket.Changed(pausedKey)
}

// Failure is why the pacer's last round did not work, if it did not.
func (h *Health) Failure() error {
	if err := h.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (h *Health) setFailure(err error) {
	h.failure.Store(&err)
	if err != nil {
		h.alerts.Raise(alert.MailStuck, "release", "held mail cannot be released: "+err.Error())
	} else {
		h.alerts.Clear(alert.MailStuck, "release", "held mail can be released again")
	}
}

// CanRelease reports whether the backlog is moving, so that new mail should queue behind it.
func (h *Health) CanRelease() bool { return !h.Paused() && h.Failure() == nil }

// WantListing has the tickets compared with the real queue within a second or so.
func (h *Health) WantListing() { h.listingWanted.Store(true) }

func (h *Health) takeListingWanted() bool { return h.listingWanted.Swap(false) }
