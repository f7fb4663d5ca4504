package cluster

import (
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"postweir/internal/limit"
)

var (
	//go:embed enter.lua
	enterSource string
	//go:embed meter.lua
	meterSource string
	//go:embed layout.lua
	layoutSource string
	//go:embed count.lua
	countSource string
	//go:embed hostlist.lua
	hostListSource string
	//go:embed table.lua
	tableSource string
)

// serverClock gives the scripts their time. Tests put another in its place.
const serverClock = "local time = redis.call('TIME')\nlocal now = time[1] * 1000000 + time[2]\n"

var (
	countScript    = newCountScript(serverClock)
	hostListScript = redis.NewScript(serverClock + enterSource + hostListSource)
	tableScript    = redis.NewScript(serverClock + enterSource + tableSource)
)

func newCountScript(clock string) *redis.Script {
	return redis.NewScript(clock + enterSource + meterSource + layoutSource + countSource)
}

var (
	errBadReply = errors.New("its reply makes no sense")
	// errDataLost means that nothing was done, because the server has lost data
	// since the steps were worked out.
	errDataLost = errors.New("it keeps losing its data")
)

// server runs the scripts for one host. One goroutine uses it at a time.
type server struct {
	client *redis.Client
	keys   keyNames
	host   string
	count  *redis.Script

	// These are from the last reply; enter.lua explains them.
	now, stamp, lost micros
}

func newServer(link *link, host string, stamp, lost micros) *server {
	return &server{client: link.client, keys: link.keys, host: host, count: countScript, stamp: stamp, lost: lost}
}

// call runs a script that begins with enter.lua, and returns the rest of its reply.
func (s *server) call(ctx context.Context, script *redis.Script, keys []string, args ...any) ([]any, error) {
	keys = append([]string{s.keys.of("site")}, keys...)
	reply, err := script.Run(ctx, s.client, keys, append([]any{s.host, int64(s.stamp)}, args...)...).Slice()
	if err != nil {
		return nil, err
	}
	if len(reply) < 3 {
		return nil, errBadReply
	}
	s.now, s.stamp, s.lost = micros(integer(reply[0])), micros(integer(reply[1])), micros(integer(reply[2]))
	return reply[3:], nil
}

func integer(item any) int64 {
	n, _ := item.(int64)
	return n
}

// readRecords returns the list of hosts, and its version for writeRecord.
func (s *server) readRecords(ctx context.Context) (hosts []record, version string, err error) {
	reply, err := s.call(ctx, hostListScript, []string{s.keys.hosts()})
	if err != nil {
		return nil, "", err
	}
	if len(reply)%2 != 1 {
		return nil, "", errBadReply
	}
	for pair := range slices.Chunk(reply[1:], 2) {
		text, _ := pair[1].(string)
		var host record
		if err := json.Unmarshal([]byte(text), &host); err != nil {
			return nil, "", fmt.Errorf("the field %q of %s cannot be read: %w", pair[0], s.keys.hosts(), err)
		}
		hosts = append(hosts, host)
	}
	version, _ = reply[0].(string)
	return hosts, version, nil
}

// writeRecord writes nothing if a version is given and the list has moved on from it.
func (s *server) writeRecord(ctx context.Context, host record, version string) (written bool, err error) {
	text, _ := json.Marshal(host) // plain numbers and strings
	knownLoss := s.lost
	reply, err := s.call(ctx, hostListScript, []string{s.keys.hosts()}, text, version)
	return len(reply) == 1 && integer(reply[0]) == 1 && s.lost == knownLoss, err
}

// run sends the steps as one script and fills in their results.
func (s *server) run(ctx context.Context, steps []*step) error {
	keys, program, results := s.pack(steps)
	knownLoss := s.lost
	reply, err := s.call(ctx, s.count, keys, int64(knownLoss), program)
	switch {
	case err != nil:
		return err
	case s.lost != knownLoss:
		return errDataLost
	case len(reply) != results:
		return errBadReply
	}
	for _, step := range steps {
		step.granted, reply = integer(reply[0]) == 1, reply[1:]
		if step.verb == take {
			step.at = s.now
		}
		for _, t := range step.tallies {
			t.level = limit.Level{Limit: t.limit, Left: t.limit.Capacity() - int(integer(reply[0])), Wait: time.Duration(integer(reply[1]))}
			reply = reply[2:]
		}
	}
	return nil
}

// pack writes the steps as doubles, which Lua reads far faster than digits.
func (s *server) pack(steps []*step) (keys []string, program []byte, results int) {
	put := func(numbers ...int64) {
		for _, n := range numbers {
			program = binary.LittleEndian.AppendUint64(program, math.Float64bits(float64(n)))
		}
	}
	places := make(map[limit.Key]int, len(steps))
	for _, step := range steps {
		put(int64(step.verb), int64(step.at), int64(len(step.tallies)))
		results += 1 + 2*len(step.tallies)
		for _, t := range step.tallies {
			claim, l := t.claim, t.limit
			if places[claim.Key] == 0 {
				keys = append(keys, s.keys.counter(claim.Key))
				places[claim.Key] = len(keys) + 1 // Lua counts from 1, and the site's hash comes first
			}
			following := len(t.part.List) - 1 - t.part.Index
			var interval, debt int64
			if l.Burst > 0 {
				interval = l.TokenInterval()
			}
			if claim.Debt {
				debt = 1
			}
			put(int64(places[claim.Key]), int64(following), int64(claim.N), int64(l.Room(claim.Reserve)), int64(t.allowed),
				int64(l.Count), (l.Period + time.Microsecond - 1).Microseconds(), int64(l.Burst), interval, debt)
		}
	}
	return keys, program, results
}
