package prefs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/words"
)

// MaxPreferences bounds the preferences of one person.
const MaxPreferences = 200

// ErrTooMany refuses a change that would pass MaxPreferences.
var ErrTooMany = fmt.Errorf("one person can have at most %d preferences", MaxPreferences)

// Scope is the mail that a preference is about. An empty field stands for any.
type Scope struct {
	// Domain is that of the From address.
	Domain email.Domain `json:"domain,omitempty"`
	Type   email.Type   `json:"type,omitempty"`
}

var domainForm = regexp.MustCompile(`^([a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*)?$`)

// ParseScope reads a scope as a person types it.
func ParseScope(domain, kind string) (Scope, error) {
	scope := Scope{Domain: email.DomainOf(strings.TrimSpace(domain)), Type: email.TypeOf(kind)}
	if len(scope.Domain) > maxDomainLength || !domainForm.MatchString(string(scope.Domain)) {
		return Scope{}, fmt.Errorf("%.80q is not a sending domain like example.org", domain)
	}
	if scope.Type == "*" {
		return Scope{}, fmt.Errorf("%q is not a type: leave the type empty to mean all", kind)
	}
	return scope, nil
}

const maxDomainLength = 253

func (s Scope) String() string {
	text := cmp.Or(string(s.Type), "all types")
	if s.Domain != "" {
		text += " from " + string(s.Domain)
	}
	return text
}

func (s Scope) compare(other Scope) int {
	return cmp.Or(cmp.Compare(s.Domain, other.Domain), cmp.Compare(s.Type, other.Type))
}

// Preference is what a reader chose for one scope.
type Preference struct {
	Scope
	Frequency Frequency `json:"frequency,omitempty"`
	// At is when daily and weekly digests go. Hourly ones take its minute.
	At    Clock `json:"at,omitempty"`
	Day   Day   `json:"day,omitempty"`
	Zone  Zone  `json:"zone,omitempty"`
	Quiet Quiet `json:"quiet,omitempty"`
	// Language is that of digests and the page.
	Language words.Language `json:"language,omitempty"`
}

func (p Preference) String() string {
	var parts []string
	if p.Frequency != "" {
		parts = append(parts, p.Frequency.describe())
	}
	for _, part := range [][2]string{{"on", string(p.Day)}, {"at", string(p.At)}, {"quiet hours", string(p.Quiet)}, {"zone", string(p.Zone)}, {"language", string(p.Language)}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return email.Printable(p.Scope.String()) + ": " + strings.Join(parts, ", ")
}

// Record is all the preferences of one person, in the order of their scopes.
type Record struct {
	Address     email.Address `json:"address"`
	Preferences []Preference  `json:"preferences"`
	Changed     time.Time     `json:"changed,omitzero"`
}

// For is the preference for exactly this scope, or an empty one.
func (r Record) For(scope Scope) Preference {
	if i, found := r.find(scope); found {
		return r.Preferences[i]
	}
	return Preference{Scope: scope}
}

func (r Record) find(scope Scope) (int, bool) {
	return slices.BinarySearchFunc(r.Preferences, scope, func(p Preference, scope Scope) int { return p.compare(scope) })
}

// Effective takes each value from the narrowest preference that sets it, where a
// type is narrower than a domain. Its Scope is the one that set the frequency.
func (r Record) Effective(mail Scope) Preference {
	var e Preference
	for _, scope := range [...]Scope{mail, {Type: mail.Type}, {Domain: mail.Domain}, {}} {
		p := r.For(scope)
		if e.Frequency == "" && p.Frequency != "" {
			e.Scope, e.Frequency = scope, p.Frequency
		}
		e.At, e.Day = cmp.Or(e.At, p.At), cmp.Or(e.Day, p.Day)
		e.Zone, e.Quiet, e.Language = cmp.Or(e.Zone, p.Zone), cmp.Or(e.Quiet, p.Quiet), cmp.Or(e.Language, p.Language)
	}
	return e
}
