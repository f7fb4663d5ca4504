package setup

import (
	"fmt"
	"slices"
	"strings"

	"postweir/internal/postfix"
	"postweir/internal/route"
)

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

// note tells the operator something once.
func (p *planner) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// noteReturnServices tells which ports were taken for a content filter's return ports.
// It is a guess, and a wrong one leaves an application's mail without limits.
func (p *planner) noteReturnServices() {
	var names []string
	for _, service := range route.ReturnPorts(p.base) {
		names = append(names, service.Name)
	}
	if len(names) > 0 && p.base.ReturnServices == nil {
		p.note("A content filter seems to hand mail back on %s, so mail that arrives there gets no limits. "+
			"If that is wrong, list the right services in postfix.return_services.", strings.Join(names, " and "))
	}
}

func (p *planner) noteTrust() {
	networks := p.conf.List("mynetworks")
	if _, complete := p.conf.Networks(); !complete {
		p.note("Part of mynetworks is in a table that postweir cannot read: list your applications' addresses in trusted_networks.")
	}
	if len(networks) == 0 {
		networks = []string{"by mynetworks_style"}
	}
	p.note("Unless trusted_networks says otherwise, labels are trusted from logins and from mynetworks (%s).", strings.Join(networks, " "))
}
