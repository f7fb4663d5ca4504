package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"postweir/internal/postfix"
	"postweir/internal/textfile"
)

func checkSyntax(site *siteFacts, out *report) {
	reportFaults(out, site.conf.Faults)
	for _, setting := range site.conf.Settings {
		checkContinuation(out, setting)
	}
	for _, setting := range site.conf.Assignments() {
		checkNoBreakSpace(out, setting)
	}
	for _, service := range site.conf.Services {
		checkArguments(out, service)
	}
}

func reportFaults(out *report, faults []postfix.Fault) {
	for _, fault := range faults {
		severity, outcome := Warning, "Postfix skips this line"
		if fault.Fatal {
			severity, outcome = Error, "Postfix stops with a fatal error at this line"
		}
		out.add(severity, badSyntax, fault.Place, fmt.Sprintf("%s: %s.", outcome, fault.Problem), "Correct the line or remove it.")
	}
}

const noBreakSpace = "\u00a0"

// checkNoBreakSpace finds what a copy from a web page leaves in place of a blank.
func checkNoBreakSpace(out *report, s postfix.Setting) {
	// A banner or a reply's text may have one on purpose.
	if !strings.Contains(s.Name+s.Raw, noBreakSpace) || strings.HasSuffix(s.Name, "_banner") || strings.HasSuffix(s.Name, "_footer") {
		return
	}
	at := s.Place
	for _, line := range slices.Backward(s.Continued) {
		if strings.Contains(line.Text, noBreakSpace) {
			at = line.Place
		}
	}
	name, _, _ := strings.Cut(strings.TrimLeft(s.Name, noBreakSpace), noBreakSpace)
	out.explained[s.Name] = true
	out.add(Warning, badSyntax, at, noBreakProblem("The setting "+name), typeAgain)
}

const typeAgain = "Type the line again, with ordinary spaces."

func noBreakProblem(what string) string {
	return what + " holds a no-break space (U+00A0), which Postfix takes for a letter and not for a blank."
}

var assignment = regexp.MustCompile(`^([\w.-]+)\s*=`)

func checkContinuation(out *report, setting postfix.Setting) {
	for _, line := range setting.Continued {
		match := assignment.FindStringSubmatch(line.Text)
		if match == nil {
			continue
		}
		// Options inside { } look the same, but none is a parameter's name.
		if _, _, perTransport := postfix.CutTransport(match[1]); perTransport || postfix.Builtin(match[1]) {
			out.noteUselessLimit(postfix.Setting{Place: line.Place, Name: match[1], Raw: strings.TrimSpace(line.Text[len(match[0]):])}, notRead)
			out.add(Warning, swallowedSetting, line.Place,
				fmt.Sprintf("This line does not set %s: it begins with white space, so Postfix reads it as more of %s on line %d.",
					match[1], setting.Name, setting.Line),
				"Remove the white space at the start of the line.")
		}
	}
}

// These programs exit when they are given a word that is no option.
var takesNoArguments = []string{"smtp", "lmtp", "smtpd", "qmgr", "oqmgr", "pickup", "cleanup", "trivial-rewrite", "local", "virtual"}

var serviceLine = regexp.MustCompile(`^(\S+)\s+(?:inet|unix|unix-dgram|fifo|pass)(?:\s+[-yn]){3}\s`)

func checkArguments(out *report, service *postfix.Service) {
	for _, line := range service.Continued {
		if match := serviceLine.FindStringSubmatch(line.Text); match != nil {
			out.add(Error, swallowedSetting, line.Place,
				fmt.Sprintf("This line does not define the service %s: it begins with white space, so Postfix reads it as arguments of %s.",
					match[1], service.Name),
				"Remove the white space at the start of the line.")
			return
		}
	}
	stray := service.Args
	// smtp(8) and lmtp(8) take "flags=DORX" after their options, from Postfix 3.5 on.
	if len(stray) > 0 && (service.Command == "smtp" || service.Command == "lmtp") && strings.HasPrefix(stray[0].Text, "flags=") {
		stray = stray[1:]
	}
	if len(stray) == 0 || !slices.Contains(takesNoArguments, service.Command) {
		return
	}
	after := "its command"
	if len(service.Overrides) > 0 {
		after = "-o " + service.Overrides[len(service.Overrides)-1].Name
	}
	if name := assignment.FindStringSubmatch(stray[0].Text); name != nil {
		after += " (" + name[1] + " lacks its -o)"
	}
	after += textfile.Hint(stray[0].Text)
	out.add(Error, badSyntax, stray[0].Place,
		fmt.Sprintf(`The service %s has a stray word after %s, so it exits with "unexpected command-line argument" whenever it is needed.`,
			service.Name, after),
		`Write each option as "-o name=value" without blanks, or as "-o { name = value }". Put comments on lines of their own.`)
}

func checkMisplaced(site *siteFacts, out *report) {
	for _, s := range site.settings {
		programs := readers(s.Name)
		if s.Service == nil || s.Raw == "" || programs == nil || slices.Contains(programs, s.Service.Command) ||
			site.referenced[s.Name] && limitSuffix(s.Name) != "" && !strings.HasPrefix(s.Name, "default_") {
			continue
		}
		fix := fmt.Sprintf("Move it to main.cf, or to the %s service.", programs[0])
		// It does no harm where the program that matters has the same value.
		effective, name := site.conf.Program(programs...), s.Name
		if suffix := limitSuffix(s.Name); suffix != "" && s.Service.Delivers() {
			name = s.Service.Name + suffix
			fix = fmt.Sprintf(`Put "%s = %s" in main.cf instead.`, name, s.Raw)
		}
		out.explained[s.Name] = true
		lost := effective.Value(name) != site.conf.For(s.Service).Value(s.Name)
		if lost {
			out.noteUselessLimit(s, notRead)
		}
		out.add(warnIf(lost), misplacedSetting, s.Place,
			fmt.Sprintf("-o %s on the service %s has no effect: that service runs %s, and only %s acts on this parameter.",
				s.Name, s.Service.Name, s.Service.Command, programs[0]), fix)
	}
}
