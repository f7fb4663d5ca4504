package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/provider"
	"postweir/internal/route"
)

// ReadSite fills in what the file leaves to Postfix's configuration: trusted
// networks, local domains and the relayhost. The warnings tell what it could not learn.
func (c *Config) ReadSite() (warnings []string, err error) {
	pf, err := postfix.Load(c.Postfix.ConfigDir)
	if errors.Is(err, fs.ErrNotExist) {
		return []string{fmt.Sprintf("there is no main.cf in %s, so mynetworks, the local domains and the relayhost are unknown: "+
			"set postfix.config_dir, or trusted_networks and local_domains", c.Postfix.ConfigDir)}, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read Postfix's configuration: %w", err)
	}
	pf.ReturnServices = c.Postfix.ReturnServices
	mynetworks, networksKnown := pf.Networks()
	if !networksKnown && c.trustedNetworks == nil {
		warnings = append(warnings, "part of mynetworks cannot be read, and mail from those clients is not labelled or capped: set trusted_networks")
	}
	domains, domainsKnown := pf.OwnDomains()
	if !domainsKnown && c.localDomains == nil {
		warnings = append(warnings, "a table of the site's own domains cannot be read, so trusted mail to them counts as outbound, "+
			"and untrusted mail is never counted: set local_domains")
	}
	c.site = site{
		postfix: pf, mynetworks: mynetworks, domains: domains, domainsUnknown: !domainsKnown,
		routes: route.New(pf), origin: originOf(pf),
	}
	c.Providers = provider.NewDirectory(c.Providers.All(), c.site.routes.Relayhosts()...)
	return warnings, nil
}

// originOf reads myorigin, which on Debian may name a file such as /etc/mailname.
func originOf(pf *postfix.Config) email.Domain {
	origin := pf.Value("myorigin")
	if filepath.IsAbs(origin) {
		text, _ := readText(origin) // if it cannot be read, the origin is unknown
		origin, _, _ = strings.Cut(string(text), "\n")
	}
	return email.DomainOf(strings.TrimSpace(origin))
}

// Site is Postfix's configuration as ReadSite found it, or nil.
func (c *Config) Site() *postfix.Config { return c.site.postfix }

// Origin is the domain that Postfix gives an unqualified address, or "" if that
// is not known.
func (c *Config) Origin() email.Domain { return c.site.origin }

// Socket translates an endpoint for net.Listen. As in Postfix, a relative unix
// path starts at the queue directory, where it also works under chroot.
func (c *Config) Socket(e Endpoint) (network, address string, err error) {
	path, isUnix := strings.CutPrefix(string(e), "unix:")
	switch {
	case !isUnix:
		return "tcp", strings.TrimPrefix(string(e), "inet:"), nil
	case filepath.IsAbs(path):
		return "unix", path, nil
	case c.site.postfix == nil:
		return "", "", fmt.Errorf("%s starts at Postfix's queue directory, but there is no main.cf in %s: "+
			"set postfix.config_dir, or give the whole path", e, c.Postfix.ConfigDir)
	}
	return "unix", filepath.Join(c.site.postfix.Value("queue_directory"), path), nil
}

// Trusts reports whether a client may label its mail. Mail from sendmail has no
// client address.
func (c *Config) Trusts(client netip.AddrPort, login string) bool {
	address := client.Addr().Unmap()
	switch {
	case login != "":
		return true
	case !address.IsValid():
		return c.TrustSendmail
	case c.trustedNetworks != nil:
		return slices.ContainsFunc(c.trustedNetworks, func(network netip.Prefix) bool { return network.Contains(address) })
	case c.site.postfix != nil:
		return c.site.mynetworks.Contains(address)
	}
	return address.IsLoopback()
}

// IsLocal reports whether the site itself receives mail for a domain. Postfix
// takes an unqualified address for a local one.
func (c *Config) IsLocal(domain email.Domain) bool {
	if c.localDomains != nil || domain == "" {
		return domain == "" || slices.Contains(c.localDomains, domain)
	}
	return c.site.domains.Contains(domain)
}

// KnowsLocalDomains is false when IsLocal may miss some, so that an untrusted
// client's mail cannot be shown to be outbound.
func (c *Config) KnowsLocalDomains() bool { return c.localDomains != nil || !c.site.domainsUnknown }

var directDelivery = route.New(nil)

// Routes tells where the site's mail goes next. It is never nil.
func (c *Config) Routes() *route.Routes { return cmp.Or(c.site.routes, directDelivery) }

// Relays reports whether mail for a domain leaves through the site's relayhost.
func (c *Config) Relays(domain email.Domain) bool { return c.Routes().ViaRelayhost(domain) }

// Answerer tells whose reply a delivery line holds.
func (c *Config) Answerer(relay provider.Relay, recipient email.Domain) provider.Name {
	return c.Routes().Answerer(c.Providers, relay, recipient)
}

// IsFilter reports whether a next hop is a content filter.
func (c *Config) IsFilter(relay provider.Relay) bool { return c.Routes().IsFilter(relay) }
