package config

import (
	"crypto/x509"
	"strings"
)

// Postfix is the [postfix] table.
type Postfix struct {
	ConfigDir string
	// Log is a path, LogJournal, LogFind, or "" for none.
	Log string
	// ReplyRules is a file of the site's own rules for classifying replies, or "".
	ReplyRules string
	// QueueHelper is the socket of `postweir queue-helper`.
	QueueHelper string
	// ReturnServices is nil where master.cf is to show them.
	ReturnServices []string
	Reinject       Reinject
}

// The values of Postfix.Log that are no path.
const (
	LogJournal = "journal"
	LogFind    = "auto"
)

func (p *Postfix) read(t *table) {
	*p = Postfix{ConfigDir: "/etc/postfix", Log: LogFind, QueueHelper: "/run/postweir-queue-helper.sock"}
	t.file("config_dir", &p.ConfigDir)
	parsed(t, "log", &p.Log, func(text string) (string, error) {
		if word := strings.ToLower(text); word == LogJournal || word == LogFind {
			return word, nil
		}
		return t.doc.resolve(text)
	})
	t.file("reply_rules", &p.ReplyRules)
	t.file("queue_helper", &p.QueueHelper)
	parsedList(t, "return_services", &p.ReturnServices, func(name string) (string, error) { return name, nil })
	p.Reinject.read(t)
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
