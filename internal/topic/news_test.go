package topic

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/counter"
	"postweir/internal/limit"
)

func newsUpTo(limits string) News {
	return News{Counters: counter.NewMemory(), To: "ada@x.test", From: "x.test", Type: "alert", Limits: limit.MustParse(limits)}
}

// Each step is a pause such as "2h", or a topic with its state, which has a ! if it is news.
func TestNews(t *testing.T) {
	for name, c := range map[string]struct{ limits, steps string }{
		"once a day":              {"9/1h", "a! a b! 23h a 1h a! a"},
		"a change":                {"9/1h", "a:down! a:down a:up! a:up a 5h a:down! a:down"},
		"flapping":                {"99/1h", "a:down! a:up! a:down! a:up! a:down! a:up b! 50m a:down a:up a:down a:up 20m a:down 1h a:down a:up!"},
		"the limit":               {"2/1h", "a! b! c d 1h a c! c"},
		"a change past the limit": {"1/1h", "a:down! a:up 1h a:up a:down!"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				news := newsUpTo(c.limits)
				for i, step := range strings.Fields(c.steps) {
					if pause, err := time.ParseDuration(step); err == nil {
						time.Sleep(pause)
						continue
					}
					step, want := strings.CutSuffix(step, "!")
					name, state, _ := strings.Cut(step, ":")
					if got, _ := news.Take(Facts{Topic: named(name), State: State(state)}); got != want {
						t.Errorf("step %d, %s, is news: %v", i, step, got)
					}
					time.Sleep(time.Millisecond)
				}
			})
		})
	}
}

func TestRefundedNewsIsNewsAgain(t *testing.T) {
	news := newsUpTo("2/1h")
	for _, state := range []State{"down", "up"} {
		_, charges := news.Take(Facts{Topic: "a", State: state})
		news.Counters.Refund(charges...)
		if isNews, _ := news.Take(Facts{Topic: "a", State: state}); !isNews {
			t.Errorf("%s is no news after a refusal", state)
		}
	}
}

func TestOneOfManyCopiesIsNews(t *testing.T) {
	news := newsUpTo("99/1h")
	for _, state := range []State{"down", "up", "down"} {
		var copies sync.WaitGroup
		var n atomic.Int32
		for range 50 {
			copies.Go(func() {
				if isNews, _ := news.Take(Facts{Topic: "a", State: state}); isNews {
					n.Add(1)
				}
			})
		}
		copies.Wait()
		if n.Load() != 1 {
			t.Errorf("%d copies of %s were news", n.Load(), state)
		}
	}
}

func TestRememberedTopicsAreBounded(t *testing.T) {
	news := newsUpTo("20/1h")
	for i := range 5000 {
		news.Take(Facts{Topic: named(fmt.Sprint(i))})
	}
	if n := news.Counters.(*counter.Memory).Len(); n != 41 {
		t.Errorf("5,000 topics left %d counters", n)
	}
	for i := range 5000 {
		news.Take(Facts{Topic: named("0"), State: State(fmt.Sprint(i))})
	}
	if n := news.Counters.(*counter.Memory).Len(); n > 2100 {
		t.Errorf("5,000 states left %d counters", n)
	}
}
