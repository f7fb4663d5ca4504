package logwatch

import (
	_ "embed" // for the built-in rules
	"slices"
	"strings"

	"postweir/internal/maillog"
)

//go:embed classify_rules.toml
var builtinRules []byte

// Classifier tells what SMTP replies mean for our pace. It is safe for
// concurrent use.
type Classifier struct{ ruleSet }

// NewClassifier loads the built-in rules, behind those in siteRuleFile if that is not "".
func NewClassifier(siteRuleFile string) (*Classifier, error) {
	c := &Classifier{ruleSet{phrases: newPhrasebook()}}
	if siteRuleFile != "" {
		text, err := readRuleFile(siteRuleFile)
		if err != nil {
			return nil, err
		}
		if err := c.add(siteRuleFile, text); err != nil {
			return nil, err
		}
	}
	if err := c.add("built-in rules", builtinRules); err != nil {
		return nil, err
	}
	c.phrases.index()
	return c, nil
}

// Classify gives the verdict of the first rule that matches. It takes a bare
// reply, or the text that Postfix logs in brackets after a status.
func (c *Classifier) Classify(reply string) maillog.Verdict {
	var wordSpace [96]wordID
	var foundSpace [256]bool
	words := wordSpace[:0]
	scan := newReplyScanner(reply)
	for word := scan.next(); word != nil; word = scan.next() {
		words = append(words, c.phrases.lookUp(word))
	}
	if strings.Contains(reply, "(in reply to MAIL FROM") {
		words = append(words, c.phrases.lookUp([]byte(mailFromWord)))
	}
	found := slices.Grow(foundSpace[:0], c.phrases.lists)[:c.phrases.lists]
	c.phrases.find(words, found)

	verdict := maillog.Verdict{Class: maillog.Unrelated, Reason: "no rule knows this reply"}
	for i := range c.rules {
		rule := &c.rules[i]
		if found[rule.phrases] && found[rule.with] && !found[rule.unless] && scan.codes.matchAny(rule.codes) {
			verdict = rule.verdict
			break
		}
	}
	verdict.HelpURL = strings.Clone(scan.link) // the reply may be part of a large buffer
	return verdict
}

// Advice says what a postmaster should do about a reply.
func Advice(v maillog.Verdict) string { return v.Advise() }
