package cluster

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"postweir/internal/limit"
)

// erasureLife is how long an address waits for an absent host to erase it.
const erasureLife = 30 * 24 * time.Hour

// erasures carries `postweir forget` to the server and to the other hosts. Its
// state is on the server: for each host, the set of key prefixes that it has yet
// to erase. So an address is gone from there as soon as every host has erased it.
type erasures struct {
	link  *link
	hosts *Hosts
}

func (e erasures) everywhere(ctx context.Context, prefix limit.Key) error {
	if err := e.link.problem(); err != nil {
		return err
	}
	return errors.Join(e.onServer(ctx, prefix), e.askOthers(ctx, prefix))
}

var globSpecials = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func (e erasures) onServer(ctx context.Context, prefix limit.Key) error {
	pattern := globSpecials.Replace(e.link.keys.counter(prefix)) + "*"
	keys := e.link.client.Scan(ctx, 0, pattern, 2000).Iterator()
	for key := range keys.Vals(ctx) {
		if err := e.link.client.Del(ctx, key).Err(); err != nil {
			return err
		}
	}
	return keys.Err()
}

func (e erasures) askOthers(ctx context.Context, prefix limit.Key) error {
	known := e.hosts.membership()
	_, err := e.link.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, host := range known.Hosts {
			if host.ID != known.ID {
				pipe.SAdd(ctx, e.link.keys.erasures(host.ID), string(prefix))
				pipe.Expire(ctx, e.link.keys.erasures(host.ID), erasureLife)
			}
		}
		return nil
	})
	return err
}

func (e erasures) ownKey() string { return e.link.keys.erasures(e.hosts.membership().ID) }

// pending returns some of the prefixes that other hosts have asked this one to erase.
func (e erasures) pending(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, e.link.syncTimeout())
	defer cancel()
	return e.link.client.SRandMemberN(ctx, e.ownKey(), pageSize).Result()
}

// carryOut takes each prefix off the server once forget has erased it here.
func (e erasures) carryOut(ctx context.Context, prefixes []string, forget func(limit.Key) error) error {
	for _, prefix := range prefixes {
		if err := forget(limit.Key(prefix)); err != nil {
			return err
		}
		if err := e.link.client.SRem(ctx, e.ownKey(), prefix).Err(); err != nil {
			return err
		}
	}
	return nil
}
