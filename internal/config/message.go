package config

import (
	"cmp"
	"time"

	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/limit"
)

// Person is the address by which a mailbox's caps, digests and preferences are kept.
func (c *Config) Person(address email.Address) email.Address {
	if c.foldPlusTags {
		return address.WithoutTag()
	}
	return address
}

// Label applies the rules, the presets and urgent_from to a trusted client's message.
func (c *Config) Label(origin label.Origin, header label.Header, now time.Time) label.Message {
	origin.NotUrgent = !c.UrgentFrom.Allows(origin.Login, origin.Client)
	return c.Rules.Read(origin, header, now)
}

// Cap is the site's limit on such mail for each recipient. It is also empty for a type that goes in digests only.
func (c *Config) Cap(labels email.Labels) limit.Set {
	if settings := c.Types[labels.Type]; settings.OwnCap {
		return settings.Cap
	}
	return c.Priorities[labels.Priority].Cap
}

// CountsApart reports whether such mail has a counter for its type, and not one for its whole priority.
func (c *Config) CountsApart(labels email.Labels) bool {
	return c.Priorities[labels.Priority].PerType || c.Types[labels.Type].OwnCap
}

// DigestAfter is how long the first diverted message of a type waits for its digest.
func (c *Config) DigestAfter(kind email.Type) time.Duration {
	return cmp.Or(c.Types[kind].After, c.Digest.After)
}
