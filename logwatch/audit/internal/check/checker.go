package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/postfix"
	"postweir/internal/route"
)

// Checker takes a log's events and then concludes, once. It is for one goroutine.
type Checker struct {
	// OnDefaults tells that postweir has no configuration file on this site, and
	// ReadsJournal that its log is the journal. Set them before Conclude.
	OnDefaults, ReadsJournal bool

	// conf is nil when only a log is audited.
	conf *postfix.Config
	// own is postweir's configuration, or nil.
	own *config.Config

	router       *route.Routes
	qmgr         postfix.Scope
	reinjections []*postfix.Service
	filterRules  []postfix.FilterRule
	// unread lists the tables that may hold routes that we cannot see.
	unread []*postfix.Table
	routes []routeLine
	// installedTypes runs postconf the first time that a table needs it.
	installedTypes func() ([]string, error)
	// limited holds the transports that have a limit, in master.cf's order.
	limited []*transport
	byName  map[string]*transport

	log     logFacts
	traffic traffic
	// ownLimits is nil unless postweir is configured and, as far as is known, wired in.
	ownLimits *ownLimits

	// uselessLimits holds those that cannot work, whatever the traffic.
	uselessLimits []LimitProof
	findings      []Finding
	reported      map[Finding]bool
	counts        map[Code]int
	// explained holds the parameters and transports that already have a finding, so that they get no second one.
	explained map[string]bool
}

// New reads Postfix's configuration from dir, unless dir is empty.
func New(dir string, own *config.Config) (*Checker, error) {
	c := &Checker{
		own: own, router: route.New(nil), byName: map[string]*transport{},
		reported: map[Finding]bool{}, counts: map[Code]int{}, explained: map[string]bool{},
	}
	if dir == "" {
		c.prepareOwnLimits()
		return c, nil
	}
	var err error
	c.conf, err = postfix.Load(dir)
	if err != nil {
		return nil, err
	}
	if own != nil {
		c.conf.ReturnServices = own.Postfix.ReturnServices
	}
	c.router, c.qmgr, c.reinjections = route.New(c.conf), c.conf.QueueManager(), route.ReturnPorts(c.conf)
	c.filterRules, c.unread = c.conf.FilterRules()
	c.findRoutes()
	c.findLimits()
	c.prepareProofs()
	c.prepareOwnLimits()
	return c, nil
}

// Routes is the routing of the audited configuration. It is never nil.
func (c *Checker) Routes() *route.Routes { return c.router }

// Conclude runs the checks. The findings come worst first.
func (c *Checker) Conclude(ctx context.Context) ([]Finding, []LimitProof) {
	proofs := []LimitProof{}
	if c.conf != nil {
		c.checkSyntax()
		c.checkValues()
		c.checkOverridden()
		c.checkQueueLifetime()
		c.checkTables(ctx)
		if c.conf.HasMaster {
			c.checkMisplaced()
			c.checkMemoryLimits()
			c.checkRouting()
			c.checkInterplay()
			c.checkInbound()
			c.checkHookSyntax()
			c.checkPolicyHooks()
			c.checkSendmailBypass()
			c.checkMilters()
			c.checkWiring()
			c.checkSigner()
			c.checkLogPath()
			c.checkUnused(ctx)
			proofs = c.prove()
		} else {
			c.notChecked(postfix.Place{}, "Transports, routes, hooks and unused parameters", "the folder has no master.cf",
				"Copy master.cf next to main.cf.")
		}
	}
	proofs = append(proofs, c.proveOwn()...)
	c.checkUrgentFrom()
	c.reportLog()
	c.fitAdvice()
	return c.sorted(), proofs
}

// maxPerCode keeps one mistake that a big table repeats from burying the rest.
const maxPerCode = 50

func (c *Checker) add(severity Severity, code Code, at postfix.Place, message, fix string) {
	f := Finding{code, severity, printable(message), printable(fix), printable(at.File), at.Line}
	if !c.reported[f] {
		c.reported[f] = true
		c.findings = append(c.findings, f)
	}
}

func (c *Checker) notChecked(at postfix.Place, what, why, fix string) {
	c.add(Note, notChecked, at, fmt.Sprintf("%s: not checked, because %s.", what, why), fix)
}

func (c *Checker) sorted() []Finding {
	slices.SortStableFunc(c.findings, func(a, b Finding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), symptom(a)-symptom(b), strings.Compare(a.File, b.File), a.Line-b.Line)
	})
	kept, last := []Finding{}, map[Code]int{}
	for _, f := range c.findings {
		c.counts[f.Code]++
		if c.counts[f.Code] <= maxPerCode {
			last[f.Code] = len(kept)
			kept = append(kept, f)
		}
	}
	for code, count := range c.counts {
		if count > maxPerCode {
			kept[last[code]].Message += fmt.Sprintf(" %d more of this kind are not shown.", count-maxPerCode)
		}
	}
	return kept
}

// symptom is 1 for a finding that only reports an effect, so that it sorts after the possible causes.
func symptom(f Finding) int {
	if f.Code == limitNotWorking || f.Code == daemonFatal {
		return 1
	}
	return 0
}

// maxText is where a finding's text is cut, in bytes.
const maxText = 1000

func printable(text string) string {
	if len(text) > maxText {
		text = strings.ToValidUTF8(text[:maxText], "") + "..."
	}
	return email.Printable(text)
}

// where is the line that sets a parameter, or main.cf as a whole for a default.
func (c *Checker) where(s postfix.Scope, name string) postfix.Place {
	if setting, found := s.Setting(name); found {
		return setting.Place
	}
	return postfix.Place{File: c.conf.MainFile()}
}

// settings lists the assignments that count, in main.cf and in master.cf.
func (c *Checker) settings() []postfix.Setting {
	return slices.DeleteFunc(c.assignments(), func(s postfix.Setting) bool {
		last, _ := c.conf.For(s.Service).Setting(s.Name)
		return last.Place != s.Place || last.Raw != s.Raw
	})
}

// assignments lists them all, overridden or not.
func (c *Checker) assignments() []postfix.Setting {
	all := slices.Clone(c.conf.Settings)
	for _, service := range c.conf.Services {
		all = append(all, service.Overrides...)
	}
	return all
}

// referenced is the set of names that some value uses as $name.
func (c *Checker) referenced() map[string]bool {
	names := map[string]bool{}
	for _, setting := range c.settings() {
		for _, name := range postfix.References(setting.Raw) {
			names[name] = true
		}
	}
	return names
}

func warnIf(condition bool) Severity {
	if condition {
		return Warning
	}
	return Note
}

// firstFew lists the first few of many names.
func firstFew(names []string) string { return email.FirstFew(names, 4) }
