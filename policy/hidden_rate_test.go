package policy

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"postweir/internal/email"
	"postweir/internal/rig"
)

var (
	wholeGrid = flag.Bool("whole-grid", false, "run every hidden limit, and print the figures")
	gridSeed  = flag.Uint64("grid-seed", 1, "seed of the times at which urgent mail comes")
)

// The targets for a mailing to a provider whose limit is a quarter of the configured rate.
const (
	mailingSize   = 2000
	slowestDrain  = 1.5 // times the mailing's size over the provider's rate
	mostRefused   = 0.02
	longestUrgent = 5 * time.Second
)

// penaltyStyle is what a provider does to a sender that pushes.
type penaltyStyle string

const (
	// restarting refuses everything until no attempt has come for the penalty's length.
	restarting penaltyStyle = ""
	// lockout refuses everything for the penalty's length from the first refusal.
	lockout penaltyStyle = "lockout"
	// counting counts refused attempts in the window.
	counting penaltyStyle = "counting"
)

// hiddenCase is a provider, and the mail that it gets.
type hiddenCase struct {
	kind      rig.LimitKind
	perMinute int
	penalty   time.Duration

	// The rest is zero in the grid.
	style    penaltyStyle
	window   time.Duration
	bucket   int
	phase    time.Duration // how far into a fixed window the mailing begins
	answerIn time.Duration
	atData   bool // the limit is applied at the end of answerIn, and not at its start
	noUrgent bool
	atOnce   bool // the configured rate is a window, which lets a minute's mail go at once
	ceiling  bool // the default ceiling stays, though it is lower than the provider's rate

	// misses names the targets that it is known to miss.
	misses string
}

func (c hiddenCase) String() string {
	name := fmt.Sprintf("%s %d", c.kind, c.perMinute)
	add := func(applies bool, format string, values ...any) {
		if applies {
			name += "," + fmt.Sprintf(format, values...)
		}
	}
	add(c.penalty > 0, "penalty %s", c.penalty)
	add(c.style != restarting, "%s", c.style)
	add(c.window > 0, "window %s", c.window)
	add(c.bucket > 0, "holds %d", c.bucket)
	add(c.phase > 0, "phase %s", c.phase)
	add(c.answerIn > 0, "answers in %s", c.answerIn)
	add(c.atData, "at end of data")
	add(c.noUrgent, "no urgent mail")
	add(c.atOnce, "sent at once")
	add(c.ceiling, "default ceiling")
	return name
}

// settings are the defaults, with a rate in the form of the built-in ones. Under
// the default ceiling a provider that takes more would never refuse, so it is lifted.
func (c hiddenCase) settings() string {
	rate := fmt.Sprintf("%d/1m", 4*c.perMinute)
	if !c.atOnce {
		rate += fmt.Sprintf(" burst %d", 4*c.perMinute/10)
	}
	settings := fmt.Sprintf("provider.big = {domains = ['big.test', 'big2.test'], rate = '%s'}\n", rate)
	if c.perMinute > 450 && !c.ceiling {
		settings += "policy.global = 'none'\n"
	}
	return settings
}

// hiddenProvider answers for a case. The world's lock guards it.
type hiddenProvider struct {
	hiddenCase
	limit       *rig.HiddenLimit
	lockedUntil time.Time
	attempts    []time.Time
}

func (c hiddenCase) provider() *hiddenProvider {
	window := cmp.Or(c.window, time.Minute)
	p := &hiddenProvider{hiddenCase: c, limit: &rig.HiddenLimit{
		Kind: c.kind, Count: int(float64(c.perMinute) * window.Minutes()), Window: window, Burst: c.bucket,
	}}
	if c.style == restarting {
		p.limit.Penalty = c.penalty
	}
	if c.phase > 0 {
		p.limit.Take(time.Now().Add(-c.phase))
	}
	return p
}

func (p *hiddenProvider) judgedAt() time.Time {
	if p.atData {
		return time.Now().Add(p.answerIn)
	}
	return time.Now()
}

func (p *hiddenProvider) wouldTake() bool {
	now := p.judgedAt()
	if p.style == counting {
		oldest := len(p.attempts) - p.limit.Count
		return oldest < 0 || now.Sub(p.attempts[oldest]) >= p.limit.Window
	}
	return !now.Before(p.lockedUntil) && p.limit.WouldTake(now)
}

func (p *hiddenProvider) answer(email.Address) reply {
	now, taken := p.judgedAt(), p.wouldTake()
	p.attempts = append(p.attempts, now)
	if p.style != counting && !now.Before(p.lockedUntil) && !p.limit.Take(now) && p.style == lockout {
		p.lockedUntil = now.Add(p.penalty)
	}
	switch {
	case taken:
		return reply{after: p.answerIn}
	case p.atData:
		return reply{verdict: tooFast.verdict, after: p.answerIn}
	}
	return reply{verdict: tooFast.verdict, after: p.answerIn / 4}
}

// outcome is how a mailing went.
type outcome struct {
	// drain is the time taken, as a multiple of the ideal.
	drain float64
	// refused is the share of attempts, after the first refusals had ended.
	refused float64
	// urgentWait is the longest that an urgent message waited while the provider
	// would have taken it, and urgentTotal the longest that one waited at all.
	urgentWait, urgentTotal time.Duration
}

func (o outcome) String() string {
	return fmt.Sprintf("%.2f times the ideal, %.1f%% refused, urgent mail waited %.1fs needlessly and %.0fs in all",
		o.drain, 100*o.refused, o.urgentWait.Seconds(), o.urgentTotal.Seconds())
}

func (o outcome) missed() (targets []string) {
	if o.drain > slowestDrain {
		targets = append(targets, "drain")
	}
	if o.refused > mostRefused {
		targets = append(targets, "refused")
	}
	if o.urgentWait >= longestUrgent {
		targets = append(targets, "urgent")
	}
	return targets
}

type urgentMessage struct {
	id           email.QueueID
	sent         time.Time
	needlessWait time.Duration
}

// mailing sends so many messages at once, and an urgent one every 10 to 30 seconds until all have arrived.
func (w *world) mailing(p *hiddenProvider, size int) (o outcome) {
	const tick = 250 * time.Millisecond
	random := rand.New(rand.NewPCG(*gridSeed, uint64(p.perMinute)))
	began, first := time.Now(), len(w.tried(func(attempt) bool { return true }))
	ideal := time.Duration(size) * time.Minute / time.Duration(p.perMinute)
	w.answering(p.answer)
	w.many(size, email.Normal, "big.test")

	var urgent []urgentMessage
	nextUrgent := began.Add(10 * time.Second)
	for left := size; left > 0 && time.Since(began) < 10*ideal; time.Sleep(tick) {
		if !p.noUrgent && time.Now().After(nextUrgent) {
			to := email.Address(fmt.Sprintf("reset%d@big.test", time.Now().Unix()))
			urgent = append(urgent, urgentMessage{id: w.mail(email.Urgent, to), sent: time.Now()})
			nextUrgent = time.Now().Add(10*time.Second + time.Duration(random.Int64N(int64(20*time.Second))))
		}
		w.change(func() {
			left = len(w.files)
			urgent = slices.DeleteFunc(urgent, func(m urgentMessage) bool { return w.files[m.id] == nil })
			for i := range urgent {
				m := &urgent[i]
				if p.wouldTake() {
					m.needlessWait += tick
				}
				o.urgentWait, o.urgentTotal = max(o.urgentWait, m.needlessWait), max(o.urgentTotal, time.Since(m.sent))
			}
		})
	}
	o.drain = float64(time.Since(began)) / float64(ideal)
	o.refused = refusedAfterFirstEpisode(w.tried(func(attempt) bool { return true })[first:])
	return o
}

// refusedAfterFirstEpisode counts from the first attempt that is accepted after one was refused.
func refusedAfterFirstEpisode(attempts []attempt) float64 {
	for _, accepted := range []bool{false, true} {
		i := slices.IndexFunc(attempts, func(a attempt) bool { return a.accepted == accepted })
		if i < 0 {
			return 0
		}
		attempts = attempts[i:]
	}
	all := len(attempts)
	return float64(len(slices.DeleteFunc(attempts, func(a attempt) bool { return a.accepted }))) / float64(all)
}

// check runs the mailing, which may miss only the targets that the case names.
func (c hiddenCase) check(t *testing.T) {
	t.Run(c.String(), func(t *testing.T) {
		inWorld(t, c.settings(), func(w *world) {
			o := w.mailing(c.provider(), mailingSize)
			if *wholeGrid {
				fmt.Printf("%-48s %s %s\n", c, o, strings.ToUpper(strings.Join(o.missed(), " ")))
			}
			for _, target := range o.missed() {
				if !strings.Contains(c.misses, target) {
					w.Errorf("missed the target for %s: %s", target, o)
				}
			}
			time.Sleep(time.Second)
			w.wantDrained(len(w.arrivals("")))
		})
	})
}

const sliding, fixed, bucket = rig.SlidingWindow, rig.FixedWindow, rig.TokenBucket

// Without -whole-grid only two cases run, since each takes seconds.
func TestHiddenRateIsFound(t *testing.T) {
	t.Parallel()
	const penalty = 30 * time.Second
	cases := []hiddenCase{{kind: sliding, perMinute: 1200, penalty: penalty}, {kind: bucket, perMinute: 300}}
	if *wholeGrid {
		cases = nil
		for _, kind := range []rig.LimitKind{sliding, fixed, bucket} {
			for _, perMinute := range []int{60, 300, 1200} {
				cases = append(cases, hiddenCase{kind: kind, perMinute: perMinute}, hiddenCase{kind: kind, perMinute: perMinute, penalty: penalty})
			}
		}
		cases = append(cases, otherProviders()...)
	}
	for _, c := range cases {
		c.check(t)
	}
}

// otherProviders differ from the grid's in one way or two. They take 300 a minute unless they say otherwise.
func otherProviders() []hiddenCase {
	const s = time.Second
	cases := []hiddenCase{
		{kind: sliding, noUrgent: true},
		{kind: bucket, noUrgent: true},
		{kind: sliding, penalty: 30 * s, noUrgent: true},
		{kind: sliding, penalty: 60 * s},
		{kind: bucket, penalty: 60 * s},
		{kind: sliding, style: counting},
		{kind: sliding, atOnce: true},
		{kind: fixed, atOnce: true},
		{kind: bucket, atOnce: true},
		{kind: sliding, atOnce: true, penalty: 30 * s},
		{kind: bucket, atOnce: true, penalty: 30 * s},
		{kind: sliding, atOnce: true, perMinute: 60},
		{kind: sliding, atOnce: true, perMinute: 1200},
		{kind: sliding, atOnce: true, perMinute: 1200, penalty: 30 * s},
		{kind: bucket, bucket: 5},
		{kind: bucket, bucket: 30},
		{kind: bucket, bucket: 1000},
		{kind: bucket, bucket: 20, perMinute: 1200},
		{kind: bucket, bucket: 6, perMinute: 60},
		{kind: fixed, phase: 25 * s},
		{kind: fixed, phase: 45 * s},
		{kind: fixed, phase: 55 * s},
		{kind: fixed, phase: 45 * s, penalty: 30 * s},
		{kind: sliding, window: 10 * s},
		{kind: fixed, window: 10 * s},
		{kind: sliding, window: 45 * s},
		{kind: sliding, answerIn: s},
		{kind: sliding, answerIn: s, atData: true},
		{kind: bucket, answerIn: s},
		{kind: bucket, answerIn: s, atData: true},

		// These take mail again in the middle of a pause that urgent mail waits out.
		{kind: sliding, penalty: 10 * s, misses: "urgent"},
		{kind: bucket, penalty: 10 * s, misses: "urgent"},
		{kind: sliding, penalty: 60 * s, style: lockout, misses: "urgent"},
		{kind: bucket, penalty: 30 * s, style: lockout, misses: "urgent"},
		{kind: sliding, window: 90 * s, misses: "urgent"},
		{kind: sliding, window: 300 * s, misses: "urgent"},
		{kind: sliding, window: 300 * s, perMinute: 60, misses: "urgent"},
		{kind: fixed, window: 300 * s, perMinute: 60, misses: "urgent"},

		// The pauses that find the penalty's length take too much of the time.
		{kind: sliding, penalty: 120 * s, misses: "drain"},
		{kind: sliding, penalty: 60 * s, perMinute: 1200, misses: "drain"},
		// A penalty after a small burst hides the rate, which takes several penalties to find.
		{kind: bucket, bucket: 30, penalty: 30 * s, misses: "drain"},
		{kind: sliding, window: 10 * s, penalty: 30 * s, misses: "drain"},
		// The ceiling is what limits this one.
		{kind: sliding, perMinute: 1200, ceiling: true, misses: "drain"},
	}
	for i := range cases {
		cases[i].perMinute = cmp.Or(cases[i].perMinute, 300)
	}
	return cases
}

var sixtyAMinute = hiddenCase{kind: sliding, perMinute: 60, noUrgent: true}

func (w *world) refusals() int { return len(w.tried(func(a attempt) bool { return !a.accepted })) }

func TestLearntRateIsRememberedUntilReset(t *testing.T) {
	inWorld(t, sixtyAMinute.settings(), func(w *world) {
		p := sixtyAMinute.provider()
		w.mailing(p, 80)
		learning := w.refusals()
		for range 20 { // a trickle, which must not be taken for proof of more room
			time.Sleep(time.Minute)
			w.mail(email.Normal, "ada@big.test")
		}
		time.Sleep(time.Minute)
		w.down()
		w.up()
		if o := w.mailing(p, 80); learning == 0 || w.refusals() != learning || o.drain > 1.2 {
			w.Errorf("%d refusals in the first mailing, and in the second %d: %s", learning, w.refusals()-learning, o)
		}
		w.overrule(Reset, "big")
		if status := w.provider("big"); status.CurrentRate != status.Rate {
			w.Errorf("after a reset: %+v", status)
		}
		time.Sleep(time.Minute)
		w.mailing(p, 80)
		if w.refusals() == learning {
			w.Error("the rate outlived a reset")
		}
	})
}

func TestRefusalOfSteadyMailResumesBelowIt(t *testing.T) {
	inWorld(t, "provider.big = {domains = ['big.test'], rate = '300/1m burst 30'}", func(w *world) {
		send := func(n int) {
			for range n {
				w.mail(email.Normal, "ada@big.test")
				time.Sleep(time.Minute / 46)
			}
		}
		send(60)
		w.refusing("big.test", tooFast)
		send(1)
		w.answering(nil)
		time.Sleep(5 * time.Second)
		if perMinute := 60 * w.provider("big").PerSecond; perMinute < 35 || perMinute > 46 {
			w.Errorf("refused at 46 a minute, and resumed at %.0f", perMinute)
		}
	})
}

func TestMuchRefusedUrgentMailIsRetriedOneAtATime(t *testing.T) {
	inWorld(t, sixtyAMinute.settings(), func(w *world) {
		w.answering(sixtyAMinute.provider().answer)
		w.many(160, email.Urgent, "big.test")
		time.Sleep(3 * time.Minute)
		w.wantDrained(160)
		if again := w.refusals() - 100; again > 25 {
			w.Errorf("%d retries were refused", again)
		}
	})
}

func TestUrgentMailWaitsOutALongPauseOnlyIfItCanBeHeld(t *testing.T) {
	for overflow, wantAttempts := range map[string]int{"hold": 0, "defer": 1} {
		inWorld(t, sixtyAMinute.settings()+"policy.overflow = '"+overflow+"'", func(w *world) {
			w.many(10, email.Normal, "big.test")
			w.refusing("big.test", tooFast)
			w.many(2, email.Urgent, "big.test")
			for range 70 {
				time.Sleep(time.Second)
				_, _ = w.submit(envelope(email.Labels{}, "probe@big.test")) // refused, unless a probe is due
			}
			id := w.mail(email.Urgent, "ada@big.test")
			if tries := w.tried(func(a attempt) bool { return a.id == id }); len(tries) != wantAttempts {
				w.Errorf("with overflow %s it was tried at %v", overflow, tries)
			}
		})
	}
}
