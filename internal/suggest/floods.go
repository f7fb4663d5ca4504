package suggest

import (
	"regexp"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
)

// accountAuthor matches a From address that exists for account mail.
var accountAuthor = regexp.MustCompile(`^[^@]*(passw|secur|verif|account|auth($|[^o])|login|otp|2fa|billing|invoice|receipt)[^@]*@`)

// author is what one From address has sent.
type author struct {
	over int
	// flooding has the subjects of mail over the cap, and labelled those of mail that has labels already.
	flooding, labelled subjects
	// mixed is set if some of its mail must not be capped.
	mixed  bool
	urgent Urgency
}

// floods finds the From addresses whose unlabelled mail takes people over a cap.
type floods struct {
	replay  replay
	authors *simplelru.LRU[email.Address, *author]
}

func newFloods(cfg *config.Config) floods {
	const mostAuthors = 10_000
	authors, _ := simplelru.NewLRU[email.Address, *author](mostAuthors, nil) // only a size below 1 fails
	return floods{newReplay(withDailyCap(hourlyCap(cfg))), authors}
}

func (f floods) add(m *event.Mail) {
	if m.From == "" {
		return
	}
	a, known := f.authors.Get(m.From)
	if !known {
		a = &author{}
		f.authors.Add(m.From, a)
	}
	switch {
	case !mayCap(m):
		a.mixed = true
		if m.Priority == email.Urgent {
			a.urgent.ByHeader = a.urgent.ByHeader || m.Rule == ""
			a.urgent.ByPreset = a.urgent.ByPreset || m.Rule != "" && m.Type == accountType
		}
		if m.Subject != "" {
			a.labelled.add(m.Subject)
		}
	case f.replay.over(string(m.From), m):
		a.over++
		a.flooding.add(m.Subject)
	}
}

// senders proposes the streams of each flooding address, the worst first.
func (f floods) senders() (senders []Sender) {
	const mostSenders = 20
	flooding := map[email.Address]*author{}
	for _, from := range f.authors.Keys() {
		if a, _ := f.authors.Peek(from); a.over >= leastSaved && !accountAuthor.MatchString(string(from)) {
			flooding[from] = a
		}
	}
	worst := mostFirst(flooding, func(a *author) int { return a.over })
	for _, from := range worst[:min(len(worst), mostSenders)] {
		a := flooding[from]
		s := Sender{From: from, Urgent: a.urgent, OverCap: a.over}
		phrases := commonPhrases(a.flooding.sample, a.labelled.sample)
		if len(phrases) == 0 && !a.mixed {
			phrases = []string{""}
		}
		for _, phrase := range phrases {
			s.Streams = append(s.Streams, Stream{Subject: globOf(phrase), phrase: phrase})
		}
		senders = append(senders, s)
	}
	return senders
}
