package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"

	"postweir/internal/email"
	"postweir/internal/transports"
)

func transportsCommand() *cli.Command {
	return &cli.Command{
		Name:  "transports",
		Usage: "print the Postfix lines that limit connections, messages and recipients for each provider",
		Description: "It never changes main.cf or master.cf. To install the lines, or bring them up to date, as root:\n\n" +
			"   postweir transports --write /etc/postfix --postconf | sh -e && postfix reload",
		Flags: []cli.Flag{
			jsonFlag(),
			&cli.StringFlag{Name: "postfix-config", TakesFile: true, Usage: "Postfix's configuration `FOLDER`", DefaultText: "postfix.config_dir"},
			&cli.StringFlag{Name: "write", TakesFile: true, Usage: "write the table files into `FOLDER`, and name them there in the lines"},
			switchFlag("postconf", "print the lines as postconf commands for a shell"),
			switchFlag("remove", "print what takes the lines out again"),
		},
		Before: noArguments,
		Action: runTransports,
	}
}

func runTransports(c *cli.Context) error {
	folder := c.String("write")
	switch {
	case c.Bool("json") && c.Bool("postconf"):
		return errors.New("give only one of --json and --postconf")
	case c.IsSet("write") && (folder == "" || c.Bool("remove")):
		return errors.New("--write takes a folder, and does not go with --remove")
	case c.Bool("postconf") && folder == "" && !c.Bool("remove"):
		return errors.New("--postconf needs --write FOLDER, since Postfix defers all mail while a table that main.cf names is missing")
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	plan, err := transports.Make(cmp.Or(c.String("postfix-config"), cfg.Postfix.ConfigDir), cfg.Providers,
		transports.Options{TableDir: folder, Remove: c.Bool("remove")})
	if err != nil {
		return err
	}
	if folder != "" {
		if err := plan.WriteTables(); errors.Is(err, os.ErrPermission) {
			return fmt.Errorf("%w: run this as root", err)
		} else if err != nil {
			return err
		}
	}
	if !c.Bool("postconf") {
		return show(c, plan, func(w io.Writer, plan transports.Plan) { printTransports(w, plan, folder != "") })
	}
	for _, command := range plan.Commands() {
		fmt.Fprintln(c.App.Writer, command)
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(c.App.ErrWriter, "Note:", note)
	}
	return nil
}

// printTransports writes all that is not a line for Postfix as a comment, so that
// each part can be pasted whole.
func printTransports(w io.Writer, plan transports.Plan, tablesWritten bool) {
	comment := func(format string, args ...any) { fmt.Fprintln(w, "#", email.Printable(fmt.Sprintf(format, args...))) }
	heading := func(format string, args ...any) {
		fmt.Fprintln(w)
		comment("==== "+format, args...)
	}
	if plan.Installed {
		comment("The Postfix in %s needs no change.", plan.ConfigDir)
	} else {
		comment("Make these changes to the Postfix in %s, then reload it. With --postconf they come as commands.", plan.ConfigDir)
	}
	if len(plan.Transports) > 0 {
		heading("master.cf: add these, each in place of any service of its name")
	}
	for _, t := range plan.Transports {
		comment("%s: connections %s, messages per connection %s, recipients per message %s",
			t.Provider, limitText(t.Connections), limitText(t.MessagesPerConnection), limitText(t.RecipientsPerMessage))
		for _, line := range t.Master {
			fmt.Fprintln(w, line)
		}
	}
	if len(plan.Settings) > 0 {
		heading("main.cf: add these, each in place of any line of its name")
	}
	for _, setting := range plan.Settings {
		fmt.Fprintln(w, setting.Name, "=", setting.Value)
	}
	for _, table := range plan.Tables {
		if tablesWritten {
			heading("%s was written", table.Path)
			continue
		}
		heading("%s: the whole file, which needs no postmap (--write FOLDER writes it)", table.Path)
		fmt.Fprint(w, table.Text)
	}
	if len(plan.ObsoleteSettings)+len(plan.ObsoleteServices) > 0 {
		heading("No longer needed")
	}
	for _, name := range plan.ObsoleteSettings {
		comment("Remove %s from main.cf.", name)
	}
	for _, name := range plan.ObsoleteServices {
		comment("Remove the service %s from master.cf.", name)
	}
	if len(plan.Notes) > 0 {
		heading("Notes")
	}
	for _, note := range plan.Notes {
		comment("%s", note)
	}
}

func limitText(n int) string {
	if n == 0 {
		return "as before"
	}
	return strconv.Itoa(n)
}
