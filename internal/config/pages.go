package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a container or a chroot may have no zone files

	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/words"
)

// maxPublicURL leaves room for a link's token in one header line.
const maxPublicURL = 150

// Pages is the [pages] table: the recipients' pages and the preferences API.
type Pages struct {
	Listen string
	// PublicURL has no trailing slash.
	PublicURL string
	// SiteName heads the page. Left out, the sending domain does.
	SiteName string
	// APIToken is "" where the API is off.
	APIToken string
}

func (p *Pages) read(t *table) {
	parsed(t, "listen", &p.Listen, parseHostPort)
	parsed(t, "public_url", &p.PublicURL, parseWebURL)
	p.PublicURL = strings.TrimRight(p.PublicURL, "/")
	unfit := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`?#<>",`, r) }
	if len(p.PublicURL) > maxPublicURL || strings.ContainsFunc(p.PublicURL, unfit) {
		t.fail("public_url", "it goes in a mail header: use at most %d ASCII characters, with no blank, comma, query or fragment", maxPublicURL)
	}
	t.text("site_name", &p.SiteName)
	t.token("api_token", &p.APIToken)
}

// Preferences is the [preferences] table.
type Preferences struct {
	// Unlabelled makes preferences apply to mail that nothing has labelled.
	Unlabelled bool
	// Zone is for readers who chose none.
	Zone *time.Location
	// Language is for readers who chose none, and mail that names none. It may be "".
	Language      words.Language
	Webhook       string
	WebhookSecret string
	// AfterComplaint is the digest that a complainer is moved to, or "" for no move.
	AfterComplaint string
	// ComplaintSocket takes reports from any local user. It is a path, or "" for none.
	ComplaintSocket string
	// HistorySize bounds the record of sent mail that complaints are matched against.
	HistorySize Size

	exempt []label.Pattern
}

func (p *Preferences) read(t *table) {
	*p = Preferences{Zone: time.UTC, HistorySize: 128 << 20}
	t.flag("unlabelled", &p.Unlabelled)
	parsedList(t, "exempt", &p.exempt, label.ParseAddressPattern)
	parsed(t, "time_zone", &p.Zone, func(name string) (*time.Location, error) {
		zone, err := time.LoadLocation(name)
		if err != nil || zone == time.Local {
			return nil, fmt.Errorf(`%q is not an IANA time zone like "Europe/Berlin"`, name)
		}
		return zone, nil
	})
	parsed(t, "language", &p.Language, words.Parse)
	parsed(t, "webhook", &p.Webhook, parseWebURL)
	t.token("webhook_secret", &p.WebhookSecret)
	parsed(t, "after_complaint", &p.AfterComplaint, oneOf("", "hourly", "daily", "weekly"))
	parsed(t, "complaint_socket", &p.ComplaintSocket, func(path string) (string, error) {
		path = strings.TrimPrefix(path, "unix:")
		if path != "" && !filepath.IsAbs(path) {
			return "", errors.New(`expected a full path like "/run/postweir/complaint.sock"`)
		}
		return path, nil
	})
	parsed(t, "history_size", &p.HistorySize, parseSize)
}

// Exempts reports whether an address is shared, so that no preference applies to it.
func (p *Preferences) Exempts(address email.Address) bool {
	return slices.ContainsFunc(p.exempt, func(pattern label.Pattern) bool { return pattern.Match(string(address)) })
}
