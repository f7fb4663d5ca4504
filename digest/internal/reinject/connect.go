package reinject

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"postweir/internal/config"
)

const (
	commandTimeout = time.Minute
	// messageTimeout leaves time for Postfix's content filters. Giving up on the
	// final reply too soon causes duplicates (RFC 5321 section 4.5.3.2.6).
	messageTimeout = 10 * time.Minute
)

// Check reads the files that a connection will need.
func Check(cfg config.Reinject) error {
	_, badAuthorities := cfg.Authorities()
	_, badPassword := cfg.Password()
	return errors.Join(badAuthorities, badPassword)
}

// greet begins an SMTP session on a connection: TLS if it is configured, EHLO, and the login if there is one.
func greet(conn net.Conn, local netip.Addr, cfg config.Reinject) (*smtp.Client, error) {
	onThisHost := conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
	client, err := secure(conn, cfg, onThisHost)
	if err != nil {
		return nil, err
	}
	client.CommandTimeout, client.SubmissionTimeout = commandTimeout, messageTimeout
	if err := client.Hello(addressLiteral(local)); err != nil || cfg.Login == "" {
		return client, err
	}
	if cfg.TLS == config.NoTLS && !onThisHost {
		return nil, errors.New("the password would cross the network in the clear: set reinject_tls")
	}
	return client, logIn(client, cfg)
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

func logIn(client *smtp.Client, cfg config.Reinject) error {
	secret, err := cfg.Password()
	if err != nil {
		return err
	}
	if !client.SupportsAuth(sasl.Plain) && client.SupportsAuth(sasl.Login) {
		return client.Auth(sasl.NewLoginClient(cfg.Login, secret))
	}
	return client.Auth(sasl.NewPlainClient("", cfg.Login, secret))
}
