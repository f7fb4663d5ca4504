// Package email is the vocabulary that the parts share: addresses, priorities,
// labels, queue ids and the envelope of one message.
//
// Nothing here does I/O. Normalizing an address never fails, since Postfix has
// accepted it already; only what a person types is validated.
package email

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"golang.org/x/text/unicode/norm"
)

// MaxAddressLength is the longest address that ParseAddress takes, in bytes.
// RFC 5321 section 4.5.3.1 asks for 254.
const MaxAddressLength = 512

// Address is a mailbox in the one spelling by which it is counted and stored:
// unquoted, in lower case, with an ASCII domain. Send mail to
// Recipient.Spelling instead.
type Address string

// Domain is a domain name in lower-case ASCII, without a trailing dot.
type Domain string

// AddressOf normalizes an address as SMTP, the policy protocol or the log spells it.
func AddressOf(spelling string) Address {
	if isPlain(spelling) {
		return Address(spelling)
	}
	mailbox := withoutRoute(strings.Trim(spelling, "<>"))
	at := strings.LastIndexByte(mailbox, '@')
	if at < 0 || strings.HasSuffix(mailbox, `"`) {
		return Address(foldLocalPart(mailbox))
	}
	local, domain := foldLocalPart(mailbox[:at]), string(DomainOf(mailbox[at+1:]))
	if local == mailbox[:at] && domain == mailbox[at+1:] {
		return Address(mailbox)
	}
	return Address(local + "@" + domain)
}

// isPlain knows most addresses in one pass: those that have nothing to fold or take off.
func isPlain(spelling string) bool {
	for i := range len(spelling) {
		if !plainBytes[spelling[i]] {
			return false
		}
	}
	return !strings.HasSuffix(spelling, ".")
}

var plainBytes = func() (plain [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyz0123456789@.-_+=" {
		plain[c] = true
	}
	return plain
}()

// ParseAddress normalizes an address that a person typed, and refuses text that is not one address.
func ParseAddress(typed string) (Address, error) {
	if len(typed) > MaxAddressLength {
		return "", fmt.Errorf("an address of %d bytes is over the limit of %d", len(typed), MaxAddressLength)
	}
	typed = strings.TrimSpace(typed)
	address := AddressOf(typed)
	local, domain := address.split()
	oneMailbox := !strings.ContainsAny(string(domain), ` <>,;"`) &&
		(strings.Contains(typed, `"`) || !strings.ContainsAny(local, " <>,;@"))
	if local == "" || domain == "" || !oneMailbox || !utf8.ValidString(typed) || strings.ContainsFunc(typed, unicode.IsControl) {
		return "", fmt.Errorf("%q is not a mail address like ada@example.org", typed)
	}
	return address, nil
}

// DomainOf normalizes the letter case and IDN spelling of a domain name.
func DomainOf(name string) Domain {
	name = strings.TrimSuffix(name, ".")
	if !isASCII(name) {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			return Domain(ascii)
		}
	}
	return Domain(strings.ToLower(name))
}

// Domain is empty for an unqualified address such as "root".
func (a Address) Domain() Domain {
	_, domain := a.split()
	return domain
}

// WithoutTag turns ada+news@example.org into ada@example.org.
func (a Address) WithoutTag() Address {
	local, _ := a.split()
	if plus := strings.IndexByte(local, '+'); plus > 0 {
		return a[:plus] + a[len(local):]
	}
	return a
}

func (a Address) split() (string, Domain) {
	at := strings.LastIndexByte(string(a), '@')
	if at < 0 {
		return string(a), ""
	}
	return string(a[:at]), Domain(a[at+1:])
}

// withoutRoute drops the source route of "@relay:ada@example.org", which
// servers ignore (RFC 5321 appendix C).
func withoutRoute(spelling string) string {
	if strings.HasPrefix(spelling, "@") {
		if _, mailbox, routed := strings.Cut(spelling, ":"); routed {
			return mailbox
		}
	}
	return spelling
}

var unquote = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\`, ``, `"`, ``)

func foldLocalPart(local string) string {
	if strings.Contains(local, `"`) {
		local = unquote.Replace(local)
	}
	if !isASCII(local) {
		local = norm.NFC.String(local) // RFC 6532 section 3.1
	}
	return strings.ToLower(local)
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
