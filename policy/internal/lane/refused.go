package lane

import (
	"slices"
	"strings"
	"time"
)

// refused lists the recipients, or the sending domains, whose mail a provider has
// lately refused. One mailbox's reply can be misread, or written by its owner.
type refused[Name ~string] struct {
	names []Name
	last  time.Time
}

// add notes a refusal, and returns how many names have had one with no gap longer
// than memory. It remembers no more than most.
func (r *refused[Name]) add(name Name, most int, memory time.Duration, now time.Time) int {
	if now.Sub(r.last) > memory {
		r.clear()
	}
	r.last = now
	if len(r.names) < most && !slices.Contains(r.names, name) {
		r.names = append(r.names, Name(strings.Clone(string(name))))
	}
	return len(r.names)
}

func (r *refused[Name]) forget(match func(Name) bool) { r.names = slices.DeleteFunc(r.names, match) }

func (r *refused[Name]) clear() { r.names = nil }
