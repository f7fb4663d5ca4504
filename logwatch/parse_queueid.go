package logwatch

import (
	"strings"

	"postweir/internal/email"
)

const (
	// maxIDLength is above the longest of Postfix's long queue ids.
	maxIDLength = 32
	// minBareIDLength is the shortest short id: microseconds and an inode, in hex.
	minBareIDLength = 6
	// noQueue stands in for the id of a message that has no queue file yet.
	noQueue = "NOQUEUE"
)

const smallLetter, capitalOrDigit = 1, 2

// idBytes is a table because an id's bytes are random, which defeats branch prediction.
var idBytes = func() (kinds [256]byte) {
	for c := range byte(26) {
		kinds['a'+c], kinds['A'+c], kinds['0'+c%10] = smallLetter, capitalOrDigit, capitalOrDigit
	}
	return kinds
}()

// cutQueueID reads a leading "4F2A1B3C5D: ". Words such as "warning" are told
// from an id by having only small letters.
func cutQueueID(text string) (id, rest string) {
	i, seen := 0, byte(0)
	for ; i < len(text) && idBytes[text[i]] != 0; i++ {
		seen |= idBytes[text[i]]
	}
	if seen&capitalOrDigit == 0 || i > maxIDLength || !strings.HasPrefix(text[i:], ": ") {
		return "", text
	}
	return text[:i], text[i+2:]
}

// leadingID reads a queue id that ends the text or is followed by a comma or a blank.
func leadingID(text string) string {
	i := 0
	for i < len(text) && idBytes[text[i]] != 0 {
		i++
	}
	if i > maxIDLength || i < len(text) && text[i] != ',' && text[i] != ' ' {
		return ""
	}
	return text[:i]
}

// queuedAs reads Postfix's "250 2.0.0 Ok: queued as ID", with which amavis ends
// its own reply too.
func queuedAs(reply string) email.QueueID {
	start := len(reply)
	for start > 0 && idBytes[reply[start-1]] != 0 {
		start--
	}
	if len(reply)-start > maxIDLength || !strings.HasSuffix(reply[:start], "queued as ") {
		return ""
	}
	return email.QueueID(reply[start:])
}
