package logwatch

import (
	"math"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/provider"
)

// parseAttempt reads what a delivery agent logs after the queue id.
func parseAttempt(text string, e *maillog.Event) {
	if recipient, fields, ok := cutAddress(text, "to=<"); ok {
		parseDelivery(recipient, fields, e)
		return
	}
	if rest, ok := strings.CutPrefix(text, "host "); ok {
		if host, verb := cutWord(rest); hasAnyPrefix(verb, "said: ", "refused to talk to me: ") {
			e.Kind, e.Relay, e.Reply = maillog.HostReply, parseRelay(host), text
		}
	}
}

// parseDelivery walks the fields up to the status. It passes over those that
// it does not know, such as the tls of Postfix 3.11.
func parseDelivery(recipient, fields string, e *maillog.Event) {
	original, rest, rewritten := cutAddress(fields, "orig_to=<")
	if rewritten {
		fields = rest
	}
	var relay, use, delay, delays, dsn string
	for !strings.HasPrefix(fields, "status=") {
		end := strings.IndexByte(fields, ' ')
		if end < 1 || fields[end-1] != ',' {
			return
		}
		switch field := fields[:end-1]; {
		case strings.HasPrefix(field, "relay="):
			relay = field[len("relay="):]
		case strings.HasPrefix(field, "delay="):
			delay = field[len("delay="):]
		case strings.HasPrefix(field, "delays="):
			delays = field[len("delays="):]
		case strings.HasPrefix(field, "conn_use="):
			use = field[len("conn_use="):]
		case strings.HasPrefix(field, "dsn="):
			dsn = field[len("dsn="):]
		}
		fields = skipBlanks(fields[end:])
	}
	status, reply := cutWord(fields[len("status="):])
	switch status {
	case "sent":
		e.Status = maillog.Sent
	case "deferred":
		e.Status = maillog.Deferred
	case "bounced":
		e.Status = maillog.Bounced
	default: // an address probe is "deliverable" or "undeliverable"
		return
	}
	e.Kind, e.Recipient, e.Relay, e.DSN = maillog.Delivery, email.AddressOf(recipient), parseRelay(relay), dsn
	// syslog cuts long lines, so the closing bracket may be missing.
	e.Reply = strings.TrimSuffix(strings.TrimPrefix(strings.TrimRight(reply, " "), "("), ")")
	e.Echo = e.Daemon == "error" || e.Daemon == "retry" || strings.HasPrefix(e.Reply, "delivery temporarily suspended: ")
	e.Delay, e.Queued = leadingSeconds(delay), leadingSeconds(delays[strings.IndexByte(delays, '/')+1:])
	e.ConnectionUse, _ = cutNumber(use)
	if rewritten {
		e.OrigRecipient = email.AddressOf(original)
	}
	if e.Status == maillog.Sent {
		e.QueuedAs = queuedAs(e.Reply)
	}
}

func leadingSeconds(text string) time.Duration {
	seconds, rest := cutNumber(text)
	nanoseconds, _ := cutFraction(rest)
	return time.Duration(seconds)*time.Second + time.Duration(nanoseconds)
}

// cutAddress reads `to=<address>, `. Postfix quotes a local part that holds
// anything special (info_log_address_format), so the address ends at the first
// closing bracket outside quotes.
func cutAddress(text, opening string) (address, rest string, ok bool) {
	text, ok = strings.CutPrefix(text, opening)
	if !ok {
		return "", "", false
	}
	end := strings.IndexByte(text, '>')
	if end >= 0 && strings.IndexByte(text[:end], '"') >= 0 {
		end = indexUnquoted(text, '>')
	}
	if end < 0 || !strings.HasPrefix(text[end:], ">, ") {
		return "", "", false
	}
	return text[:end], text[end+len(">, "):], true
}

// parseRelay reads "mx.example.org[2001:db8::1]:25", "local" or "none".
func parseRelay(text string) provider.Relay {
	if text == "none" {
		return provider.Relay{}
	}
	open := strings.IndexByte(text, '[')
	if open < 0 {
		return provider.Relay{Host: text}
	}
	relay := provider.Relay{Host: text[:open]}
	if colon := strings.LastIndexByte(text, ':'); colon > open && text[colon-1] == ']' {
		if port, _ := cutNumber(text[colon+1:]); port <= math.MaxUint16 {
			relay.Port = uint16(port)
		}
	}
	return relay
}
