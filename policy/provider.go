package policy

import (
	"cmp"
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/limit"
	"postweir/internal/maillog"
	"postweir/internal/postfix"
	"postweir/internal/provider"
	"postweir/policy/internal/backoff"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/pacer"
)

// providerCommands describe the providers and their lanes, and carry out the operator's word on them.
type providerCommands struct {
	parts      *pacer.Parts
	deliveries *lane.Deliveries
}

// ProviderState is where a provider stands.
type ProviderState string

// The states.
const (
	StateNormal     ProviderState = "normal"
	StatePaused     ProviderState = "paused"
	StateProbing    ProviderState = "probing"
	StateRecovering ProviderState = "recovering"
	StateBlocked    ProviderState = "blocked"
	// StateSuspended is the operator's pause.
	StateSuspended ProviderState = "paused_by_operator"
)

// ProviderStatus describes one provider.
type ProviderStatus struct {
	Name provider.Name `json:"name"`
	// Listed is false for a lone domain, whose name is no fit metric label.
	Listed bool          `json:"listed"`
	State  ProviderState `json:"state"`
	// Rate is as configured. CurrentRate is lower while recovering, and "0" while stopped.
	Rate        string `json:"rate"`
	CurrentRate string `json:"current_rate"`
	// PerSecond is CurrentRate as a number; zero also stands for no limit.
	PerSecond float64 `json:"per_second"`
	// Class, Reply and HelpURL tell what began a backoff.
	Class     maillog.Class `json:"class,omitempty"`
	Reply     string        `json:"reply,omitempty"`
	HelpURL   string        `json:"help_url,omitempty"`
	NextProbe time.Time     `json:"next_probe,omitzero"`
	// WarmupDay counts from 1, and is zero outside a warm-up.
	WarmupDay int `json:"warmup_day,omitempty"`
	// Held counts messages.
	Held int `json:"held"`
	Counts
	// Lanes lists those that are stopped or slowed, or have held mail, if the provider
	// gets mail on several. The fields above then tell what is true of them all.
	Lanes []LaneStatus `json:"lanes,omitempty"`
}

// LaneStatus describes one lane, or all the lanes of one transport.
type LaneStatus struct {
	// Name is PROVIDER/DOMAIN or PROVIDER/DOMAIN/TRANSPORT, where DOMAIN may be "all".
	Name          string       `json:"name"`
	SendingDomain email.Domain `json:"sending_domain,omitempty"`
	Transport     string       `json:"transport,omitempty"`
	// The other fields are as in ProviderStatus.
	State       ProviderState `json:"state"`
	CurrentRate string        `json:"current_rate"`
	PerSecond   float64       `json:"per_second"`
	Class       maillog.Class `json:"class,omitempty"`
	Reply       string        `json:"reply,omitempty"`
	HelpURL     string        `json:"help_url,omitempty"`
	NextProbe   time.Time     `json:"next_probe,omitzero"`
	Held        int           `json:"held"`
}

// Counts are a provider's deliveries since the daemon started, in recipients: Sent,
// Deferred and Bounced, the Replies that refused by class, and those that said TooFast.
type Counts = lane.Counts

func describeState(s lane.State, rate limit.Set) LaneStatus {
	status := LaneStatus{
		State: stateOf(s), CurrentRate: "0",
		Class: s.Backoff.Cause.Class, Reply: s.Backoff.Reply, HelpURL: s.Backoff.Cause.HelpURL, NextProbe: s.Backoff.Until,
	}
	if s.Backoff.Stopped() || s.Pause != lane.NotPaused {
		return status
	}
	if s.Troubled() {
		rate = s.Backoff.Limit()
	}
	status.CurrentRate = rate.String()
	if len(rate) > 0 {
		status.PerSecond = rate[len(rate)-1].PerSecond()
	}
	return status
}

func stateOf(s lane.State) ProviderState {
	switch phase := s.Backoff.Phase; {
	case s.Pause != lane.NotPaused:
		return StateSuspended
	case phase == backoff.Normal:
		return StateNormal
	case phase == backoff.Blocked:
		return StateBlocked
	case phase == backoff.Recovering:
		return StateRecovering
	case s.Backoff.CountsFrom.IsZero():
		return StatePaused
	}
	return StateProbing
}

// providerReport describes providers as they stood at one moment.
type providerReport struct {
	cfg    *config.Config
	states map[lane.ID]lane.State
	counts map[provider.Name]lane.Counts
	held   map[provider.Name]int
	// lanes has the held mail of each provider's known lanes.
	lanes   map[provider.Name]map[lane.ID]int
	several map[provider.Name]bool
}

// providerReport takes time in step with the mail that is held.
func (c providerCommands) providerReport() providerReport {
	r := providerReport{
		cfg: c.parts.Config(), states: c.parts.Lanes.All(), counts: c.deliveries.All(),
		held: map[provider.Name]int{}, lanes: map[provider.Name]map[lane.ID]int{},
	}
	add := func(id lane.ID, held int) {
		if r.lanes[id.Provider] == nil {
			r.lanes[id.Provider] = map[lane.ID]int{}
		}
		r.lanes[id.Provider][id] += held
	}
	var known []lane.ID
	known, r.several = c.parts.Lanes.Streams()
	for _, id := range known {
		add(id, 0)
	}
	for t := range c.parts.Tickets.AllOnHold() {
		routes := c.parts.RoutesOf(r.cfg, &t)
		for _, name := range budget.ProvidersOf(routes) {
			r.held[name]++
		}
		counted := map[lane.ID]bool{}
		for _, route := range routes {
			if !counted[route.Lane] {
				counted[route.Lane] = true
				add(route.Lane, 1)
			}
		}
	}
	return r
}

// relays names the relays in Postfix's configuration.
func relays(cfg *config.Config) map[provider.Relay]provider.Name {
	names := map[provider.Relay]provider.Name{}
	for _, way := range cfg.Routes().WaysOut() {
		if name := cfg.Routes().RelayName(cfg.Providers, way.Relay, postfix.Stranger.Domain()); name != "" {
			names[way.Relay] = name
		}
	}
	return names
}

// all lists the providers that are built in or configured, and then the lone
// domains. Past a bound, the held mail of further domains goes under "default".
func (r providerReport) all() []ProviderStatus {
	shown := map[provider.Name]int{}
	for _, p := range r.cfg.Providers.All() {
		shown[p.Name] = 0
	}
	for _, name := range relays(r.cfg) {
		shown[name] = 0
	}
	for id := range r.states {
		shown[id.Provider] = 0
	}
	for name := range r.counts {
		shown[name] = 0
	}
	for name, n := range r.held {
		if _, has := shown[name]; !has && len(shown) >= lane.MaxCounted {
			name = provider.Default
		}
		shown[name] += n
	}
	var all []ProviderStatus
	for name, held := range shown {
		p := r.of(name)
		p.Held = held
		all = append(all, p)
	}
	slices.SortFunc(all, func(a, b ProviderStatus) int {
		return cmp.Or(trueFirst(a.Listed, b.Listed), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// rate is the configured one, as far as it is in force for ordinary mail.
func (r providerReport) rate(name provider.Name) limit.Set {
	settings, _ := r.cfg.Providers.Get(name)
	domain := email.Domain(name)
	if len(settings.Domains) > 0 {
		domain = settings.Domains[0]
	}
	return settings.RateInForce(!settings.IsRelay() && r.cfg.Relays(domain))
}

func (r providerReport) of(name provider.Name) ProviderStatus {
	settings, listed := r.cfg.Providers.Get(name)
	rate, whole := r.rate(name), lane.ID{Provider: name}
	state := r.states[whole]
	var lanes []LaneStatus
	for id, held := range r.lanes[name] {
		own := r.states[id]
		switch {
		case id == whole:
		case r.several[name] || id.Transport != "" || !id.IsStream() || own.Pause != lane.NotPaused:
			if own.Troubled() || own.Pause != lane.NotPaused || held > 0 && (r.several[name] || id.IsStream()) {
				lanes = append(lanes, r.laneStatus(id))
			}
		case own.Backoff.Stopped() || own.Troubled() && !state.Backoff.Stopped():
			state.Backoff = own.Backoff // its only lane stands for the provider
		}
	}
	slices.SortFunc(lanes, func(a, b LaneStatus) int { return cmp.Compare(a.Name, b.Name) })
	s := describeState(state, rate)
	p := ProviderStatus{
		Name: name, Listed: listed, State: s.State, Rate: rate.String(), CurrentRate: s.CurrentRate, PerSecond: s.PerSecond,
		Class: s.Class, Reply: s.Reply, HelpURL: s.HelpURL, NextProbe: s.NextProbe,
		Held: r.held[name], Counts: r.counts[name], Lanes: lanes,
	}
	if p.Replies == nil {
		p.Replies = map[maillog.Class]int64{}
	}
	if ramp := r.states[lane.WarmupOf(r.cfg.Providers, name)].Ramp; ramp.Day < len(settings.Warmup) {
		p.WarmupDay = ramp.Day + 1
	}
	return p
}

// laneStatus shows a lane as its mail finds it, so with the pause or the backoff
// of its whole way out where it has none of its own.
func (r providerReport) laneStatus(id lane.ID) LaneStatus {
	state, way := r.states[id], r.states[id.WayOut()]
	state.Pause = cmp.Or(state.Pause, way.Pause, r.states[id.WholeProvider()].Pause)
	if !state.Backoff.Stopped() && (way.Backoff.Stopped() || !state.Troubled()) {
		state.Backoff = way.Backoff
	}
	status := describeState(state, r.rate(id.Provider))
	status.Name, status.SendingDomain, status.Transport, status.Held = id.String(), id.Domain, id.Transport, r.lanes[id.Provider][id]
	return status
}

// ProviderOf tells whose budget a domain's mail spends, as far as is known without waiting for DNS.
func (c providerCommands) ProviderOf(domain email.Domain) provider.Name {
	return c.parts.Router.To(c.parts.Config(), budget.Sender{}, domain).Provider
}

// LaneFinder returns a function that names the lane by which a sender's mail to a
// domain would leave now, or "" for local mail. It is for old mail, so it starts no DNS lookup.
func (c providerCommands) LaneFinder() func(from *event.Origin, to email.Domain) string {
	cfg := *c.parts.Config()
	cfg.Policy.ResolveMX = false
	return func(from *event.Origin, to email.Domain) string {
		if cfg.IsLocal(to) {
			return ""
		}
		return c.parts.Router.To(&cfg, budget.SenderOf(from), to).Lane.String()
	}
}

// HeldByLane counts the messages on hold, for each lane that has any.
func (c providerCommands) HeldByLane() map[string]int {
	held := map[string]int{}
	for _, lanes := range c.providerReport().lanes {
		for id, n := range lanes {
			if n > 0 {
				held[id.String()] = n
			}
		}
	}
	return held
}
