package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"postweir/internal/rig"
)

// site is postweir beside a Postfix, real or played.
type site struct {
	smtp     string
	daemon   *rig.Daemon
	receiver *rig.Receiver
	// settle returns when all accepted mail is delivered and logged.
	settle func()
	audit  []string
}

var errInterrupted = errors.New("interrupted")

// demo is the rig's T: Fatalf ends the goroutine, and the cleanups still run.
type demo struct {
	ctx      context.Context
	out      io.Writer
	err      error
	cleanups []func()
	// routes gives some domains a receiver other than the relayhost.
	routes map[string]*rig.Receiver
}

// perform runs the steps, and then their cleanups.
func perform(ctx context.Context, out io.Writer, steps func(*demo)) error {
	d := &demo{ctx: ctx, out: out}
	attempt(func() { steps(d) })
	for len(d.cleanups) > 0 {
		last := d.cleanups[len(d.cleanups)-1]
		d.cleanups = d.cleanups[:len(d.cleanups)-1]
		attempt(last)
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	if d.err == nil {
		fmt.Fprintln(out, "\nNothing was lost. All that the demo started is stopped and removed.")
	}
	return d.err
}

// attempt runs a function that may call Fatalf.
func attempt(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (d *demo) Helper()          {}
func (d *demo) Cleanup(f func()) { d.cleanups = append(d.cleanups, f) }

// Failed makes the rig print the end of its logs.
func (d *demo) Failed() bool { return d.err != nil && d.ctx.Err() == nil }

func (d *demo) Logf(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

func (d *demo) Fatalf(format string, args ...any) {
	d.err = errors.Join(d.err, fmt.Errorf(format, args...))
	runtime.Goexit()
}

// step announces the next step, unless the user has had enough.
func (d *demo) step(format string, args ...any) {
	if d.ctx.Err() != nil {
		runtime.Goexit()
	}
	d.Logf("\n== "+format, args...)
}

func (d *demo) quote(text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		d.Logf("%s", strings.TrimRight("    "+line, " \n"))
	}
}

// firstLines cuts a text after n lines, and each line to fit a terminal.
func firstLines(text string, n int) string {
	const width = 110
	lines := strings.Split(text, "\n")
	lines = lines[:min(len(lines), n)]
	for i, line := range lines {
		if runes := []rune(line); len(runes) > width {
			lines[i] = string(runes[:width]) + "…"
		}
	}
	return strings.Join(lines, "\n")
}
