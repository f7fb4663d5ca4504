package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
)

// report collects what the checks find.
type report struct {
	findings []Finding
	reported map[Finding]bool
	// explained holds the parameters, and as "private/NAME" the missing transports,
	// that already have a finding, so that they get no second one.
	explained map[string]bool
	// uselessLimits holds those that cannot work, whatever the traffic.
	uselessLimits []LimitProof
}

// maxPerCode keeps one mistake that a big table repeats from burying the rest.
const maxPerCode = 50

func (r *report) add(severity Severity, code Code, at postfix.Place, message, fix string) {
	f := Finding{code, severity, printable(message), printable(fix), printable(at.File), at.Line}
	if !r.reported[f] {
		r.reported[f] = true
		r.findings = append(r.findings, f)
	}
}

func (r *report) notChecked(at postfix.Place, what, why, fix string) {
	r.add(Note, notChecked, at, fmt.Sprintf("%s: not checked, because %s.", what, why), fix)
}

// sorted gives the findings, worst first.
func (r *report) sorted() []Finding {
	slices.SortStableFunc(r.findings, func(a, b Finding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), symptom(a)-symptom(b), strings.Compare(a.File, b.File), a.Line-b.Line)
	})
	kept, last, counts := []Finding{}, map[Code]int{}, map[Code]int{}
	for _, f := range r.findings {
		counts[f.Code]++
		if counts[f.Code] <= maxPerCode {
			last[f.Code] = len(kept)
			kept = append(kept, f)
		}
	}
	for code, count := range counts {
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

func warnIf(condition bool) Severity {
	if condition {
		return Warning
	}
	return Note
}

// firstFew lists the first few of many names.
func firstFew(names []string) string { return email.FirstFew(names, 4) }

const notRead = "The queue manager does not read it."

// noteUselessLimit records a setting that cannot work, if it is a limit.
func (r *report) noteUselessLimit(s postfix.Setting, why string) {
	suffix := limitSuffix(s.Name)
	if suffix != "" && suffix != postfix.CohortLimit && !slices.ContainsFunc(r.uselessLimits, func(p LimitProof) bool { return p.Limit == s.Name }) {
		r.uselessLimits = append(r.uselessLimits, LimitProof{
			Limit: s.Name, Outcome: NotWorking, Configured: s.Raw, Evidence: why, File: s.File, Line: s.Line,
		})
	}
}
