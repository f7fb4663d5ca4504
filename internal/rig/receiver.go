package rig

import (
	"io"
	"log"
	"net"
	"strings"

	"github.com/emersion/go-smtp"
)

// Receiver is an SMTP server that keeps what it gets. A script makes it a provider.
type Receiver struct {
	*inbox
	Addr string

	t        T
	listener net.Listener
}

// StartReceiver starts one that accepts everything.
func StartReceiver(t T) *Receiver {
	t.Helper()
	r := &Receiver{t: t, Addr: FreeAddress(t), inbox: &inbox{open: map[net.Conn]bool{}}}
	r.Start()
	t.Cleanup(r.Stop)
	return r
}

// Start listens again after Stop.
func (r *Receiver) Start() {
	r.t.Helper()
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) { return c.Conn().(*session), nil }))
	server.Domain, server.EnableSMTPUTF8, server.MaxLineLength = "mx.example.net", true, 0
	server.ErrorLog = log.New(io.Discard, "", 0)
	r.listener = Listen(r.t, r.Addr)
	go server.Serve(sessionListener{r.listener, r.inbox}) //nolint:errcheck // it ends when Stop closes the listener
}

// Stop drops all connections and refuses new ones.
func (r *Receiver) Stop() {
	r.listener.Close()
	r.closeAll()
}

// NextHop is the address in Postfix's notation.
func (r *Receiver) NextHop() string { return NextHop(r.Addr) }

// NextHop writes host:port as [host]:port.
func NextHop(address string) string { return "[" + strings.Replace(address, ":", "]:", 1) }

// Wait returns all mail, once there are at least n messages.
func (r *Receiver) Wait(n int) []Mail {
	r.t.Helper()
	return r.wait(n, "", r.All)
}

// WaitTo returns one recipient's mail, once there are at least n messages.
func (r *Receiver) WaitTo(address string, n int) []Mail {
	r.t.Helper()
	return r.wait(n, " to "+address, func() []Mail { return r.To(address) })
}

func (r *Receiver) wait(n int, whose string, mail func() []Mail) []Mail {
	r.t.Helper()
	if !eventually(func() bool { return len(mail()) >= n }) {
		r.t.Fatalf("%d of %d messages%s arrived in %s", len(mail()), n, whose, Patience)
	}
	return mail()
}
