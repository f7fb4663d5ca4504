package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	htmltemplate "html/template"
	"net/mail"
	"path/filepath"
	"strings"
	"text/template"
	"time"
	"unicode/utf8"
)

// minDigestSize leaves room for a digest's own headers and markup.
const minDigestSize = Size(10 << 10)

// Digest is the [digest] table.
type Digest struct {
	// Enabled is false where mail over a cap is refused with 451 instead.
	Enabled bool
	// After is counted from the first diverted message.
	After        time.Duration
	AttachAlways bool
	// MaxSize is where a bundle is split.
	MaxSize Size
	// SpoolSize bounds all diverted mail together.
	SpoolSize Size
	// From is the author of every digest, with {domain} for the sending domain.
	// When it is empty the author is taken from the notifications.
	From string
	// The templates are nil where the built-in ones serve.
	Subject, Text *template.Template
	HTML          *htmltemplate.Template
}

func (d *Digest) read(t *table) {
	*d = Digest{Enabled: true, After: time.Hour, MaxSize: 8 << 20, SpoolSize: 2 << 30}
	t.flag("enabled", &d.Enabled)
	t.duration("after", &d.After)
	attach := "auto"
	parsed(t, "attach", &attach, oneOf("auto", "always"))
	d.AttachAlways = attach == "always"
	parsed(t, "max_size", &d.MaxSize, parseSize)
	if d.MaxSize < minDigestSize {
		t.fail("max_size", "it must be at least %s", minDigestSize)
	}
	parsed(t, "spool_size", &d.SpoolSize, parseSize)
	parsed(t, "from", &d.From, parseDigestAuthor)
	parsed(t, "subject", &d.Subject, func(text string) (*template.Template, error) {
		if text == "" {
			return nil, nil
		}
		return template.New("subject").Parse(text)
	})
	templateFile(t, "text_template", &d.Text, template.New)
	templateFile(t, "html_template", &d.HTML, htmltemplate.New)
}

func parseDigestAuthor(text string) (string, error) {
	if _, err := mail.ParseAddress(strings.ReplaceAll(text, "{domain}", "example.org")); text != "" && err != nil {
		return "", fmt.Errorf(`%q is not one address like "Updates <digest@{domain}>"`, text)
	}
	return text, nil
}

// templateFile reads the name of a file, and parses the file as a text or an HTML template.
func templateFile[T interface{ Parse(string) (T, error) }](t *table, key string, into *T, named func(string) T) {
	parsed(t, key, into, func(path string) (none T, err error) {
		path, err = t.doc.resolve(path)
		if err != nil || path == "" {
			return none, err
		}
		text, err := readText(path)
		switch {
		case err != nil:
			return none, err
		case !utf8.Valid(text):
			return none, errors.New(path + " is not UTF-8: save it in that encoding")
		case strings.TrimSpace(string(text)) == "":
			return none, errors.New(path + " is empty")
		}
		return named(filepath.Base(path)).Parse(strings.ReplaceAll(string(text), "\r\n", "\n"))
	})
}

// TLSMode is how a connection is encrypted.
type TLSMode string

// The modes.
const (
	NoTLS       TLSMode = "none"
	StartTLS    TLSMode = "starttls"
	ImplicitTLS TLSMode = "implicit"
)

// Reinject is how digests get back into Postfix. Its keys are in [postfix].
// The files are read at each connection, so only the daemon needs access to them.
type Reinject struct {
	Address string
	TLS     TLSMode
	// CAFile replaces the system's certificate authorities.
	CAFile string
	// ServerName is the name in Postfix's certificate, if it is not Address's.
	ServerName   string
	Login        string
	PasswordFile string
}

func (r *Reinject) read(t *table) {
	*r = Reinject{Address: "127.0.0.1:25", TLS: NoTLS}
	parsed(t, "reinject", &r.Address, parseHostPort)
	if r.Address == "" {
		t.fail("reinject", `name Postfix's SMTP port, like "127.0.0.1:25"`)
	}
	t.file("reinject_ca", &r.CAFile)
	t.text("reinject_server_name", &r.ServerName)
	t.text("reinject_login", &r.Login)
	t.file("reinject_password_file", &r.PasswordFile)
	if r.Login != "" || r.CAFile != "" || r.ServerName != "" {
		r.TLS = StartTLS
	}
	parsed(t, "reinject_tls", &r.TLS, oneOf(NoTLS, StartTLS, ImplicitTLS))
	if r.Login != "" && r.PasswordFile == "" {
		t.fail("reinject_login", "set reinject_password_file too")
	} else if r.Login == "" && r.PasswordFile != "" {
		t.fail("reinject_password_file", "set reinject_login too")
	}
}

// Password reads reinject_password_file, or gives "" without one. A NUL cannot be
// part of the password, since AUTH PLAIN separates its fields with one.
func (r Reinject) Password() (string, error) {
	return readPassword("postfix.reinject_password_file", r.PasswordFile, "\r\n\x00")
}

// Authorities reads reinject_ca. Without one it returns nil, which means the system's.
func (r Reinject) Authorities() (*x509.CertPool, error) {
	return readAuthorities("postfix.reinject_ca", r.CAFile)
}
