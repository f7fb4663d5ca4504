package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"postweir/internal/maillog"
)

// A gauge measures one kind of limit. It counts a delivery as over the limit
// only if the log's whole seconds cannot explain it.
type gauge interface {
	observe(e *maillog.Event, nexthop string, into *evidence)
	reset()
	configured() string
	measured(evidence) string
}

// evidence is what one run of Postfix showed about one limit.
type evidence struct {
	// held counts the deliveries that waited for the limit; over, those that broke it.
	deliveries, held, over int
	// gaps sums the time before each held delivery, and fastest is the shortest mean gap of a burst.
	gaps, fastest time.Duration
	// most is the highest count seen.
	most int
}

func (e evidence) outcome() Outcome {
	switch {
	// A few deliveries over the limit can be the work of a slow syslog, or of a clock that was set.
	case e.over > 0 && e.over*10 > e.held:
		return NotWorking
	case e.held >= 2:
		return Working
	}
	return TooLittle
}

// delivery is one SMTP transaction. The log has a line for each of its recipients.
type delivery struct {
	end     int64
	lasted  time.Duration
	message uint64
	pid     int
}

// history keeps the last few deliveries to each destination.
type history struct {
	// overall makes all destinations one.
	overall bool
	keep    int
	recent  *simplelru.LRU[uint64, []delivery]
}

func (h *history) reset() { h.recent = nil }

// add returns the destination's deliveries, this one last, or nil if the line
// is another recipient of one that it has.
func (h *history) add(e *maillog.Event, nexthop string, lasted time.Duration) []delivery {
	if h.recent == nil {
		h.recent = newLRU[uint64, []delivery](maxDestinations)
	}
	var key uint64
	if !h.overall {
		key = hashOf(nexthop)
	}
	d := delivery{e.Time.UnixNano(), lasted, hashOf(string(e.QueueID)), e.PID}
	recent, _ := h.recent.Peek(key)
	switch {
	case slices.ContainsFunc(recent, func(r delivery) bool { return r.message == d.message && r.pid == d.pid }):
		return nil
	case len(recent) > 0 && d.end < recent[len(recent)-1].end:
		recent = recent[:0]
	case len(recent) == h.keep:
		recent = slices.Delete(recent, 0, 1)
	}
	recent = append(recent, d)
	h.recent.Add(key, recent)
	return recent
}

// delayGauge measures a rate delay. Postfix's timers count whole seconds, so
// single gaps can be short: it judges runs of deliveries.
type delayGauge struct {
	history
	delay time.Duration
}

func (g *delayGauge) observe(e *maillog.Event, nexthop string, into *evidence) {
	recent := g.add(e, nexthop, 0)
	if recent == nil {
		return
	}
	into.deliveries++
	last := len(recent) - 1
	span := func(gaps int) time.Duration { return time.Duration(recent[last].end - recent[last-gaps].end) }
	for gaps := last; gaps >= 2; gaps-- {
		// Allow one second for whole-second timestamps, and a fifth for Postfix's timers.
		if n := time.Duration(gaps); span(gaps)+time.Second < (n*g.delay-time.Second)/5*4 {
			if mean := max(span(gaps), time.Second) / n; into.over == 0 || mean < into.fastest {
				into.fastest = mean
			}
			into.over++
			return
		}
	}
	if last == 0 {
		return
	}
	// It was in the queue before the delay ran out, and left soon after.
	if gap := span(1); gap > 0 && gap >= g.delay-time.Second && gap <= 2*g.delay+10*time.Second && e.Delay > gap-g.delay/2 {
		into.held++
		into.gaps += gap
	}
}

func (g *delayGauge) configured() string { return rate(g.delay) }

func (g *delayGauge) measured(e evidence) string {
	switch {
	case e.outcome() == NotWorking:
		return rate(e.fastest)
	case e.held > 0:
		return rate(e.gaps / time.Duration(e.held))
	}
	return ""
}

func rate(gap time.Duration) string {
	if gap > time.Minute {
		return fmt.Sprintf("%.3g an hour", float64(time.Hour)/float64(gap))
	}
	return fmt.Sprintf("%.3g a minute", float64(time.Minute)/float64(gap))
}

// concurrencyGauge measures how many deliveries ran at once.
type concurrencyGauge struct {
	history
	limit int
}

func (g *concurrencyGauge) observe(e *maillog.Event, nexthop string, into *evidence) {
	waited, lasted := stages(e.Text)
	recent := g.add(e, nexthop, lasted)
	if recent == nil {
		return
	}
	into.deliveries++
	now := recent[len(recent)-1]
	// Postfix rounds times to two digits, and a whole-second stamp may be a second early.
	var slack time.Duration
	if e.Time.Nanosecond() == 0 {
		slack = time.Second
	}
	// Count the deliveries that certainly ran at one moment, going back from this one.
	var pids []int
	latestStart, certain := int64(0), 0
	for _, d := range slices.Backward(recent) {
		if d.end < now.end-int64(lasted) || slices.Contains(pids, d.pid) {
			break
		}
		pids = append(pids, d.pid)
		latestStart = max(latestStart, d.end+int64(slack+20*time.Millisecond-d.lasted/100*95))
		if latestStart < d.end {
			certain = len(pids)
		}
	}
	into.most = max(into.most, certain)
	if certain > g.limit {
		into.over++
	} else if len(pids) == g.limit && waited >= max(lasted/2, 100*time.Millisecond) {
		into.held++
		into.most = max(into.most, g.limit)
	}
}

// maxHistory is the most deliveries kept for a destination, so a greater
// concurrency limit cannot be proved.
const maxHistory = 32

// stages reads "delays=a/b/c/d": b is the wait in the queue manager, c and d the delivery.
func stages(text string) (waited, lasted time.Duration) {
	_, rest, _ := strings.Cut(text, ", delays=")
	rest, _, _ = strings.Cut(rest, ",")
	var parts [4]time.Duration
	for i := range parts {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if n, err := strconv.ParseFloat(part, 64); err == nil && n > 0 && n < 1e8 {
			parts[i] = time.Duration(n * float64(time.Second))
		}
	}
	return parts[1], parts[2] + parts[3]
}

func (g *concurrencyGauge) configured() string { return fmt.Sprintf("%d at once", g.limit) }

func (g *concurrencyGauge) measured(e evidence) string { return counted(e.most, "%d at once") }

func counted(n int, format string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(format, n)
}

// recipientGauge measures recipients per delivery. The lines of one delivery
// come from one process and agree in all that follows the address.
type recipientGauge struct {
	limit int
	// open has the last delivery of each process.
	open *simplelru.LRU[int, batch]
}

type batch struct {
	message, result uint64
	size            int
}

func (g *recipientGauge) reset() { g.open = nil }

func (g *recipientGauge) observe(e *maillog.Event, _ string, into *evidence) {
	if g.open == nil {
		g.open = newLRU[int, batch](maxDestinations)
	}
	_, result, _ := strings.Cut(e.Text, ", relay=")
	b := batch{hashOf(string(e.QueueID)), hashOf(result), 1}
	// After a long wait the times are too coarse to tell two deliveries apart.
	if last, _ := g.open.Peek(e.PID); last.message == b.message && last.result == b.result && e.Delay < 10*time.Second {
		b.size = last.size + 1
	} else {
		into.deliveries++
	}
	g.open.Add(e.PID, b)
	into.most = max(into.most, b.size)
	if b.size == g.limit && g.limit > 1 {
		into.held++
	} else if b.size == g.limit+1 {
		into.over++
	}
}

func (g *recipientGauge) configured() string { return perDelivery(g.limit) }

func (g *recipientGauge) measured(e evidence) string { return perDelivery(e.most) }

func perDelivery(n int) string {
	if n == 1 {
		return "1 recipient a delivery"
	}
	return counted(n, "%d recipients a delivery")
}
