package milter

import (
	"errors"
	"net"
	"net/netip"
	"net/textproto"
	"strings"
	"time"

	gomilter "github.com/emersion/go-milter"

	"postweir/internal/email"
)

// session follows one SMTP session, or one run of sendmail, through the milter
// protocol (Postfix's MILTER_README). A nil Response means no reply is due.
type session struct {
	gomilter.NoOpMilter
	server        *Server
	envelopeReply gomilter.Response

	connected bool
	// began is when Postfix connected. It stays the same after XCLIENT.
	began time.Time
	// client is the zero value for sendmail.
	client   netip.AddrPort
	hostname email.Domain
	message  *message
}

var errOutOfOrder = errors.New("milter command out of order")

func (s *session) Connect(_, _ string, port uint16, ip net.IP, m *gomilter.Modifier) (gomilter.Response, error) {
	s.close()
	s.connected = true
	s.hostname = email.DomainOf(m.Macros["j"])
	s.client = clientOf(ip, port, m.Macros)
	s.server.watch(s.client, +1)
	return gomilter.RespContinue, nil
}

// clientOf spells the client as the policy protocol does.
func clientOf(ip net.IP, port uint16, macros map[string]string) netip.AddrPort {
	// XCLIENT can make a client's port 0, but not the port that it connected to.
	if daemonPort, given := macros["{daemon_port}"]; port == 0 && ip.IsLoopback() && (!given || daemonPort == "0") {
		return netip.AddrPort{}
	}
	address, known := netip.AddrFromSlice(ip)
	if !known {
		var err error
		address, err = netip.ParseAddr(strings.TrimPrefix(macros["{client_addr}"], "IPv6:"))
		if err != nil {
			address = netip.IPv6Unspecified() // an unknown client is no sendmail, and in no trusted network
		}
	}
	return netip.AddrPortFrom(address.Unmap(), port)
}

func (s *session) MailFrom(sender string, m *gomilter.Modifier) (gomilter.Response, error) {
	if !s.connected {
		return nil, errOutOfOrder
	}
	s.dropMessage()
	if sender == string(email.ProbeAddress) {
		s.server.countProbe()
	}
	s.message = newMessage(s.server.options.Config(), s.server.headerMemory, s.client, sender, m.Macros["{auth_authen}"])
	s.message.envelope.SessionBegan = s.began
	return s.envelopeReply, nil
}

func (s *session) RcptTo(spelling string, _ *gomilter.Modifier) (gomilter.Response, error) {
	if s.message == nil || s.message.capsApplied {
		return nil, errOutOfOrder
	}
	s.message.addRecipient(spelling)
	return s.envelopeReply, nil
}

func (s *session) Header(name, value string, m *gomilter.Modifier) (gomilter.Response, error) {
	if s.message == nil || s.message.capsApplied {
		return nil, errOutOfOrder
	}
	clear(m.Headers) // the library's own copy has no limit
	s.message.addHeader(name, value)
	return nil, nil
}

func (s *session) Headers(textproto.MIMEHeader, *gomilter.Modifier) (gomilter.Response, error) {
	return nil, nil
}

func (s *session) BodyChunk(chunk []byte, _ *gomilter.Modifier) (gomilter.Response, error) {
	if s.message == nil {
		return nil, errOutOfOrder
	}
	if s.message.capsApplied {
		s.message.addContent(chunk)
	} else if s.message.addToStart(chunk) {
		s.server.applyCaps(s.message)
	}
	return nil, nil
}

// Body is the library's name for the end of the message.
func (s *session) Body(m *gomilter.Modifier) (gomilter.Response, error) {
	if s.message == nil {
		return nil, errOutOfOrder
	}
	if !s.message.capsApplied {
		s.server.applyCaps(s.message)
	}
	message := s.message
	defer message.close()
	s.message = nil
	message.envelope.QueueID = email.QueueID(m.Macros["i"])
	return s.server.decide(message, s.hostname).tell(m)
}

// Abort follows every message, the accepted ones too.
func (s *session) Abort(*gomilter.Modifier) error {
	s.dropMessage()
	return nil
}

// dropMessage gives back the caps of a message that never reached its end.
func (s *session) dropMessage() {
	if s.message != nil {
		s.server.refund(s.message)
		s.message.close()
		s.message = nil
	}
}

func (s *session) close() {
	s.dropMessage()
	s.server.watch(s.client, -1)
	s.client = netip.AddrPort{}
}
