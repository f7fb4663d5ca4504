package config

import (
	"time"

	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/limit"
)

// Type is a [type.NAME] table. The zero value changes nothing.
type Type struct {
	// OwnCap is set if Cap takes the place of the priority's. An empty Cap then limits nothing.
	OwnCap bool
	Cap    limit.Set
	// DigestOnly is a cap of zero.
	DigestOnly bool
	// News bounds what goes at once outside the cap. If it is empty, nothing does.
	News limit.Set
	// OnlyMentions narrows news to mentions and assignments. It is the default of some presets.
	OnlyMentions bool
	// After is zero where digest.after holds.
	After time.Duration
	// Separate gives the type a digest of its own.
	Separate bool
	// Immutable is mutable = false: no preference, quiet hour or one-click touches the type.
	Immutable bool
}

var presetNews = limit.MustParse("20/1h")

// presetTypes has the settings that come with the presets.
func presetTypes(presets []label.Preset, lowCap limit.Set, digestAfter time.Duration) map[email.Type]Type {
	types := map[email.Type]Type{}
	for _, preset := range presets {
		settings := Type{News: presetNews, OnlyMentions: true}
		switch {
		case preset == label.Cron:
			settings = Type{News: presetNews, Separate: true}
		case preset == label.Django:
			settings = Type{News: presetNews, Separate: true, Immutable: true}
		case preset.IsMonitoring(): // of normal priority, but capped like the others
			settings = Type{News: presetNews, Separate: true, Immutable: true, OwnCap: true, Cap: lowCap, After: min(10*time.Minute, digestAfter)}
		}
		for _, kind := range preset.Types() {
			types[kind] = settings
		}
	}
	return types
}

// readTypes lays the site's settings over those that its presets have made.
func readTypes(root *table, types map[email.Type]Type, digestsEnabled bool) {
	seen := map[email.Type]bool{}
	root.named("type", func(name string, t *table) {
		kind := email.TypeOf(name)
		if kind == "" || seen[kind] {
			t.failTable("each [type.NAME] needs a name of its own, and letter case does not count")
		}
		seen[kind] = true
		settings := types[kind]
		settings.read(t)
		if settings.DigestOnly && !digestsEnabled {
			t.fail("cap", "a cap of 0 means digests only, but digest.enabled is false")
		}
		types[kind] = settings
	})
}

func (k *Type) read(t *table) {
	k.DigestOnly = t.limitsOrZero("cap", &k.Cap)
	k.OwnCap = k.OwnCap || t.has("cap")
	t.limitsOrZero("news", &k.News)
	k.OnlyMentions = k.OnlyMentions && !t.has("news")
	t.duration("after", &k.After)
	t.flag("separate", &k.Separate)
	mutable := !k.Immutable
	t.flag("mutable", &mutable)
	k.Immutable = !mutable
}
