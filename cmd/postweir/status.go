package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/daemon/api"
	"postweir/internal/daemon/status"
	"postweir/internal/event"
	"postweir/policy"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:   "status",
		Usage:  "show what the running daemon is doing",
		Flags:  []cli.Flag{jsonFlag()},
		Before: noArguments,
		Action: func(c *cli.Context) error {
			s, err := askStatus(c)
			if err != nil {
				return err
			}
			return show(c, s, printStatus)
		},
	}
}

// askStatus works even if the configuration file has a mistake, and then warns
// that the daemon still runs with the old one.
func askStatus(c *cli.Context) (status.Report, error) {
	cfg, refusal := loadConfig(c)
	if refusal == nil {
		return api.Status.Call(c.Context, cfg.StateDir, control.None{})
	}
	if dir, found := config.StateDirOf(configFile(c)); found {
		s, err := api.Status.Call(c.Context, dir, control.None{})
		if errors.Is(err, control.ErrSilent) {
			return s, errors.Join(err, refusal)
		}
		if err == nil {
			s.Warnings = append(s.Warnings, "the daemon keeps the configuration that it has, and could not start with this one: "+refusal.Error())
			return s, nil
		}
	}
	return status.Report{}, refusal
}

func printStatus(w io.Writer, s status.Report) {
	r := newReport(w)
	defer r.flush()
	for _, a := range s.Alerts {
		r.row("ALERT", "%s (for %s)", a.Message, age(a.Since))
	}
	for _, warning := range s.Warnings {
		r.row("Warning", "%s", warning)
	}
	if len(s.Alerts)+len(s.Warnings) > 0 {
		r.gap()
	}
	r.row("postweir", "%s, in %s mode, up %s, with %s", s.Version, s.Mode, age(s.Started), cmp.Or(s.ConfigFile, "the defaults"))
	if c := s.Ceiling; c.Capacity > 0 {
		r.row("Ceiling", "%s, from %s: %d of %d left, with a reserve of %d for urgent mail", c.Limit, c.Source, c.Left, c.Capacity, c.Reserve)
	} else {
		r.row("Ceiling", "none, from %s", c.Source)
	}
	r.row("Milter", "%s", hookText(s.MilterListen, s.Milter.LastCall, fmt.Sprintf("%d messages by SMTP and %d by sendmail", s.Milter.SMTP, s.Milter.Sendmail)))
	r.row("Policy hook", "%s", hookText(s.PolicyListen, s.LastHookCall, fmt.Sprintf("%d requests", s.HookCalls)))
	if s.Log != nil {
		r.row("Log", "%s, %s behind", s.Log.Source, s.Log.Lag.Round(time.Second/10))
	} else {
		r.row("Log", "none is followed, so there is no backoff")
	}
	printSharing(r, s.Redis)
	if s.Queue.Held > 0 {
		r.row("Held", "%s, the oldest for %s", counted(s.Queue.Held, "message", "messages"), time.Duration(s.Queue.OldestSeconds)*time.Second)
	} else {
		r.row("Held", "nothing")
	}
	if spool := s.Spool; spool.Items > 0 {
		r.row("Spool", "%s for %s, the oldest for %s; %s of %s", counted(spool.Items, "item", "items"),
			counted(spool.Recipients, "person", "people"), age(spool.Oldest), config.Size(spool.Bytes), config.Size(spool.Limit))
	} else {
		r.row("Spool", "empty")
	}
	r.row("Recipients", "%s since the start", actionsText(s.Recipients))
	if s.Mode == "observe" {
		r.row("If enforced", "%s; all were let through", actionsText(s.WouldHave))
	}
	printProviderCounts(r, s)
}

func hookText(listen config.Endpoint, lastCall time.Time, calls string) string {
	switch {
	case listen == "":
		return "switched off"
	case lastCall.IsZero():
		return fmt.Sprintf("%s: Postfix has not called it yet", listen)
	}
	return fmt.Sprintf("%s: %s, the last %s ago", listen, calls, age(lastCall))
}

func actionsText(counts map[event.Action]int64) string {
	var parts []string
	for _, action := range event.Actions {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], action))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// printProviderCounts shows the providers in trouble and then the busiest.
func printProviderCounts(r report, s status.Report) {
	const mostRows, mostLanes = 15, 5
	attempts := func(p policy.ProviderStatus) int64 { return p.Sent + p.Deferred + p.Bounced }
	weight := func(p policy.ProviderStatus) int64 {
		if p.State != policy.StateNormal || len(p.Lanes) > 0 {
			return 1 << 62
		}
		return attempts(p) + int64(p.Held)
	}
	active := slices.DeleteFunc(slices.Clone(s.Providers), func(p policy.ProviderStatus) bool { return weight(p) == 0 })
	slices.SortStableFunc(active, func(a, b policy.ProviderStatus) int { return cmp.Compare(weight(b), weight(a)) })
	r.gap()
	if len(active) > 0 {
		r.cells("PROVIDER", "STATE", "RATE", "HELD", "SENT", "BOUNCED", "DEFERRED", "COMPLAINTS")
	}
	for _, p := range active[:min(len(active), mostRows)] {
		deferred := fmt.Sprintf("%d (%.1f%%)", p.Deferred, 100*float64(p.Deferred)/float64(max(attempts(p), 1)))
		r.cells(p.Name, p.State, p.CurrentRate, p.Held, p.Sent, p.Bounced, deferred, s.Complaints.RateText(s.Complaints.Provider(p.Name)))
		for _, l := range p.Lanes[:min(len(p.Lanes), mostLanes)] {
			r.cells("  "+l.Name, l.State, l.CurrentRate, l.Held, "", "", "", "")
		}
		if more := len(p.Lanes) - mostLanes; more > 0 {
			r.cells(fmt.Sprintf("  and %d more lanes", more), "", "", "", "", "", "", "")
		}
	}
	if len(active) > mostRows {
		r.cells(fmt.Sprintf("and %d more: postweir provider list", len(active)-mostRows))
	}
	r.cells(s.Conclusion())
}
