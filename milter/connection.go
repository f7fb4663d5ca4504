package milter

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"time"

	gomilter "github.com/emersion/go-milter"

	"postweir/internal/socket"
)

const (
	// idleTimeout is longer than any pause in an SMTP session, a slow upload included,
	// because Postfix does not reconnect within a session.
	idleTimeout = 2 * time.Hour
	readBuffer  = 16 << 10
)

// macros makes the session independent of the site's milter_*_macros.
var macros = map[gomilter.Stage][]string{
	gomilter.StageConnect:  {"j", "{client_addr}", "{daemon_port}"},
	gomilter.StageMailFrom: {"{auth_authen}"},
	gomilter.StageEOM:      {"i"},
}

// Serve answers Postfix until ctx ends, and then waits for the decisions under way.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	socket.Serve(ctx, listener, s.options.Log.Logger, s.serveConnection)
}

// serveConnection gives each connection a go-milter server of its own. The
// library tells a handler neither its connection nor its end, and replaces the
// handler after most replies; this way one session sees it all.
func (s *Server) serveConnection(conn net.Conn) {
	session := &session{server: s, began: time.Now()}
	defer session.close()

	// Connect is always answered, so that the session is known before Postfix
	// asks the policy hook. Over TCP the envelope is too: unanswered, it makes
	// cleanup(8) wait 40 ms behind Nagle's algorithm.
	protocol := gomilter.OptNoHelo | gomilter.OptNoData | gomilter.OptNoUnknown | gomilter.OptHeaderLeadingSpace |
		gomilter.OptNoHeaderReply | gomilter.OptNoEOHReply | gomilter.OptNoBodyReply
	if conn.LocalAddr().Network() == "unix" {
		protocol |= gomilter.OptNoMailReply | gomilter.OptNoRcptReply
	} else {
		session.envelopeReply = gomilter.RespContinue
	}
	library := gomilter.Server{
		NewMilter: func() gomilter.Milter { return session },
		Actions:   gomilter.OptRemoveRcpt | gomilter.OptQuarantine | gomilter.OptSetSymList,
		Protocol:  protocol,
		SymList:   macros,
	}
	c := &connection{Conn: conn, ended: make(chan struct{})}
	c.input = bufio.NewReaderSize(idleReader{conn}, readBuffer)
	_ = library.Serve(&onlyConnection{next: c}) // always the net.ErrClosed of its second Accept
}

// connection buffers the library's many small reads, and signals its Close.
type connection struct {
	net.Conn
	input *bufio.Reader
	end   sync.Once
	ended chan struct{}
}

func (c *connection) Read(p []byte) (int, error) { return c.input.Read(p) }

func (c *connection) Close() error {
	c.end.Do(func() { close(c.ended) })
	return nil // socket.Serve closes it, once the session is cleaned up
}

type idleReader struct{ conn net.Conn }

func (r idleReader) Read(p []byte) (int, error) {
	if err := r.conn.SetDeadline(time.Now().Add(idleTimeout)); err != nil {
		return 0, io.EOF // closed by our own stop, which the library need not log
	}
	return r.conn.Read(p)
}

// onlyConnection is a listener that yields one connection and fails when that ends.
type onlyConnection struct {
	next     *connection
	accepted bool
}

func (l *onlyConnection) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.next, nil
	}
	<-l.next.ended
	return nil, net.ErrClosed
}

func (l *onlyConnection) Close() error   { return nil }
func (l *onlyConnection) Addr() net.Addr { return l.next.LocalAddr() }
