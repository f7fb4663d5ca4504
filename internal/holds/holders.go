package holds

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"postweir/internal/email"
	"postweir/internal/postfix"
)

// Hooks are the endpoints on which postweir listens, such as "inet:127.0.0.1:8891".
type Hooks struct{ Milter, Policy string }

// findOtherHolder names a setting by which something other than postweir could hold
// mail that passes our milter, and lists the tables that it read. The setting is ""
// only if the configuration proves that there is none. Whether Postfix runs with
// that configuration is for Proof to tell.
//
// A milter before ours does not count: its quarantine ends the chain, so we never
// see the end of that message, and have no ticket for it.
func findOtherHolder(ctx context.Context, site *postfix.Config, ours Hooks) (setting string, tables []*postfix.Table) {
	s := &search{ctx: ctx, site: site, ours: ours, results: map[*postfix.Table][]string{}}
	s.run()
	return email.Printable(s.found), s.tables
}

// search walks every way in which mail reaches our milter, and keeps the first holder that it finds.
type search struct {
	ctx  context.Context
	site *postfix.Config
	ours Hooks

	found   string
	tables  []*postfix.Table
	results map[*postfix.Table][]string
}

func (s *search) report(format string, args ...any) {
	s.found = cmp.Or(s.found, fmt.Sprintf(format, args...))
}

func (s *search) run() {
	if i := slices.IndexFunc(s.site.Faults, func(f postfix.Fault) bool { return f.Fatal }); i >= 0 {
		s.report("line %d of %s cannot be read", s.site.Faults[i].Line, s.site.Faults[i].File)
	}
	wired := false
	for _, service := range s.site.Running("smtpd") {
		if !s.smtpdCallsUs(service) {
			continue
		}
		wired = true
		scope := s.site.For(service)
		for _, list := range postfix.RestrictionLists {
			s.restrictions(scope, list, scope.List(list), map[string]bool{})
		}
		s.contentChecks(s.site.Cleanup(service), scope.Has("receive_override_options", "no_header_body_checks"))
	}
	// Besides sendmail's mail, these take that of qmqpd and, on request, bounces.
	for _, service := range s.site.Running("cleanup") {
		scope := s.site.For(service)
		if s.milterList(scope, "non_smtpd_milters", scope.List("non_smtpd_milters")) {
			wired = true
			s.contentChecks(scope, false)
		}
	}
	if !wired {
		s.report("neither smtpd_milters nor non_smtpd_milters names postweir's milter")
	}
}

// smtpdCallsUs reports whether any client of a service can meet our milter, and checks those lists.
func (s *search) smtpdCallsUs(service *postfix.Service) bool {
	const parameter = "smtpd_milter_maps"
	scope := s.site.For(service)
	if scope.Has("receive_override_options", "no_milters") {
		return false
	}
	calls := s.milterList(scope, "smtpd_milters", scope.List("smtpd_milters"))
	for _, table := range scope.Tables(parameter) {
		for _, list := range s.read(parameter, table) {
			if table.Patterns() && strings.Contains(list, "$") {
				s.report("%s makes up its lists of milters in %s", parameter, table.Spec)
			}
			calls = s.milterList(scope, parameter, postfix.Split(list)) || calls
		}
	}
	return calls
}

// milterList reports whether a list has our milter, and if so checks the list.
func (s *search) milterList(scope postfix.Scope, parameter string, items []string) bool {
	position := slices.IndexFunc(items, func(item string) bool {
		return s.site.SameSocket(postfix.ParseHook(item).Endpoint, s.ours.Milter)
	})
	if position < 0 {
		return false
	}
	if position < len(items)-1 {
		s.report("%s has %s after postweir's milter", parameter, postfix.ParseHook(items[position+1]).Endpoint)
	}
	for _, item := range items {
		hook := postfix.ParseHook(item)
		if strings.EqualFold(hook.DefaultAction, "quarantine") {
			s.report("%s gives %s default_action=quarantine", parameter, hook.Endpoint)
		} else if hook.DefaultAction == "" && scope.Has("milter_default_action", "quarantine") {
			s.report("milter_default_action is quarantine")
		}
	}
	return true
}

// restrictions checks the words of a list, of a class, or of an access table's
// result. It takes no account of earlier permits: any step may be reached.
func (s *search) restrictions(scope postfix.Scope, parameter string, words []string, seen map[string]bool) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		switch {
		case strings.EqualFold(word, "check_policy_service") && i+1 < len(words):
			i++
			s.policyServer(scope, parameter, postfix.ParseHook(words[i]))
		case strings.EqualFold(word, "HOLD"):
			s.report("%s has HOLD", parameter)
		case seen[word]:
		case scope.Has("smtpd_restriction_classes", word):
			seen[word] = true
			s.restrictions(scope, word, scope.List(word), seen)
		case strings.Contains(word, ":"):
			seen[word] = true
			for _, result := range s.unsettledResults(parameter, s.site.Table(word)) {
				s.restrictions(scope, parameter, postfix.Split(result), seen)
			}
		}
	}
}

func (s *search) policyServer(scope postfix.Scope, parameter string, hook postfix.Hook) {
	if !s.site.SameSocket(hook.Endpoint, s.ours.Policy) {
		s.report("%s asks the policy server %s, which may answer HOLD", parameter, hook.Endpoint)
	}
	if action := cmp.Or(hook.DefaultAction, scope.Value("smtpd_policy_service_default_action")); !neverHolds(action) {
		s.report("the default action of check_policy_service in %s is %s", parameter, action)
	}
}

// contentChecks checks a cleanup service. The defaults of mime_header_checks and
// nested_header_checks are header_checks, which is read anyway.
func (s *search) contentChecks(cleanup postfix.Scope, onlyMilterHeaders bool) {
	parameters := []string{"milter_header_checks"}
	if !onlyMilterHeaders {
		parameters = append(parameters, "header_checks", "mime_header_checks", "nested_header_checks", "body_checks")
	}
	for _, parameter := range parameters {
		for _, table := range cleanup.Tables(parameter) {
			s.unsettledResults(parameter, table) // header_checks(5) ignores an action that it does not know
		}
	}
}

// unsettledResults reports a table that can say HOLD, and returns its results
// that are no plain action. In an access table those are further restrictions.
func (s *search) unsettledResults(parameter string, table *postfix.Table) (results []string) {
	for _, result := range s.read(parameter, table) {
		switch {
		case neverHolds(result):
		case actionOf(result) == "HOLD":
			s.report("%s has a HOLD in %s", parameter, table.Spec)
		case table.Patterns() && strings.Contains(result, "$"):
			s.report("%s takes its action from the mail itself in %s", parameter, table.Spec)
		default:
			results = append(results, result)
		}
	}
	return results
}

// otherActions are those of access(5) and header_checks(5) but HOLD. What follows one is only text.
var otherActions = strings.Fields(`OK DUNNO REJECT DEFER DEFER_IF_REJECT DEFER_IF_PERMIT BCC DISCARD FILTER
	IGNORE INFO PASS PREPEND REDIRECT REPLACE STRIP WARN`)

func neverHolds(result string) bool {
	action := actionOf(result)
	isReplyCode := strings.Trim(action, "0123456789") == ""
	return isReplyCode || slices.Contains(otherActions, action)
}

func actionOf(result string) string {
	for word := range strings.FieldsSeq(result) {
		return strings.ToUpper(word)
	}
	return ""
}

// read returns each distinct result that a table can give, or reports that it cannot tell.
func (s *search) read(parameter string, table *postfix.Table) []string {
	if results, done := s.results[table]; done || s.found != "" {
		return results
	}
	s.tables = append(s.tables, table)
	results, known := resultsOf(s.ctx, table)
	if !known {
		s.report("%s names %s, which postweir cannot read", parameter, table.Spec)
	}
	slices.Sort(results)
	s.results[table] = slices.Compact(results)
	return s.results[table]
}

func resultsOf(ctx context.Context, table *postfix.Table) (results []string, known bool) {
	// Config.Locate may take a file beside main.cf for the one that is named, which is a guess.
	_, named, _ := strings.Cut(strings.TrimPrefix(table.Spec, "proxy:"), ":")
	if table.Path != "" && table.Path != filepath.Clean(named) {
		return nil, false
	}
	// Postfix reads the index, which may have been built from another text than today's.
	index := table.IndexFile()
	if index != "" && table.Type != "cdb" {
		built, err := table.Built(ctx)
		return slices.Collect(maps.Values(built)), err == nil
	}
	if index != "" && changedAt(table.Path).After(changedAt(index)) {
		return nil, false // postmap cannot list a cdb table, so it has to be newer than its source
	}
	for _, entry := range table.Entries {
		results = append(results, entry.Value)
	}
	// Of a pattern that Go cannot evaluate, the result is known all the same.
	return results, len(table.Faults) == 0 && (table.Err == nil || len(table.Entries) > 0)
}

// changedAt is the later change time of a file and of the symbolic link to it. It is zero for a missing file.
func changedAt(path string) time.Time {
	var file, link unix.Stat_t
	if unix.Stat(path, &file) != nil || unix.Lstat(path, &link) != nil {
		return time.Time{}
	}
	return time.Unix(0, max(file.Ctim.Nano(), link.Ctim.Nano()))
}
