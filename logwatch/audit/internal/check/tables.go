package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"postweir/internal/postfix"
)

// tableName leaves out what an inline table holds.
func tableName(t *postfix.Table) string {
	name, _, _ := strings.Cut(t.Spec, "{")
	return name
}

func (c *Checker) checkTables(ctx context.Context) {
	c.installedTypes = sync.OnceValues(func() ([]string, error) { return postfix.InstalledTypes(ctx) })
	s := c.conf.Program("trivial-rewrite")
	for _, parameter := range []string{byRecipient, bySender, "sender_dependent_relayhost_maps"} {
		for _, table := range s.Tables(parameter) {
			c.checkTable(ctx, table, parameter, c.where(s, parameter))
			c.reportFaults(table.Faults)
			c.checkTargets(table)
		}
	}
	for _, table := range c.conf.RuleTables() {
		filters := slices.ContainsFunc(c.filterRules, func(r postfix.FilterRule) bool { return r.Table == table })
		if filters {
			c.checkTable(ctx, table.Table, table.Parameter, c.where(c.conf.Scope, table.Parameter))
		} else if table.Err != nil && len(c.limited) > 0 {
			c.tableNotChecked(table.Table, table.Parameter, c.where(c.conf.Scope, table.Parameter))
		}
	}
}

const lookupsFail = "Every lookup in it fails, so Postfix refuses or defers mail with a temporary error."

func installType(kind string) string {
	return fmt.Sprintf(`Install the support for it (on Debian, postfix-%s), or use a type that "postconf -m" lists.`, kind)
}

// checkType reports whether the table is worth a closer look.
func (c *Checker) checkType(t *postfix.Table, parameter string, at postfix.Place) bool {
	installed, err := c.installedTypes()
	switch {
	case slices.Contains(installed, t.Type):
	case !t.KnownType():
		c.add(Error, invalidValue, at, fmt.Sprintf("%s lists a table of the type %q, which Postfix does not have. %s", parameter, t.Type, lookupsFail),
			`Write a type that "postconf -m" lists, such as hash or regexp.`)
		return false
	case err != nil: // a missing postconf has a finding of its own
	case c.conf.Installed():
		c.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, but this Postfix has no support for %s. %s", parameter, tableName(t), t.Type, lookupsFail),
			installType(t.Type))
		return false
	case t.IndexFile() != "" && isReadable(t.IndexFile()): // the server built it, so it has the type
	default:
		c.notChecked(at, "Whether the server has support for "+t.Type+" tables", "this machine's Postfix has none, and the folder may be a copy",
			`Look for it in "postconf -m" on the server: without it, all mail is refused or deferred.`)
	}
	return true
}

func (c *Checker) checkTable(ctx context.Context, t *postfix.Table, parameter string, at postfix.Place) {
	source, sourceErr := os.Stat(t.Path)
	index, indexErr := os.Stat(t.IndexFile())
	// A file that a copied folder lacks may be on the server all the same.
	wouldBeHere := c.conf.Installed() || c.conf.Holds(t.Path)
	ending := strings.TrimPrefix(t.IndexFile(), t.Path)
	switch {
	case t.Type == "":
		c.add(Error, invalidValue, at, fmt.Sprintf(`%s lists %q, which is not of the form "type:name". %s`, parameter, t.Spec, lookupsFail),
			"Put the table's type in front, as in hash:/etc/postfix/transport. Put comments on lines of their own.")
	case !c.checkType(t, parameter, at):
	case ending != "" && strings.HasSuffix(t.Path, ending) && errors.Is(indexErr, fs.ErrNotExist):
		c.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, but Postfix adds %s to the name itself. %s", parameter, t.Spec, ending, lookupsFail),
			fmt.Sprintf("Take %s off the name.", ending))
	case t.IndexFile() != "" && errors.Is(indexErr, fs.ErrNotExist) && sourceErr == nil:
		c.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, but %s was never built. %s", parameter, t.Spec, filepath.Base(t.IndexFile()), lookupsFail),
			fmt.Sprintf(`Run "postmap %s:%s". If this folder is a copy, see first whether the server has that file.`, t.Type, t.Path))
	case errors.Is(t.Err, fs.ErrNotExist) && errors.Is(indexErr, fs.ErrNotExist) && wouldBeHere:
		c.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, which does not exist. %s", parameter, t.Spec, lookupsFail),
			"Correct the path, or create the table.")
	case t.Err != nil:
		c.tableNotChecked(t, parameter, at)
	case indexErr == nil && sourceErr == nil:
		c.checkFresh(ctx, t, index.ModTime().Unix() < source.ModTime().Unix())
	}
}

func (c *Checker) tableNotChecked(t *postfix.Table, parameter string, at postfix.Place) {
	c.notChecked(at, fmt.Sprintf("The table %s in %s", tableName(t), parameter), t.Err.Error(),
		`Ask the table on the mail server with "postmap -q KEY TABLE".`)
}

// checkFresh goes by content where it can, since copying a folder changes its dates.
func (c *Checker) checkFresh(ctx context.Context, t *postfix.Table, older bool) {
	at, index := postfix.Place{File: t.Path}, filepath.Base(t.IndexFile())
	fix := fmt.Sprintf(`Run "postmap %s:%s".`, t.Type, t.Path)
	built, err := t.Built(ctx)
	if _, refused := errors.AsType[*exec.ExitError](err); refused && c.conf.Installed() && isReadable(t.IndexFile()) {
		c.add(Error, tableMissing, at, fmt.Sprintf("postmap cannot open %s as a %s table. %s", index, t.Type, lookupsFail), fix)
		return
	} else if err != nil && (!older || !c.conf.Installed()) {
		c.notChecked(at, "Whether "+index+" matches its source", "postmap could not read it here ("+err.Error()+")",
			"Run the audit on the mail server, as a user who can read that file.")
		return
	}
	var changed []string
	for _, entry := range t.Entries {
		key := strings.ToLower(entry.Key)
		if first, _ := t.Lookup(key); err == nil && first == entry && !slices.Equal(strings.Fields(built[key]), strings.Fields(entry.Value)) {
			changed = append(changed, entry.Key)
			if at.Line == 0 {
				at = entry.Place
			}
		}
	}
	for key := range built {
		if _, found := t.Lookup(key); !found {
			changed = append(changed, key)
		}
	}
	slices.Sort(changed)
	switch {
	case len(changed) > 0:
		c.add(Warning, tableStale, at, fmt.Sprintf("The table %s was edited after %s was built, so Postfix still uses the old answers for %s.",
			filepath.Base(t.Path), index, firstFew(changed)), fix)
	case older && err != nil:
		c.add(Warning, tableStale, at, fmt.Sprintf("%s is older than its source, so Postfix may still use old answers.", index), fix)
	case older:
		c.add(Note, tableStale, at, fmt.Sprintf("%s is older than its source. Their entries are the same, but Postfix logs a warning.", index), fix)
	}
}

func isReadable(path string) bool {
	file, err := os.Open(path)
	return err == nil && file.Close() == nil
}

// checkTargets finds a comment or another entry that has become part of a next hop.
func (c *Checker) checkTargets(t *postfix.Table) {
	for _, entry := range t.Entries {
		words := strings.Fields(entry.Value)
		if strings.Contains(entry.Key+entry.Value, noBreakSpace) && !strings.HasPrefix(entry.Value, "error:") {
			c.add(Warning, badSyntax, entry.Place, noBreakProblem("This entry of "+filepath.Base(t.Path)), typeAgain)
		}
		if !t.Patterns() && strings.HasSuffix(entry.Key, ",") {
			c.add(Warning, deadRoute, entry.Place,
				fmt.Sprintf("The line that begins with %s in %s routes no mail: a line has one key, and the comma is part of it.", entry.Key, filepath.Base(t.Path)),
				"Give each key a line of its own.")
		}
		if service := c.conf.Transport(postfix.TransportOf(entry.Value)); len(words) < 2 || service != nil && service.Command != "smtp" && service.Command != "lmtp" {
			continue // the text after error: is free
		}
		for i, word := range words[1:] {
			if strings.HasPrefix(word, "#") {
				c.add(Error, invalidValue, entry.Place,
					fmt.Sprintf("The entry %s in %s ends in a comment, which Postfix takes for part of the next hop, so that mail cannot be delivered.",
						entry.Key, filepath.Base(t.Path)), "Put the comment on a line of its own.")
				break
			}
			if i > 0 && strings.Contains(word, ":") && c.conf.Transport(postfix.TransportOf(word)) != nil {
				c.add(Error, swallowedSetting, entry.Place,
					fmt.Sprintf("The route for %s to %s does not exist: its line in %s begins with white space, so it is part of the entry %s.",
						words[i], word, filepath.Base(t.Path), entry.Key), "Remove the white space at the start of the line.")
			}
		}
	}
}
