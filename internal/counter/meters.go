package counter

import (
	"strings"

	"postweir/internal/limit"
)

// meters holds every meter by its key. Its owner has the lock.
type meters struct {
	// A meter is in one of the two. Saving packs it into one string that holds its
	// key too, because a million of them must fit.
	changed map[limit.Key]meter
	packed  map[limit.Key]record
	// hasLayouts spares a site without lists of limits a lookup for each claim.
	hasLayouts bool
}

// layoutSuffix ends the key under which a counter's layout is kept.
const layoutSuffix = "L"

// get unpacks a packed meter into scratch.
func (m *meters) get(key limit.Key, scratch limit.Meter) meter {
	found, isChanged := m.changed[key]
	if !isChanged {
		if r, isPacked := m.packed[key]; isPacked {
			_, found = r.open(scratch)
		}
	}
	return found
}

func (m *meters) put(key limit.Key, changed meter) {
	m.changed[key] = changed
	delete(m.packed, key)
}

// pack takes the output of appendRecord.
func (m *meters) pack(saved []byte) {
	var scratch [8]limit.Mark
	r := record(saved)
	key, _ := r.open(scratch[:0])
	delete(m.changed, key)
	m.packed[key] = r
	m.hasLayouts = m.hasLayouts || strings.HasSuffix(string(key), layoutSuffix)
}
