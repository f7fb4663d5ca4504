package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

// generateCommand describes a fresh app, since cli adds its help commands to one that runs.
func generateCommand(newApp func() *cli.App) *cli.Command {
	return &cli.Command{
		Name:      "generate",
		Usage:     "print the man page, or completions for a shell",
		ArgsUsage: "man|bash|zsh|fish",
		Action: func(c *cli.Context) error {
			text, err := generate(newApp(), strings.Join(c.Args().Slice(), " "))
			if err == nil {
				_, err = io.WriteString(c.App.Writer, text)
			}
			return err
		},
	}
}

func generate(app *cli.App, what string) (string, error) {
	switch what {
	case "man":
		return manPage(app), nil
	case "fish":
		return app.ToFishCompletion()
	case "bash":
		return fmt.Sprintf(bashCompletion, completionCases("", app.Commands, app.Flags)), nil
	case "zsh":
		return fmt.Sprintf(zshCompletion, completionCases("", app.Commands, app.Flags)), nil
	}
	return "", fmt.Errorf("cannot generate %q: name man, bash, zsh or fish", what)
}

// The words are written into the script, because cli's own completion works by
// running the half-typed command.
const (
	bashCompletion = `_postweir() {
  local word typed= offer=
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == -* ]] || typed+=" $word"
  done
  case "$typed " in
%s  esac
  mapfile -t COMPREPLY < <(compgen -W "$offer" -- "${COMP_WORDS[COMP_CWORD]}")
}
complete -o default -F _postweir postweir
`
	zshCompletion = `#compdef postweir
local word typed= offer=
for word in "${(@)words[2,CURRENT-1]}"; do
  [[ $word == -* ]] || typed+=" $word"
done
case "$typed " in
%sesac
compadd -- ${=offer} || _files
`
)

// completionCases lists the arms of a shell case statement, subcommands first.
func completionCases(path string, commands []*cli.Command, flags []cli.Flag) string {
	var arms strings.Builder
	var offer []string
	for _, command := range commands {
		if !command.Hidden {
			offer = append(offer, command.Name)
			arms.WriteString(completionCases(path+" "+command.Name, command.Subcommands, command.Flags))
		}
	}
	for _, flag := range flags {
		offer = append(offer, "--"+flag.Names()[0])
	}
	fmt.Fprintf(&arms, "    %q*) offer=%q ;;\n", path+" ", strings.Join(offer, " "))
	return arms.String()
}
