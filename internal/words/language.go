package words

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/language"
)

// Language is one of Languages, or "" where none was chosen, which is written as English.
type Language string

// The languages.
const (
	English Language = "en"
	German  Language = "de"
	French  Language = "fr"
	Spanish Language = "es"
)

// Languages lists them in the order of a phrase's texts.
var Languages = [...]Language{English, German, French, Spanish}

// phrase has a text for each language. "%d item|%d items" gives the singular and
// the plural, chosen by the first argument. The English text, or its plural, is the key.
type phrase [len(Languages)]string

func (p phrase) key() string { return p[0][strings.IndexByte(p[0], '|')+1:] }

func (l Language) tag() language.Tag { return language.Make(l.Code()) }

// Code is for a lang attribute or a Content-Language header.
func (l Language) Code() string { return string(cmp.Or(l, English)) }

// Name is the language's name for itself.
func (l Language) Name() string {
	return map[Language]string{English: "English", German: "Deutsch", French: "Français", Spanish: "Español"}[l]
}

// Match finds the first language that we have in a Content-Language (RFC 3282) or
// Accept-Language header. It returns "" if there is none.
func Match(header string) Language {
	const maxLength = 500
	header, _, _ = strings.Cut(header[:min(len(header), maxLength)], "(") // a comment
	tags, _, _ := language.ParseAcceptLanguage(header)                    // a broken header names none
	for _, tag := range tags {
		base, confidence := tag.Base()
		if l := Language(base.String()); confidence == language.Exact && slices.Contains(Languages[:], l) {
			return l
		}
	}
	return ""
}

// Parse reads a setting, such as "de" or "de_AT".
func Parse(text string) (Language, error) {
	if l := Match(text); l != "" && !strings.Contains(text, ",") {
		return l, nil
	}
	return "", fmt.Errorf("%.40q is not a language that postweir has: write one of %s", text, Languages)
}

// Choose picks the reader's own choice, else the mail's Content-Language, else the site's setting.
func Choose(reader Language, contentLanguage string, site Language) Language {
	return cmp.Or(reader, Match(contentLanguage), site)
}

// LinkParameter is the query parameter by which a link tells the page its mail's language.
const LinkParameter = "lang"

// InLink adds the language, if there is one, to the link to a reader's page.
func (l Language) InLink(url string) string {
	if l == "" || url == "" {
		return url
	}
	return url + "?" + LinkParameter + "=" + string(l)
}
