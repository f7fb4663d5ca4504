package reinject

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"postweir/internal/config"
)

// Check reads the files that a connection will need.
func Check(cfg config.Reinject) error {
	_, badAuthorities := cfg.Authorities()
	_, badPassword := cfg.Password()
	return errors.Join(badAuthorities, badPassword)
}

func (c *Client) open(ctx context.Context, cfg config.Reinject) (err error) {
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

	onThisHost := conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
	c.smtp, err = secure(conn, cfg, onThisHost)
	if err != nil {
		return err
	}
	c.smtp.CommandTimeout, c.smtp.SubmissionTimeout = commandTimeout, messageTimeout
	if err := c.smtp.Hello(addressLiteral(local.Addr())); err != nil || cfg.Login == "" {
		return err
	}
	if cfg.TLS == config.NoTLS && !onThisHost {
		return errors.New("the password would cross the network in the clear: set reinject_tls")
	}
	return c.logIn(cfg)
}

// addressLiteral is a greeting that is valid on any host (RFC 5321 section 4.1.4).
func addressLiteral(a netip.Addr) string {
	if a.Is6() {
		return "[IPv6:" + a.String() + "]"
	}
	return "[" + a.String() + "]"
}

func secure(conn net.Conn, cfg config.Reinject, onThisHost bool) (*smtp.Client, error) {
	if cfg.TLS == config.NoTLS {
		return smtp.NewClient(conn), nil
	}
	roots, err := cfg.Authorities()
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(cfg.Address)
	settings := &tls.Config{
		RootCAs: roots, ServerName: cmp.Or(cfg.ServerName, host),
		// No certificate names a loopback address, and nobody can intercept a connection to one.
		InsecureSkipVerify: onThisHost && cfg.CAFile == "" && cfg.ServerName == "",
	}
	if cfg.TLS == config.ImplicitTLS {
		return smtp.NewClient(tls.Client(conn, settings)), nil
	}
	return smtp.NewClientStartTLS(conn, settings)
}

func (c *Client) logIn(cfg config.Reinject) error {
	secret, err := cfg.Password()
	if err != nil {
		return err
	}
	if !c.smtp.SupportsAuth(sasl.Plain) && c.smtp.SupportsAuth(sasl.Login) {
		return c.smtp.Auth(sasl.NewLoginClient(cfg.Login, secret))
	}
	return c.smtp.Auth(sasl.NewPlainClient("", cfg.Login, secret))
}
