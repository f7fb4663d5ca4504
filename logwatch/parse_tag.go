package logwatch

import (
	"slices"
	"strings"
)

// splitTag reads "postfix/smtp[412]:" or "postfix/postlog:".
func splitTag(word string) (tag string, pid int, ok bool) {
	tag, ok = strings.CutSuffix(word, ":")
	if !ok || tag == "" || tag[len(tag)-1] == ':' { // an IPv6 host can end in two colons
		return "", 0, false
	}
	if tag[len(tag)-1] != ']' {
		return tag, 0, true
	}
	open := strings.LastIndexByte(tag, '[')
	if pid, rest := cutNumber(tag[open+1:]); open >= 0 && rest == "]" {
		return tag[:open], pid, true
	}
	return tag, 0, true
}

// daemonOf names the Postfix program behind a tag, or returns "" for another
// program's. syslog_name can be anything, so the last part decides.
func daemonOf(tag string) string {
	slash := strings.LastIndexByte(tag, '/')
	daemon := tag[slash+1:]
	if strings.HasPrefix(tag, "postfix") {
		return daemon
	}
	if slash < 0 {
		return ""
	}
	switch daemon {
	case "anvil", "bounce", "cleanup", "discard", "dnsblog", "error", "flush", "lmtp", "local", "master", "nqmgr",
		"oqmgr", "pickup", "pipe", "postalias", "postdrop", "postfix-script", "postlog", "postlogd", "postmap",
		"postqueue", "postscreen", "postsuper", "proxymap", "qmgr", "qmqpd", "scache", "sendmail", "showq", "smtp",
		"smtpd", "spawn", "tlsmgr", "tlsproxy", "trivial-rewrite", "verify", "virtual":
		return daemon
	}
	return ""
}

// maxHeaders is enough for the programs that write most of a log.
const maxHeaders = 12

// header is what stands between the time and the pid, as in "mx1 postfix/smtp[".
type header struct{ text, tag, daemon string }

// knownHeaders holds the first few of Postfix's that a parser has met. They spare
// most lines the search for their tag, which makes an audit about 15% faster.
type knownHeaders []header

func (known *knownHeaders) remember(host, tag string) {
	daemon := daemonOf(tag)
	if len(*known) == maxHeaders || daemon == tag || daemon == "" || !strings.HasPrefix(tag, "postfix") {
		return
	}
	text := host + tag + "["
	tag = text[len(host) : len(text)-1] // a copy, since the line's memory is used again
	if h := (header{text, tag, daemonOf(tag)}); !slices.Contains(*known, h) {
		*known = append(*known, h)
	}
}

// find returns the header of a line, with the pid and the text that follow it.
func (known knownHeaders) find(line string) (h *header, pid int, text string) {
	for i := range known {
		h = &known[i]
		if n := len(h.text); len(line) > n && line[n-1] == '[' && line[:n] == h.text {
			pid, text = cutNumber(line[n:])
			if pid != 0 && strings.HasPrefix(text, "]: ") {
				return h, pid, skipBlanks(text[len("]: "):])
			}
		}
	}
	return nil, 0, ""
}
