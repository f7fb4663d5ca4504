package cluster

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"postweir/internal/counter"
	"postweir/internal/limit"
	"postweir/internal/rig"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // a flag on the command line still wins
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// eachStore runs a test on the default store, on Redis, and on a host whose Redis is down.
func eachStore(t *testing.T, test func(*testing.T, limit.Counters)) {
	t.Parallel()
	t.Run("bbolt", func(t *testing.T) { test(t, openLocal(t, t.TempDir(), quietBoard())) })
	t.Run("redis", func(t *testing.T) { test(t, startHost(t, rig.StartRedis(t).URL(), "")) })
	t.Run("alone", func(t *testing.T) { test(t, startHost(t, "redis://"+rig.FreeAddress(t), "")) })
}

func TestAGroupIsChargedInFullOrNotAtAll(t *testing.T) {
	eachStore(t, func(t *testing.T, store limit.Counters) {
		wide, narrow := claim("wide", "10/1h", "4/1h burst 4"), claim("narrow", "1/1h")
		got := store.Take([]limit.Claim{wide, narrow}, []limit.Claim{wide, narrow}, []limit.Claim{wide}, nil)
		if !got[0].Granted || got[1].Granted || !got[2].Granted || !got[3].Granted || got[1].Blocker() != 1 {
			t.Errorf("got %+v", got)
		}
		levels := store.Look(wide, narrow, limit.Claim{Key: "unlimited", N: 1})
		if levels[0].Left != 2 || levels[0].Wait != 0 || levels[1].Wait == 0 || levels[2] != (limit.Level{}) {
			t.Errorf("found %+v", levels)
		}
	})
}

func TestARefundMakesRoomAgain(t *testing.T) {
	eachStore(t, func(t *testing.T, store limit.Counters) {
		for _, c := range []limit.Claim{claim("window", "3/1h"), claim("bucket", "1/1h burst 3"), capOf("ada", "3/1h")} {
			one := []limit.Claim{c}
			store.Refund(store.Take(one, one, one, one)[2:]...)
			if got := takeAll(store, c); got != 1 {
				t.Errorf("%q: one refund made room for %d", c.Key, got)
			}
		}
	})
}

func TestConcurrentCallersGetExactlyTheLimit(t *testing.T) {
	eachStore(t, func(t *testing.T, store limit.Counters) {
		if got := storm(claim("busy", "200/1h"), store, store, store, store, store, store); got != 200 {
			t.Errorf("%d were granted", got)
		}
	})
}

func TestForgetErasesOnePersonOnly(t *testing.T) {
	eachStore(t, func(t *testing.T, store limit.Counters) {
		gone, kept := capOf("a*[b]", "1/1h", "1/1m"), capOf("axb", "1/1h")
		store.Take([]limit.Claim{gone, kept})
		// A host whose Redis is down says that the server's copy remains.
		site, onRedis := store.(*host)
		if err := store.Forget(limit.PersonKey("a*[b]@example.org")); (err != nil) != (onRedis && !site.Status().Connected) {
			t.Errorf("Forget: %v", err)
		}
		if levels := store.Look(gone, kept); levels[0].Wait != 0 || levels[1].Wait == 0 {
			t.Errorf("found %+v", levels)
		}
	})
}

// storm takes from every store at once until each is refused.
func storm(c limit.Claim, stores ...limit.Counters) int {
	var granted atomic.Int64
	var callers sync.WaitGroup
	for _, store := range stores {
		callers.Go(func() { granted.Add(int64(takeAll(store, c))) })
	}
	callers.Wait()
	return int(granted.Load())
}

// A move is one call in a game that every store plays by the same clock.
type move struct {
	After  time.Duration
	Groups [][]limit.Claim
	Look   bool
	// Refund, if not 0, undoes the outcome that many places back instead.
	Refund int
}

type player struct {
	take   func(now time.Time, groups [][]limit.Claim) []limit.Outcome
	look   func(now time.Time, claims []limit.Claim) []limit.Level
	refund func(now time.Time, o limit.Outcome)
}

// gameStart is in the future, so that Redis expires no key by its real clock.
var gameStart = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

func (p player) play(moves []move) (transcript []string) {
	now := gameStart
	var outcomes []limit.Outcome
	for i, m := range moves {
		switch now = now.Add(m.After); {
		case m.Refund > 0 && m.Refund <= len(outcomes):
			undone := &outcomes[len(outcomes)-m.Refund]
			p.refund(now, *undone)
			undone.Granted = false
		case m.Look:
			transcript = append(transcript, fmt.Sprint(i, p.look(now, m.Groups[0])))
		default:
			for _, o := range p.take(now, m.Groups) {
				outcomes, transcript = append(outcomes, o), append(transcript, fmt.Sprint(i, o.Granted, o.At.Sub(gameStart), o.Levels))
			}
		}
	}
	return transcript
}

func playModel(moves []move) []string {
	m := newModel()
	return player{
		take: func(now time.Time, groups [][]limit.Claim) (outcomes []limit.Outcome) {
			for _, claims := range groups {
				outcomes = append(outcomes, m.take(claims, now))
			}
			return outcomes
		},
		look: func(now time.Time, claims []limit.Claim) (levels []limit.Level) {
			for _, c := range claims {
				levels = append(levels, m.level(c, now))
			}
			return levels
		},
		refund: func(_ time.Time, o limit.Outcome) { m.refund(o) },
	}.play(moves)
}

func playLocal(t *testing.T, moves []move) (transcript []string) {
	synctest.Test(t, func(*testing.T) {
		store := counter.NewMemory()
		at := func(now time.Time) limit.Counters { time.Sleep(time.Until(now)); return store }
		transcript = player{
			take:   func(now time.Time, groups [][]limit.Claim) []limit.Outcome { return at(now).Take(groups...) },
			look:   func(now time.Time, claims []limit.Claim) []limit.Level { return at(now).Look(claims...) },
			refund: func(now time.Time, o limit.Outcome) { at(now).Refund(o) },
		}.play(moves)
	})
	return transcript
}

// scriptPlayer runs count.lua on an empty server, by a clock that it sets.
func scriptPlayer(t *testing.T, redis *rig.Redis) func() player {
	client := connect(t, redis)
	return func() player {
		must(t, client.FlushAll(t.Context()).Err())
		s := &server{client: client, keys: keyNames{prefix: "test"}, host: "host", count: newCountScript("local now = tonumber(redis.call('GET', 'clock'))\n")}
		run := func(now time.Time, steps ...*step) (outcomes []limit.Outcome) {
			must(t, client.Set(t.Context(), "clock", now.UnixMicro(), 0).Err())
			must(t, s.run(t.Context(), steps))
			for _, step := range steps {
				outcomes = append(outcomes, step.outcome())
			}
			return outcomes
		}
		return player{
			take: func(now time.Time, groups [][]limit.Claim) []limit.Outcome { return run(now, takeSteps(groups)...) },
			look: func(now time.Time, claims []limit.Claim) []limit.Level {
				return run(now, newStep(look, claims))[0].Levels
			},
			refund: func(now time.Time, o limit.Outcome) { run(now, refundSteps([]limit.Outcome{o})...) },
		}
	}
}

// drawMoves keeps, if plain, to what the model knows: each counter has one list of
// limits, and no claim is too big for a window or is merged with its neighbours.
func drawMoves(t *rapid.T, plain bool) []move {
	texts := []string{"4/1s", "5/1h", "120/1m burst 10", "1/3s burst 1", "9/1m"}
	reloads := !plain && rapid.Bool().Draw(t, "reloads")
	if !reloads { // in Redis, a bucket that becomes a window loses its fraction of a microsecond
		texts = append(texts, "7/1s burst 3", "30000/1s burst 7")
	}
	sizes := []int{0, 1, 1, 1, 2}
	if !plain {
		texts = append(texts, "1/1s", "500/1m", "200/1s", "2/30d")
		sizes = append(sizes, 7, 23, 460)
	}
	limits := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(texts), 1, 3), func(texts []string) limit.Set { return limit.MustParse(texts...) })
	usual := rapid.SliceOfN(limits, 3, 3).Draw(t, "limits")
	claims := rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) limit.Claim {
		i := rapid.IntRange(0, 2).Draw(t, "counter")
		c := limit.Claim{
			Key: limit.NewKey("test", fmt.Sprint(i)), Limits: usual[i], N: rapid.SampledFrom(sizes).Draw(t, "n"),
			Reserve: rapid.SampledFrom([]limit.Percent{0, 10, 50}).Draw(t, "reserve"), Debt: rapid.IntRange(0, 9).Draw(t, "debt") == 5,
		}
		if reloads && rapid.IntRange(0, 3).Draw(t, "reloaded") == 2 {
			c.Limits = limits.Draw(t, "new limits")
		}
		return c
	}), 1, 3, func(c limit.Claim) limit.Key { return c.Key })
	pauses := []time.Duration{0, time.Microsecond, 3 * time.Millisecond, 142857 * time.Microsecond, time.Second / 2, time.Second, time.Minute, time.Hour}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) move {
		return move{
			After: rapid.SampledFrom(pauses).Draw(t, "after"), Groups: rapid.SliceOfN(claims, 1, 3).Draw(t, "groups"),
			Look: rapid.IntRange(0, 5).Draw(t, "look") == 3, Refund: rapid.SampledFrom([]int{0, 0, 0, 0, 1, 0, 4}).Draw(t, "refund"),
		}
	}), 12, 40).Draw(t, "moves")
}

func sameTranscript(t rapid.TB, store string, got, want []string) {
	t.Helper()
	for i := range want {
		if got[i] != want[i] {
			t.Fatalf("%s answered move\n%s, want\n%s", store, got[i], want[i])
		}
	}
}

func TestBothStoresFollowTheModel(t *testing.T) {
	t.Parallel()
	script := scriptPlayer(t, rig.StartRedis(t))
	rapid.Check(t, func(rt *rapid.T) {
		moves := drawMoves(rt, true)
		want := playModel(moves)
		sameTranscript(rt, "the local store", playLocal(t, moves), want)
		sameTranscript(rt, "Redis", script().play(moves), want)
	})
}

func TestTheStoresAgreeOnDebtsSlotsAndChangedLimits(t *testing.T) {
	t.Parallel()
	script := scriptPlayer(t, rig.StartRedis(t))
	rapid.Check(t, func(rt *rapid.T) {
		moves := drawMoves(rt, false)
		sameTranscript(rt, "Redis", script().play(moves), playLocal(t, moves))
	})
	busy := slices.Repeat([]move{{After: 97 * time.Millisecond, Groups: [][]limit.Claim{{claim("busy", "300/40s")}}}}, 500)
	sameTranscript(t, "Redis", script().play(busy), playLocal(t, busy))
}

func TestSettingTheServersClockBackKeepsTheCountForOnePeriod(t *testing.T) {
	t.Parallel()
	p, one := scriptPlayer(t, rig.StartRedis(t))(), [][]limit.Claim{{claim("cap", "1/1h")}}
	p.take(gameStart.Add(24*time.Hour), one)
	if wait := p.take(gameStart, one)[0].Levels[0].Wait; wait != time.Hour {
		t.Errorf("the wait is %v", wait)
	}
	if !p.take(gameStart.Add(time.Hour), one)[0].Granted {
		t.Error("there was no room after the wait")
	}
}
