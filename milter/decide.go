package milter

import (
	"errors"
	"fmt"
	"io"

	"postweir/internal/email"
	"postweir/internal/event"
)

// decide is the one decision at the end of a message: reserve the send limits,
// spool, and keep the charges, or undo it all.
func (s *Server) decide(m *message, hostname email.Domain) answer {
	if m.kind == setupProbe {
		s.countProbe()
		return answer{discard: true}
	}
	s.count(m)
	if m.kind == ownDigest {
		return answer{}
	}
	for _, warning := range m.warnings {
		s.options.Log.Warn("bad label", "queue_id", m.envelope.QueueID, "why", warning.Error())
	}
	route, err := s.admit(m)
	if err != nil {
		s.refund(m)
		if m.config.Observe {
			return answer{}
		}
		return refusal(err)
	}
	s.recordAccepted(m)
	if m.config.Observe {
		return answer{}
	}
	if spool, ok := s.options.Spool.(fullSpool); ok && m.envelope.Trusted && m.envelope.Sender != "" {
		spool.Overtake(m.envelopeOf(passes), func() (email.Topic, string) { return m.facts().Topic, m.header.Text("Subject") })
	}
	return accepting(m, hostname, route)
}

func (s *Server) admit(m *message) (email.Route, error) {
	if m.spellings > maxRecipients {
		return 0, s.refuse(m, "size", errTooManyRecipients)
	}
	if m.noMemory {
		return 0, s.refuse(m, "size", &email.Refusal{Reason: "too many messages with very large headers are arriving"})
	}
	if m.has(diverted) && !m.config.Digest.Enabled {
		return s.admitUndiverted(m, "cap", &email.Refusal{Reason: "a recipient is over their cap"})
	}
	if m.has(diverted) && m.tooLarge != "" {
		s.options.Log.Warn("a message passes its caps, since it is too large for a digest", "queue_id", m.envelope.QueueID, "why", "it has "+m.tooLarge)
		s.countOversize()
		m.passDiverted()
	}
	var spool func() error
	var spoolErr error
	if m.content != nil {
		spool = func() error {
			spoolErr = divert(s.options.Spool, m.envelopeOf(diverted), m.content)
			return spoolErr
		}
	}
	route, err := s.options.Budget.Admit(m.envelopeOf(passes), spool)
	if spoolErr != nil {
		return s.admitUndiverted(m, "spool", fmt.Errorf("cannot spool it: %w", spoolErr))
	}
	if overLimit, ok := errors.AsType[*email.Refusal](err); ok {
		// Admit has logged the recipients that it was asked about.
		for _, r := range m.recipients {
			if r.disposition != passes {
				s.record(m, r, event.Refused, "another recipient's", overLimit.Reason)
			}
		}
	}
	return route, err
}

// divert hands a message to the spool, and reads a large one into memory only if the spool takes no file.
func divert(to Spool, env email.Envelope, c *content) error {
	if c.size <= maxInMemory {
		return to.Divert(env, c.memory)
	}
	file := io.NewSectionReader(c, 0, c.size)
	if spool, ok := to.(fullSpool); ok {
		return spool.DivertLarge(env, file)
	}
	whole, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	return to.Divert(env, whole)
}

// admitUndiverted refuses a message that cannot be diverted. But a refusal hits all
// its recipients, so if it is urgent for one of them, it passes for all instead.
func (s *Server) admitUndiverted(m *message, limit string, cause error) (email.Route, error) {
	if m.envelopeOf(passes).Labels().Priority != email.Urgent {
		return 0, s.refuse(m, limit, cause)
	}
	s.options.Log.Warn("a message passes its caps, since it is urgent for another recipient", "queue_id", m.envelope.QueueID, "why", cause.Error())
	m.passDiverted()
	return s.admit(m)
}

// refuse logs the milter's own refusal for every recipient, and returns its cause.
func (s *Server) refuse(m *message, limit string, cause error) error {
	for _, r := range m.recipients {
		s.record(m, r, event.Refused, limit, cause.Error())
	}
	return cause
}

func (s *Server) recordAccepted(m *message) {
	for _, r := range m.recipients {
		switch r.disposition {
		case diverted:
			s.record(m, r, event.Diverted, r.limit, r.why)
		case muted:
			s.record(m, r, event.Muted, r.limit, r.why)
		}
	}
}

func (s *Server) record(m *message, r *recipient, action event.Action, limit, why string) {
	e := event.Of(m.envelope, r.Recipient, action, limit, why)
	e.Observed = m.config.Observe
	s.options.Log.Record(e)
}
