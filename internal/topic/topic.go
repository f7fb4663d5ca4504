// Package topic tells which messages a reader would call the same thing again,
// and which of them are news.
//
// Taking two topics for one hides news, while splitting one costs only a mail,
// so every guess leans towards splitting. Nothing here fails: a message that
// cannot be decoded is judged by its bytes.
package topic

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"postweir/internal/email"
)

// Facts is what a message says about its topic.
type Facts struct {
	Topic email.Topic
	// State is empty if the message names none.
	State State
	// Personal is set if it mentions its recipient, or assigns something to them.
	Personal bool
}

// State stands for how things are with a topic, such as firing or resolved. Like a topic, it is a hash.
type State string

// named is the topic of mail with this X-Notification-Topic.
func named(name string) email.Topic {
	return topicOf("named", strings.ToLower(strings.Join(strings.Fields(name), " ")))
}

var hashForm = regexp.MustCompile(`^[0-9a-f]{12}$`)

// Parse reads a topic as the operator types it: its hash, or its X-Notification-Topic.
func Parse(typed string) email.Topic {
	if hash := strings.ToLower(strings.TrimSpace(typed)); hashForm.MatchString(hash) {
		return email.Topic(hash)
	}
	return named(typed)
}

// Thread is the topic of the replies to the message with this Message-ID.
func Thread(messageID string) email.Topic {
	return topicOf("thread", strings.Trim(messageID, "<> \t"))
}

func topicOf(parts ...string) email.Topic { return email.Topic(hash(parts)) }

func stateOf(parts ...string) State {
	if len(parts) == 0 {
		return ""
	}
	return State(hash(parts))
}

func hash(parts []string) string {
	sum := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
}
