package complaint

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/provider"
)

var noon = time.Date(2026, 6, 1, 12, 10, 0, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newHistory(t *testing.T, settings string) *History {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "postweir.toml"), []byte("state_dir = '.'\n"+settings))
	check(t, err)
	h, err := Open(Options{
		Config: func() *config.Config { return cfg }, Log: slog.New(slog.DiscardHandler), MoveToDigest: leave,
		ProviderOf: func(domain email.Domain) provider.Name { return cfg.Providers.OfReply(provider.Relay{}, domain) },
	})
	check(t, err)
	t.Cleanup(func() { _ = h.Close() })
	return h
}

func sent(id string, to email.Address, types ...email.Type) Mail {
	return Mail{Time: noon, MessageID: "<" + id + ">", To: to, From: "app.test", Types: types}
}

func leave(Mail) (string, error) { return "", nil }

func TestWhoseMailItWas(t *testing.T) {
	h := newHistory(t, "")
	check(t, h.addSent([]Mail{
		sent("one", "ada@gmail.com", "like"), sent("both", "ada@gmail.com", "news"), sent("both", "bob@yahoo.com", "news"),
		sent("bundle", "bob@yahoo.com", "like", "comment"), sent("", "eve@lone.test", "like"),
	}))
	to := func(addresses ...email.Address) []email.Address { return addresses }
	for name, c := range map[string]struct {
		report Report
		want   string
	}{
		"named":           {Report{MessageID: "one", Recipients: to("ada@gmail.com"), Type: "lie"}, "ours ada@gmail.com google like"},
		"nobody named":    {Report{MessageID: "one"}, "ours ada@gmail.com google like"},
		"redacted":        {Report{MessageID: "one", Recipients: to("redacted@gmail.com")}, "ours ada@gmail.com google like"},
		"hashed":          {Report{MessageID: "one", Recipients: to("5d41402abc4b2a76b9719d911017c592@gmail.com")}, "ours ada@gmail.com google like"},
		"another person":  {Report{MessageID: "one", Recipients: to("bob@yahoo.com")}, "bob@yahoo.com yahoo like"},
		"one of two":      {Report{MessageID: "both", Recipients: to("bob@yahoo.com")}, "ours bob@yahoo.com yahoo news"},
		"either of two":   {Report{MessageID: "both", Reporter: "yahoo.com"}, " yahoo news"},
		"a digest":        {Report{MessageID: "bundle"}, "ours bob@yahoo.com yahoo digest"},
		"never sent":      {Report{MessageID: "x", Recipients: to("ada@gmail.com"), From: "app.test"}, "ada@gmail.com google app.test"},
		"no Message-ID":   {Report{Recipients: to("eve@lone.test")}, "eve@lone.test lone.test unknown"},
		"nothing at all":  {Report{}, " unknown unknown"},
		"vouched for":     {Report{Vouched: true, Recipients: to("ada@gmail.com")}, "ours ada@gmail.com google news"},
		"vouched, a type": {Report{Vouched: true, Recipients: to("bob@yahoo.com"), Type: "comment"}, "ours bob@yahoo.com yahoo comment"},
		"a stranger":      {Report{Vouched: true, Recipients: to("da@gmail.com")}, "da@gmail.com google unknown"},
	} {
		got := ""
		h.options.MoveToDigest = func(Mail) (string, error) {
			got = "ours "
			return "", nil
		}
		o, err := h.count(c.report, noon)
		if got += fmt.Sprintf("%s %s %s", o.Recipient, o.Provider, o.Type); err != nil || got != c.want || o.Ours != strings.HasPrefix(got, "ours") {
			t.Errorf("%s: %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestEachReportCountsOnce(t *testing.T) {
	h := newHistory(t, "")
	earlier := sent("0", "ada@gmail.com", "like")
	earlier.Time = noon.Add(-3 * time.Hour)
	check(t, h.addSent([]Mail{earlier, sent("1", "ada@gmail.com", "like"), sent("2", "bob@yahoo.com", "news")}))
	if s, _ := h.Summary(time.Time{}, time.Time{}); s.HasFeed || s.Total != (Count{Sent: 3}) {
		t.Errorf("before any report: %+v", s)
	}
	report := Report{Kind: Abuse, ID: "r", MessageID: "1"}
	h.options.MoveToDigest = func(Mail) (string, error) { return "", os.ErrClosed }
	if _, err := h.count(report, noon); err == nil {
		t.Error("a failed move must leave the report to be retried")
	}
	h.options.MoveToDigest = leave
	var copies sync.WaitGroup
	for range 4 {
		copies.Go(func() {
			if o, err := h.count(report, noon); err != nil || o.Counted == o.Duplicate {
				t.Errorf("%+v, %v", o, err)
			}
		})
	}
	copies.Wait()
	s, err := h.Summary(noon, noon.Add(time.Minute))
	if got := fmt.Sprint(s.HasFeed, s.Total, s.Providers, s.Types); err != nil || got != "true {2 1} [{google {1 1}} {yahoo {1 0}}] [{like {1 1}} {news {1 0}}]" {
		t.Errorf("%s, %v", got, err)
	}
	if s, _ = h.Summary(time.Time{}, noon.Add(-time.Hour)); s.Provider("google") != (Count{Sent: 1}) {
		t.Errorf("the morning: %+v", s)
	}
	check(t, h.sweep(t.Context(), noon.Add(retention+time.Hour)))
	if s, _ = h.Summary(time.Time{}, time.Time{}); !s.HasFeed || s.Total != (Count{}) {
		t.Errorf("after the sweep: %+v", s)
	}
	if o, _ := h.count(report, noon); o.Duplicate || o.Ours {
		t.Errorf("after the sweep: %+v", o)
	}
}

func TestRecordsAreBounded(t *testing.T) {
	h := newHistory(t, "[preferences]\nhistory_size = '20KB'")
	const batches, each = 3 * pagesPerRead / 2, 5
	for i := range batches {
		var batch []Mail
		for j := range each {
			batch = append(batch, sent(fmt.Sprint(i, j), email.Address(fmt.Sprintf("a@d%d-%d.test", i, j)), email.Type(fmt.Sprint(i))))
		}
		check(t, h.addSent(batch))
	}
	for id, kept := range map[string]bool{"0 0": false, fmt.Sprint(batches-50, 0): true, fmt.Sprint(batches-1, each-1): true} {
		if o, err := h.count(Report{MessageID: id}, noon); err != nil || o.Ours != kept {
			t.Errorf("message %s: %+v, %v", id, o, err)
		}
	}
	if s, _ := h.Summary(time.Time{}, time.Time{}); s.Total.Sent != batches*each || len(s.Providers) > maxTallies+1 {
		t.Errorf("%d sent at %d providers", s.Total.Sent, len(s.Providers))
	}
}

func TestSearchCrossesTransactions(t *testing.T) {
	h := newHistory(t, "")
	const pages = pagesPerRead + 2
	for range pages {
		check(t, h.addSent([]Mail{sent("same", "ada@gmail.com", "like")}))
	}
	for _, want := range []int{pages, 0} {
		if found, err := h.candidates(Report{MessageID: "same"}, nil); err != nil || len(found) != want {
			t.Errorf("found %d of %d, %v", len(found), want, err)
		}
		check(t, h.forget("ada@gmail.com"))
	}
}

func TestRelayhostHasTheComplaintsOfAllProviders(t *testing.T) {
	s := Summary{Total: Count{Sent: 2000, Complaints: 3}, Providers: []Row{{"google", Count{Sent: 500, Complaints: 3}}}}
	if s.Provider("relayhost") != s.Total || s.Provider("google").Sent != 500 {
		t.Errorf("relayhost %v, google %v", s.Provider("relayhost"), s.Provider("google"))
	}
}

func TestConclusion(t *testing.T) {
	at := func(google, total Count) Summary {
		return Summary{HasFeed: true, LastReport: noon, Total: total, Providers: []Row{{"google", google}}, Types: []Row{{"like", total}}}
	}
	for _, c := range []struct {
		summary  Summary
		deferred int
		want     string
	}{
		{Summary{Total: Count{Sent: 5000}}, 0, "under 5% of all attempts. No complaint feed has reported"},
		{Summary{}, 20, "the replies do not blame the send rate"},
		{at(Count{5000, 0}, Count{5000, 0}), 0, "the last came on 2026-06-01"},
		{at(Count{10, 1}, Count{10, 1}), 0, "too few for a rate"},
		{at(Count{5000, 4}, Count{5000, 4}), 0, "0.08% (4 of 5000), under the advised 0.1%"},
		{at(Count{5000, 5}, Count{5000, 5}), 0, "past the 0.1% that providers advise staying under: a cap is too loose"},
		{at(Count{1000, 3}, Count{90_000, 3}), 0, `google are 0.30% (3 of 1000), past the 0.3% at which providers filter or refuse mail: a cap is too loose. Most are about the type "like"`},
	} {
		if got := c.summary.ConclusionWith([]Deferrals{{Deferred: c.deferred, Attempts: 100}}); !strings.Contains(got, c.want) {
			t.Errorf("%q, want %q", got, c.want)
		}
	}
	if got := (Summary{}).RateText(Count{Sent: 10}); got != "no feed" {
		t.Errorf("with no feed the rate is %q", got)
	}
}

func TestSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "complaint") // a test's own folder can be too long for a socket
	check(t, err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "s")
	send := func() (Outcome, error) { return Send(path, strings.NewReader(multipart(feedback, original))) }
	if _, err := send(); err == nil {
		t.Error("no daemon, and no error")
	}
	listener, err := net.Listen("unix", path)
	check(t, err)
	failures := make(chan error, 2)
	failures <- errors.New("disk full")
	failures <- nil
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	serving.Go(func() {
		Serve(ctx, listener, slog.New(slog.DiscardHandler), func(r Report) (Outcome, error) {
			return Outcome{Kind: r.Kind, Counted: true, Ours: true, Recipient: "ada@gmail.com"}, <-failures
		})
	})
	if _, err := send(); err == nil {
		t.Error("a report that was not stored must be retried")
	}
	if o, err := send(); err != nil || o != (Outcome{Kind: Abuse, Counted: true}) {
		t.Errorf("the receipt must say no more than that it was counted: %+v, %v", o, err)
	}
}
