package prefs

import (
	"cmp"
	"slices"
	"time"
)

const day = 24 * time.Hour

// schedule is when a reader takes mail. The zero value takes it at any time.
type schedule struct {
	frequency Frequency
	zone      *time.Location
	weekday   time.Weekday
	// These are readings of the reader's wall clock. The last two are equal
	// when there are no quiet hours.
	at, quietFrom, quietUntil time.Duration
}

func scheduleOf(p Preference, siteZone *time.Location) schedule {
	s := schedule{
		frequency: p.Frequency,
		zone:      cmp.Or(p.Zone.location(), siteZone),
		weekday:   time.Weekday(max(0, slices.Index(Days, cmp.Or(p.Day, DefaultDay)))),
		at:        cmp.Or(p.At, DefaultClock).sinceMidnight(),
	}
	if from, until := p.Quiet.Ends(); from != "" {
		s.quietFrom, s.quietUntil = from.sinceMidnight(), until.sinceMidnight()
	}
	return s
}

func (s schedule) due(spooled time.Time, after time.Duration, now time.Time) time.Time {
	var due time.Time
	switch {
	case s.frequency == Hourly:
		due = spooled.Add(time.Hour - (timeOfDay(spooled.In(s.zone))+time.Hour-s.at%time.Hour)%time.Hour)
	case s.frequency.IsDigest():
		due = s.nextDay(spooled)
	case s.frequency == All, s.isQuiet(spooled):
		due = spooled // it has nothing to wait for but the end of quiet hours
	default:
		due = spooled.Add(after)
	}
	if due.Before(now) && s.isQuiet(now) {
		due = now
	}
	return s.afterQuiet(due)
}

// nextDay is the first daily or weekly delivery after t.
func (s schedule) nextDay(t time.Time) time.Time {
	year, month, today := t.In(s.zone).Date()
	for date := time.Date(year, month, today, 0, 0, 0, 0, time.UTC); ; date = date.Add(day) {
		if s.frequency == Weekly && date.Weekday() != s.weekday {
			continue
		}
		if delivery := firstShowing(date.Add(s.at), s.zone); delivery.After(t) {
			return delivery
		}
	}
}

// firstShowing is when a zone's clocks first show a reading, given as UTC, or jump past
// it. time.Date will not do: for a skipped or repeated hour it may give either of two times.
func firstShowing(reading time.Time, zone *time.Location) time.Time {
	before, after := offset(reading.Add(-day), zone), offset(reading.Add(day), zone)
	for _, guess := range [...]time.Duration{before, after} {
		if t := reading.Add(-guess); offset(t, zone) == guess {
			return t
		}
	}
	jump, _ := reading.Add(-before).In(zone).ZoneBounds()
	return jump
}

// isQuiet goes by the wall clock, so a repeated hour is quiet both times.
func (s schedule) isQuiet(t time.Time) bool {
	return s.quietFrom != s.quietUntil &&
		clockSpan(s.quietFrom, timeOfDay(t.In(s.zone))) < clockSpan(s.quietFrom, s.quietUntil)
}

// afterQuiet is the first moment from t on that is not quiet.
func (s schedule) afterQuiet(t time.Time) time.Time {
	for s.isQuiet(t) {
		end := t.Add(clockSpan(timeOfDay(t.In(s.zone)), s.quietUntil))
		if change, _ := end.In(s.zone).ZoneBounds(); change.After(t) {
			end = change // the clocks are set on the way: look at them again then
		}
		t = end
	}
	return t
}

// clockSpan is how far a clock's hands go from one reading to the next.
func clockSpan(from, to time.Duration) time.Duration { return (to - from + day) % day }

func timeOfDay(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
}

func offset(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (c Clock) sinceMidnight() time.Duration {
	t, _ := time.Parse(clockLayout, string(c)) // parseClock wrote it
	return timeOfDay(t)
}
