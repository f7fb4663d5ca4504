package pages

import (
	"slices"
	"strings"

	"postweir/internal/prefs"
	"postweir/internal/words"
)

// option is one entry of a select element.
type option struct {
	Value, Label string
	Selected     bool
}

func selecting(value string, options []option) []option {
	for i := range options {
		options[i].Selected = options[i].Value == value
	}
	return options
}

var offered = []prefs.Frequency{prefs.All, "1/1h", "10/24h", "3/24h", prefs.Hourly, prefs.Daily, prefs.Weekly, prefs.Never}

// Frequencies includes a limit that was set elsewhere, so that saving keeps it.
func (f form) Frequencies(m menu) []option {
	frequencies := offered
	if current := prefs.Frequency(m.Value); current != "" && !slices.Contains(offered, current) {
		frequencies = slices.Insert(slices.Clone(offered), 1, current)
	}
	options := []option{{Label: m.unset}}
	for _, frequency := range frequencies {
		options = append(options, option{Value: string(frequency), Label: wording(f.words, frequency)})
	}
	return selecting(m.Value, options)
}

// Days lists the week from Monday.
func (f form) Days() (options []option) {
	w := f.words
	for i, name := range []string{w.T("Monday"), w.T("Tuesday"), w.T("Wednesday"), w.T("Thursday"), w.T("Friday"), w.T("Saturday"), w.T("Sunday")} {
		options = append(options, option{Value: string(prefs.Days[(i+1)%len(prefs.Days)]), Label: name})
	}
	return selecting(f.Day, options)
}

// Zones includes the reader's own, which may go by an older name.
func (f form) Zones() (options []option) {
	zones := append(slices.Clone(prefs.Zones()), prefs.Zone(f.Zone))
	slices.Sort(zones)
	for _, zone := range slices.Compact(zones) {
		options = append(options, option{Value: string(zone), Label: strings.ReplaceAll(string(zone), "_", " ")})
	}
	return selecting(f.Zone, options)
}

// Languages names each in its own language.
func (f form) Languages() []option {
	options := []option{{Label: f.words.T("Automatic")}}
	for _, l := range words.Languages {
		options = append(options, option{Value: string(l), Label: l.Name()})
	}
	return selecting(f.Language, options)
}
