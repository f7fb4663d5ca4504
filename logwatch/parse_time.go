package logwatch

import (
	"strings"
	"time"

	"postweir/internal/maillog"
)

// stamp is a timestamp cut into the part that seldom changes and the rest.
type stamp struct {
	// minute is "2026-03-04T09:15" or "Mar  4 09:15".
	minute  string
	zone    string
	seconds time.Duration
	hasYear bool
}

// stampReader reads timestamps, and remembers the last. A date is then worked out
// once a minute, and a line with the same stamp as the one before needs no work.
type stampReader struct {
	// yearless tells that the last event's year was guessed.
	yearless bool

	// start is the time that last.minute and last.zone mean, given latest.
	last          stamp
	start, latest time.Time
	// whole is the last stamp with its blank, and exact its time.
	whole []byte
	exact time.Time
}

// cut reads a leading timestamp into e. Of two on one line the inner is
// Postfix's own and wins, unless only the outer has a year and a zone.
func (r *stampReader) cut(line string, latest time.Time, e *maillog.Event) (rest string, ok bool) {
	sameLatest := latest == r.latest //nolint:staticcheck // one is a copy of the other, and Equal is slower
	if n := len(r.whole); n > 0 && n < len(line) && line[:n] == string(r.whole) && e.Time.IsZero() && sameLatest {
		e.Time, r.yearless = r.exact, !r.last.hasYear
		return skipBlanks(line[n:]), true
	}
	s, rest, ok := r.split(line)
	if !ok || (!s.hasYear && !e.Time.IsZero() && !r.yearless) {
		return rest, ok
	}
	if s.minute != r.last.minute || s.zone != r.last.zone || !sameLatest {
		r.last = stamp{minute: strings.Clone(s.minute), zone: strings.Clone(s.zone), hasYear: s.hasYear}
		r.start, r.latest, r.whole = s.start(latest), latest, r.whole[:0]
	}
	if !r.start.IsZero() {
		e.Time, r.yearless = r.start.Add(s.seconds), !s.hasYear
		if rest != "" {
			r.whole, r.exact = append(r.whole[:0], line[:len(line)-len(rest)]...), e.Time
		}
	}
	return rest, true
}

// leads reports whether a line starts with a timestamp.
func (r *stampReader) leads(line string) bool {
	_, _, ok := r.split(line)
	return ok
}

func (r *stampReader) split(line string) (s stamp, rest string, ok bool) {
	end := len(r.last.minute)
	if end == 0 || !strings.HasPrefix(line, r.last.minute) {
		end = minuteLength(line)
	}
	if end == 0 || !hasShape(line[end:], ":00") {
		return s, line, false
	}
	s.minute, s.hasYear = line[:end], hasShape(line, "0000-")
	nanoseconds, rest := cutFraction(line[end+3:])
	s.seconds = time.Duration(line[end+1]-'0')*10*time.Second + time.Duration(line[end+2]-'0')*time.Second + time.Duration(nanoseconds)
	if s.hasYear {
		s.zone, rest = cutZone(rest)
	}
	if rest != "" && rest[0] != ' ' && rest[0] != '\t' {
		return s, line, false
	}
	return s, skipBlanks(rest), true
}

// minuteLength measures a timestamp up to its minutes, or returns 0.
func minuteLength(line string) int {
	const iso = "0000-00-00T00:00"
	if hasShape(line, iso) || hasShape(line, "0000-00-00 00:00") {
		return len(iso)
	}
	month, rest := cutWord(line)
	day, rest := cutWord(rest)
	if month == "" || len(month) > 16 || len(day) > 2 || !hasShape(day, "0") || !hasShape(rest, "00:00") || strings.Contains(month, ":") {
		return 0
	}
	return len(line) - len(rest) + len("00:00")
}

func cutZone(s string) (zone, rest string) {
	if strings.HasPrefix(s, "Z") {
		return s[:1], s[1:]
	}
	if s != "" && (s[0] == '+' || s[0] == '-') {
		for _, shape := range [...]string{"00:00", "0000", "00"} {
			if hasShape(s[1:], shape) {
				return s[:1+len(shape)], s[1+len(shape):]
			}
		}
	}
	return "", s
}

// hasShape reports whether s starts like shape, in which 0 is any digit.
func hasShape(s, shape string) bool {
	if len(s) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if s[i] != shape[i] && (shape[i] != '0' || !isDecimal(s[i])) {
			return false
		}
	}
	return true
}

// start is the stamp's minute, or zero if there is no such date.
func (s stamp) start(latest time.Time) time.Time {
	if s.hasYear {
		layout := "2006-01-02T15:04"
		if s.zone != "" {
			layout += "Z0700"
		}
		zone := strings.Replace(s.zone, ":", "", 1)
		if len(zone) == len("+01") {
			zone += "00"
		}
		t, _ := time.ParseInLocation(layout, strings.Replace(s.minute, " ", "T", 1)+zone, time.Local)
		return t
	}
	name, rest := cutWord(s.minute)
	month := monthNames[strings.ToLower(strings.TrimSuffix(name, "."))]
	day, rest := cutNumber(rest)
	hour, rest := cutNumber(skipBlanks(rest))
	minute, _ := cutNumber(strings.TrimPrefix(rest, ":"))
	if month == 0 || day < 1 || day > 31 || hour > 23 || minute > 59 {
		return time.Time{}
	}
	if latest.IsZero() {
		latest = time.Now().Add(zoneSlack)
	}
	t := time.Date(latest.Year(), month, day, hour, minute, 0, 0, time.Local)
	if t.After(latest) {
		t = time.Date(latest.Year()-1, month, day, hour, minute, 0, 0, time.Local)
	}
	return t
}

// zoneSlack is how far ahead of our clock a log from another time zone can seem.
const zoneSlack = 48 * time.Hour

// monthNames holds the abbreviations that journalctl prints in common locales.
// A line with any other month is still read, without its time.
var monthNames = func() map[string]time.Month {
	names := map[string]time.Month{}
	for i, spellings := range [...]string{
		"jan janv jän ene gen sty led ian oca tammi янв січ ιαν 1月 1월",
		"feb févr fév fev lut úno febr şub helmi фев лют φεβ 2月 2월",
		"mar mär mrz mars mrt bře márc maalis мар бер μαρ μάρ 3月 3월",
		"apr avr avril abr kwi dub ápr nis huhti апр кві απρ 4月 4월",
		"may mai mag mei maj kvě máj touko май мая тра μαΐ μάι μαϊ 5月 5월",
		"jun juin juni giu cze čen jún iun haz kesä июн чер ιουν ιούν 6月 6월",
		"jul juil juill juli lug lip čec júl iul tem heinä июл лип ιουλ ιούλ 7月 7월",
		"aug août ago sie srp ağu elo авг сер αυγ αύγ 8月 8월",
		"sep sept set wrz zář szept eyl syys сен вер σεπ 9月 9월",
		"oct okt ott out paź říj eki loka окт жов οκτ 10月 10월",
		"nov lis kas marras ноя лис νοε νοέ 11月 11월",
		"dec dez déc dic des gru pro ara joulu дек гру δεκ 12月 12월",
	} {
		for name := range strings.FieldsSeq(spellings) {
			names[name] = time.Month(i + 1)
		}
	}
	return names
}()
