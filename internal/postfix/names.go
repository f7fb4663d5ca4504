package postfix

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// names.txt lists the parameters of Postfix 3.7, less the per-transport ones.
//
//go:embed names.txt
var namesFile string

var builtinNames = sync.OnceValue(func() []string {
	return slices.Sorted(strings.FieldsSeq(namesFile))
})

// Builtin reports whether Postfix 3.7 has a parameter whatever master.cf holds.
func Builtin(name string) bool {
	_, found := slices.BinarySearch(builtinNames(), name)
	return found
}

// The endings of the queue manager's per-transport limits.
const (
	DestinationDelay   = "_destination_rate_delay"
	TransportDelay     = "_transport_rate_delay"
	ConcurrencyLimit   = "_destination_concurrency_limit"
	InitialConcurrency = "_initial_destination_concurrency"
	RecipientLimit     = "_destination_recipient_limit"
	CohortLimit        = "_destination_concurrency_failed_cohort_limit"
)

// An ending comes before any that it ends with.
var transportSuffixes = []string{
	DestinationDelay, TransportDelay, ConcurrencyLimit, InitialConcurrency, RecipientLimit, CohortLimit,
	"_destination_concurrency_negative_feedback", "_destination_concurrency_positive_feedback",
	"_delivery_slot_cost", "_delivery_slot_discount", "_delivery_slot_loan", "_minimum_delivery_slots",
	"_extra_recipient_limit", "_recipient_limit", "_recipient_refill_delay", "_recipient_refill_limit",
}

// CutTransport splits a parameter that the queue manager reads for one
// transport, such as slow_destination_rate_delay. The default_ ones are not such.
func CutTransport(name string) (transport, suffix string, ok bool) {
	for _, suffix := range transportSuffixes {
		if transport, found := strings.CutSuffix(name, suffix); found {
			return transport, suffix, transport != "" && !Builtin(name)
		}
	}
	return "", "", false
}

// DefaultFor names the parameter that a per-transport one falls back on.
func DefaultFor(suffix string) string {
	if suffix == InitialConcurrency {
		return suffix[1:]
	}
	return "default" + suffix
}

// maxNameLength keeps the search short for a name that came out of a log.
const maxNameLength = 120

// Nearest finds the real parameter that a name most likely misspells, or "".
// The transports are those that master.cf defines, if it is known.
func Nearest(name string, transports ...string) string {
	if len(name) > maxNameLength {
		return ""
	}
	candidates := slices.Clone(builtinNames())
	if len(transports) == 0 {
		own, _, _ := strings.Cut(name, "_")
		transports = []string{"smtp", "relay", "lmtp", "local", "virtual", own}
	}
	for _, transport := range transports {
		for _, suffix := range transportSuffixes {
			candidates = append(candidates, transport+suffix)
		}
	}
	lower := strings.ToLower(name)
	best, bestDistance := "", len(name)/4+2
	for _, candidate := range candidates {
		if candidate == name {
			return "" // spelt right: what it lacks is a service
		}
		distance := levenshtein.ComputeDistance(lower, strings.ToLower(candidate))
		// People leave out a word, as in slow_rate_delay.
		for _, word := range []string{"_destination_", "_default_"} {
			if strings.Replace(candidate, word, "_", 1) == lower {
				distance = min(distance, 1)
			}
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
