package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/limit"
	"postweir/logwatch/audit"
)

// auditFailed is the exit status when there is no report; 0 to 2 are its verdict.
const auditFailed = 3

func auditCommand() *cli.Command {
	failed := func(err error) error { return cli.Exit(email.Printable(err.Error()), auditFailed) }
	return &cli.Command{
		Name:      "audit",
		Usage:     "tell whether Postfix's throttling works, and who is throttling you",
		ArgsUsage: "[LOG...]",
		Description: "With no arguments it audits this host. A LOG is a file, compressed or not, - for standard\n" +
			"input, or the word journal. With logs named, it reads a configuration only if one is named too.\n" +
			"It changes nothing. Exit status: 0 clean or notes only, 1 warnings, 2 errors, 3 could not run.",
		HideHelpCommand: true,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "postfix-config", Usage: "check the main.cf and master.cf in `DIR`", TakesFile: true},
			&cli.StringFlag{Name: "format", Usage: "write the report as `FORMAT`: text, json or html", Value: "text"},
			&cli.StringFlag{Name: "since", Usage: "start at `TIME`: 2026-03-04, \"2026-03-04 09:15\", yesterday, or an age such as 24h"},
			&cli.StringFlag{Name: "until", Usage: "stop before `TIME`; a date alone includes that day"},
			&cli.StringFlag{Name: "what-if", Usage: "show what a `CAP` per recipient, such as 5/1h, would have saved"},
			&cli.StringFlag{Name: "rules", Usage: "classify replies by the rules in `FILE` first", TakesFile: true},
		},
		OnUsageError: func(_ *cli.Context, err error, _ bool) error {
			return failed(fmt.Errorf("%w (see postweir audit --help)", err))
		},
		Action: func(c *cli.Context) error {
			status, err := runAudit(c)
			if err != nil {
				return failed(err)
			}
			if status != 0 {
				return cli.Exit("", status)
			}
			return nil
		},
	}
}

func runAudit(c *cli.Context) (status int, err error) {
	write, known := map[string]func(*audit.Report, io.Writer) error{
		"text": func(r *audit.Report, w io.Writer) error { return r.WriteText(w, min(terminalWidth(w), 120)) },
		"json": (*audit.Report).WriteJSON,
		"html": (*audit.Report).WriteHTML,
	}[strings.ToLower(c.String("format"))]
	if !known {
		return 0, fmt.Errorf("--format %q is not text, json or html", c.String("format"))
	}
	options, err := auditOptions(c, time.Now())
	if err != nil {
		return 0, err
	}
	// Most of what the audit allocates stays until the report, so it collects
	// garbage only at a memory limit. That saves about 8% of its time.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(64 << 20))
	progress := auditProgress{out: c.App.ErrWriter, started: time.Now()}
	options.Progress = progress.show
	report, err := audit.Run(c.Context, options)
	progress.finish()
	if err != nil {
		return 0, err
	}
	return report.ExitStatus(), write(report, c.App.Writer)
}

func auditOptions(c *cli.Context, now time.Time) (o audit.Options, err error) {
	o = audit.Options{PostfixDir: c.String("postfix-config"), Logs: c.Args().Slice(), Stdin: c.App.Reader, Rules: c.String("rules")}
	o.Since, _, err = parseMoment(c.String("since"), now)
	if err != nil {
		return o, fmt.Errorf("--since %w", err)
	}
	_, o.Until, err = parseMoment(c.String("until"), now)
	if err != nil {
		return o, fmt.Errorf("--until %w", err)
	}
	if !o.Until.IsZero() && !o.Since.Before(o.Until) {
		return o, errors.New("--since must be before --until")
	}
	if c.IsSet("what-if") {
		o.WhatIf, err = limit.Parse(c.String("what-if"))
		if err != nil {
			return o, fmt.Errorf("--what-if: %w", err)
		}
	}
	// Files that were named may be another host's, of which ours says nothing.
	if configFile(c) == "" && (o.PostfixDir != "" || len(o.Logs) > 0) {
		o.Own, err = config.Parse("", nil)
		return o, err
	}
	o.Complaints = func(from, to time.Time) complaint.Summary {
		summary, _ := complaintSummary(c, from, to) // no daemon, no feed
		return summary
	}
	o.Own, err = loadConfig(c)
	return o, err
}

// terminalWidth is 0 for a file or a pipe.
func terminalWidth(w io.Writer) int {
	if file, ok := w.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return width
		}
	}
	return 0
}

// auditProgress draws a bar on a terminal, once the reading has taken a while.
type auditProgress struct {
	out     io.Writer
	started time.Time
	bar     *progressbar.ProgressBar
}

func (p *auditProgress) show(done, total int64) {
	if p.bar == nil {
		if time.Since(p.started) < time.Second/2 || terminalWidth(p.out) == 0 {
			return
		}
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription("reading"),
			progressbar.OptionShowBytes(true), progressbar.OptionThrottle(time.Second/10), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set64(done) // a log that grows overruns the bar, which does no harm
}

func (p *auditProgress) finish() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
