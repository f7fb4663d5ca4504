// Package words is the message catalogue: what postweir itself says to a reader, on
// the page and in a digest. The German, French and Spanish are model-translated.
//
// A phrase that the catalogue lacks is written in English.
package words

import (
	"slices"
	"strings"

	"golang.org/x/text/feature/plural"
	"golang.org/x/text/message"
	"golang.org/x/text/message/catalog"

	"postweir/internal/email"
)

var messages = newCatalog(slices.Concat(pagePhrases, digestPhrases))

func newCatalog(phrases []phrase) *catalog.Builder {
	builder := catalog.NewBuilder()
	for _, p := range phrases {
		for i, text := range p {
			message := catalog.String(text)
			if one, other, counted := strings.Cut(text, "|"); counted {
				message = plural.Selectf(1, "%d", plural.One, one, plural.Other, other)
			}
			if err := builder.Set(Languages[i].tag(), p.key(), message); err != nil {
				panic(err)
			}
		}
	}
	return builder
}

// T translates an English phrase, and fills it in as fmt.Sprintf does. Numbers
// get the language's separators.
func (l Language) T(english string, args ...any) string {
	return message.NewPrinter(l.tag(), message.Catalog(messages)).Sprintf(english, args...)
}

// TypeName is the one name of a type, on the page and in a digest. Mail that
// names no type has its sending domain for one.
func (l Language) TypeName(kind email.Type, from email.Domain) string {
	if kind == "" || string(kind) == string(from) {
		return l.T("Notifications")
	}
	return kind.Title()
}
