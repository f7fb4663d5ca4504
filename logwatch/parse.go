package logwatch

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"

	"postweir/internal/maillog"
)

// Outcome tells what a line turned out to be.
type Outcome uint8

// The outcomes. Only Parsed leaves an event.
const (
	// Unreadable is in no form that we know.
	Unreadable Outcome = iota
	// Parsed is a line of Postfix's.
	Parsed
	// Foreign is a well-formed line of another program.
	Foreign
	// Filler is a blank line, a note of journalctl's, or one field of a journal
	// record that is not complete yet.
	Filler
)

const (
	// maxHeaderWords is how many words may stand between the time and the tag:
	// a host, a facility or severity, and a container runtime's stream and flag.
	maxHeaderWords = 3
	// maxWrappers bounds how many shippers' envelopes are taken off one line.
	maxWrappers = 3
)

// colourCodes matches what Compose puts around a container's name on a terminal.
var colourCodes = regexp.MustCompile("\x1b\\[[0-9;]*m")

// Parser reads single lines. Its zero value is ready. It remembers the last
// timestamp and a journal record in progress, so each goroutine needs its own.
type Parser struct {
	// Latest is the last moment that a date without a year can mean. Zero
	// stands for two days from now, which allows for any time zone.
	Latest time.Time

	// skipClientAddress leaves Client unset, which makes a Batch about 4% faster.
	skipClientAddress bool

	stamps  stampReader
	headers knownHeaders
	record  journalRecord
}

// Parse reads one line into e, whose strings then share memory with the line.
// It leaves Provider and Verdict to the caller.
func (p *Parser) Parse(line string, e *maillog.Event) Outcome {
	*e = maillog.Event{}
	p.stamps.yearless = false
	for line != "" && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	if line != "" && (line[0] <= ' ' || line[0] == 0xEF) {
		// Copying and truncating a log leaves NULs before the next line.
		line = strings.TrimLeft(strings.TrimPrefix(line, "\uFEFF"), " \t\x00")
		if strings.HasPrefix(line, "\x1b[") {
			line = colourCodes.ReplaceAllString(line, "")
		}
	}
	outcome := Filler
	if line == "" {
		outcome = p.endRecord(e)
	} else if !strings.HasPrefix(line, "-- ") && !p.record.add(line) {
		outcome = p.unwrap(line, e, maxWrappers)
	}
	if outcome == Parsed && e.Kind == maillog.Received {
		parseClient(e, p.skipClientAddress)
	}
	return outcome
}

// unwrap takes off whatever stands before the tag.
func (p *Parser) unwrap(line string, e *maillog.Event, depth int) Outcome {
	if line == "" || depth < 0 {
		return Unreadable
	}
	if line[0] == '{' {
		return p.parseJSON(line, e, depth)
	}
	line, hasPriority := cutPriority(line)
	if hasPriority && strings.HasPrefix(line, "1 ") {
		return p.parseRFC5424(line[2:], e, depth)
	}
	if rest, stamped := p.stamps.cut(line, p.Latest, e); stamped {
		return p.afterStamp(rest, e, depth)
	}
	if rest, found := p.cutOrigin(line); found {
		return p.unwrap(rest, e, depth-1)
	}
	if parseBare(line, e) {
		return Parsed
	}
	word, text := cutWord(line)
	if tag, pid, isTag := splitTag(word); isTag && (pid != 0 || daemonOf(tag) != "") {
		return p.tagged(tag, pid, text, e, depth)
	}
	if parsePostconf(line, true, e) {
		return Parsed
	}
	return Unreadable
}

// afterStamp finds the tag, which is the first word that ends in a colon. A
// host may be called "postfix" too, so that word proves nothing.
func (p *Parser) afterStamp(line string, e *maillog.Event, depth int) Outcome {
	if h, pid, text := p.headers.find(line); h != nil {
		id, rest := cutQueueID(text)
		if id == "" {
			return p.tagged(h.tag, pid, text, e, depth)
		}
		e.Tag, e.Daemon, e.PID, e.Text = h.tag, h.daemon, pid, text
		parseAfterID(id, rest, e)
		return Parsed
	}
	rest := line
	for i := 0; i <= maxHeaderWords && rest != ""; i++ {
		word, text := cutWord(rest)
		tag, pid, isTag := splitTag(word)
		switch {
		case pid != 0:
			p.headers.remember(line[:len(line)-len(rest)], tag)
			return p.tagged(tag, pid, text, e, depth)
		case parseBare(rest, e):
			return Parsed
		case isTag:
			if parsePostconf(rest, false, e) {
				return Parsed
			}
			return p.tagged(tag, 0, text, e, depth)
		case word == "|":
			return p.unwrap(text, e, depth-1)
		case rest[0] == '{', p.stamps.leads(rest):
			return p.unwrap(rest, e, depth-1)
		}
		rest = text
	}
	if parsePostconf(line, false, e) {
		return Parsed
	}
	return Unreadable
}

// tagged reads a message whose tag is known. Another program's message may be
// a container's whole line, but only from its very first byte.
func (p *Parser) tagged(tag string, pid int, text string, e *maillog.Event, depth int) Outcome {
	if strings.HasPrefix(text, "[ID ") { // Solaris
		_, text, _ = strings.Cut(text, "] ")
	}
	text, e.Repeats = cutRepeats(text)
	daemon := daemonOf(tag)
	e.Tag, e.Daemon, e.PID, e.Text = tag, daemon, pid, text
	ownDaemon := daemon != "" && daemon != tag
	if (!ownDaemon || !strings.HasPrefix(tag, "postfix")) && p.wrapsLine(text, ownDaemon) {
		e.Tag, e.Daemon, e.PID = "", "", 0
		if p.unwrap(text, e, depth-1) == Parsed {
			return Parsed
		}
		return Foreign
	}
	if daemon != "" {
		parseMessage(text, e)
	}
	if e.Kind == maillog.Other && (!ownDaemon || strings.HasPrefix(text, "warning: ")) && parsePostconf(text, false, e) {
		return Parsed
	}
	if daemon == "" {
		return Foreign
	}
	return Parsed
}

func (p *Parser) wrapsLine(text string, needsStamp bool) bool {
	if p.stamps.leads(text) {
		return true
	}
	if needsStamp {
		return false
	}
	word, _ := cutWord(text)
	tag, pid, _ := splitTag(word)
	return pid != 0 && daemonOf(tag) != ""
}

// cutOrigin drops the name that Compose, kubectl or grep puts before a line.
func (p *Parser) cutOrigin(line string) (rest string, found bool) {
	word, rest := cutWord(line)
	if strings.HasPrefix(rest, "| ") && !strings.Contains(word, ":") {
		return skipBlanks(rest[2:]), true
	}
	if strings.HasPrefix(word, "[pod/") {
		return rest, true
	}
	if file, _, found := strings.Cut(word, ":"); found && len(file)+1 < len(word) && p.stamps.leads(line[len(file)+1:]) {
		return line[len(file)+1:], true
	}
	return line, false
}

func (p *Parser) parseRFC5424(line string, e *maillog.Event, depth int) Outcome {
	rest, stamped := p.stamps.cut(line, p.Latest, e)
	if !stamped {
		_, rest = cutWord(line)
	}
	tag, pid, text, ok := splitRFC5424(rest)
	if !ok {
		return Unreadable
	}
	return p.tagged(tag, pid, text, e, depth)
}

// endRecord reads the exported record that a blank line ends, if there is one.
func (p *Parser) endRecord(e *maillog.Event) Outcome {
	record := p.record
	p.record = journalRecord{}
	if record.Message == "" {
		return Filler
	}
	return p.parseJournal(record, e, maxWrappers)
}

func (p *Parser) parseJournal(r journalRecord, e *maillog.Event, depth int) Outcome {
	if microseconds, err := strconv.ParseInt(string(r.Microseconds), 10, 64); err == nil && microseconds > 0 && microseconds < 1<<53 {
		e.Time = time.UnixMicro(microseconds)
	}
	message := strings.TrimRight(string(r.Message), "\r\n")
	if r.Identifier == "" {
		return p.unwrap(message, e, depth-1)
	}
	pid, _ := cutNumber(string(cmp.Or(r.SyslogPID, r.PID)))
	return p.tagged(string(r.Identifier), pid, message, e, depth)
}

// parseJSON reads a record of the journal, Docker, rsyslog, Logstash or their kin.
func (p *Parser) parseJSON(line string, e *maillog.Event, depth int) Outcome {
	var r jsonRecord
	if json.Unmarshal([]byte(line), &r) != nil {
		return Unreadable
	}
	if r.Message != "" {
		return p.parseJournal(r.journalRecord, e, depth)
	}
	message := strings.TrimSpace(string(cmp.Or(r.Text, r.Msg, r.Log)))
	p.stamps.cut(string(r.Time), p.Latest, e)
	var outcome Outcome
	if name := string(cmp.Or(r.SyslogTag, r.Tag, r.Program)); name != "" {
		tag, pid, _ := splitTag(strings.TrimSuffix(name, ":") + ":")
		outcome = p.tagged(tag, pid, message, e, depth)
	} else {
		outcome = p.unwrap(message, e, depth-1)
	}
	if e.Time.IsZero() { // a shipper may have read the line long after it was written
		p.stamps.cut(string(cmp.Or(r.Shipped, r.Timestamp)), p.Latest, e)
	}
	return outcome
}
