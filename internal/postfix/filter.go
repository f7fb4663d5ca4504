package postfix

import (
	"slices"
	"strings"
)

// FilterRule is a FILTER action, which outranks every route (access(5), header_checks(5)).
type FilterRule struct {
	Entry
	Table RuleTable
	// Target is "transport:nexthop".
	Target string
	// Always is set if all of the application's mail matches it.
	Always bool
}

// RuleTable is an access table or a table of content checks.
type RuleTable struct {
	*Table
	// Parameter is the list that consults the table.
	Parameter string
	// SkippedBy is the permit or option that keeps all of the site's own mail from it.
	SkippedBy string
}

// RuleTables lists the tables that are named to act on arriving mail, each once.
func (c *Config) RuleTables() []RuleTable {
	var named, tables []RuleTable
	for _, service := range c.Running("smtpd", "pickup") {
		s := c.For(service)
		if service.Command == "smtpd" {
			named = append(named, s.accessTables()...)
		}
		skippedBy := "no_header_body_checks"
		if !s.Has("receive_override_options", skippedBy) {
			skippedBy = ""
		}
		for _, name := range []string{"header_checks", "mime_header_checks", "body_checks", "milter_header_checks"} {
			for _, table := range c.Cleanup(service).Tables(name) {
				named = append(named, RuleTable{table, name, skippedBy})
			}
		}
	}
	for _, table := range named {
		if i := slices.IndexFunc(tables, func(t RuleTable) bool { return t.Table == table.Table }); i < 0 {
			tables = append(tables, table)
		} else if table.SkippedBy == "" {
			tables[i].SkippedBy = ""
		}
	}
	return tables
}

// accessTables lists the tables in an smtpd service's restriction lists and classes.
func (s Scope) accessTables() (tables []RuleTable) {
	for _, list := range append(s.List("smtpd_restriction_classes"), RestrictionLists...) {
		permit, loginsGoOn := "", s.Enabled("smtpd_sasl_auth_enable")
		for _, step := range s.Restrictions(list) {
			if strings.HasSuffix(step.Name, "_access") {
				table := RuleTable{Table: s.config.Table(step.Argument), Parameter: list}
				if !loginsGoOn {
					table.SkippedBy = permit
				}
				tables = append(tables, table)
			}
			if permit == "" && s.permits(step, OwnNetwork) {
				permit = step.Name
			}
			loginsGoOn = loginsGoOn && !s.permits(step, LoggedIn)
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
			action, target := entry.Action()
			if action != "FILTER" {
				continue
			}
			if everyMessage == nil {
				everyMessage = c.answersToAll(table)
			}
			always := table.SkippedBy == "" && slices.Contains(everyMessage, entry)
			rules = append(rules, FilterRule{entry, table, target, always})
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
