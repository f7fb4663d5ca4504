package logwatch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"postweir/internal/maillog"
	"postweir/internal/textfile"
)

const maxRuleFileBytes = 1 << 20

// ruleText is a [[rule]] table, as docs/configuration.md describes it.
type ruleText struct {
	Name      string   `toml:"name"`
	Class     string   `toml:"class"`
	Dimension string   `toml:"dimension"`
	Reason    string   `toml:"reason"`
	Advice    string   `toml:"advice"`
	Codes     []string `toml:"codes"`
	Phrases   []string `toml:"phrases"`
	With      []string `toml:"with"`
	Unless    []string `toml:"unless"`
}

// replyRule gives its verdict to a reply that meets all its conditions.
type replyRule struct {
	verdict maillog.Verdict
	codes   []string
	// A condition that the rule leaves out is alwaysFound or neverFound.
	phrases, with, unless phraseList
}

var rateDimensions = []maillog.Dimension{
	maillog.Rate, maillog.Connections, maillog.MessagesPerConnection, maillog.RecipientsPerMessage, maillog.DailyQuota,
}

func readRuleFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reply rules: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.Reader(file), maxRuleFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reply rules: %w", err)
	}
	if len(text) > maxRuleFileBytes {
		return nil, fmt.Errorf("%s: a file of reply rules may have at most 1 MiB", path)
	}
	return text, nil
}

// ruleSet holds rules in their order, and the phrases of them all.
type ruleSet struct {
	rules   []replyRule
	phrases *phrasebook
}

func (s *ruleSet) add(path string, text []byte) error {
	var file struct {
		Rules []ruleText `toml:"rule"`
	}
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&file); err != nil {
		return explainRuleSyntax(path, text, err)
	}
	for i, written := range file.Rules {
		rule, err := s.compile(written)
		if err != nil {
			return fmt.Errorf("%s:%d: rule %q: %w", path, ruleLine(text, i), written.Name, err)
		}
		s.rules = append(s.rules, rule)
	}
	return nil
}

func explainRuleSyntax(path string, text []byte, err error) error {
	const form = "each [[rule]] takes the texts name, class, dimension, reason and advice, " +
		`and the lists codes, phrases, with and unless, such as codes = ["421"]`
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: unknown key %q; %s", path, line, strings.Join(unknown.Errors[0].Key(), "."), form)
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("%s:%d: %w%s; %s", path, line, err, textfile.HintAt(text, line), form)
	}
	return fmt.Errorf("%s: %w; %s", path, err, form)
}

// ruleLine finds the line of the nth [[rule]], counting from 0.
func ruleLine(text []byte, n int) int {
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		if table := parser.Expression(); table.Kind == unstable.ArrayTable {
			n--
			if n < 0 {
				return parser.Shape(table.Child().Raw).Start.Line
			}
		}
	}
	return 1
}

func (s *ruleSet) compile(written ruleText) (rule replyRule, err error) {
	rule.verdict, err = written.verdict()
	if err != nil {
		return rule, err
	}
	if len(written.Codes)+len(written.Phrases) == 0 {
		return rule, errors.New("it would match every reply; give it codes or phrases")
	}
	for _, code := range written.Codes {
		code = strings.ToLower(strings.TrimSpace(code))
		if !isCodePattern(code) {
			return rule, fmt.Errorf(`%q is not a code; write it as "421", "4xx", "4.7.28", "x.2.2" or "none"`, code)
		}
		rule.codes = append(rule.codes, code)
	}
	rule.phrases, err = s.phrases.add(written.Phrases, alwaysFound)
	if err != nil {
		return rule, err
	}
	rule.with, err = s.phrases.add(written.With, alwaysFound)
	if err != nil {
		return rule, err
	}
	rule.unless, err = s.phrases.add(written.Unless, neverFound)
	return rule, err
}

func (r ruleText) verdict() (maillog.Verdict, error) {
	v := maillog.Verdict{
		Class:     maillog.Class(strings.ToLower(r.Class)),
		Dimension: maillog.Dimension(strings.ToLower(r.Dimension)),
		Rule:      r.Name,
		Reason:    r.Reason,
		Advice:    r.Advice,
	}
	if v.Class == maillog.RateLimited && v.Dimension == "" {
		v.Dimension = maillog.Rate
	}
	switch {
	case v.Rule == "" || v.Reason == "":
		return v, errors.New("give it a name and a reason; both are shown beside each reply that it matches")
	case !slices.Contains(maillog.Classes[:], v.Class):
		return v, fmt.Errorf("unknown class %q; use one of %v", r.Class, maillog.Classes)
	case v.Class != maillog.RateLimited && v.Dimension != "":
		return v, errors.New("only the class rate_limited has a dimension; remove it")
	case v.Class == maillog.RateLimited && !slices.Contains(rateDimensions, v.Dimension):
		return v, fmt.Errorf("unknown dimension %q; use one of %v", r.Dimension, rateDimensions)
	}
	return v, nil
}
