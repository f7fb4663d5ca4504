// Package reinject hands mail back to Postfix over SMTP, one message at a time
// on a connection that it keeps while there is more to send.
//
// Send returns nil only after Postfix's 250. A *Refusal is about that one
// message; any other error means that Postfix could not be used at all.
package reinject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/emersion/go-smtp"

	"postweir/internal/config"
	"postweir/internal/email"
)

const (
	// stopGrace lets a message finish at shutdown. Giving up on the final reply causes duplicates.
	stopGrace = 2 * time.Second
	// perConnection is how many messages go on one connection. Once an SMTP session has
	// lost a milter, such as the DKIM signer, Postfix does not connect to it again.
	perConnection = 50
	// headroom is for the headers that Postfix and its milters add.
	headroom = 4 << 10
)

// Message is mail for one recipient.
type Message struct {
	Sender, Recipient string
	// ID is the value of its Message-ID header, if it has one.
	ID      string
	Content []byte
	// Rest follows Content in a message too large to hold in memory. It may be nil.
	Rest *io.SectionReader
	// RequireTLS is asked for where Postfix offers it (RFC 8689), which it does only
	// over TLS. Elsewhere Postfix takes the request from a header of the Content.
	RequireTLS bool
}

// Refusal is Postfix's answer to a message that it did not take.
type Refusal struct {
	Reply     string
	Permanent bool
}

func (r *Refusal) Error() string { return "Postfix answered " + r.Reply }

// Client is a connection, opened on demand. Only Owns and IsSending may be
// called while another method runs.
type Client struct {
	conn net.Conn
	smtp *smtp.Client
	sent int

	local   atomic.Pointer[netip.AddrPort]
	sending atomic.Pointer[Message]
}

// Owns reports whether an SMTP client address is this connection's.
func (c *Client) Owns(client netip.AddrPort) bool {
	local := c.local.Load()
	return local != nil && *local == withoutZone(client)
}

func withoutZone(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

// IsSending reports whether this is the message that Send is handing over. It is true only once for each Send.
func (c *Client) IsSending(sender, messageID string, isRecipient func(email.Address) bool) bool {
	m := c.sending.Load()
	return m != nil && email.AddressOf(sender) == email.AddressOf(m.Sender) && isRecipient(email.AddressOf(m.Recipient)) &&
		withoutSpace(messageID) == withoutSpace(m.ID) && c.sending.CompareAndSwap(m, nil)
}

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// Connect makes sure of a connection, and returns the size of the largest
// message that Postfix will take on it, or 0 if it names no limit.
func (c *Client) Connect(ctx context.Context, cfg config.Reinject) (int64, error) {
	if c.sent >= perConnection {
		c.Close()
	}
	if c.smtp == nil {
		if err := c.open(ctx, cfg); err != nil {
			c.drop()
			return 0, fmt.Errorf("cannot use Postfix at %s: %w", cfg.Address, err)
		}
	}
	if size, ok := c.smtp.MaxMessageSize(); ok && size > 0 {
		return int64(max(size-headroom, size/2)), nil
	}
	return 0, nil
}

func (c *Client) open(ctx context.Context, cfg config.Reinject) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	// Binding first keeps the kernel from lending our port to another client of
	// another Postfix service, which the hooks would take for us.
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{}}).DialContext(ctx, "tcp", cfg.Address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	local := withoutZone(conn.LocalAddr().(*net.TCPAddr).AddrPort())
	c.conn = conn
	c.local.Store(&local)
	c.smtp, err = greet(conn, local.Addr(), cfg)
	return err
}

// Send hands over one message on the connection that Connect made, and returns Postfix's reply.
func (c *Client) Send(ctx context.Context, m *Message) (string, error) {
	c.sending.Store(m)
	defer c.sending.Store(nil)
	conn := c.conn
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, func() { conn.Close() }) })()

	reply, err := c.transact(m)
	if err == nil {
		c.sent++
		return reply, nil
	}
	c.drop() // after some refusals Postfix leaves the transaction open
	if answer, ok := errors.AsType[*smtp.SMTPError](err); ok {
		return "", refusalOf(answer)
	}
	return "", err
}

func refusalOf(answer *smtp.SMTPError) *Refusal {
	code := fmt.Sprint(answer.Code)
	if status := answer.EnhancedCode; status[0] > 0 {
		code += fmt.Sprintf(" %d.%d.%d", status[0], status[1], status[2])
	}
	return &Refusal{Reply: fmt.Sprintf("%s %.500s", code, email.Printable(answer.Message)), Permanent: answer.Code/100 == 5}
}

func (c *Client) transact(m *Message) (string, error) {
	if strings.ContainsAny(m.Sender+m.Recipient, "\r\n") {
		return "", &smtp.SMTPError{Code: 501, Message: "an address has a line break"}
	}
	// Only the envelope counts (RFC 6531). Many applications send a raw UTF-8 header without
	// asking for SMTPUTF8, and if we asked, Postfix would bounce it at providers that lack it.
	offered, _ := c.smtp.Extension("SMTPUTF8")
	international := utf8.RuneCountInString(m.Sender+m.Recipient) < len(m.Sender+m.Recipient)
	offersRequireTLS, _ := c.smtp.Extension("REQUIRETLS")
	rest := cmp.Or(m.Rest, io.NewSectionReader(nil, 0, 0))
	options := smtp.MailOptions{Size: int64(len(m.Content)) + rest.Size(), UTF8: offered && international, RequireTLS: offersRequireTLS && m.RequireTLS}
	if err := c.smtp.Mail(m.Sender, &options); err != nil {
		return "", err
	}
	if err := c.smtp.Rcpt(m.Recipient, nil); err != nil {
		return "", err
	}
	data, err := c.smtp.Data()
	if err != nil {
		return "", err
	}
	if err := c.conn.SetDeadline(time.Now().Add(messageTimeout)); err != nil {
		return "", err
	}
	if _, err := data.Write(m.Content); err != nil {
		return "", err
	}
	if _, err := io.Copy(data, rest); err != nil {
		return "", err
	}
	answer, err := data.CloseWithResponse()
	if err != nil {
		return "", err
	}
	return answer.StatusText, nil
}

// Close ends the connection, if there is one.
func (c *Client) Close() {
	if c.smtp != nil {
		c.smtp.CommandTimeout = stopGrace
		_ = c.smtp.Quit() // Postfix has answered every message, so an error loses nothing
	}
	c.drop()
}

func (c *Client) drop() {
	c.local.Store(nil)
	if c.conn != nil {
		c.conn.Close()
	}
	c.conn, c.smtp, c.sent = nil, nil, 0
}
