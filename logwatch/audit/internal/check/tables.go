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
	"postweir/internal/route"
)

func checkTables(ctx context.Context, site *siteFacts, out *report) {
	// postconf runs the first time that a table needs it.
	installedTypes := sync.OnceValues(func() ([]string, error) { return postfix.InstalledTypes(ctx) })
	check := func(t *postfix.Table, parameter string, at postfix.Place) {
		if checkType(site, out, t, parameter, at, installedTypes) {
			checkFiles(ctx, site, out, t, parameter, at)
		}
	}
	s := site.conf.Resolver()
	for _, parameter := range []string{route.TransportMaps, route.SenderTransportMaps, route.SenderRelayMaps} {
		for _, table := range s.Tables(parameter) {
			check(table, parameter, site.where(s, parameter))
			reportFaults(out, table.Faults)
			checkTargets(site, out, table)
		}
	}
	for _, table := range site.conf.RuleTables() {
		filters := slices.ContainsFunc(site.filterRules, func(r postfix.FilterRule) bool { return r.Table == table })
		if filters {
			check(table.Table, table.Parameter, site.where(site.conf.Scope, table.Parameter))
		} else if table.Err != nil && len(site.limited) > 0 {
			tableNotChecked(out, table.Table, table.Parameter, site.where(site.conf.Scope, table.Parameter))
		}
	}
}

const lookupsFail = "Every lookup in it fails, so Postfix refuses or defers mail with a temporary error."

func installType(kind string) string {
	return fmt.Sprintf(`Install the support for it (on Debian, postfix-%s), or use a type that "postconf -m" lists.`, kind)
}

// checkType reports whether the table is worth a closer look.
func checkType(site *siteFacts, out *report, t *postfix.Table, parameter string, at postfix.Place, installedTypes func() ([]string, error)) bool {
	installed, err := installedTypes()
	switch {
	case t.Type == "":
		out.add(Error, invalidValue, at, fmt.Sprintf(`%s lists %q, which is not of the form "type:name". %s`, parameter, t.Spec, lookupsFail),
			"Put the table's type in front, as in hash:/etc/postfix/transport. Put comments on lines of their own.")
		return false
	case slices.Contains(installed, t.Type):
	case !t.KnownType():
		out.add(Error, invalidValue, at, fmt.Sprintf("%s lists a table of the type %q, which Postfix does not have. %s", parameter, t.Type, lookupsFail),
			`Write a type that "postconf -m" lists, such as hash or regexp.`)
		return false
	case err != nil: // a missing postconf has a finding of its own
	case site.conf.Installed():
		out.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, but this Postfix has no support for %s. %s", parameter, tableName(t), t.Type, lookupsFail),
			installType(t.Type))
		return false
	case t.IndexFile() != "" && isReadable(t.IndexFile()): // the server built it, so it has the type
	default:
		out.notChecked(at, "Whether the server has support for "+t.Type+" tables", "this machine's Postfix has none, and the folder may be a copy",
			`Look for it in "postconf -m" on the server: without it, all mail is refused or deferred.`)
	}
	return true
}

// checkFiles finds a table whose source or index file is missing or stale.
func checkFiles(ctx context.Context, site *siteFacts, out *report, t *postfix.Table, parameter string, at postfix.Place) {
	source, sourceErr := os.Stat(t.Path)
	index, indexErr := os.Stat(t.IndexFile())
	// A file that a copied folder lacks may be on the server all the same.
	wouldBeHere := site.conf.Installed() || site.conf.Holds(t.Path)
	ending := strings.TrimPrefix(t.IndexFile(), t.Path)
	switch {
	case ending != "" && strings.HasSuffix(t.Path, ending) && errors.Is(indexErr, fs.ErrNotExist):
		out.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, but Postfix adds %s to the name itself. %s", parameter, t.Spec, ending, lookupsFail),
			fmt.Sprintf("Take %s off the name.", ending))
	case t.IndexFile() != "" && errors.Is(indexErr, fs.ErrNotExist) && sourceErr == nil:
		out.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, but %s was never built. %s", parameter, t.Spec, filepath.Base(t.IndexFile()), lookupsFail),
			fmt.Sprintf(`Run "postmap %s:%s". If this folder is a copy, see first whether the server has that file.`, t.Type, t.Path))
	case errors.Is(t.Err, fs.ErrNotExist) && errors.Is(indexErr, fs.ErrNotExist) && wouldBeHere:
		out.add(Error, tableMissing, at, fmt.Sprintf("%s lists %s, which does not exist. %s", parameter, t.Spec, lookupsFail),
			"Correct the path, or create the table.")
	case t.Err != nil:
		tableNotChecked(out, t, parameter, at)
	case indexErr == nil && sourceErr == nil:
		checkFresh(ctx, site, out, t, index.ModTime().Unix() < source.ModTime().Unix())
	}
}

func tableNotChecked(out *report, t *postfix.Table, parameter string, at postfix.Place) {
	out.notChecked(at, fmt.Sprintf("The table %s in %s", tableName(t), parameter), t.Err.Error(),
		`Ask the table on the mail server with "postmap -q KEY TABLE".`)
}

// checkFresh goes by content where it can, since copying a folder changes its dates.
func checkFresh(ctx context.Context, site *siteFacts, out *report, t *postfix.Table, older bool) {
	at, index := postfix.Place{File: t.Path}, filepath.Base(t.IndexFile())
	fix := fmt.Sprintf(`Run "postmap %s:%s".`, t.Type, t.Path)
	built, err := t.Built(ctx)
	if _, refused := errors.AsType[*exec.ExitError](err); refused && site.conf.Installed() && isReadable(t.IndexFile()) {
		out.add(Error, tableMissing, at, fmt.Sprintf("postmap cannot open %s as a %s table. %s", index, t.Type, lookupsFail), fix)
		return
	} else if err != nil && (!older || !site.conf.Installed()) {
		out.notChecked(at, "Whether "+index+" matches its source", "postmap could not read it here ("+err.Error()+")",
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
		out.add(Warning, tableStale, at, fmt.Sprintf("The table %s was edited after %s was built, so Postfix still uses the old answers for %s.",
			filepath.Base(t.Path), index, firstFew(changed)), fix)
	case older && err != nil:
		out.add(Warning, tableStale, at, fmt.Sprintf("%s is older than its source, so Postfix may still use old answers.", index), fix)
	case older:
		out.add(Note, tableStale, at, fmt.Sprintf("%s is older than its source. Their entries are the same, but Postfix logs a warning.", index), fix)
	}
}

func isReadable(path string) bool {
	file, err := os.Open(path)
	return err == nil && file.Close() == nil
}

// checkTargets finds a comment or another entry that has become part of a next hop.
func checkTargets(site *siteFacts, out *report, t *postfix.Table) {
	for _, entry := range t.Entries {
		words := strings.Fields(entry.Value)
		if strings.Contains(entry.Key+entry.Value, noBreakSpace) && !strings.HasPrefix(entry.Value, "error:") {
			out.add(Warning, badSyntax, entry.Place, noBreakProblem("This entry of "+filepath.Base(t.Path)), typeAgain)
		}
		if !t.Patterns() && strings.HasSuffix(entry.Key, ",") {
			out.add(Warning, deadRoute, entry.Place,
				fmt.Sprintf("The line that begins with %s in %s routes no mail: a line has one key, and the comma is part of it.", entry.Key, filepath.Base(t.Path)),
				"Give each key a line of its own.")
		}
		if service := site.conf.Transport(postfix.TransportOf(entry.Value)); len(words) < 2 || service != nil && service.Command != "smtp" && service.Command != "lmtp" {
			continue // the text after error: is free
		}
		for i, word := range words[1:] {
			if strings.HasPrefix(word, "#") {
				out.add(Error, invalidValue, entry.Place,
					fmt.Sprintf("The entry %s in %s ends in a comment, which Postfix takes for part of the next hop, so that mail cannot be delivered.",
						entry.Key, filepath.Base(t.Path)), "Put the comment on a line of its own.")
				break
			}
			if i > 0 && strings.Contains(word, ":") && site.conf.Transport(postfix.TransportOf(word)) != nil {
				out.add(Error, swallowedSetting, entry.Place,
					fmt.Sprintf("The route for %s to %s does not exist: its line in %s begins with white space, so it is part of the entry %s.",
						words[i], word, filepath.Base(t.Path), entry.Key), "Remove the white space at the start of the line.")
			}
		}
	}
}
