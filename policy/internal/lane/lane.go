// Package lane keeps the state of each lane: its backoff, the operator's pause, its
// warm-up and its counts. A lane is the mail of one sending domain that goes to
// one provider by one way out. It stops on its own evidence, and a whole way out
// stops only when several of its lanes are refused with no success between. Each
// backoff is shared with the site's other hosts. The package knows nothing of tickets.
//
// The state is saved in the background, so a crash can lose the last moment of
// it, which the next replies teach again. A host that cannot reach the others
// learns from its own log.
package lane

import (
	"cmp"
	"strings"

	"postweir/internal/email"
	"postweir/internal/provider"
	"postweir/policy/internal/backoff"
)

// ID names a lane or, without a Domain, all the lanes of one way out. With only a
// Provider it names the site's ordinary way out, and also holds what is true of
// the whole provider: the operator's pause and the warm-up.
type ID struct {
	// Provider is whose servers answer: a mailbox provider's, or a relay.
	Provider provider.Name
	// Transport is set for one that sends from an address of its own.
	Transport string
	// Domain is the sending domain, or one of the words below.
	Domain email.Domain
}

// These stand in for the sending domain of mail that has none of the site's.
const (
	Bounces   email.Domain = "bounces"
	Forwarded email.Domain = "forwarded"
	Local     email.Domain = "local"
)

// IsStream is false for bounces and forwarded mail, which a site with one stream has too.
func (id ID) IsStream() bool { return id.Domain != Bounces && id.Domain != Forwarded }

// WayOut names all lanes of the same way out.
func (id ID) WayOut() ID { return ID{Provider: id.Provider, Transport: id.Transport} }

// WholeProvider names all lanes to the same provider. Without a transport it equals WayOut.
func (id ID) WholeProvider() ID { return ID{Provider: id.Provider} }

// String is the name by which a lane is shown, stored and shared: "google",
// "google/news.example", "google/news.example/bulk" or "google/all/bulk".
func (id ID) String() string {
	switch {
	case id.Transport != "":
		return string(id.Provider) + "/" + cmp.Or(string(id.Domain), allDomains) + "/" + id.Transport
	case id.Domain != "":
		return string(id.Provider) + "/" + string(id.Domain)
	}
	return string(id.Provider)
}

const allDomains = "all"

// Parse is the reverse of String.
func Parse(name string) ID {
	first, rest, _ := strings.Cut(name, "/")
	domain, transport, _ := strings.Cut(rest, "/")
	if domain == allDomains {
		domain = ""
	}
	return ID{provider.Name(first), transport, email.Domain(domain)}
}

// Compare orders lanes by name.
func Compare(a, b ID) int { return cmp.Compare(a.String(), b.String()) }

// Includes reports whether a name that the operator gave covers a lane: a part that it leaves out matches any.
func (id ID) Includes(other ID) bool {
	return id.Provider == other.Provider && (id.Domain == "" || id.Domain == other.Domain) && (id.Transport == "" || id.Transport == other.Transport)
}

// clone frees the id from the log's read buffer.
func (id ID) clone() ID {
	return ID{provider.Name(strings.Clone(string(id.Provider))), strings.Clone(id.Transport), email.Domain(strings.Clone(string(id.Domain)))}
}

// Pause is the operator's. The values are stored.
type Pause string

// The pauses.
const (
	NotPaused         Pause = ""
	PauseAllButUrgent Pause = "all but urgent"
	PauseAll          Pause = "all"
)

// Stops reports whether mail of this priority must wait.
func (p Pause) Stops(priority email.Priority) bool {
	return p == PauseAll || p == PauseAllButUrgent && priority != email.Urgent
}

// State is the stored part of a lane. The zero State lets all mail go.
type State struct {
	Backoff backoff.State `json:"backoff,omitzero"`
	Pause   Pause         `json:"pause,omitempty"`
	Ramp    backoff.Ramp  `json:"ramp,omitzero"`
}

// Troubled reports whether the provider has stopped or slowed the lane.
func (s State) Troubled() bool { return s.Backoff.Phase != backoff.Normal }

// shortTrouble is how many pauses in a row still count as a short trouble.
const shortTrouble = 3

// LongTrouble reports whether the lane is blocked, or has been paused again and again.
func (s State) LongTrouble() bool {
	return s.Backoff.Phase == backoff.Blocked || s.Backoff.Strikes > shortTrouble
}

// WarmupOf names the lane that keeps a provider's warm-up. All lone domains
// share one, since it is our address that is new.
func WarmupOf(providers *provider.Directory, name provider.Name) ID {
	if _, listed := providers.Get(name); !listed {
		name = provider.Default
	}
	return ID{Provider: name}
}
