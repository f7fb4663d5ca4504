package postfix

import (
	"fmt"
	"slices"
)

// Version is the first two numbers of a version of Postfix. Zero is unknown.
type Version [2]int

// ParseVersion reads the start of "3.7.11" or "3.11-20250801".
func ParseVersion(text string) (v Version) {
	if _, err := fmt.Sscanf(text, "%d.%d", &v[0], &v[1]); err != nil {
		return Version{}
	}
	return v
}

// Before reports whether v is the older.
func (v Version) Before(other Version) bool { return slices.Compare(v[:], other[:]) < 0 }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v[0], v[1]) }
