package main

import (
	"cmp"
	"io"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/daemon/api"
)

// configFile is the --config given after the command's name or before it.
func configFile(c *cli.Context) (file string) {
	for _, level := range c.Lineage() {
		file = cmp.Or(file, level.String("config"))
	}
	return file
}

func loadConfig(c *cli.Context) (*config.Config, error) { return config.Load(configFile(c)) }

// withConfig makes an action that is given the configuration.
func withConfig(action func(*cli.Context, *config.Config) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		cfg, err := loadConfig(c)
		if err != nil {
			return err
		}
		return action(c, cfg)
	}
}

// ask calls a route of the daemon that --config describes.
func ask[Request, Answer any](c *cli.Context, route control.Route[Request, Answer], request Request) (Answer, error) {
	cfg, err := loadConfig(c)
	if err != nil {
		var none Answer
		return none, err
	}
	return route.Call(c.Context, cfg.StateDir, request)
}

// askAndShow prints the answer of a route.
func askAndShow[Request, Answer any](c *cli.Context, route control.Route[Request, Answer], request Request, asText func(io.Writer, Answer)) error {
	answer, err := ask(c, route, request)
	if err != nil {
		return err
	}
	return show(c, answer, asText)
}

// askOrDo is ask for a task, which also works with no daemon.
func askOrDo[Request, Answer any](c *cli.Context, task api.Task[Request, Answer], request Request) (none Answer, _ error) {
	cfg, err := loadConfig(c)
	if err != nil {
		return none, err
	}
	return task.Call(c.Context, cfg, request)
}
