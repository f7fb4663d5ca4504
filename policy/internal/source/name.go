// Package source names whose mail a message is, by login, sender, client and
// campaign, and keeps the freezes, pauses and cancellations that stop such mail.
//
// A stop holds from the moment it is set, even while tickets.db cannot be written
// or Redis is down. It is saved and shared as soon as they are back.
package source

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	"postweir/internal/config"
	"postweir/internal/email"
)

// Kind is what a name is the name of. The values are stored.
type Kind string

// The kinds. A campaign is no source, but is stopped and counted like one.
const (
	Login         = Kind(config.PerLogin)
	Sender        = Kind(config.PerSender)
	Client        = Kind(config.PerClient)
	Campaign Kind = "campaign"
)

// Kinds lists them all, from the narrowest to the widest.
var Kinds = [...]Kind{Campaign, Login, Sender, Client}

// maxLength is above the 256 bytes of a path (RFC 5321 section 4.5.3.1.3). The rest of a name is ignored.
const maxLength = 320

// Name is one login, sender, client or campaign.
type Name struct {
	Kind  Kind
	Value string
}

// OfLogin ignores letter case.
func OfLogin(login string) Name { return Name{Login, bounded(strings.ToLower(login))} }

// OfSender names the null sender "<>".
func OfSender(cfg *config.Config, sender string) Name {
	return Name{Sender, bounded(cmp.Or(string(cfg.Person(email.AddressOf(sender))), "<>"))}
}

// OfClient has no Value if the address is not known.
func OfClient(address netip.Addr) Name {
	if !address.IsValid() {
		return Name{Kind: Client}
	}
	return Name{Client, address.Unmap().String()}
}

// OfCampaign has no Value for mail outside any campaign.
func OfCampaign(campaign email.Campaign) Name { return Name{Campaign, string(campaign)} }

func bounded(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxLength)], "?") }

// String is also the key under which the name is stored, as in "login ada".
func (n Name) String() string { return string(n.Kind) + " " + n.Value }

// Parse undoes String.
func Parse(key string) Name {
	kind, value, _ := strings.Cut(key, " ")
	return Name{Kind(kind), value}
}

var plainWord = regexp.MustCompile(`^\w[\w@.:+=-]*$`)

// Argument is how a postweir command names it, safe to paste into a shell.
func (n Name) Argument() string {
	word := n.Value
	if !plainWord.MatchString(word) {
		word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	switch {
	case n.Kind != Campaign:
		return "--" + string(n.Kind) + " " + word
	case strings.HasPrefix(n.Value, "-"):
		return "-- " + word
	}
	return word
}

// Names are those of one message, in the order of Kinds. One that it lacks has no Value.
type Names [len(Kinds)]Name

// NamesOf takes a message's login, envelope sender, client and campaign.
func NamesOf(cfg *config.Config, login, sender string, client netip.Addr, campaign email.Campaign) Names {
	return Names{OfCampaign(campaign), OfLogin(login), OfSender(cfg, sender), OfClient(client)}
}

// Get returns the name of one kind.
func (ns *Names) Get(kind Kind) Name {
	for _, name := range ns {
		if name.Kind == kind {
			return name
		}
	}
	return Name{Kind: kind}
}
