package rig

import (
	"os"
	"strings"
)

// Log is the path of a log file.
type Log string

// String returns all that was logged so far.
func (l Log) String() string {
	text, _ := os.ReadFile(string(l)) // no file means that nothing was logged yet
	return string(text)
}

// Lines returns the lines that contain all of the texts.
func (l Log) Lines(texts ...string) (found []string) {
lines:
	for line := range strings.Lines(l.String()) {
		for _, text := range texts {
			if !strings.Contains(line, text) {
				continue lines
			}
		}
		found = append(found, strings.TrimSuffix(line, "\n"))
	}
	return found
}

// Wait returns the first line that contains all of the texts, once there is one.
func (l Log) Wait(t T, texts ...string) string {
	t.Helper()
	WaitFor(t, "a log line with "+strings.Join(texts, " and "), func() bool { return len(l.Lines(texts...)) > 0 })
	return l.Lines(texts...)[0]
}

// expect returns a condition that holds once one more line has the text.
func (l Log) expect(text string) func() bool {
	before := len(l.Lines(text))
	return func() bool { return len(l.Lines(text)) > before }
}

func (l Log) tail() string {
	lines := l.Lines()
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

func (l Log) showOnFailure(t T, name string) {
	t.Cleanup(func() {
		if test, ok := t.(interface{ Failed() bool }); ok && test.Failed() {
			t.Logf("the end of the log of %s:\n%s", name, l.tail())
		}
	})
}
