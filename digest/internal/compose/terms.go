package compose

import (
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// term is the hash of a word, of two neighbouring words, or of a link's address.
type term uint64

type terms map[term]bool

var hashSeed = maphash.MakeSeed()

func termOf(text string) term { return term(maphash.String(hashSeed, text)) }

// termsOf finds the words and the links in plain text.
func termsOf(text string) terms {
	found := terms{}
	for word := range wordsIn(text) {
		found[termOf(word)] = true
	}
	for field := range strings.FieldsSeq(text) {
		if mayHoldLink(field) {
			for _, address := range urlInText.FindAllString(field, -1) {
				found[termOf(withoutPunctuation(address))] = true
			}
		}
	}
	return found
}

func (all terms) hasAll(list []term) bool {
	return !slices.ContainsFunc(list, func(t term) bool { return !all[t] })
}

func (all terms) hasWordsOf(text string) bool {
	for word := range wordsIn(text) {
		if !all[termOf(word)] {
			return false
		}
	}
	return true
}

// without returns the terms that are not known. It is a list, since a set for each note would take far more memory.
func (all terms) without(known terms) (others []term) {
	for t := range all {
		if !known[t] {
			others = append(others, t)
		}
	}
	return others
}

func isInWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r > unicode.MaxASCII && unicode.IsMark(r)
}

// wordsIn visits the runs of letters and digits. A sign such as "✓" or "€" is a word by itself.
func wordsIn(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := -1
		for at, r := range text {
			if isInWord(r) {
				if start < 0 {
					start = at
				}
				continue
			}
			if start >= 0 && !yield(text[start:at]) || r > unicode.MaxASCII && unicode.IsSymbol(r) && !yield(string(r)) {
				return
			}
			start = -1
		}
		if start >= 0 {
			yield(text[start:])
		}
	}
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
