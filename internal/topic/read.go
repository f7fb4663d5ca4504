package topic

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"postweir/internal/email"
	"postweir/internal/label"
)

const topicHeader = "X-Notification-Topic"

// Of reads a message's header and the start of its body.
func Of(h label.Header, body []byte) Facts {
	m := &message{header: h, subject: h.Text("Subject"), body: body[:min(len(body), BodySize)]}
	if name := h.Text(topicHeader); name != "" {
		return Facts{Topic: named(name), State: m.statedState()}
	}
	switch label.Application(h) {
	case label.Cron:
		return Facts{Topic: topicOf("cron", m.subject), State: stateOf(m.shape())}
	case label.Django:
		return Facts{Topic: m.djangoError()}
	case label.Alertmanager, label.Nagios:
		return m.knownAlert()
	case "":
		return m.otherMail()
	}
	return Facts{Topic: m.discussion(), Personal: m.isPersonal()}
}

// OfMessage is Of for a whole message, or for its header and at least BodySize bytes more.
func OfMessage(content []byte) Facts { return Of(label.SplitMessage(content)) }

func (m *message) otherMail() Facts {
	if root := m.threadRoot(); root != "" {
		return Facts{Topic: Thread(root), State: stateOf(alertWord.FindAllString(m.subject, -1)...)}
	}
	if facts, is := m.otherAlert(); is {
		return facts
	}
	return Facts{Topic: topicOf("text", m.author(), subjectShape(m.subject), m.shape())}
}

var (
	pythonFrame     = regexp.MustCompile(`(?m)^[ |]*File ".+", line \d+, in \S+`)
	djangoException = regexp.MustCompile(`(?m)^(Exception Type|Raised during): \S+`)
)

// djangoError is an exception and the calls that led to it. The report's other
// parts, such as the path and the cookies, differ from one request to the next.
func (m *message) djangoError() email.Topic {
	report, _, _ := strings.Cut(m.text(), "\nRequest information:")
	frames := pythonFrame.FindAllString(report, -1)
	if frames == nil { // a line that the application logged, which is also the subject
		return topicOf("django", m.author(), subjectShape(m.subject))
	}
	return topicOf(slices.Concat([]string{"django", m.author()}, djangoException.FindAllString(report, -1), frames)...)
}

// discussion is the issue, post or page that a tracker or a forum writes about.
// The first message has no References, but the later ones refer to its Message-ID.
func (m *message) discussion() email.Topic {
	if page := m.header.Raw("X-Redmine-Wiki-Page-Id"); page != "" {
		return topicOf("wiki", m.header.Raw("X-Redmine-Host"), page)
	}
	if root := cmp.Or(m.threadRoot(), m.header.Raw("Message-ID")); root != "" {
		return Thread(root)
	}
	return m.otherMail().Topic
}

var (
	personalReason = regexp.MustCompile(`^(mentioned|directly_addressed|review_requested)$`)
	personalPhrase = regexp.MustCompile(`\bmentioned you\b|\bassigned you\b|\bassigned .{1,80} to you\b|\brequested your review\b`)
	assigneeChange = regexp.MustCompile(`(?i)\bassignee (set|changed)\b|\bwas added as an assignee\b|\breassigned\b`)
	atName         = regexp.MustCompile(`(?:^|[^\w.])@([\w.-]*\w)`)
)

// isPersonal finds a mention in any language where the recipient's user name is
// known or is that of their mailbox, and an assignment in English.
func (m *message) isPersonal() bool {
	// Redmine repeats the whole issue below this line in every update.
	text, _, _ := strings.Cut(m.text(), strings.Repeat("-", 40))
	mailbox, _, _ := strings.Cut(string(m.header.Address("To")), "@")
	user := cmp.Or(m.header.Raw("X-Gitea-Recipient"), m.header.Raw("X-Forgejo-Recipient"), mailbox)
	reason := m.header.Raw("X-GitLab-NotificationReason")
	if personalReason.MatchString(reason) || personalPhrase.MatchString(m.subject) || personalPhrase.MatchString(text) {
		return true
	}
	// These headers are on every update that an assignee gets.
	if reason == "assigned" || user != "" && strings.EqualFold(m.header.Raw("X-Redmine-Issue-Assignee"), user) {
		isNew := m.threadRoot() == "" || m.threadRoot() == m.header.Raw("Message-ID")
		if isNew || assigneeChange.MatchString(text) {
			return true
		}
	}
	return slices.ContainsFunc(atName.FindAllStringSubmatch(text, -1), func(found []string) bool { return strings.EqualFold(found[1], user) })
}
