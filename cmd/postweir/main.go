// Command postweir keeps an application's mail from flooding people or
// tripping mailbox providers, next to an existing Postfix.
//
// A command that fails prints one message to standard error and exits 1,
// unless its help names other exit codes.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

func main() { os.Exit(run(os.Args)) }

func newApp() *cli.App {
	commands := []*cli.Command{
		serveCommand(), checkCommand(), setupCommand(), statusCommand(), explainCommand(), suggestCommand(), reloadCommand(),
		auditCommand(), classifyCommand(), watchCommand(),
		digestCommand(), queueCommand(), sourceCommand(), campaignCommand(), providerCommand(), transportsCommand(),
		prefsCommand(), complaintCommand(), forgetCommand(),
		redisCommand(), backupCommand(), compactCommand(), queueHelperCommand(),
	}
	addConfigFlag(commands)
	return &cli.App{
		Name:           "postweir",
		Usage:          "cap, digest and pace the mail that an application sends through Postfix",
		Version:        version(),
		Action:         helpOrUnknown,
		Flags:          []cli.Flag{configFlag()},
		Commands:       append(commands, generateCommand(newApp)),
		ExitErrHandler: func(*cli.Context, error) {}, // run prints the error and picks the exit code
	}
}

// helpOrUnknown keeps a mistyped command from exiting 3, which is cli's choice and the audit's "could not run".
func helpOrUnknown(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowAppHelp(c)
	}
	return fmt.Errorf("there is no command %q: see postweir --help", c.Args().First())
}

func run(args []string) int {
	app := newApp()
	err := app.Run(flagsFirst(app, args))
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		fmt.Fprintln(os.Stderr, "postweir:", err)
	}
	if exit, ok := errors.AsType[cli.ExitCoder](err); ok {
		return exit.ExitCode()
	}
	return 1
}

// release is set by contrib/package, with the linker's -X flag.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
