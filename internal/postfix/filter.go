package postfix

import (
	"slices"
	"strings"
)

// FilterRule is a FILTER action, which outranks every route (access(5), header_checks(5)).
type FilterRule struct {
	Entry
	Table *Table
	// Parameter is the list that consults the table.
	Parameter string
	// Target is "transport:nexthop".
	Target string
	// Always is set if all of the application's mail matches it.
	Always bool
	// SkippedBy names what keeps the site's own mail from the table, if anything does.
	SkippedBy string
}

// RuleTable is an access table or a table of content checks.
type RuleTable struct {
	*Table
	Parameter string
	// SkippedBy is the permit or option that keeps all of the site's own mail from it.
	SkippedBy string
}

const noChecks = "no_header_body_checks"

// RuleTables lists the tables that are named to act on arriving mail, each once.
func (c *Config) RuleTables() []RuleTable {
	var tables []RuleTable
	add := func(table *Table, parameter, skippedBy string) {
		if i := slices.IndexFunc(tables, func(t RuleTable) bool { return t.Table == table }); i < 0 {
			tables = append(tables, RuleTable{table, parameter, skippedBy})
		} else if skippedBy == "" {
			tables[i].SkippedBy = ""
		}
	}
	for _, service := range c.Running("smtpd", "pickup") {
		s := c.For(service)
		for _, list := range append(s.List("smtpd_restriction_classes"), RestrictionLists...) {
			permit, loginsGoOn := "", s.Enabled("smtpd_sasl_auth_enable")
			for _, step := range s.Restrictions(list) {
				if service.Command == "smtpd" && strings.HasSuffix(step.Name, "_access") {
					skippedBy := permit
					if loginsGoOn {
						skippedBy = ""
					}
					add(c.Table(step.Argument), list, skippedBy)
				}
				if permit == "" && s.permits(step, OwnNetwork) {
					permit = step.Name
				}
				loginsGoOn = loginsGoOn && !s.permits(step, LoggedIn)
			}
		}
		for _, name := range []string{"header_checks", "mime_header_checks", "body_checks", "milter_header_checks"} {
			for _, table := range c.Cleanup(service).Tables(name) {
				if s.Has("receive_override_options", noChecks) {
					add(table, name, noChecks)
				} else {
					add(table, name, "")
				}
			}
		}
	}
	return tables
}

// FilterRules lists the FILTER actions, and the tables that may hide more.
func (c *Config) FilterRules() (rules []FilterRule, unread []*Table) {
	for _, table := range c.RuleTables() {
		if table.Err != nil {
			unread = append(unread, table.Table)
		}
		var everyMessage []Entry
		for _, entry := range table.Entries {
			action, target := cutWord(entry.Value)
			if !strings.EqualFold(action, "FILTER") {
				continue
			}
			if everyMessage == nil {
				everyMessage = c.answersToAll(table)
			}
			always := table.SkippedBy == "" && slices.Contains(everyMessage, entry)
			rules = append(rules, FilterRule{entry, table.Table, table.Parameter, target, always, table.SkippedBy})
		}
	}
	return rules, unread
}

// answersToAll gives the entries that a message with nothing special about it meets.
func (c *Config) answersToAll(table RuleTable) []Entry {
	keys := []string{string(Stranger)}
	if strings.HasSuffix(table.Parameter, "_checks") {
		keys = []string{"Received: by unlisted.invalid", "Subject: x", "From: " + keys[0], "To: " + keys[0]}
	}
	entries := []Entry{}
	for _, key := range keys {
		entry, _ := table.Lookup(key)
		entries = append(entries, entry)
	}
	if clients := c.OwnClients(); len(clients) > 0 && c.answersOwnClients(table.Table, "FILTER") {
		entries = append(entries, table.lookupClient(clients[0]))
	}
	return entries
}
