package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"postweir/internal/config"
	"postweir/policy/internal/source"
)

// Source is one login, envelope sender or client address.
type Source struct {
	Kind config.QuotaKind `json:"kind"`
	Name string           `json:"name"`
}

func (s Source) exactName() source.Name { return source.Name{Kind: source.Kind(s.Kind), Value: s.Name} }

func (s Source) String() string { return s.exactName().String() }

// Flag is how a command names the source, quoted for a shell, as in "--login ada".
func (s Source) Flag() string { return s.exactName().Argument() }

// Check tells what is wrong with a source as the operator typed it, if anything is.
func (s Source) Check() error {
	_, err := s.name(new(config.Config))
	return err
}

// name reads a source as the operator typed it.
func (s Source) name(cfg *config.Config) (source.Name, error) {
	typed := strings.TrimSpace(s.Name)
	switch {
	case typed == "":
		return source.Name{}, fmt.Errorf("the %s is empty", cmp.Or(s.Kind, "source"))
	case s.Kind == config.PerLogin:
		return source.OfLogin(typed), nil
	case s.Kind == config.PerSender:
		return source.OfSender(cfg, strings.Trim(typed, "<>")), nil
	case s.Kind != config.PerClient:
		return source.Name{}, fmt.Errorf("%.20q is no kind of source: there are login, sender and client", s.Kind)
	}
	address, err := netip.ParseAddr(strings.TrimPrefix(strings.ToLower(strings.Trim(typed, "[]")), "ipv6:"))
	if err != nil {
		return source.Name{}, fmt.Errorf("%.80q is not a client: give one IP address", typed)
	}
	return source.OfClient(address), nil
}
