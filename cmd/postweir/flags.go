package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/limit"
)

// addConfigFlag lets --config stand before a command's name, or after it.
func addConfigFlag(commands []*cli.Command) {
	for _, command := range commands {
		command.Flags = append([]cli.Flag{configFlag()}, command.Flags...)
		addConfigFlag(command.Subcommands)
	}
}

func configFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "config", Aliases: []string{"c"}, TakesFile: true,
		Usage: "read postweir's configuration from `FILE`", DefaultText: config.DefaultFile,
	}
}

// switchFlag is a flag that takes no value.
func switchFlag(name, usage string) *cli.BoolFlag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func jsonFlag() cli.Flag { return switchFlag("json", "print JSON") }

func noArguments(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("%s takes no argument, but got %q (a configuration file goes after --config)", c.Command.Name, c.Args().First())
	}
	return nil
}

// oneArgument refuses any other number of arguments with a message.
func oneArgument(message string) cli.BeforeFunc {
	return func(c *cli.Context) error {
		if c.NArg() != 1 {
			return errors.New(message)
		}
		return nil
	}
}

// flagsFirst moves a command's flags before its arguments, since urfave/cli
// would take a flag that follows one for another argument.
func flagsFirst(app *cli.App, args []string) []string {
	flags, commands := app.Flags, app.Commands
	ordered := slices.Clone(args[:1])
	var arguments []string
	for i := 1; i < len(args); i++ {
		arg := args[i]
		command := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(arg) })
		switch {
		case arg == "--":
			return slices.Concat(ordered, []string{"--"}, arguments, args[i+1:])
		case len(arg) > 1 && arg[0] == '-':
			ordered = append(ordered, arg)
			if takesValue(flags, arg) {
				i++
				if i == len(args) {
					return ordered // cli reports the missing value
				}
				ordered = append(ordered, args[i])
			}
		case command >= 0 && arguments == nil:
			ordered = append(ordered, arg)
			flags, commands = commands[command].Flags, commands[command].Subcommands
		default:
			arguments = append(arguments, arg)
		}
	}
	return append(ordered, arguments...)
}

func takesValue(flags []cli.Flag, arg string) bool {
	return slices.ContainsFunc(flags, func(flag cli.Flag) bool {
		described, ok := flag.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-"))
	})
}

// refuseEmptyFlags keeps an unset shell variable from selecting everything.
func refuseEmptyFlags(c *cli.Context, names ...string) error {
	for _, name := range names {
		if c.IsSet(name) && strings.TrimSpace(c.String(name)) == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

// parseMoment reads a time or an age. For a whole day, end is the next midnight.
func parseMoment(text string, now time.Time) (start, end time.Time, err error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "":
		return start, end, nil
	case "now":
		return now, now, nil
	case "today":
		text = now.Format(time.DateOnly)
	case "yesterday":
		text = now.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	if day, err := time.ParseInLocation(time.DateOnly, text, now.Location()); err == nil {
		return day, day.AddDate(0, 0, 1), nil
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700"} {
			if t, err := time.ParseInLocation("2006-01-02T"+clock+zone, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
				return t, t, nil
			}
		}
	}
	if age, err := limit.ParseDuration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")); err == nil {
		return now.Add(-age), now.Add(-age), nil
	}
	return start, end, fmt.Errorf(`%q is not a time: write 2026-03-04, "2026-03-04 09:15", yesterday, or an age such as 24h or 7d`, text)
}
