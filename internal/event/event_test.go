package event

import (
	"strings"
	"testing"
)

func TestTextFromMailStaysOnItsLine(t *testing.T) {
	var out strings.Builder
	log := NewLog(&out)
	log.Record(Mail{Action: Passed, Recipient: "ada@x.test"})
	log.Record(Mail{Action: Held, Recipient: "a\nb\x1b@x.test", Observed: true})
	if line := out.String(); strings.Count(line, "\n") != 1 || !strings.Contains(line, `msg="would be held" queue_id="" to="a\nb\x1b@x.test"`) {
		t.Errorf("the log is %q", line)
	}
}
