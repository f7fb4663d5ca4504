package audit

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"math"
	"time"

	"postweir/internal/chart"
	"postweir/internal/email"
	"postweir/internal/limit"
)

//go:embed report.html
var pageSource string

// WriteHTML writes the report as one page that has no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	layout, err := template.New("report").Funcs(template.FuncMap{
		"number": number, "percent": percent, "place": place, "cause": causeText,
		"style":     func() template.CSS { return template.CSS(chart.Style) },
		"printable": func(text any) string { return email.Printable(fmt.Sprint(text)) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	page := htmlReport{view: view{r}, Columns: providerColumns, ComplaintText: r.complaintText, ApproximateText: approximateText}
	for _, f := range r.Findings {
		message, reply := cutQuote(f)
		page.Problems = append(page.Problems, findingCard{f, message, reply})
	}
	var quiet []providerCard // their smaller charts go last
	for _, p := range page.shown() {
		page.Rows = append(page.Rows, p.cells())
		card := providerCard{ProviderTraffic: p, Chart: page.chart(&p)}
		card.Latest, card.Earlier = p.latestEpisodes()
		if len(card.Latest)+len(p.Advice) > 0 {
			page.Cards = append(page.Cards, card)
		} else {
			quiet = append(quiet, card)
		}
	}
	page.Cards = append(page.Cards, quiet...)
	return layout.Execute(w, page)
}

type htmlReport struct {
	view
	ComplaintText, ApproximateText string
	Problems                       []findingCard
	Columns                        []string
	Rows                           [][]string
	Cards                          []providerCard
}

type findingCard struct {
	Finding
	Said, Reply string
}

type providerCard struct {
	ProviderTraffic
	Chart   *chart.Chart
	Latest  []Episode
	Earlier int
}

func (h htmlReport) chartLabel(e Episode, band chart.Band, width int) chart.Label {
	end := "not ended"
	if h.hasEnded(e) {
		end = fmt.Sprintf("ended %s at %s/min", h.clock(e.End, e.Start), number(e.EndRatePerMinute))
	}
	percent := func(bars int) float64 { return math.Round(1000*float64(bars)/float64(width)) / 10 }
	return chart.Label{
		Left: percent(band.X), Right: percent(width - band.X - band.Width),
		Text: fmt.Sprintf("began %s at %s/min, %s", h.clock(e.Start, time.Time{}), number(e.RatePerMinute), end),
	}
}

// chart draws the report's whole period, so that all providers' charts can be compared.
func (h htmlReport) chart(p *ProviderTraffic) *chart.Chart {
	if len(p.timeline.bars) == 0 {
		return nil
	}
	clock := func(t time.Time) int64 { return t.Unix() + h.zone }
	var line timeline
	line.widen(max(barWidth(clock(h.To)-clock(h.From)), p.timeline.width))
	for _, b := range p.timeline.bars {
		line.add(b.start, b.Counts)
	}
	first := barStart(clock(h.From), line.width)
	x := func(second int64) int { return int((second - first) / line.width) }
	layout := "Jan 2 15:04"
	if line.width < 60 {
		layout = "15:04:05"
	} else if line.width >= 24*3600 {
		layout = "Jan 2 2006"
	}
	label := func(second int64) string { return time.Unix(second, 0).UTC().Format(layout) }

	const fewestBars = 20 // or a short log would be drawn as one wide bar
	c := &chart.Chart{Title: "Delivery attempts", Width: max(x(clock(h.To))+1, fewestBars), Unit: "per " + limit.FormatDuration(time.Duration(line.width)*time.Second)}
	c.Width += c.Width % 2 // puts the middle tick between two bars
	for _, tick := range []int{0, c.Width / 2, c.Width} {
		c.Ticks = append(c.Ticks, label(first+int64(tick)*line.width))
	}
	for _, b := range line.bars {
		c.Add(x(b.start), label(b.start), chart.Sent.Of(b.Sent), chart.Deferred.Of(b.Deferred), chart.Bounced.Of(b.Bounced))
	}
	for i, episode := range p.Episodes {
		if episode.Start.IsZero() {
			continue
		}
		start := x(clock(episode.Start))
		band := chart.Band{X: start, Width: x(clock(episode.End)) - start + 1}
		c.Bands = append(c.Bands, band)
		if i >= len(p.Episodes)-shownEpisodes {
			c.Labels = append(c.Labels, h.chartLabel(episode, band, c.Width))
		}
	}
	return c
}
