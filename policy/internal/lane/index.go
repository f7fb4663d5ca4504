package lane

import "time"

const (
	// Past maxHealthy lanes, another is remembered only once it is refused; past
	// maxLanes, its retries are left to Postfix.
	maxHealthy = 5_000
	maxLanes   = 50_000
)

// index finds a lane by its id. The table's lock guards it.
type index map[ID]*lane

// use returns a lane, which it creates if need be, and keeps it from being forgotten as idle.
func (x index) use(id ID, now time.Time) *lane {
	l := x[id]
	if l == nil {
		l = &lane{id: id.clone()}
		x[l.id] = l
	}
	l.lastUsed = now
	return l
}

func (x index) hasRoomFor(id ID, r Reply) bool {
	return x[id] != nil || len(x) < maxHealthy || r.Objects() && len(x) < maxLanes
}

func (x index) name(id ID) string {
	if p := x[id.WholeProvider()]; p != nil && !p.streams.several && p.streams.first == id {
		return string(id.Provider)
	}
	return id.String()
}
