// Package limit is the arithmetic of limits: how they are written, and how a
// counter fills and drains. Its functions take the time as an argument and do
// no I/O; a limit that cannot be parsed gives an error that shows the right form.
package limit

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxCount bounds a limit's count and burst.
	MaxCount = 1_000_000_000
	// MaxPeriod bounds a limit's period.
	MaxPeriod = 366 * day
	// MaxSet bounds how many limits a list may hold.
	MaxSet = 8
)

// Limit allows Count recipients per Period. With a Burst it is a token bucket
// of that size; without one, a sliding window.
type Limit struct {
	Count  int
	Period time.Duration
	Burst  int
}

// Set is a list of limits that must all hold, the longest period first. An
// empty one limits nothing.
type Set []Limit

var limitForm = regexp.MustCompile(`^(\d+)\s*/\s*(\S+)(?:\s+burst\s+(\d+))?$`)

// Parse reads "5/1h", "5/h" or "120/1m burst 10".
func Parse(text string) (Limit, error) {
	parts := limitForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return Limit{}, fmt.Errorf(`%.60q is not a limit: write "5/1h", "120/1m burst 10" or "none"`, text)
	}
	if parts[2][0] > '9' {
		parts[2] = "1" + parts[2]
	}
	var l Limit
	var err error
	l.Period, err = ParseDuration(parts[2])
	if err != nil {
		return Limit{}, fmt.Errorf("in the limit %.60q, %w", text, err)
	}
	if l.Period < time.Millisecond || l.Period > MaxPeriod {
		return Limit{}, fmt.Errorf("the period of %.60q must be from 1ms to %s", text, FormatDuration(MaxPeriod))
	}
	l.Count, err = parseCount(parts[1])
	if err == nil && parts[3] != "" {
		l.Burst, err = parseCount(parts[3])
	}
	if err != nil {
		return Limit{}, fmt.Errorf("in the limit %.60q, %w", text, err)
	}
	return l, nil
}

func parseCount(digits string) (int, error) {
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || n > MaxCount {
		return 0, fmt.Errorf(`a count must be from 1 to %d; for no limit write "none"`, MaxCount)
	}
	return n, nil
}

// ParseSet reads a list of limits, or "none".
func ParseSet(texts ...string) (Set, error) {
	if len(texts) == 1 && strings.EqualFold(strings.TrimSpace(texts[0]), "none") {
		return nil, nil
	}
	if len(texts) == 0 {
		return nil, errors.New(`the list of limits is empty: for no limit write "none"`)
	}
	if len(texts) > MaxSet {
		return nil, fmt.Errorf("a list may hold at most %d limits", MaxSet)
	}
	set := make(Set, len(texts))
	for i, text := range texts {
		var err error
		set[i], err = Parse(text)
		if err != nil {
			return nil, err
		}
	}
	// With a fixed order, a list that an operator rearranges is the same list.
	slices.SortStableFunc(set, func(a, b Limit) int { return cmp.Compare(b.Period, a.Period) })
	return set, nil
}

// MustParse is ParseSet for limits written in the program.
func MustParse(texts ...string) Set {
	set, err := ParseSet(texts...)
	if err != nil {
		panic(err)
	}
	return set
}

// Capacity is how many recipients an idle limit admits at once.
func (l Limit) Capacity() int { return cmp.Or(l.Burst, l.Count) }

// Room is the part of the capacity that a claim with this reserve may fill.
func (l Limit) Room(reserve Percent) int { return l.Capacity() - max(reserve.Of(l.Capacity()), 0) }

// TokenInterval is the nanoseconds in which a bucket gains one token, rounded up.
func (l Limit) TokenInterval() int64 { return (int64(l.Period) + int64(l.Count) - 1) / int64(l.Count) }

// PerSecond is the limit's sustained rate.
func (l Limit) PerSecond() float64 { return float64(l.Count) / l.Period.Seconds() }

func (l Limit) String() string {
	text := strconv.Itoa(l.Count) + "/" + FormatDuration(l.Period)
	if l.Burst > 0 {
		text += " burst " + strconv.Itoa(l.Burst)
	}
	return text
}

// MarshalText writes a limit as the configuration does.
func (l Limit) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText is Parse for decoders.
func (l *Limit) UnmarshalText(text []byte) (err error) {
	*l, err = Parse(string(text))
	return err
}

func (s Set) String() string {
	if len(s) == 0 {
		return "none"
	}
	texts := make([]string, len(s))
	for i, l := range s {
		texts[i] = l.String()
	}
	return strings.Join(texts, ", ")
}

// Percent is a share of a limit's capacity.
type Percent int

// Of rounds the share up, but leaves at least one recipient outside it.
func (p Percent) Of(capacity int) int {
	return min((capacity*int(p)+99)/100, capacity-1)
}
