package backoff

import "time"

// Gauge measures a rate over the last second or two.
type Gauge struct {
	second        int64
	this, earlier int
}

// Add counts one.
func (g *Gauge) Add(now time.Time) {
	g.advance(now)
	g.this++
}

// PerSecond is the greater count of this second and the one before.
func (g *Gauge) PerSecond(now time.Time) int {
	g.advance(now)
	return max(g.this, g.earlier)
}

func (g *Gauge) advance(now time.Time) {
	switch second := now.Unix(); second {
	case g.second:
	case g.second + 1:
		*g = Gauge{second: second, earlier: g.this}
	default:
		*g = Gauge{second: second}
	}
}
