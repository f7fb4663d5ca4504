package budget

import (
	"cmp"
	"strings"
	"sync"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/policy/internal/backlog"
)

// Taking turns is not enough at a ceiling such as "500/1m". A flood takes all of it
// in a second, and there is no turn for anyone until the minute is over. So a flood
// leaves a little more of such a ceiling free: half as much as the urgent reserve.
const (
	// A smaller or shorter window, or a token bucket, needs none.
	leastCapacity = 100
	leastPeriod   = 10 * time.Second
	// A source floods once it has had one part in this many of the ceiling.
	floodShare = 4
)

// Floods tells which mail must leave that room. The zero value is ready.
type Floods struct {
	mu sync.Mutex
	// sent and sentBefore count each class's recipients in this period of the ceiling
	// and the last. Only mail that had room is counted, so the ceiling bounds them.
	sent, sentBefore map[backlog.Class]int
	began            time.Time
	firstSource      email.Source
	severalSources   bool
}

// longWindow finds the ceiling's shortest limit, if a flood can use it up for long.
func longWindow(cfg *config.Config) (_ limit.Limit, found bool) {
	if len(cfg.Policy.Global) == 0 {
		return limit.Limit{}, false
	}
	l := cfg.Policy.Global[len(cfg.Policy.Global)-1]
	return l, l.Burst == 0 && l.Count >= leastCapacity && l.Period >= leastPeriod
}

// headroom is the share of the ceiling that a class must leave free, beside the reserve.
func (f *Floods) headroom(cfg *config.Config, class backlog.Class, now time.Time) limit.Percent {
	window, long := longWindow(cfg)
	if !long || class.Source == "" {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.advance(window.Period, now)
	// A site with one stream has nobody to leave room for. Logins and mailings are taken for signs of more.
	_, isLogin := class.Source.Login()
	f.firstSource = cmp.Or(f.firstSource, class.Source)
	f.severalSources = f.severalSources || isLogin || class.Bulk || class.Source != f.firstSource && strings.Contains(string(class.Source), ".")
	if !f.severalSources {
		return 0
	}
	// Low and bulk mail always leaves it, or it would overtake a flood of normal mail.
	minor := class.Priority == email.Low || class.Bulk && class.Priority != email.Urgent
	flood := f.recent(class)*floodShare > window.Count
	// Many small sources that fill the ceiling together would otherwise starve the floods.
	crowd := f.recent(smallSources(class.Priority)) > window.Count
	if minor || flood || crowd {
		return cfg.Policy.UrgentReserve / 2
	}
	return 0
}

// smallSources stands for all the mail of a priority that was let into the headroom.
func smallSources(priority email.Priority) backlog.Class {
	return backlog.Class{Priority: priority, Source: "*"}
}

func (f *Floods) recent(class backlog.Class) int { return f.sent[class] + f.sentBefore[class] }

// count notes what a class has had of the ceiling.
func (f *Floods) count(class backlog.Class, ceiling *Budget) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sent == nil {
		return
	}
	f.sent[class] += ceiling.N
	if ceiling.Gate == CeilingGate {
		f.sent[smallSources(class.Priority)] += ceiling.N
	}
}

func (f *Floods) advance(period time.Duration, now time.Time) {
	switch age := now.Sub(f.began); {
	case age >= 2*period:
		f.sent, f.sentBefore, f.began = map[backlog.Class]int{}, nil, now
	case age >= period:
		f.sent, f.sentBefore, f.began = map[backlog.Class]int{}, f.sent, now
	}
}
