// Package milter labels mail as Postfix receives it, caps it per recipient, and
// diverts the overflow to the digest spool. It never changes a message's content.
//
// Each message gets one decision, at its end. If a send limit refuses it or the
// spool cannot store it, every charge is undone and the client gets 451. A
// message that is too large ever to be diverted passes its caps instead. Input
// that breaks the protocol ends that connection only, and Postfix then applies
// its milter_default_action to the rest of that SMTP session.
package milter

import (
	"io"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/limit"
	"postweir/internal/prefs"
)

// Budget is what decides whether a message is within the send limits: the global
// ceiling, and the rates and quotas of providers, domains, sources and campaigns.
// In the daemon it is policy.Engine. It has nothing to do with a recipient's cap,
// which the milter applies by itself.
type Budget interface {
	// Admit reserves room for the recipients and then calls spool, which may be
	// nil. If either fails it undoes the reservation. The route says whether Postfix
	// is to deliver the message or hold it. An error refuses the message.
	Admit(env email.Envelope, spool func() error) (email.Route, error)
}

// Spool takes diverted mail, and knows its own digests when they come back.
type Spool interface {
	// Divert returns once the message is on disk.
	Divert(env email.Envelope, content []byte) error
	OwnsConnection(client netip.AddrPort) bool
	IsSending(sender string, to email.Address, messageID string) bool
}

// fullSpool is what digest.Mailer can do beyond Spool, which cannot gain methods.
type fullSpool interface {
	DivertLarge(env email.Envelope, content *io.SectionReader) error
	// Overtake is told of mail that passes. It calls describe only if it has older mail for a recipient.
	Overtake(env email.Envelope, describe func() (about email.Topic, subject string))
}

// Choices tells what recipients asked for.
type Choices interface {
	Choice(to email.Address, from email.Domain, labels email.Labels, now time.Time) prefs.Choice
}

// Preferences is Choices with two methods that the milter does not call.
//
// Deprecated: what recipients are sent is on the stream of events. Use Choices.
type Preferences interface {
	Choices
	Passed(messageID string, to email.Address, from email.Domain, labels email.Labels)
	Saw(to email.Address, from email.Domain, kind email.Type)
}

// Options connects the milter to the other parts. All are required.
type Options struct {
	Config      config.Live
	Log         *event.Log
	Counters    limit.Counters
	Budget      Budget
	Spool       Spool
	Preferences Choices
}

// Status shows whether Postfix is calling the milter, and to what effect.
type Status struct {
	// SMTP and Sendmail count the messages seen each way since the start.
	SMTP     int64     `json:"smtp_messages"`
	Sendmail int64     `json:"sendmail_messages"`
	LastCall time.Time `json:"last_call,omitzero"`
	// Trusted counts the messages from trusted clients, and Capped those of them
	// that some cap or preference applied to.
	Trusted int64 `json:"trusted_messages"`
	Capped  int64 `json:"capped_messages"`
	// Probes counts the transactions from or to email.ProbeAddress.
	Probes int64 `json:"probes"`
	// Oversize counts the messages that passed their caps because they were too large for a digest.
	Oversize int64 `json:"oversize_messages"`
}

// Server is the milter.
type Server struct {
	options Options
	// headerMemory bounds the large headers of all connections together.
	headerMemory *semaphore.Weighted

	mu     sync.Mutex
	status Status
	// clients counts the open sessions of each. XCLIENT can give several the same port.
	clients map[netip.AddrPort]int
}

// NewServer returns a milter that is ready to Serve.
func NewServer(options Options) *Server {
	return &Server{options: options, headerMemory: semaphore.NewWeighted(maxHeaderMemory), clients: map[netip.AddrPort]int{}}
}

// Watches reports whether the milter is on a client's SMTP session. The policy
// hook then leaves the decision to it.
func (s *Server) Watches(client netip.AddrPort) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clients[client] > 0
}

func (s *Server) watch(client netip.AddrPort, change int) {
	if !client.IsValid() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[client] += change
	if s.clients[client] == 0 {
		delete(s.clients, client)
	}
}

// Status reports on the time since the start.
func (s *Server) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *Server) countProbe() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.LastCall = time.Now()
	s.status.Probes++
}

func (s *Server) countOversize() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Oversize++
}

func (s *Server) count(m *message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.LastCall = time.Now()
	if m.viaSendmail() {
		s.status.Sendmail++
	} else {
		s.status.SMTP++
	}
	if m.kind == ordinary && m.envelope.Trusted {
		s.status.Trusted++
		if m.capped {
			s.status.Capped++
		}
	}
}
