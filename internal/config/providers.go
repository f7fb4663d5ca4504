package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/internal/postfix"
	"postweir/internal/provider"
)

// readProviders lays the [provider.NAME] tables over the built-in providers.
// Configured ones go last, so that their claim to a domain wins.
func readProviders(root *table) *provider.Directory {
	providers := provider.Builtin()
	claims := map[string]provider.Name{}
	root.named("provider", func(typed string, t *table) {
		p := provider.Provider{Name: provider.Name(strings.ToLower(typed))}
		i := slices.IndexFunc(providers, func(known provider.Provider) bool { return known.Name == p.Name })
		if i >= 0 {
			p = providers[i]
			providers = slices.Delete(providers, i, i+1)
		}
		readProvider(t, &p, claims)
		checkProvider(t, p, i >= 0)
		providers = append(providers, p)
	})
	fallback, _ := provider.NewDirectory(providers).Get(provider.Default)
	for i, p := range providers {
		if p.Rate == nil && !p.RateConfigured && !p.IsRelay() {
			providers[i].Rate, providers[i].RateConfigured = fallback.Rate, fallback.RateConfigured
		}
	}
	return provider.NewDirectory(providers)
}

func readProvider(t *table, p *provider.Provider, claims map[string]provider.Name) {
	claim := func(what string) error {
		if other, taken := claims[what]; taken && other != p.Name {
			return fmt.Errorf("the %s is listed by provider.%s too: keep it in one", what, other)
		}
		claims[what] = p.Name
		return nil
	}
	parsedList(t, "domains", &p.Domains, func(text string) (email.Domain, error) {
		domain, err := parseDomain(text)
		if err != nil {
			return "", err
		}
		return domain, claim("domain " + string(domain))
	})
	parsedList(t, "mx", &p.MX, func(text string) (string, error) {
		name, below := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(text), "*"), ".")
		domain, err := parseDomain(name)
		if err != nil {
			return "", err
		}
		host := string(domain)
		if below {
			host = "." + host
		}
		return host, claim("host " + host)
	})
	parsed(t, "relay", &p.Relay, func(text string) (provider.Relay, error) {
		relay := postfix.ParseNexthop(strings.TrimSpace(text), "0")
		if relay.Host == "" || strings.ContainsAny(relay.Host, " ,[]/") {
			return relay, fmt.Errorf(`%.80q is not one relay: write it as Postfix does, like "[smtp.example.net]:587"`, text)
		}
		return relay, claim("relay " + string(relay.Name()))
	})
	t.limits("rate", &p.Rate)
	p.RateConfigured = t.has("rate")
	t.number("connections", &p.Connections, 0, 1000)
	t.number("messages_per_connection", &p.MessagesPerConnection, 0, 100_000)
	t.number("recipients_per_message", &p.RecipientsPerMessage, 0, 100_000)
	p.TransportConfigured = t.has("connections") || t.has("messages_per_connection") || t.has("recipients_per_message")
	days, _ := lookup[[]any](t, "warmup", "a list of recipients for each day, like [50, 100, 200]")
	for _, day := range days {
		n, ok := day.(int64)
		if !ok || n < 1 || n > limit.MaxCount {
			t.fail("warmup", "%v is not a number of recipients: write a list like [50, 100, 200]", day)
		}
		p.Warmup = append(p.Warmup, int(n))
	}
	parsed(t, "warmup_transport", &p.WarmupTransport, func(text string) (string, error) {
		if len(days) == 0 {
			return "", errors.New("there is no warm-up to restrict: add a line like warmup = [50, 100, 200]")
		}
		return strings.TrimSuffix(strings.TrimSpace(text), ":"), nil
	})
}

func checkProvider(t *table, p provider.Provider, builtin bool) {
	claimsMail, isRelay := len(p.Domains)+len(p.MX) > 0, p.Relay != provider.Relay{}
	switch {
	case isRelay && (builtin || claimsMail):
		t.failTable("provider.%s cannot be a relay too: give the relay a table of its own, with no domains or mx", p.Name)
	case !domainForm.MatchString(string(p.Name)):
		t.failTable("%q cannot name a provider: use letters, digits, dots and hyphens", p.Name)
	case (p.Name == provider.Default || p.Name == provider.Relayhost) && claimsMail:
		t.failTable("provider.%s takes no domains or mx: give them a provider of their own", p.Name)
	case !builtin && !claimsMail && !isRelay:
		var names []string
		for _, known := range provider.Builtin() {
			names = append(names, string(known.Name))
		}
		t.failTable("provider.%s would match no mail: give it domains or mx, or a relay, or use a built-in name (%s)",
			p.Name, strings.Join(names, ", "))
	}
}
