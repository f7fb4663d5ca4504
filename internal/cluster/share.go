package cluster

import (
	"hash/crc32"
	"time"

	"postweir/internal/limit"
)

// place is one host's position among those that divide a limit.
type place struct{ index, of int }

// part is this host's part of n. The parts of all the hosts add up to n.
func (p place) part(n int) int { return (max(n, 0) + p.of - 1 - p.index) / p.of }

// rotated moves the places round by the key, so that the remainders of small
// limits do not all go to one host.
func (p place) rotated(key limit.Key) place {
	return place{(p.index + int(crc32.ChecksumIEEE([]byte(key))%uint32(p.of))) % p.of, p.of}
}

// exact is this host's share of a limit. Its Count is 0 if there is none.
func (p place) exact(l limit.Limit) limit.Limit {
	if l.Burst == 0 {
		return limit.Limit{Count: p.part(l.Count), Period: l.Period}
	}
	if p.part(l.Burst) == 0 {
		return limit.Limit{}
	}
	return p.atLeastOne(l)
}

// atLeastOne is like exact, but where the limit is too small to go round it gives one
// recipient at a time, at the host's part of the rate.
func (p place) atLeastOne(l limit.Limit) limit.Limit {
	slower := min(l.Period, time.Duration(1<<61/p.of)) * time.Duration(p.of)
	switch {
	case l.Burst > 0 && l.Count%p.of == 0:
		return limit.Limit{Count: l.Count / p.of, Period: l.Period, Burst: max(p.part(l.Burst), 1)}
	case l.Burst > 0:
		return limit.Limit{Count: l.Count, Period: slower, Burst: max(p.part(l.Burst), 1)}
	case l.Count < p.of:
		return limit.Limit{Count: 1, Period: slower / time.Duration(l.Count)}
	}
	return p.exact(l)
}

// share is what this host may spend of one counter's limit while it is
// disconnected. What does not fit a person's cap waits in a digest, so a host can do
// without any; no share of a provider's rate would stop that provider's mail.
func (p place) share(key limit.Key, l limit.Limit) limit.Limit {
	if key.AboutPerson() {
		return p.rotated(key).exact(l)
	}
	return p.rotated(key).atLeastOne(l)
}

// asWindow gives a bucket as the window that holds its burst for as long as that
// takes to refill. Whatever fits this window fits the bucket.
func asWindow(l limit.Limit) limit.Limit {
	if l.Burst == 0 {
		return l
	}
	interval := time.Duration(l.TokenInterval())
	return limit.Limit{Count: l.Burst, Period: min(time.Duration(l.Burst), 1<<60/interval) * interval}
}
