package suggest

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"postweir/internal/history"
)

// subjects is an even sample of those that were added.
type subjects struct {
	sample []string
	seen   int
	random *rand.Rand
}

func (s *subjects) add(subject string) {
	const mostSubjects = 500
	s.seen++
	if len(s.sample) < mostSubjects {
		s.sample = append(s.sample, normalSubject(subject))
		return
	}
	if s.random == nil {
		s.random = rand.New(rand.NewPCG(1, 1)) // the same history gives the same answer
	}
	if i := s.random.IntN(s.seen); i < mostSubjects {
		s.sample[i] = normalSubject(subject)
	}
}

// normalSubject copies, so that the sample holds on to no event.
func normalSubject(subject string) string { return strings.Clone(strings.ToLower(subject)) }

// commonPhrases finds a few runs of words that between them mark most of the
// subjects, and none of the forbidden ones. It prefers a long phrase to a short
// one, since a bare "[shop]" is on mail of other kinds too.
func commonPhrases(all, forbidden []string) (phrases []string) {
	const mostPhrases, leastShare = 4, 10 // one in ten
	left := slices.Clone(all)
	for len(phrases) < mostPhrases {
		counts := countPhrases(left)
		scores := map[string]int{}
		for phrase, n := range counts {
			if n > 1 && n*leastShare >= len(all) {
				scores[phrase] = n * len(strings.Fields(phrase))
			}
		}
		best := mostFirst(scores, itself)
		i := slices.IndexFunc(best, func(phrase string) bool { return !slices.ContainsFunc(forbidden, has(phrase)) })
		if i < 0 {
			break
		}
		phrase := shortened(best[i], counts, forbidden)
		phrases, left = append(phrases, phrase), slices.DeleteFunc(left, has(phrase))
	}
	return phrases
}

// shortened drops a first or last word that only some subjects have, such as the
// name of the busiest issue in "new comment on login-page".
func shortened(phrase string, counts map[string]int, forbidden []string) string {
	words := strings.Fields(phrase)
	for _, part := range [][]string{words[1:], words[:len(words)-1]} {
		shorter := strings.Join(part, " ")
		if len(part) >= 2 && counts[shorter] > counts[phrase] && !slices.ContainsFunc(forbidden, has(shorter)) {
			return shortened(shorter, counts, forbidden)
		}
	}
	return phrase
}

func has(phrase string) func(string) bool {
	return func(subject string) bool { return strings.Contains(subject, phrase) }
}

// countPhrases counts the subjects that have each run of two to five words.
func countPhrases(all []string) map[string]int {
	const mostWords, leastLetters = 5, 6
	counts := map[string]int{}
	for _, subject := range all {
		words, seen := strings.Split(subject, " "), map[string]bool{}
		for first := range words {
			for end := first + 2; end <= min(len(words), first+mostWords) && !slices.Contains(words[first:end], ""); end++ {
				phrase := strings.Join(words[first:end], " ")
				if !seen[phrase] && len(lettersOf(phrase)) >= leastLetters {
					seen[phrase] = true
					counts[phrase]++
				}
			}
		}
	}
	return counts
}

var letters = regexp.MustCompile(`\pL+`)

func lettersOf(text string) string { return strings.Join(letters.FindAllString(text, -1), "") }

// globOf writes a phrase as a rule's pattern. A * or ? of the subject's own would be a wildcard.
func globOf(phrase string) string {
	if phrase == "" {
		return ""
	}
	glob := "*" + strings.NewReplacer("*", "?", history.SubjectGap, "*").Replace(phrase) + "*"
	return stars.ReplaceAllString(glob, "*")
}

var stars = regexp.MustCompile(`\*+`)
