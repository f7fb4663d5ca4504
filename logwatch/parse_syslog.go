package logwatch

import (
	"regexp"
	"strings"

	"postweir/internal/maillog"
)

// maxRepeats bounds how many lines one folded line counts for.
const maxRepeats = 100_000

// cutPriority drops the "<22>" of a line taken from the network.
func cutPriority(line string) (rest string, found bool) {
	if line[0] == '<' {
		if _, rest := cutNumber(line[1:]); len(rest) < len(line)-1 && strings.HasPrefix(rest, ">") {
			return rest[1:], true
		}
	}
	return line, false
}

// splitRFC5424 reads "HOST TAG PID MSGID DATA MSG", which follows the time (section 6).
func splitRFC5424(line string) (tag string, pid int, text string, ok bool) {
	_, rest := cutWord(line)
	tag, rest = cutWord(rest)
	process, rest := cutWord(rest)
	pid, _ = cutNumber(process)
	_, rest = cutWord(rest)
	text, ok = cutStructuredData(rest)
	return tag, pid, strings.TrimPrefix(skipBlanks(text), "\uFEFF"), ok
}

func cutStructuredData(s string) (rest string, ok bool) {
	if !strings.HasPrefix(s, "[") {
		return strings.CutPrefix(s, "-")
	}
	for strings.HasPrefix(s, "[") {
		end := indexUnquoted(s, ']')
		if end < 0 {
			return "", false
		}
		s = s[end+1:]
	}
	return s, true
}

// cutRepeats reads rsyslog's "message repeated 3 times: [ TEXT]". Any other
// text comes back as it is, with 0.
func cutRepeats(text string) (repeated string, times int) {
	rest, folded := strings.CutPrefix(text, "message repeated ")
	if !folded {
		return text, 0
	}
	times, rest = cutNumber(rest)
	rest, folded = strings.CutPrefix(rest, " times: [")
	if !folded {
		return text, 0
	}
	return strings.TrimSuffix(strings.TrimSpace(rest), "]"), min(times, maxRepeats)
}

// lastRepeated matches the whole line with which the BSDs' syslogd and sysklogd
// fold the line before it. Only a time, a host and syslogd's tag may lead up to it.
var lastRepeated = regexp.MustCompile(`^(?:\S+ +){1,5}?(?:syslogd\S* )?(?:--- )?last message repeated (\d+) times?(?: ---)?\s*$`)

// repeatsOfLastLine is 0 for any other line.
func repeatsOfLastLine(line string) int {
	if !strings.Contains(line, "last message repeated ") {
		return 0
	}
	match := lastRepeated.FindStringSubmatch(line)
	if match == nil {
		return 0
	}
	times, _ := cutNumber(match[1])
	return min(times, maxRepeats)
}

var (
	// rsyslogLoss matches the notices of the two modules that take Postfix's lines.
	rsyslogLoss = regexp.MustCompile(`^(?:imjournal|imuxsock).*(?:lost|drop).* due to rate-limiting`)
	journalLoss = regexp.MustCompile(`^(?:Suppressed \d+ messages from \S*postfix|Forwarding to syslog missed \d+ messages)`)
)

// reportsLoss tells whether another program's line is a logger's notice that it
// dropped lines which may be Postfix's.
func reportsLoss(e *maillog.Event) bool {
	switch {
	case strings.HasPrefix(e.Tag, "rsyslogd"):
		return rsyslogLoss.MatchString(e.Text)
	case e.Tag == "journal" || strings.HasPrefix(e.Tag, "systemd-journal"):
		return journalLoss.MatchString(e.Text)
	}
	return false
}
