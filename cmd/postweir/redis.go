package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"postweir/internal/cluster"
	"postweir/internal/control"
	"postweir/internal/daemon/api"
)

func redisCommand() *cli.Command {
	return &cli.Command{
		Name:  "redis",
		Usage: "list and retire the hosts that share limits through Redis",
		Subcommands: []*cli.Command{{
			Name:   "hosts",
			Usage:  "list the hosts that have a share of the limits",
			Flags:  []cli.Flag{jsonFlag()},
			Before: noArguments,
			Action: listHosts,
		}, {
			Name:        "retire",
			Usage:       "free the share of a host that is gone for good",
			ArgsUsage:   "NAME|ID",
			Description: "Run it on any other host. If the retired host is in fact still sending, the site can pass its ceiling.",
			Before:      oneArgument("name one host to retire: `postweir redis hosts` lists them"),
			Action:      retireHost,
		}},
	}
}

func needRedis(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err == nil && cfg.Redis.URL == "" {
		return errors.New("this host shares nothing: redis.url is not set")
	}
	return err
}

func listHosts(c *cli.Context) error {
	if err := needRedis(c); err != nil {
		return err
	}
	return askAndShow(c, api.RedisHosts, control.None{}, printHosts)
}

func printHosts(w io.Writer, s cluster.Status) {
	r := newReport(w)
	defer r.flush()
	printSharing(r, &s)
	r.gap()
	r.cells("NAME", "ID", "GROUP", "STATE", "LAST REPORT")
	for _, host := range s.Hosts {
		state := "absent"
		switch {
		case host.Self:
			state = "this host"
		case !s.Connected:
			state = "unknown"
		case host.Present:
			state = "present"
		}
		r.cells(host.Name, host.ID, host.Group, state, localTime(host.Seen))
	}
}

// printSharing prints nothing for a host that shares nothing.
func printSharing(r report, s *cluster.Status) {
	if s == nil {
		return
	}
	present := 0
	for _, host := range s.Hosts {
		if host.Present {
			present++
		}
	}
	if s.Connected {
		r.row("Redis", "connected, with %d of %d hosts present", present, s.Shares)
	} else {
		r.row("Redis", "cannot be reached (%s): this host keeps to 1/%d of each limit", s.Problem, s.Shares)
	}
	if !s.DataLost.IsZero() {
		r.row("Data lost", "%s", localTime(s.DataLost))
	}
}

func retireHost(c *cli.Context) error {
	if err := needRedis(c); err != nil {
		return err
	}
	host, err := ask(c, api.RedisRetire, c.Args().First())
	if err == nil {
		fmt.Fprintf(c.App.Writer, "retired %s (%s)\n", host.Name, host.ID)
	}
	return err
}
