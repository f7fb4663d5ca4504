package cluster

import (
	"slices"

	"postweir/internal/limit"
)

// keyNames names what a site keeps on the server. docs/configuration.md lists the keys.
type keyNames struct {
	prefix, group string
	// perGroup is Options.PerGroup.
	perGroup []string
}

func (k keyNames) of(name string) string { return k.prefix + ":" + name }

func (k keyNames) hosts() string { return k.of("hosts") }

func (k keyNames) erasures(host string) string { return k.of("forget:" + host) }

func (k keyNames) counter(key limit.Key) string { return k.prefix + ":n:" + string(k.shared(key)) }

// shared names a counter as the other hosts know it.
func (k keyNames) shared(key limit.Key) limit.Key {
	if slices.Contains(k.perGroup, key.Kind()) {
		return limit.NewKey("group", k.group) + key
	}
	return key
}
