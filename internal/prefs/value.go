package prefs

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"postweir/internal/limit"
)

// The values of a preference are kept in the one spelling that their Parse
// function gives. The empty value of each is "not set".
type (
	// Frequency is one of the constants below, or a limit such as "3/24h".
	Frequency string
	// Clock is a time of day, such as "08:00".
	Clock string
	// Day is a day of the week, such as "monday".
	Day string
	// Zone is an IANA time zone, such as "Europe/Berlin".
	Zone string
	// Quiet is a range of the day, such as "22:00-07:00", or NoQuiet.
	Quiet string
)

// The frequencies that are no limit.
const (
	All    Frequency = "all"
	Hourly Frequency = "hourly"
	Daily  Frequency = "daily"
	Weekly Frequency = "weekly"
	Never  Frequency = "never"
)

// What holds for a reader who chose no time or day.
const (
	DefaultClock Clock = "08:00"
	DefaultDay   Day   = "monday"
)

// NoQuiet lifts the quiet hours of a wider preference.
const NoQuiet Quiet = "none"

const (
	clockLayout = "15:04"
	// A sliding window costs memory in step with its count.
	maxAllowance = 10_000
)

// Days lists the days in the order of time.Weekday.
var Days = []Day{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}

var periodWords = strings.NewReplacer("minute", "m", "hour", "h", "day", "d", "week", "w", " per ", "/")

func parseFrequency(text string) (Frequency, error) {
	word := Frequency(strings.ToLower(text))
	if word == All || word == Never || word.IsDigest() {
		return word, nil
	}
	l, err := limit.Parse(periodWords.Replace(string(word)))
	if err != nil || l.Burst > 0 || l.Count > maxAllowance {
		return "", fmt.Errorf("%.40q is not a frequency: write all, hourly, daily, weekly, never, or a limit like 3/1d (of 1 to %d)", text, maxAllowance)
	}
	return Frequency(l.String()), nil
}

// IsDigest reports whether the reader wants digests only.
func (f Frequency) IsDigest() bool { return f == Hourly || f == Daily || f == Weekly }

// Limit is the reader's "at most N per period", if that is what they chose.
func (f Frequency) Limit() (limit.Limit, bool) {
	if !strings.Contains(string(f), "/") {
		return limit.Limit{}, false
	}
	l, err := limit.Parse(string(f))
	return l, err == nil
}

func (f Frequency) describe() string {
	switch {
	case f == All:
		return "every message"
	case f == Never:
		return "never"
	case f.IsDigest():
		return string(f) + " digest"
	}
	return "at most " + string(f)
}

// parseClock also takes what spreadsheets make of a time.
func parseClock(text string) (Clock, error) {
	compact := strings.ToUpper(strings.Join(strings.Fields(text), ""))
	if compact == "24:00" {
		return "00:00", nil
	}
	for _, layout := range []string{clockLayout, "15:04:05", "3:04PM", "3:04:05PM", "3PM"} {
		if t, err := time.Parse(layout, compact); err == nil && t.Second() == 0 {
			return Clock(t.Format(clockLayout)), nil
		}
	}
	return "", fmt.Errorf("%.40q is not a time of day in hours and minutes, like 08:00 or 17:30", text)
}

func parseDay(text string) (Day, error) {
	word := strings.ToLower(text)
	for _, day := range Days {
		if len(word) >= len("mon") && strings.HasPrefix(string(day), word) {
			return day, nil
		}
	}
	return "", fmt.Errorf("%.40q is not a day of the week like monday", text)
}

var rangeSeparator = regexp.MustCompile(`[-–—]| to `)

func parseQuiet(text string) (Quiet, error) {
	word := strings.ToLower(text)
	if word == string(NoQuiet) {
		return NoQuiet, nil
	}
	if ends := rangeSeparator.Split(word, 3); len(ends) == 2 {
		from, badFrom := parseClock(ends[0])
		until, badUntil := parseClock(ends[1])
		if badFrom == nil && badUntil == nil && from != until {
			return Quiet(from + "-" + until), nil
		}
	}
	return "", fmt.Errorf("%.40q is not quiet hours: write two different times like 22:00-07:00, or none", text)
}

// Ends gives the first quiet minute and the first one after them, or two empty clocks.
func (q Quiet) Ends() (from, until Clock) {
	if first, second, ok := strings.Cut(string(q), "-"); ok {
		return Clock(first), Clock(second)
	}
	return "", ""
}

// zoneNames is the name column of the tz database's zone.tab. Go embeds the
// zones but cannot list them.
//
//go:embed zones.txt
var zoneNames string

// Zones lists the zones to offer a reader. Their older names are valid too.
var Zones = sync.OnceValue(func() (zones []Zone) {
	for name := range strings.FieldsSeq(zoneNames) {
		zones = append(zones, Zone(name))
	}
	return zones
})

// zoneForm leaves out abbreviations such as EST, which ignore summer time.
var zoneForm = regexp.MustCompile(`^(UTC|GMT|[A-Z][\w+-]*(/[A-Z][\w+-]*){0,2}[a-z][\w+-]*|[A-Z]\w*/[A-Z][\w+-]*)$`)

func parseZone(text string) (Zone, error) {
	zone := Zone(strings.ReplaceAll(text, " ", "_"))
	if i := slices.IndexFunc(Zones(), func(known Zone) bool { return strings.EqualFold(string(known), string(zone)) }); i >= 0 {
		zone = Zones()[i]
	}
	if !zoneForm.MatchString(string(zone)) || zone == "Local" || zone.location() == nil {
		return "", fmt.Errorf("%.40q is not an IANA time zone like Europe/Berlin", text)
	}
	return zone, nil
}

// locations keeps each zone once it is loaded, so that a decision opens no file.
var locations sync.Map

// location is nil for a zone that is not set or not known.
func (z Zone) location() *time.Location {
	if known, ok := locations.Load(z); ok {
		return known.(*time.Location)
	}
	loaded, err := time.LoadLocation(string(z))
	if err != nil || z == "" {
		return nil
	}
	locations.Store(z, loaded)
	return loaded
}
