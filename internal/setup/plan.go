package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

// Failure is what Postfix does with mail while postweir is down.
type Failure string

// The choices.
const (
	Accept   Failure = "accept"
	Tempfail Failure = "tempfail"
)

// Options describes the wiring that is wanted.
type Options struct {
	// Milter and Policy are where postweir listens; "" leaves that hook out.
	Milter, Policy string
	// OnFailure is "" to keep the choice of an earlier setup, or else Accept.
	OnFailure Failure
	// NoRelayOrder is set for Postfix before 3.6, which cannot be told to run its relay list first.
	NoRelayOrder bool
	// KeepLongIDs leaves enable_long_queue_ids for a later Unwire. Once it is off,
	// a reload renames every queue file, and no ticket names its message any more.
	KeepLongIDs bool
}

// Plan is what must change, and what the operator should know.
type Plan struct {
	Changes   []Change
	Notes     []string
	OnFailure Failure
	// Sendmail tells whether mail from sendmail will pass the milter.
	Sendmail bool

	// record is saved by Apply. It is nil once nothing is left to undo.
	record *record
}

// planner adds our hooks to a configuration from which all earlier ones were taken out.
type planner struct {
	*draft
	Options
	ours       sockets
	milterHook string
	policyHook string
	notes      []string
	sendmail   bool
	// askedFor lists the milter lists in master.cf to which the operator has added ours.
	askedFor []Target
}

// Wire plans the changes that put postweir into a configuration. For one that
// has it already, in the same way, there are none.
func Wire(conf *postfix.Config, o Options) (Plan, error) {
	earlier, err := readRecord(conf.Dir)
	if err != nil {
		return Plan{}, err
	}
	return wire(conf, o, earlier)
}

func wire(conf *postfix.Config, o Options, earlier record) (Plan, error) {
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

// noteReturnServices tells which ports were taken for a content filter's return ports.
// It is a guess, and a wrong one leaves an application's mail without limits.
func (p *planner) noteReturnServices() {
	var names []string
	for _, service := range route.ReturnPorts(p.base) {
		names = append(names, service.Name)
	}
	if len(names) > 0 && p.base.ReturnServices == nil {
		p.notes = append(p.notes, fmt.Sprintf("A content filter seems to hand mail back on %s, so mail that arrives there gets no limits. "+
			"If that is wrong, list the right services in postfix.return_services.", strings.Join(names, " and ")))
	}
}

// mainFirst defines a parameter before master.cf names it.
func mainFirst(changes []Change) []Change {
	slices.SortStableFunc(changes, func(a, b Change) int { return strings.Compare(a.Service, b.Service) })
	return changes
}

func (p *planner) writeHooks() error {
	milter, err := p.reachable("milter.listen", p.Milter)
	if err != nil {
		return err
	}
	policy, err := p.reachable("policy.listen", p.Policy)
	if p.OnFailure == Accept {
		policy += ", default_action=DUNNO" // Postfix's own default gives 451
	}
	p.milterHook = fmt.Sprintf("{ %s, default_action=%s, %s }", milter, p.OnFailure, MilterTimeouts)
	p.policyHook = fmt.Sprintf("%s { %s, %s }", policyStep, policy, PolicyTimeouts)
	return err
}

// reachable gives the endpoint by which Postfix, inside its chroot, reaches a listener.
func (p *planner) reachable(key, listen string) (string, error) {
	path, isPath := postfix.SocketPath(listen)
	if !isPath {
		return strings.NewReplacer("inet::", "inet:127.0.0.1:", "inet:0.0.0.0:", "inet:127.0.0.1:", "[::]", "[::1]").Replace(listen), nil
	}
	if inside, found := strings.CutPrefix(path, p.conf.Value("queue_directory")+"/"); found {
		return "unix:" + inside, nil
	}
	for _, s := range p.conf.Running("smtpd", "cleanup") {
		if strings.HasPrefix(path, "/") && p.conf.Chrooted(s) {
			return "", fmt.Errorf(`%s is %s, which the service %s cannot reach from its chroot: `+
				`use a path below the queue directory, such as "unix:postweir/%s.sock"`, key, listen, s.Name, strings.TrimSuffix(key, ".listen"))
		}
	}
	return listen, nil
}

// hookAt is a hook's text for main.cf, or a reference to it for master.cf.
func (p *planner) hookAt(t Target, parameter, hook string) string {
	if t.Service == "" {
		return hook
	}
	p.set(Target{Parameter: parameter}, &hook, "for master.cf, whose values cannot hold blanks")
	return "$" + parameter
}

// rewrite edits a list until isRight. It tries three things in turn: taking our
// hooks out, calling add on what is left, and calling add on the list with its
// $variables expanded. So the operator's variables are kept wherever they can be.
func (p *planner) rewrite(t Target, why string, isRight func() bool, add func(list string) string) {
	if isRight() {
		return
	}
	bare := p.ours.strip(p.conf, p.inherited(t))
	expanded := p.ours.strip(p.conf, p.scope(t.Service).Value(t.Parameter))
	p.set(t, &bare, why)
	if isRight() {
		return
	}
	p.set(t, new(add(bare)), why)
	if !isRight() {
		p.set(t, new(add(expanded)), why)
	}
}

// count tells how often a list names one of our hooks, and whether one is last.
func (p *planner) count(t Target) (n int, last bool) {
	for _, item := range p.scope(t.Service).List(t.Parameter) {
		last = p.ours.named(p.conf, item)
		if last {
			n++
		}
	}
	return n, last
}

func (p *planner) keepOut(t Target, why string) {
	p.rewrite(t, why, func() bool { n, _ := p.count(t); return n == 0 }, func(list string) string { return list })
}

func (p *planner) noteTrust() {
	networks := p.conf.List("mynetworks")
	if _, complete := p.conf.Networks(); !complete {
		p.notes = append(p.notes, "Part of mynetworks is in a table that postweir cannot read: list your applications' addresses in trusted_networks.")
	}
	if len(networks) == 0 {
		networks = []string{"by mynetworks_style"}
	}
	p.notes = append(p.notes, fmt.Sprintf("Unless trusted_networks says otherwise, labels are trusted from logins and from mynetworks (%s).", strings.Join(networks, " ")))
}
