package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"postweir/internal/daemon/api"
	"postweir/internal/email"
	"postweir/internal/prefs"
)

func prefsCommand() *cli.Command {
	command := func(name, arguments, usage string, action cli.ActionFunc, flags ...cli.Flag) *cli.Command {
		return &cli.Command{Name: name, ArgsUsage: arguments, Usage: usage, Action: action, Flags: flags}
	}
	text := func(field prefs.Field, usage string) cli.Flag {
		return &cli.StringFlag{Name: string(field), Usage: usage}
	}
	domain := func() cli.Flag { return text(prefs.FieldDomain, "only for mail whose From address is at `DOMAIN`") }
	kind := func() cli.Flag { return text(prefs.FieldType, "only for notifications of this `TYPE`") }
	return &cli.Command{
		Name:        "prefs",
		Usage:       "show and change recipients' preferences",
		Description: "These work with the daemon running or stopped.",
		Subcommands: []*cli.Command{
			command("get", "ADDRESS", "show one person's preferences", showPerson(api.PrefsGet), jsonFlag()),
			command("set", "ADDRESS", `change the given values and keep the others; "default" clears one`, showPerson(api.PrefsSet), jsonFlag(), domain(), kind(),
				text(prefs.FieldFrequency, "`HOW-OFTEN`: all, hourly, daily, weekly, never, or at most N/PERIOD such as 3/1d"),
				text(prefs.FieldAt, "send daily and weekly digests at this local `TIME` (default: "+string(prefs.DefaultClock)+")"),
				text(prefs.FieldDay, "send weekly digests on this `DAY` (default: "+string(prefs.DefaultDay)+")"),
				text(prefs.FieldZone, "the reader's IANA time `ZONE`, such as Europe/Berlin"),
				text(prefs.FieldQuiet, "quiet `HOURS`, such as 22:00-07:00, or none"),
				text(prefs.FieldLanguage, "the `LANGUAGE` of digests and the page: en, de, fr or es")),
			command("delete", "ADDRESS", "delete all of one person's preferences, or those that match", showPerson(api.PrefsDelete), jsonFlag(), domain(), kind()),
			command("import", "[FILE]", "apply a file of CSV or JSON Lines, all or nothing", importPrefs, jsonFlag()),
			command("export", "", "write all preferences to standard output", exportPrefs,
				&cli.StringFlag{Name: "format", Value: "csv", Usage: "write `FORMAT`: csv or jsonl"}),
			command("link", "ADDRESS", "print the link to one person's page", linkPrefs, jsonFlag(), domain(),
				&cli.StringSliceFlag{Name: "type", Usage: "also print the one-click link that mutes this `TYPE`"}),
			command("rotate-key", "", "make new links with a new key", rotateLinkKey,
				switchFlag("revoke-old", "stop every link already sent from working")),
		},
	}
}

// personAndEdit reads the command's one address and the flags that were given.
func personAndEdit(c *cli.Context) (request api.PrefsRequest, err error) {
	if c.NArg() != 1 {
		return request, fmt.Errorf("prefs %s takes one address", c.Command.Name)
	}
	request.Address, err = email.ParseAddress(c.Args().First())
	if err != nil {
		return request, err
	}
	fields := map[prefs.Field]string{}
	for _, field := range prefs.Fields {
		if c.IsSet(string(field)) {
			fields[field] = c.String(string(field))
		}
	}
	request.Edit, err = prefs.ParseEdit(fields)
	return request, err
}

func showPerson(task api.Task[api.PrefsRequest, prefs.Person]) cli.ActionFunc {
	return func(c *cli.Context) error {
		request, err := personAndEdit(c)
		if err != nil {
			return err
		}
		person, err := askOrDo(c, task, request)
		if err != nil {
			return err
		}
		if cfg, err := loadConfig(c); err == nil && cfg.Types[request.Edit.Type].Immutable {
			printNotes(c, fmt.Sprintf("the type %s has mutable = false, so no preference touches it", request.Edit.Type))
		}
		return show(c, person, printPerson)
	}
}

func printPerson(w io.Writer, p prefs.Person) {
	fmt.Fprintf(w, "%s\n  %s\n", email.Printable(string(p.Address)), strings.Join(p.Lines(), "\n  "))
	for _, scope := range p.Types {
		fmt.Fprintf(w, "  gets %s\n", email.Printable(scope.String()))
	}
}

func linkPrefs(c *cli.Context) error {
	if c.NArg() != 1 {
		return errors.New("prefs link takes one address")
	}
	link, err := prefs.ParseLink(c.Args().First(), c.String("domain"), c.StringSlice("type"))
	if err != nil {
		return err
	}
	urls, err := askOrDo(c, api.PrefsLink, link)
	if err != nil {
		return err
	}
	return show(c, urls, func(w io.Writer, urls prefs.URLs) { fmt.Fprintln(w, strings.TrimSpace(urls.Page+"\n"+urls.OneClick)) })
}

func rotateLinkKey(c *cli.Context) error {
	if err := noArguments(c); err != nil {
		return err
	}
	if _, err := askOrDo(c, api.PrefsRotate, c.Bool("revoke-old")); err != nil {
		return err
	}
	old := "still work"
	if c.Bool("revoke-old") {
		old = "no longer work"
	}
	fmt.Fprintf(c.App.Writer, "New links use a new key. Links already sent %s.\n", old)
	return nil
}

func importPrefs(c *cli.Context) error {
	name, file := "standard input", c.App.Reader
	if c.NArg() > 1 {
		return errors.New("prefs import takes one file")
	} else if c.NArg() == 1 && c.Args().First() != "-" {
		opened, err := os.Open(c.Args().First())
		if err != nil {
			return err
		}
		defer opened.Close()
		if info, err := opened.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder, not a file", opened.Name())
		}
		name, file = opened.Name(), opened
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	imported, err := api.ImportPrefs(c.Context, cfg, file)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return show(c, imported, func(w io.Writer, imported prefs.Imported) {
		fmt.Fprintf(w, "Imported. Rows: %d. People: %d.\n", imported.Rows, imported.People)
		if imported.Ignored != nil {
			fmt.Fprintf(w, "These columns were ignored: %q\n", imported.Ignored)
		}
	})
}

func exportPrefs(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("prefs export takes no argument: it writes to standard output")
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	return api.ExportPrefs(c.Context, cfg, c.App.Writer, strings.ToLower(c.String("format")))
}
