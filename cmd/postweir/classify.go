package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/urfave/cli/v2"

	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/textfile"
	"postweir/logwatch"
)

func classifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "classify",
		Usage:     "tell what SMTP replies mean and what to do about them",
		ArgsUsage: "[REPLY...]",
		Description: "Reads one reply a line from standard input, unless replies are given as arguments,\n" +
			"and prints one line for each, whose first word is the class.",
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "rules", TakesFile: true, Usage: "try the rules in `FILE` first", DefaultText: "reply_rules in [postfix]"},
		},
		Action: classify,
	}
}

func classify(c *cli.Context) error {
	rules, err := siteRuleFile(c)
	if err != nil {
		return err
	}
	classifier, err := logwatch.NewClassifier(rules)
	if err != nil {
		return err
	}
	write := printVerdict
	if c.Bool("json") {
		write = printVerdictJSON
	}
	out := bufio.NewWriter(c.App.Writer)
	answer := func(reply string) { write(out, classifier.Classify(reply)) }
	if !c.Args().Present() || c.Args().First() == "-" {
		return answerEachLine(c.App.Reader, out, answer)
	}
	for _, reply := range c.Args().Slice() {
		answer(reply)
	}
	return out.Flush()
}

// siteRuleFile does without the default configuration if this user may not read it.
func siteRuleFile(c *cli.Context) (string, error) {
	if c.IsSet("rules") {
		return c.String("rules"), nil
	}
	cfg, err := loadConfig(c)
	if errors.Is(err, fs.ErrPermission) && configFile(c) == "" {
		fmt.Fprintf(c.App.ErrWriter, "postweir: using the built-in rules only: %v\n", err)
		return "", nil
	} else if err != nil {
		return "", err
	}
	return cfg.Postfix.ReplyRules, nil
}

// answerEachLine flushes before it waits for input, so that it can sit in a
// pipe. A line too long for the buffer is judged by its start.
func answerEachLine(input io.Reader, out *bufio.Writer, answer func(string)) error {
	in := bufio.NewReaderSize(textfile.Reader(input), 64<<10)
	if _, err := in.Peek(1); err == nil {
		// One reply may have a CR within it, but then its own line end follows.
		if start, _ := in.Peek(in.Buffered()); !bytes.Contains(start, []byte("\n")) {
			if err := email.CheckLineEnds(string(start)); err != nil {
				return fmt.Errorf("reading standard input: %w", err)
			}
		}
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	for continued := false; ; {
		line, more, err := in.ReadLine()
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil {
			return errors.Join(out.Flush(), err)
		}
		if !continued {
			answer(string(line))
		}
		continued = more
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}

func printVerdict(out *bufio.Writer, v maillog.Verdict) {
	parts := []string{string(v.Class)}
	if v.Dimension != "" {
		parts = append(parts, "("+string(v.Dimension)+")")
	}
	if v.Rule != "" {
		parts = append(parts, "["+v.Rule+"]")
	}
	parts = append(parts, v.Reason+".", v.Advise())
	if v.HelpURL != "" {
		parts = append(parts, "The reply links to", v.HelpURL)
	}
	fmt.Fprintln(out, email.Printable(strings.Join(parts, " ")))
}

func printVerdictJSON(out *bufio.Writer, v maillog.Verdict) {
	v.Advice = v.Advise()
	_ = json.NewEncoder(out).Encode(v) // out reports a failed write when it is flushed
}
