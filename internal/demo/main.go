// Command demo is what contrib/demo runs: it sends a storm of notifications
// through the real daemon, and shows what arrived.
//
// It exits with 1 if a step fails or the result is not the promised one. However
// it ends, it stops what it started and removes its files.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"postweir/internal/rig"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait
	console := flag.Bool("console", false, "leave the console running afterwards, until Ctrl-C")
	flag.Parse()
	var err error
	if *console {
		err = runWithConsole(ctx, os.Stdout, whyNoPostfix())
	} else {
		err = run(ctx, os.Stdout, whyNoPostfix(), "")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// whyNoPostfix is empty if a throwaway Postfix can be started.
func whyNoPostfix() string {
	switch {
	case runtime.GOOS != "linux":
		return "this is not Linux"
	case len(rig.Missing(rig.Root)) > 0:
		return "that needs root"
	case len(rig.Missing("postfix")) > 0:
		return "it is not installed"
	}
	return ""
}

// run shows the storm. Settings are TOML, laid over the daemon's defaults.
func run(ctx context.Context, out io.Writer, noPostfix, settings string) error {
	return perform(ctx, out, func(d *demo) { d.show(d.start(noPostfix, settings)) })
}
