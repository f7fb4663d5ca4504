package cluster

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"postweir/internal/limit"
	"postweir/internal/rig"
)

func TestAReloadForgetsNoCount(t *testing.T) {
	// Each stage is a list of limits, how many are offered under it, and how many must be granted.
	type stage struct {
		limits           string
		offered, granted int
	}
	cases := map[string][]stage{
		"a longer limit is added":             {{"5/1h", 9, 5}, {"100/1d, 5/1h", 9, 0}},
		"a longer limit takes over the count": {{"5/1h", 3, 3}, {"4/1d, 5/1h", 9, 1}},
		"a shorter limit is added":            {{"100/1d", 3, 3}, {"100/1d, 5/1h", 9, 2}},
		"one is added in the middle":          {{"100/7d, 5/1h", 4, 4}, {"100/7d, 50/1d, 5/1h", 9, 1}},
		"a longer limit is added to a bucket": {{"1/1h burst 5", 4, 4}, {"100/1d, 1/1h burst 5", 9, 1}},
		"a bucket is added":                   {{"100/1d", 20, 20}, {"100/1d, 1/1h burst 5", 9, 0}},
		"the longer limit is removed":         {{"86400000/1d burst 1000, 5/1h", 4, 4}, {"5/1h", 9, 1}},
		"a limit is removed and put back":     {{"6/1d, 1000/1ms", 4, 4}, {"1000/1ms", 1, 1}, {"5/1d, 1000/1ms", 9, 1}},
		"a count is changed":                  {{"100/1d, 5/1h", 5, 5}, {"100/1d, 7/1h", 9, 2}},
		"a period is changed":                 {{"100/1d, 5/1h", 4, 4}, {"100/1d, 5/2h", 9, 1}},
		"two limits change places":            {{"100/1d, 5/1h", 4, 4}, {"100/1d, 5/2d", 9, 1}},
		"a period is changed and back":        {{"100/1d, 5/1h", 1, 1}, {"100/1d, 5/2h", 3, 3}, {"100/1d, 5/1h", 9, 1}},
		"the only limit is changed":           {{"5/1h", 4, 4}, {"6/2h", 9, 2}},
	}
	eachStore(t, func(t *testing.T, store limit.Counters) {
		for name, stages := range cases {
			for _, s := range stages {
				if got := takeUpTo(store, claim(name, strings.Split(s.limits, ", ")...), s.offered); got != s.granted {
					t.Errorf("%s: %s granted %d, want %d", name, s.limits, got, s.granted)
				}
				time.Sleep(2 * time.Millisecond) // the shortest window drains
			}
		}
	})
}

func TestACountLastsAsLongAsItsNewLimitNeedsIt(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	h, client := startHost(t, server.URL(), ""), connect(t, server)
	for name, longer := range map[string][]string{"changed": {"3/30d"}, "added": {"3/30d", "3/1h"}} {
		takeAll(h, claim(name, "3/1h"))
		more := takeAll(h, claim(name, longer...))
		if life := client.TTL(t.Context(), "postweir:n:"+string(claim(name, "none").Key)).Val(); more != 0 || life < 29*24*time.Hour {
			t.Errorf("%s: Redis granted %d more, and keeps the count for %v", name, more, life)
		}
		synctest.Test(t, func(t *testing.T) {
			local := openLocal(t, t.TempDir(), quietBoard())
			go local.Run(t.Context())
			takeAll(local, claim(name, "3/1m"))
			more := takeAll(local, claim(name, longer...))
			time.Sleep(3 * time.Minute) // drained counters are dropped meanwhile
			if more += takeAll(local, claim(name, longer...)); more != 0 {
				t.Errorf("%s: the local store granted %d more", name, more)
			}
		})
	}
}

// However the rest of a list changes, a window that stays in it is never passed.
func TestALimitThatStaysHoldsThroughAnyReloads(t *testing.T) {
	t.Parallel()
	script := scriptPlayer(t, rig.StartRedis(t))
	others := rapid.SliceOfN(rapid.SampledFrom([]string{"50/1d", "9/1m", "3/1s", "90/30d", "600/1d burst 5", "1/1s burst 2", "20/2h"}), 0, 3)
	rapid.Check(t, func(rt *rapid.T) {
		var moves []move
		for _, list := range rapid.SliceOfN(others, 8, 24).Draw(rt, "lists") {
			moves = append(moves, move{After: 2 * time.Minute, Groups: [][]limit.Claim{{claim("c", append(list, "6/1h")...)}}})
		}
		for store, transcript := range map[string][]string{"the local store": playLocal(t, moves), "Redis": script().play(moves)} {
			if granted := strings.Count(strings.Join(transcript, "\n"), " true "); granted > 6 || granted == 0 {
				rt.Fatalf("%s granted %d within the hour", store, granted)
			}
		}
	})
}

func TestWhatWasSentWhileDisconnectedReachesEachLimitOfAList(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	server.Kill()
	h := startHost(t, server.URL(), "")
	takeUpTo(h, claim("google", "4/1d", "10/1h"), 3)
	server.Start()
	waitAll(t, []*host{h}, "the host to join", isBack)
	other := startHost(t, server.URL(), "")
	rig.WaitFor(t, "the charges", func() bool {
		levels := other.Look(claim("google", "4/1d"), claim("google", "10/1h"))
		return levels[0].Left == 1 && levels[1].Left == 7
	})
}
