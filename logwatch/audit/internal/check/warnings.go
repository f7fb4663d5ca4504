package check

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"postweir/internal/postfix"
)

// checkUnused asks postconf for the parameters that nothing reads, and reports whether it answered.
func checkUnused(ctx context.Context, site *siteFacts, log *logFacts, out *report) (postconfRan bool) {
	unused, err := site.conf.Unused(ctx)
	if err != nil {
		out.notChecked(postfix.Place{}, "Unused parameters", "postconf could not be run ("+err.Error()+")",
			`Run "postconf -n" on the mail server and read its warnings.`)
		return false
	}
	places := map[[2]string]postfix.Place{}
	for _, setting := range site.conf.Assignments() {
		places[[2]string{setting.File, setting.Name}] = setting.Place
	}
	for _, u := range unused {
		at, found := places[[2]string{u.File, u.Name}]
		if !found {
			at.File = u.File
		}
		if installed := postfix.InstalledVersion(); u.Nearest == "" && installed.Before(siteVersion(site, log)) && !out.explained[u.Name] {
			out.explained[u.Name] = true
			out.notChecked(at, "Whether Postfix reads "+u.Name, "this machine's Postfix "+installed.String()+" does not, but the site's is newer",
				`Run "postconf -n" on the mail server and read its warnings.`)
		}
		reportUnused(site, out, Warning, at, u.Name, u.Nearest)
	}
	return true
}

// reportUnused never shows the value: a misspelt name may hold a password.
func reportUnused(site *siteFacts, out *report, severity Severity, at postfix.Place, name, nearest string) {
	if out.explained[name] {
		return
	}
	out.explained[name] = true
	fix := "Remove it, or correct its name."
	if transport, _, ok := postfix.CutTransport(name); nearest == "" && ok {
		fix = fmt.Sprintf("It is read only if master.cf has a delivery service called %s. Add one and route mail to it, or put a real transport's name in front.", transport)
	} else if elsewhere := belongsInMaster(site, name); elsewhere != "" {
		fix = elsewhere
	} else if nearest != "" {
		fix = fmt.Sprintf("Did you mean %s? If not, remove it.", nearest)
	}
	out.add(severity, unusedParameter, at,
		fmt.Sprintf("%s in %s is an unused parameter: nothing in Postfix reads it, so it has no effect.", name, filepath.Base(at.File)), fix)
}

// belongsInMaster is the fix for a name made from a service's, where master.cf is the place to say it.
func belongsInMaster(site *siteFacts, name string) (fix string) {
	if site.conf == nil {
		return ""
	}
	for _, service := range site.conf.Running("smtp") {
		rest, own := strings.CutPrefix(name, service.Name+"_")
		if own && rest == "process_limit" {
			return fmt.Sprintf("Put the number in the maxproc column of the service %s in master.cf, just before the command.", service.Name)
		} else if own && postfix.Builtin("smtp_"+rest) {
			return fmt.Sprintf(`Add "-o smtp_%s=..." to the service %s in master.cf instead.`, rest, service.Name)
		}
	}
	return ""
}

// reportLog makes findings of the log's warnings. One that the files or a later
// reload have overtaken is only a note.
func reportLog(site *siteFacts, log *logFacts, out *report, postconfRan bool) {
	for _, k := range log.warnings {
		at, current := postfix.Place{File: k.file}, log.lastRun[k] == log.run
		severity, since := Error, ""
		if !current {
			severity, since = Note, " It has not said so since it was last reloaded."
		}
		switch {
		case k.code == unusedParameter:
			reportLoggedUnused(site, out, k, postconfRan)
		case k.code == parameterWarning:
			out.add(Note, parameterWarning, at, fmt.Sprintf("postconf warned about %s: %s.", filepath.Base(k.file), k.text), "Correct or remove "+k.subject+".")
		case k.code == daemonFatal:
			out.add(severity, daemonFatal, at, fmt.Sprintf("Postfix's %s exited, which stops all delivery: %s.%s", k.subject, k.text, since),
				"Correct the setting that it names, and reload.")
		case k.code == missingTransport && !out.explained["private/"+k.subject]:
			out.add(severity, missingTransport, at, fmt.Sprintf("Postfix logged that it cannot reach the transport %s, so mail for it is deferred.%s", k.subject, since),
				"Define that service in master.cf, and reload.")
		case k.text == unsupportedType:
			out.add(severity, tableMissing, at, fmt.Sprintf("Postfix logged that it has no support for %s tables, so it refused or deferred mail.%s", k.subject, since),
				installType(k.subject))
		case site.conf != nil:
			// postmap needs no reload, so the files know better than the log.
		case k.code == tableStale:
			out.add(warnIf(current), tableStale, at, fmt.Sprintf("Postfix logged that %s is older than its source, so it used old routes.%s", k.subject, since),
				fmt.Sprintf(`Run "postmap %s".`, k.file))
		case k.code == tableMissing:
			out.add(severity, tableMissing, at, fmt.Sprintf("Postfix logged that it cannot open %s, so it refused or deferred mail.%s", k.subject, since),
				fmt.Sprintf(`Run "postmap %s".`, k.subject))
		}
	}
}

func reportLoggedUnused(site *siteFacts, out *report, k loggedWarning, postconfRan bool) {
	at, base := postfix.Place{File: k.file}, filepath.Base(k.file)
	switch {
	case base != "main.cf" && base != "master.cf":
		reportUnused(site, out, Warning, at, k.subject, "")
	case site.conf == nil:
		reportUnused(site, out, Warning, at, k.subject, postfix.Nearest(k.subject))
	default:
		for _, setting := range site.settings {
			// The server's postconf may know other parameters than this machine's.
			if _, _, perTransport := postfix.CutTransport(k.subject); setting.Name == k.subject && (!perTransport || !postconfRan) {
				reportUnused(site, out, warnIf(!site.referenced[k.subject]), setting.Place, k.subject, site.conf.Nearest(k.subject))
			}
		}
		if !out.explained[k.subject] {
			out.add(Note, unusedParameter, at, fmt.Sprintf("The log calls %s an unused parameter, but that no longer holds for these files.", k.subject),
				"Nothing, unless the log is from another instance of Postfix.")
		}
	}
}
