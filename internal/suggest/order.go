package suggest

import (
	"cmp"
	"maps"
	"slices"
)

// mostFirst lists the keys by falling weight, and then by name.
func mostFirst[Key ~string, Value any](all map[Key]Value, weight func(Value) int) []Key {
	return slices.SortedFunc(maps.Keys(all), func(a, b Key) int {
		return cmp.Or(cmp.Compare(weight(all[b]), weight(all[a])), cmp.Compare(a, b))
	})
}

func itself(n int) int { return n }
