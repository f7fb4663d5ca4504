package prefs

import (
	"slices"

	"postweir/internal/config"
	"postweir/internal/email"
)

// governs reports whether preferences can apply to mail with these labels.
func governs(cfg *config.Config, labels email.Labels) bool {
	return labels.Priority != email.Urgent && !labels.Exempt && !cfg.Types[labels.Type].Immutable &&
		(labels.Explicit || cfg.Preferences.Unlabelled)
}

// exempts reports whether preferences.exempt lists the address, as it is or without its +tag.
func exempts(cfg *config.Config, address email.Address) bool {
	return cfg.Preferences.Exempts(address) || cfg.Person(address) != address && cfg.Preferences.Exempts(cfg.Person(address))
}

// Mutable returns those of the types that a preference may touch.
func Mutable(cfg *config.Config, types []email.Type) []email.Type {
	return slices.DeleteFunc(slices.Clone(types), func(kind email.Type) bool { return cfg.Types[kind].Immutable })
}
