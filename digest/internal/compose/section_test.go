package compose

import (
	"slices"
	"strings"
	"testing"
)

func follower(from, name, text string) Source {
	return Source{Type: "follow", Content: crlf("From: %s <hello@example.com>\nSubject: %s follows you\n\n%s\n", from, name, text)}
}

func TestLoneNotificationsFromOneSenderAreOneList(t *testing.T) {
	short := []Source{
		follower("Snapshots", "Ada", "Ada follows you now."),
		follower("Snapshots", "Bob", "Say hello to your second follower."),
		follower("Snapshots", "Chen", "Chen follows you now."),
	}
	o := compose(t, short...)
	for _, once := range []string{"3 from Snapshots", "Ada follows you", "Bob follows you", "Say hello", "Chen follows you"} {
		if n := strings.Count(o.page[strings.Index(o.page, "<body>"):], once); n != 1 {
			t.Errorf("%q is there %d times: %s", once, n, o.shown)
		}
	}
	for name, c := range map[string]struct {
		sources []Source
		cards   int
	}{
		"three":          {short, 1},
		"only two":       {short[:2], 2},
		"another sender": {slices.Concat(short, []Source{follower("Support", "Dana", "Welcome.")}), 2},
		"a long one":     {slices.Concat([]Source{follower("Snapshots", "Dana", strings.Repeat("Much to say. ", 30))}, short), 2},
	} {
		if got := strings.Count(compose(t, c.sources...).page, "<div class=t>"); got != c.cards {
			t.Errorf("%s: %d cards, want %d", name, got, c.cards)
		}
	}
}
