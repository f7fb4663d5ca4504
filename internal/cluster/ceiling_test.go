package cluster

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"postweir/internal/config"
	"postweir/internal/counter"
	"postweir/internal/limit"
)

// spell is a stretch of time in which each host's load and link stay the same.
type spell struct {
	Reports int
	// Load is what each host wants to send at every report.
	Load []int
	Cut  []bool
	// Flush empties the server as the spell begins.
	Flush bool
}

// simulation has no count on the server, so the allotments alone must hold the ceiling.
type simulation struct {
	cfg     *config.Config
	hosts   []*worker
	records map[string]record
	lost    micros
	sent    []time.Time
}

func newSimulation(ceiling limit.Limit, hosts int) *simulation {
	sim := &simulation{cfg: &config.Config{}, records: map[string]record{}}
	sim.cfg.Policy.Global = limit.Set{ceiling}
	for i := range hosts {
		options := Options{Config: func() *config.Config { return sim.cfg }, Ceiling: ceilingKey, Local: counter.NewMemory()}
		s := newWorker(options, newLink(nil, config.Redis{Timeout: reportInterval}, nil, nil), savedState{membership: membership{ID: fmt.Sprint(i)}})
		s.hosts.own = place{i, hosts}
		s.link.setProblem(nil)
		sim.hosts = append(sim.hosts, s)
	}
	for range 2 {
		for _, s := range sim.hosts {
			sim.report(s, 0)
		}
	}
	return sim
}

func (sim *simulation) report(s *worker, need int) {
	for _, known := range s.hosts.membership().Hosts {
		if _, found := sim.records[known.ID]; !found {
			sim.records[known.ID] = known
		}
	}
	r := newHostList(slices.Collect(maps.Values(sim.records)), s.server.host, 1)
	r.now, r.lost = micros(time.Now().UnixMicro()), sim.lost
	mine, proposed := s.reporter.draftRecord(r, amounts{sim.cfg.Policy.Global[0].Period: need}, true)
	sim.records[mine.ID] = mine
	s.reporter.confirm(mine, proposed)
	s.link.setProblem(nil)
}

func (sim *simulation) run(sp spell) {
	if sp.Flush {
		clear(sim.records)
		sim.lost = micros(time.Now().UnixMicro())
	}
	for range sp.Reports {
		for i, s := range sim.hosts {
			time.Sleep(reportInterval / time.Duration(len(sim.hosts)))
			s.link.setProblem(errSlow)
			if !sp.Cut[i] {
				sim.report(s, sp.Load[i])
			}
			for range sp.Load[i] {
				one := newStep(take, []limit.Claim{{Key: ceilingKey, Limits: sim.cfg.Policy.Global, N: 1}})
				s.counters.betweenDecisions(func() { s.counters.decideLocally([]*step{one}) })
				if !one.granted {
					break
				}
				sim.sent = append(sim.sent, time.Now())
			}
		}
	}
}

func TestNoWindowPassesTheCeilingWhateverIsCutOff(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		hosts := rapid.IntRange(2, 4).Draw(rt, "hosts")
		ceiling := limit.Limit{Count: rapid.SampledFrom([]int{13, 3, 40}).Draw(rt, "ceiling"), Period: rapid.SampledFrom([]time.Duration{5e9, 1e9}).Draw(rt, "period")}
		spells := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) spell {
			return spell{
				Reports: rapid.SampledFrom([]int{1, 50, 15, 3, 30}).Draw(t, "reports"),
				Load:    rapid.SliceOfN(rapid.SampledFrom([]int{0, 40, 1}), hosts, hosts).Draw(t, "load"),
				Cut:     rapid.SliceOfN(rapid.SampledFrom([]bool{false, true, false}), hosts, hosts).Draw(t, "cut"),
				Flush:   rapid.IntRange(0, 7).Draw(t, "flush") == 3,
			}
		}), 3, 8).Draw(rt, "spells")
		var sent []time.Time
		synctest.Test(t, func(*testing.T) {
			sim := newSimulation(ceiling, hosts)
			for _, sp := range spells {
				sim.run(sp)
			}
			sent = sim.sent
		})
		for i := ceiling.Count; i < len(sent); i++ {
			if span := sent[i].Sub(sent[i-ceiling.Count]); span < ceiling.Period {
				rt.Fatalf("%d were sent within %v, ending at %v", ceiling.Count+1, span, sent[i])
			}
		}
	})
}

func TestTheWholeCeilingIsUsedWhateverIsCutOff(t *testing.T) {
	t.Parallel()
	for _, sp := range []spell{
		{Load: []int{40, 0, 0}, Cut: []bool{false, false, false}},
		{Load: []int{40, 40, 40}, Cut: []bool{false, true, false}},
		{Load: []int{40, 40, 40}, Cut: []bool{true, true, true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			sim := newSimulation(limit.Limit{Count: 30, Period: 5 * time.Second}, 3)
			sim.run(spell{Reports: 30, Load: []int{0, 0, 40}, Cut: make([]bool, 3)})
			sp.Reports = 60
			sim.run(sp)
			sim.sent, sp.Reports = nil, 240
			if sim.run(sp); len(sim.sent) < 330 {
				t.Errorf("%+v sent %d in twelve windows of 30", sp, len(sim.sent))
			}
		})
	}
}

func TestTheSmallerCeilingWinsWhileHostsDiffer(t *testing.T) {
	t.Parallel()
	other := record{ID: "b", Seen: 1, Ceiling: []allotment{{Count: 100, Period: time.Minute}}}
	r := newHostList([]record{other}, "a", 1)
	r.now, r.lost = 2, micros(0).add(-time.Hour)
	if count, _ := r.allot(allotment{Count: 1000, Period: time.Minute}, 1000, time.Second); count != 50 {
		t.Errorf("the host was allotted %d, want half of 100", count)
	}
}
