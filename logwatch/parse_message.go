package logwatch

import (
	"net/netip"
	"strings"

	"postweir/internal/email"
	"postweir/internal/maillog"
)

// parseBare reads a message that has lost its tag, if it is plainly Postfix's.
func parseBare(text string, e *maillog.Event) bool {
	id, _ := cutQueueID(text)
	isID := len(id) >= minBareIDLength && (strings.ContainsAny(id, "0123456789") || strings.Trim(id, "ABCDEF") == "")
	if !isID && id != noQueue && !hasAnyPrefix(text,
		"connect from ", "disconnect from ", "connect to ", "lost connection after ", "timeout after ",
		"too many errors after ", "statistics: ", "daemon started -- ", "reload -- ", "terminating on signal ",
		"starting the Postfix ", "stopping the Postfix ", "refreshing the Postfix ", "warning: ", "fatal: ",
		"Anonymous TLS ", "Untrusted TLS ", "Trusted TLS ", "Verified TLS ") {
		return false
	}
	e.Text = text
	parseMessage(text, e)
	if strings.HasPrefix(text, "warning: ") {
		parsePostconf(text, false, e)
	}
	return true
}

// parseMessage reads the text after the tag. Each kind is believed only from
// the programs that log it, unless the line does not name its program.
func parseMessage(text string, e *maillog.Event) {
	if id, rest := cutQueueID(text); id != "" {
		parseAfterID(id, rest, e)
	} else {
		parseNotice(text, e)
	}
}

func parseAfterID(id, rest string, e *maillog.Event) {
	if id != noQueue {
		e.QueueID = email.QueueID(id)
	}
	switch e.Daemon {
	case "smtpd", "qmqpd", "pickup":
		e.Kind = intakeKind(rest, e.QueueID != "")
	case "cleanup":
		e.Kind = cleanupKind(rest)
	case "qmgr", "nqmgr", "oqmgr":
		parseQueueManager(rest, e)
	case "postsuper":
		e.Kind = postsuperKind(rest)
	case "smtp", "lmtp", "local", "virtual", "pipe", "error", "retry", "discard":
		parseAttempt(rest, e)
	case "", e.Tag:
		parseAnyProgram(rest, e)
	}
	if e.QueueID == "" && e.Kind != maillog.RuleHold {
		e.Kind = maillog.Other
	}
}

// parseClient reads "client=name[address], sasl_method=M, sasl_username=U,
// sasl_sender=S, orig_queue_id=ID, orig_client=...", where only the first is always there.
func parseClient(e *maillog.Event, skipAddress bool) {
	text, bySMTP := strings.CutPrefix(e.Text[len(e.QueueID):], ": client=")
	open, end := strings.IndexByte(text, '['), strings.IndexByte(text, ']')
	if !bySMTP || open < 0 || end < open {
		return
	}
	if !skipAddress {
		e.Client, _ = netip.ParseAddr(text[open+1 : end]) // XCLIENT can make it "unknown"
	}
	text = text[end:]
	for _, fields, more := strings.Cut(text, ", "); more; _, fields, more = strings.Cut(fields, ", ") {
		switch name, value, _ := strings.Cut(fields, "="); name {
		case "sasl_username":
			e.Login, _, _ = strings.Cut(value, ", ")
		case "orig_queue_id":
			e.OrigQueueID = email.QueueID(leadingID(value))
			return
		case "sasl_sender", "orig_client": // the client wrote what follows
			return
		}
	}
}

func parseAnyProgram(text string, e *maillog.Event) {
	parseQueueManager(text, e)
	if e.Kind == maillog.Other {
		e.Kind = intakeKind(text, e.QueueID != "")
	}
	if strings.HasPrefix(text, milterHold) || (e.Kind == maillog.Other && !strings.Contains(text, "reject: RCPT from ")) {
		e.Kind = cleanupKind(text)
	}
	if e.Kind == maillog.Other {
		e.Kind = postsuperKind(text)
	}
}

// parseNotice reads a line that does not start with a queue id.
func parseNotice(text string, e *maillog.Event) {
	from := func(daemon string) bool { return e.Daemon == daemon || e.Daemon == e.Tag }
	if from("master") && hasAnyPrefix(text, "daemon started -- version ", "reload -- version ") {
		e.Kind = maillog.Started
	}
	// Only the count of bytes proves that a queue file was open. After any
	// other command, this smtpd's last message may have been accepted.
	if from("smtpd") && hasAnyPrefix(text, "lost connection after DATA (", "timeout after DATA (",
		"lost connection after BDAT (", "timeout after BDAT (") {
		e.Kind = maillog.Aborted
	}
	if warning, found := strings.CutPrefix(text, "warning: "); found && (from("smtpd") || from("cleanup")) {
		id, rest := cutQueueID(warning)
		if id != "" && id != noQueue && hasAnyPrefix(rest, "queue file size limit exceeded", "message rejected: ") {
			e.Kind, e.QueueID = maillog.Aborted, email.QueueID(id)
		}
	}
}

func intakeKind(text string, hasID bool) maillog.Kind {
	switch {
	case hasAnyPrefix(text, "client=", "uid="):
		return maillog.Received
	case hasAnyPrefix(text, "hold: ", "milter-hold: "):
		// Our milter holds at the end of a message, which cleanup logs.
		return maillog.RuleHold
	case !hasID:
		return maillog.Other
	case hasAnyPrefix(text, "discard: ", "milter-discard: "):
		return maillog.Aborted
	}
	// A refused recipient leaves the message to its other recipients.
	if stage, found := strings.CutPrefix(strings.TrimPrefix(text, "milter-"), "reject: "); found &&
		hasAnyPrefix(stage, "DATA from ", "BDAT from ", "END-OF-MESSAGE from ") {
		return maillog.Aborted
	}
	// Newer versions name the queue file that a broken session leaves unfinished.
	if hasAnyPrefix(text, "lost connection after ", "timeout after ", "too many errors after ") {
		if _, stage, _ := strings.Cut(text, " after "); !strings.HasPrefix(stage, "END-OF-MESSAGE") {
			return maillog.Aborted
		}
	}
	return maillog.Other
}

const milterHold = "milter-hold: END-OF-MESSAGE from "

func cleanupKind(text string) maillog.Kind {
	switch {
	case strings.HasPrefix(text, "message-id="):
		return maillog.Other
	case strings.HasPrefix(text, milterHold):
		return maillog.MilterHold
	case hasAnyPrefix(text, "hold: ", "milter-hold: ", "milter-header-hold: "):
		return maillog.RuleHold
	case hasAnyPrefix(text, "reject: ", "discard: ", "milter-reject: ", "milter-discard: ",
		"milter-header-reject: ", "milter-header-discard: ", "removed (", "canceled"):
		return maillog.Aborted
	}
	return maillog.Other
}

func postsuperKind(text string) maillog.Kind {
	switch text {
	case "placed on hold":
		return maillog.PlacedOnHold
	case "released from hold":
		return maillog.ReleasedFromHold
	case "removed", "requeued": // a requeued message comes back under a new id
		return maillog.Removed
	}
	return maillog.Other
}

func parseQueueManager(text string, e *maillog.Event) {
	if strings.TrimRight(text, " ") == "removed" {
		e.Kind = maillog.Removed
		return
	}
	sender, rest, ok := cutAddress(text, "from=<")
	if !ok {
		parseAttempt(text, e) // it defers mail itself when it cannot reach error(8)
		return
	}
	if hasAnyPrefix(rest, "status=expired, ", "status=force-expired, ") {
		e.Kind, e.Sender, e.Forced = maillog.Expired, sender, strings.HasPrefix(rest, "status=force")
		return
	}
	comma := strings.IndexByte(rest, ',')
	if count, ok := strings.CutPrefix(rest[comma+1:], " nrcpt="); ok && strings.HasPrefix(rest, "size=") {
		e.Kind, e.Sender = maillog.Active, sender
		e.Recipients, _ = cutNumber(count)
	}
}
