package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/provider"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/ticket"
)

// ProviderCommand is the operator's word on a provider.
type ProviderCommand string

// The commands.
const (
	// Pause stops all its mail but the urgent, and PauseAll that too.
	Pause    ProviderCommand = "pause"
	PauseAll ProviderCommand = "pause-all"
	// Resume ends any pause or block. A reduced rate stays, and climbs as usual.
	Resume ProviderCommand = "resume"
	// Reset is Resume at the full rate.
	Reset ProviderCommand = "reset"
	// RestartWarmup goes back to the first day of its ramp.
	RestartWarmup ProviderCommand = "restart-warmup"
)

var pauses = map[ProviderCommand]lane.Pause{Pause: lane.PauseAllButUrgent, PauseAll: lane.PauseAll}

// Overrule carries out a command on a provider, a relay or a lane. A provider may
// be given by one of its domains, and a relay by its host.
func (c providerCommands) Overrule(command ProviderCommand, typed string) (ProviderStatus, error) {
	report := c.providerReport()
	name, ids, err := c.findLanes(report, command, typed)
	if err != nil {
		return ProviderStatus{}, err
	}
	switch command {
	case Pause, PauseAll:
		for _, id := range ids {
			c.parts.Lanes.SetPause(id, pauses[command])
		}
	case RestartWarmup:
		c.parts.Lanes.RestartWarmup(name.WholeProvider())
	case Resume, Reset:
		c.parts.Lanes.Resume(name, command == Reset)
		defer c.retryNow(name)
	}
	c.parts.Log.Info("the operator overruled a provider's state", "provider", name.String(), "command", command)
	report = c.providerReport()
	status := report.of(name.Provider)
	if name != name.WholeProvider() {
		status.Lanes = nil
		for _, id := range ids {
			status.Lanes = append(status.Lanes, report.laneStatus(id))
		}
	}
	return status, c.parts.File.Save()
}

// findLanes reads a name as the operator typed it, and lists the lanes that it stands for.
func (c providerCommands) findLanes(report providerReport, command ProviderCommand, typed string) (name lane.ID, ids []lane.ID, err error) {
	name = lane.Parse(strings.TrimSpace(typed))
	name.Domain = email.DomainOf(string(name.Domain))
	name.Provider, err = c.findProvider(report, command, string(name.Provider))
	if err != nil || name == name.WholeProvider() {
		return name, []lane.ID{name}, err
	}
	// A stream that any provider has had mail from can be paused before this one has.
	add := func(stream lane.ID) {
		stream.Provider = name.Provider
		if name.Domain == "" {
			stream.Domain = ""
		}
		if name.Includes(stream) && !slices.Contains(ids, stream) {
			ids = append(ids, stream)
		}
	}
	for _, known := range report.lanes {
		for id := range known {
			add(id)
		}
	}
	for _, way := range report.cfg.Routes().WaysOut() {
		add(lane.ID{Transport: way.Transport})
	}
	if len(ids) == 0 {
		return name, nil, fmt.Errorf("%.120q names no lane that has had mail lately: see postweir provider list", typed)
	}
	slices.SortFunc(ids, lane.Compare)
	return name, ids, nil
}

func (c providerCommands) findProvider(report providerReport, command ProviderCommand, typed string) (provider.Name, error) {
	cfg, name := report.cfg, provider.Name(email.DomainOf(typed))
	_, pausing := pauses[command]
	if name == provider.Default && command != RestartWarmup {
		return "", fmt.Errorf("%s is a setting for many domains: name one of them", name)
	}
	if name == provider.Relayhost && pausing && len(cfg.Routes().Relayhosts()) == 0 {
		return "", errors.New("ordinary mail uses no relayhost: name a relay or a provider from postweir provider list")
	}
	if slices.ContainsFunc(cfg.Providers.All(), func(p provider.Provider) bool { return p.Name == name }) {
		return name, nil
	}
	if names := report.relaysAt(postfix.ParseNexthop(typed, "0")); len(names) == 1 {
		return names[0], nil
	} else if len(names) > 1 {
		return "", fmt.Errorf("%.80q may be any of the relays %v: name one", typed, names)
	}
	if _, err := email.ParseAddress("postmaster@" + string(name)); err != nil || !strings.Contains(typed, ".") || strings.ContainsAny(typed, ":[") {
		return "", fmt.Errorf("%.80q is neither a provider nor a domain nor a relay: see postweir provider list --all", typed)
	}
	name = c.ProviderOf(email.Domain(name))
	// Any domain may be paused before its first mail, but only a known one has anything to end.
	if _, listed := cfg.Providers.Get(name); !listed && !pausing && report.lanes[name] == nil && report.held[name] == 0 {
		return "", fmt.Errorf("%.80q is not paused or slowed, and has had no mail lately: see postweir provider list --all", typed)
	}
	return name, nil
}

// relaysAt names the relays at a host and, unless it is zero, a port.
func (r providerReport) relaysAt(typed provider.Relay) (names []provider.Name) {
	known := relays(r.cfg)
	for name := range r.lanes { // the log has shown these
		if settings, _ := r.cfg.Providers.Get(name); settings.IsRelay() && settings.Relay == (provider.Relay{}) {
			known[postfix.ParseNexthop(string(name), "0")] = name
		}
	}
	for relay, name := range known {
		if relay.Host == typed.Host && (typed.Port == 0 || relay.Port == typed.Port) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// retryNow lines up the mail on these lanes that waits for a retry time of its own.
func (c providerCommands) retryNow(name lane.ID) {
	cfg := c.parts.Config()
	onLane := func(r budget.Route) bool { return name.Includes(r.Lane) || name == lane.ID{Provider: r.Provider} }
	for t := range c.parts.Tickets.All() {
		if t.State() == ticket.Held && !t.NotBefore.IsZero() && slices.ContainsFunc(c.parts.RoutesOf(cfg, &t), onLane) {
			c.parts.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.NotBefore = time.Time{} })
		}
	}
}
