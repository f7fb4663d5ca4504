package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// Wire plans the changes that put postweir into a configuration. For one that
// has it already, in the same way, there are none.
func Wire(conf *postfix.Config, o Options) (Plan, error) {
	earlier, err := readRecord(conf.Dir)
	if err != nil {
		return Plan{}, err
	}
	if i := slices.IndexFunc(conf.Faults, func(f postfix.Fault) bool { return f.Fatal }); i >= 0 {
		return Plan{}, fmt.Errorf("%s:%d: %s", conf.Faults[i].File, conf.Faults[i].Line, conf.Faults[i].Problem)
	}
	if !conf.HasMaster {
		return Plan{}, fmt.Errorf("there is no %s", conf.MasterFile())
	}
	for _, name := range conf.ReturnServices {
		if !slices.ContainsFunc(conf.Running("smtpd"), func(s *postfix.Service) bool { return s.Name == name }) {
			return Plan{}, fmt.Errorf("postfix.return_services names %q, which begins no smtpd line of %s", name, conf.MasterFile())
		}
	}
	o.OnFailure = cmp.Or(o.OnFailure, earlier.OnFailure, Accept)
	result := unwire(conf, o, earlier)
	p := &planner{draft: newDraft(result.conf), Options: o, ours: sockets{o.Milter, o.Policy}}
	p.askedFor = addedByHand(conf, p.ours, earlier)
	if err := p.writeHooks(); err != nil {
		return Plan{}, err
	}
	p.wireMilter()
	p.wirePolicy()
	p.noteTrust()
	p.noteReturnServices()
	for _, c := range p.edits {
		result.set(c.Target, c.New, c.Why)
	}
	return Plan{
		Changes: mainFirst(result.edits), Notes: p.notes, OnFailure: o.OnFailure, Sendmail: p.sendmail,
		record: &record{Version: recordVersion, Sockets: p.ours, OnFailure: o.OnFailure, Changes: p.edits},
	}, nil
}

// Unwire plans the changes that take postweir out again, however it was put in.
func Unwire(conf *postfix.Config, o Options) (Plan, error) {
	earlier, err := readRecord(conf.Dir)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Changes: mainFirst(unwire(conf, o, earlier).edits)}
	slices.Reverse(plan.Changes)
	if o.KeepLongIDs && earlier.Version > 0 {
		isLongIDs := func(c Change) bool { return c.Parameter == longIDs }
		plan.Changes = slices.DeleteFunc(plan.Changes, isLongIDs)
		earlier.Changes = slices.DeleteFunc(earlier.Changes, func(c Change) bool { return !isLongIDs(c) })
		if len(earlier.Changes) > 0 {
			plan.record = &earlier
		}
	}
	return plan, nil
}

// unwire restores each value that is still as Apply left it. From one that the
// operator has edited since, or wrote by hand, it takes only our hooks.
func unwire(conf *postfix.Config, o Options, earlier record) *draft {
	d := newDraft(conf)
	for _, c := range earlier.Changes {
		if same(written(conf, c.Target), c.New) {
			d.set(c.Target, c.Old, "")
		}
	}
	ours := append(sockets{o.Milter, o.Policy}, earlier.Sockets...)
	for _, t := range targets(d.conf) {
		value := written(d.conf, t)
		isList := strings.HasSuffix(t.Parameter, "_milters") || strings.HasSuffix(t.Parameter, "_restrictions")
		switch {
		case value == nil:
		case t.Parameter == milterParameter || t.Parameter == policyParameter:
			d.set(t, nil, "")
		case isList && ours.strip(conf, *value) != *value:
			d.set(t, new(ours.strip(conf, *value)), "")
		}
	}
	return d
}

// mainFirst defines a parameter before master.cf names it.
func mainFirst(changes []Change) []Change {
	slices.SortStableFunc(changes, func(a, b Change) int { return strings.Compare(a.Service, b.Service) })
	return changes
}
