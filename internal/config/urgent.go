package config

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"postweir/internal/label"
)

// UrgentFrom is the key urgent_from: the trusted clients whose headers may make
// mail urgent. A nil one allows them all.
type UrgentFrom struct {
	// Logins are in lower case.
	Logins   []string
	Networks []netip.Prefix
}

// Allows reports whether a client is listed, by its login or by its address.
// Mail from sendmail has no address, and counts as 127.0.0.1.
func (u *UrgentFrom) Allows(login string, client netip.Addr) bool {
	if u == nil || slices.Contains(u.Logins, strings.ToLower(login)) {
		return true
	}
	return slices.ContainsFunc(u.Networks, func(network netip.Prefix) bool { return network.Contains(label.ClientOrLoopback(client)) })
}

// meantAsNetwork keeps a mistyped network from being taken for a login.
var meantAsNetwork = regexp.MustCompile(`^(\[|\d+\.\d+[\d.*]*(/.*)?$|[\da-f]*:[\da-f]*:)`)

func readUrgentFrom(t *table) *UrgentFrom {
	entries, set := t.strings("urgent_from")
	if !set {
		return nil
	}
	u := &UrgentFrom{}
	for _, entry := range entries {
		if err := u.add(strings.ToLower(strings.TrimSpace(entry))); err != nil {
			t.fail("urgent_from", "%v", err)
		}
	}
	return u
}

func (u *UrgentFrom) add(entry string) error {
	switch {
	case meantAsNetwork.MatchString(entry):
		network, err := parseNetwork(entry)
		u.Networks = append(u.Networks, network)
		return err
	case entry == "" || strings.ContainsAny(entry, "*, "):
		return errors.New(`name one login or network in each string, as in ["app", "10.0.0.0/8"]`)
	}
	u.Logins = append(u.Logins, strings.TrimPrefix(entry, "login:"))
	return nil
}
