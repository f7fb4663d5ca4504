package config

import (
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
