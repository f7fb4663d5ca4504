package logwatch

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxGap is how many words "..." may stand for.
	maxGap = 5
	// maxGaps bounds the backtracking in one phrase.
	maxGaps = 3
	// minStem is the least that must come before a "*".
	minStem = 2
)

// wordID numbers the words that rules mention. All other words are 0.
type wordID int32

// phraseList numbers a list of phrases, of which a reply needs any one.
type phraseList int

const (
	neverFound phraseList = iota
	alwaysFound
)

// phrasebook finds the phrases of all rules in one pass over a reply's words,
// trying at each word only the phrases that start with it.
type phrasebook struct {
	lists   int
	phrases []phrase
	words   map[string]wordID // a stem is stored with its "*"
	// stems holds, longest first, those that start with two given bytes.
	stems    map[[minStem]byte][]stem
	startsAt [][]*phrase // by wordID
}

type stem struct {
	prefix []byte
	id     wordID
}

type phrase struct {
	list  phraseList
	terms []term
}

// term is one place in a phrase.
type term struct {
	choices  []string
	afterGap bool
	accepts  []wordID
	// bits has the bit of each id in accepts.
	bits wordBits
}

// wordBits is a rough set of words: many share a bit. It rules most phrases out at once.
type wordBits [4]uint64

func (b *wordBits) add(id wordID) { b[id>>6&3] |= 1 << (id & 63) }

func (b *wordBits) overlaps(other *wordBits) bool {
	return b[0]&other[0]|b[1]&other[1]|b[2]&other[2]|b[3]&other[3] != 0
}

func newPhrasebook() *phrasebook {
	return &phrasebook{lists: int(alwaysFound) + 1, words: map[string]wordID{}, stems: map[[minStem]byte][]stem{}}
}

// add registers a list of phrases. For an empty one it returns otherwise.
func (b *phrasebook) add(texts []string, otherwise phraseList) (phraseList, error) {
	if len(texts) == 0 {
		return otherwise, nil
	}
	list := phraseList(b.lists)
	b.lists++
	for _, text := range texts {
		terms, err := parsePhrase(text)
		if err != nil {
			return 0, fmt.Errorf("phrase %q: %w", text, err)
		}
		b.phrases = append(b.phrases, phrase{list, terms})
		for _, t := range terms {
			for _, choice := range t.choices {
				if b.words[choice] == 0 {
					b.words[choice] = wordID(len(b.words) + 1)
				}
			}
		}
	}
	return list, nil
}

// index prepares for lookUp and find, once all phrases are added.
func (b *phrasebook) index() {
	for word, id := range b.words {
		if prefix, isStem := strings.CutSuffix(word, "*"); isStem {
			key := [minStem]byte([]byte(prefix))
			b.stems[key] = append(b.stems[key], stem{[]byte(prefix), id})
		}
	}
	for _, stems := range b.stems {
		slices.SortFunc(stems, func(x, y stem) int { return len(y.prefix) - len(x.prefix) })
	}
	// A reply's word gets one id, the most exact, so a wider choice must accept the narrower ids too.
	covers := map[wordID][]wordID{}
	for word, id := range b.words {
		for other := range b.wider(word) {
			covers[other] = append(covers[other], id)
		}
	}
	b.startsAt = make([][]*phrase, len(b.words)+1)
	for i := range b.phrases {
		p := &b.phrases[i]
		for j := range p.terms {
			t := &p.terms[j]
			for _, choice := range t.choices {
				t.accepts = append(t.accepts, covers[b.words[choice]]...)
			}
			for _, id := range t.accepts {
				t.bits.add(id)
			}
		}
		for _, id := range p.terms[0].accepts {
			b.startsAt[id] = append(b.startsAt[id], p)
		}
	}
}

// wider returns the word itself, and the stems and parent domains that cover it.
func (b *phrasebook) wider(word string) map[wordID]bool {
	ids := map[wordID]bool{b.words[word]: true}
	isHost := strings.Contains(word, ".")
	for i := range len(word) {
		if !isHost {
			ids[b.words[word[:i+1]+"*"]] = true
		} else if word[i] == '.' && strings.Contains(word[i+1:], ".") {
			ids[b.words[word[i+1:]]] = true
		}
	}
	delete(ids, 0)
	return ids
}

// lookUp identifies a reply's word. A host name is known only as a whole or
// by a parent domain, never by the words in it.
func (b *phrasebook) lookUp(word []byte) wordID {
	if id := b.words[string(word)]; id != 0 || len(word) < minStem {
		return id
	}
	if _, parent, isHost := bytes.Cut(word, []byte(".")); isHost {
		if bytes.IndexByte(parent, '.') < 0 {
			return 0
		}
		return b.lookUp(parent)
	}
	for _, s := range b.stems[[minStem]byte(word)] {
		if bytes.HasPrefix(word, s.prefix) {
			return s.id
		}
	}
	return 0
}

// find marks each list that has a phrase among the words.
func (b *phrasebook) find(words []wordID, found []bool) {
	found[alwaysFound] = true
	var present wordBits
	for _, id := range words {
		present.add(id)
	}
	for i, id := range words {
		for _, p := range b.startsAt[id] {
			if !found[p.list] && p.terms[len(p.terms)-1].bits.overlaps(&present) && startWith(words[i+1:], p.terms[1:]) {
				found[p.list] = true
			}
		}
	}
}

func startWith(words []wordID, terms []term) bool {
	if len(terms) == 0 {
		return true
	}
	t, reach := &terms[0], 1
	if t.afterGap {
		reach += maxGap
	}
	for i, id := range words[:min(reach, len(words))] {
		if id != 0 && slices.Contains(t.accepts, id) && startWith(words[i+1:], terms[1:]) {
			return true
		}
	}
	return false
}

// parsePhrase reads the notation that docs/configuration.md describes.
func parsePhrase(text string) ([]term, error) {
	parts := strings.Split(text, " ... ")
	if len(parts) > maxGaps+1 {
		return nil, fmt.Errorf(`use "..." at most %d times`, maxGaps)
	}
	var terms []term
	for i, part := range parts {
		first := len(terms)
		for field := range strings.FieldsSeq(part) {
			more, err := parseTerms(field)
			if err != nil {
				return nil, err
			}
			terms = append(terms, more...)
		}
		if len(terms) == first {
			return nil, errors.New("words are missing; numbers such as 4.7.1 belong in codes")
		}
		terms[first].afterGap = i > 0
	}
	return terms, nil
}

// parseTerms splits a phrase's field as a reply is split, so "RP-001" is two terms.
func parseTerms(field string) ([]term, error) {
	var terms []term
	var choices []string
	for choice := range strings.SplitSeq(field, "|") {
		var words []string
		scan := replyScanner{rest: choice}
		for word := scan.next(); word != nil; word = scan.next() {
			words = append(words, string(word))
		}
		if strings.Contains(choice, "*") {
			if strings.Index(choice, "*") < len(choice)-1 || len(words) == 0 || len(words[len(words)-1]) < minStem {
				return nil, errors.New(`"*" goes at the end of a word, after two letters or more; "..." stands for whole words`)
			}
			words[len(words)-1] += "*"
		}
		if choice == field {
			for _, word := range words {
				terms = append(terms, term{choices: []string{word}})
			}
			return terms, nil
		}
		if len(words) != 1 {
			return nil, errors.New(`put single words, with no spaces, on both sides of "|"`)
		}
		choices = append(choices, words[0])
	}
	return []term{{choices: choices}}, nil
}
