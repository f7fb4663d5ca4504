package suggest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/event"
	"postweir/internal/label"
	"postweir/internal/limit"
)

// Ceiling is a value for policy.global.
type Ceiling struct {
	Limit limit.Set `json:"limit"`
	// These count recipients, outside the unusual hours.
	BusiestHour   int `json:"busiest_hour"`
	BusiestMinute int `json:"busiest_minute"`
}

// Quota is a [[quota]] table.
type Quota struct {
	Kind config.QuotaKind `json:"kind"`
	// Name is empty for the quota of all the others.
	Name        string      `json:"name,omitempty"`
	Rate        limit.Limit `json:"rate"`
	BusiestHour int         `json:"busiest_hour"`
}

// Hour is an hour with far more mail than on other days.
type Hour struct {
	// Of is "all mail", or a login or client.
	Of         string    `json:"of"`
	Began      time.Time `json:"began"`
	Recipients int       `json:"recipients"`
}

const (
	// headroom is how many times the busiest ordinary hour a limit allows.
	headroom = 2
	// An hour is unusual with unusualFactor times the busiest hour of the median
	// day. So a mailing that goes each day is ordinary, and a hijacked night is not.
	unusualFactor = 3
	// alwaysOrdinary recipients in an hour are never unusual.
	alwaysOrdinary = 100
	leastQuota     = 50
	maxAccounts    = 50_000
)

// hours counts recipients by the hour since 1970.
type hours map[int64]int

// busiest finds the busiest ordinary hour among some days, and the hours that are unusual.
func (h hours) busiest(days map[int64]bool) (ordinary int, unusual hours) {
	peakOf := map[int64]int{}
	for hour, n := range h {
		peakOf[hour/24] = max(peakOf[hour/24], n)
	}
	var peaks []int
	for day := range days {
		peaks = append(peaks, peakOf[day])
	}
	// The upper median is taken because, with only two days, the quieter may be just part of a day.
	usual := slices.Sorted(slices.Values(peaks))[len(peaks)/2]
	unusual = hours{}
	for hour, n := range h {
		if n > max(unusualFactor*usual, alwaysOrdinary) {
			unusual[hour] = n
		} else {
			ordinary = max(ordinary, n)
		}
	}
	return ordinary, unusual
}

// volume counts outbound recipients, for the ceiling and the quotas.
type volume struct {
	all             hours
	minutes         map[int64]int
	days            map[int64]bool
	logins, clients map[string]hours
	// withoutLogin has the clients that need a quota of their own.
	withoutLogin map[string]bool
}

func newVolume() volume {
	return volume{hours{}, map[int64]int{}, map[int64]bool{}, map[string]hours{}, map[string]hours{}, map[string]bool{}}
}

func (v volume) add(m *event.Mail) {
	minute := m.Time.Unix() / 60
	hour := minute / 60
	v.minutes[minute]++
	v.all[hour]++
	v.days[hour/24] = true
	count := func(accounts map[string]hours, name string) {
		if accounts[name] == nil && len(accounts) < maxAccounts {
			accounts[name] = hours{}
		}
		if accounts[name] != nil {
			accounts[name][hour]++
		}
	}
	if !m.Trusted {
		return
	}
	client := label.ClientOrLoopback(m.Client).String()
	count(v.clients, client)
	if m.Login != "" {
		count(v.logins, strings.ToLower(m.Login))
	} else if v.clients[client] != nil {
		v.withoutLogin[client] = true
	}
}

func (v volume) result() (*Ceiling, []Quota, []Hour) {
	if len(v.all) == 0 {
		return nil, nil, nil
	}
	var leftOut []Hour
	busiest := func(of string, h hours) (int, hours) {
		ordinary, unusual := h.busiest(v.days)
		for hour, n := range unusual {
			leftOut = append(leftOut, Hour{of, time.Unix(hour*3600, 0), n})
		}
		return ordinary, unusual
	}
	ceiling := v.ceiling(busiest("all mail", v.all))
	logins, clients := map[string]int{}, map[string]int{}
	for login, h := range v.logins {
		logins[login], _ = busiest("the login "+login, h)
	}
	for client := range v.withoutLogin {
		clients[client], _ = busiest("the client "+client, v.clients[client])
	}
	slices.SortFunc(leftOut, func(a, b Hour) int {
		return cmp.Or(cmp.Compare(b.Recipients, a.Recipients), a.Began.Compare(b.Began), cmp.Compare(a.Of, b.Of))
	})
	return ceiling, append(loginQuotas(logins), clientQuotas(clients)...), leftOut[:min(len(leftOut), 10)]
}

func (v volume) ceiling(busiestHour int, unusual hours) *Ceiling {
	c := &Ceiling{BusiestHour: busiestHour}
	for minute, n := range v.minutes {
		if unusual[minute/60] == 0 {
			c.BusiestMinute = max(c.BusiestMinute, n)
		}
	}
	const leastInAMinute = 20
	inAMinute := max(leastInAMinute, rounded(headroom*c.BusiestMinute))
	c.Limit = limit.Set{{Count: inAMinute, Period: time.Minute}}
	if inAnHour := max(2*alwaysOrdinary, rounded(headroom*busiestHour)); inAnHour < 60*inAMinute {
		c.Limit = append(c.Limit, limit.Limit{Count: inAnHour, Period: time.Hour})
	}
	return c
}

const mostNamedQuotas = 20

func quotaFor(kind config.QuotaKind, name string, busiestHour int) Quota {
	return Quota{kind, name, limit.Limit{Count: max(leastQuota, rounded(headroom*busiestHour)), Period: time.Hour}, busiestHour}
}

// loginQuotas names the few logins that send far more than a person, so that the quota for the rest can be low.
func loginQuotas(busiest map[string]int) (quotas []Quota) {
	if len(busiest) == 0 {
		return nil
	}
	for _, login := range mostFirst(busiest, itself) {
		if busiest[login] <= alwaysOrdinary || len(quotas) == mostNamedQuotas {
			return append(quotas, quotaFor(config.PerLogin, "", busiest[login]))
		}
		quotas = append(quotas, quotaFor(config.PerLogin, login, busiest[login]))
	}
	return append(quotas, quotaFor(config.PerLogin, "", alwaysOrdinary))
}

// clientQuotas has none for "*", which would limit the clients that log in, too.
func clientQuotas(busiest map[string]int) (quotas []Quota) {
	clients := mostFirst(busiest, itself)
	for _, client := range clients[:min(len(clients), mostNamedQuotas)] {
		quotas = append(quotas, quotaFor(config.PerClient, client, busiest[client]))
	}
	return quotas
}

// rounded keeps two digits, and rounds up.
func rounded(n int) int {
	unit := 1
	for n/unit >= 100 {
		unit *= 10
	}
	return (n + unit - 1) / unit * unit
}
