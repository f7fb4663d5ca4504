package digest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"postweir/digest/internal/reinject"
	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
)

// fakePostfix takes what it is sent, unless a test has set an answer.
type fakePostfix struct {
	mu       sync.Mutex
	down     error
	answer   func(*reinject.Message) error
	maxSize  int64
	connects int
	offered  []reinject.Message
	accepted []reinject.Message
}

func (p *fakePostfix) Connect(context.Context, config.Reinject) (int64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connects++
	return p.maxSize, p.down
}

func (p *fakePostfix) Send(_ context.Context, m *reinject.Message) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offered = append(p.offered, *m)
	if p.answer != nil {
		if err := p.answer(m); err != nil {
			return "", err
		}
	}
	p.accepted = append(p.accepted, *m)
	return "2.0.0 Ok", nil
}

func (p *fakePostfix) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *fakePostfix) refuse(err error) {
	p.set(func() { p.answer = func(*reinject.Message) error { return err } })
}

func (*fakePostfix) Close()                                                  {}
func (*fakePostfix) Owns(netip.AddrPort) bool                                { return false }
func (*fakePostfix) IsSending(string, string, func(email.Address) bool) bool { return false }

// site is a Mailer with its surroundings.
type site struct {
	*Mailer
	t       testing.TB
	options Options
	config  atomic.Pointer[config.Config]
	postfix *fakePostfix
	stop    func()
}

func newSite(t testing.TB, settings string, change ...func(*Options)) *site {
	t.Helper()
	cfg, err := config.Parse("test.toml", fmt.Appendf(nil, "state_dir = %q\n[digest]\n%s", t.TempDir(), settings))
	if err != nil {
		t.Fatal(err)
	}
	log := event.NewLog(io.Discard)
	s := &site{t: t, postfix: new(fakePostfix)}
	s.config.Store(cfg)
	s.options = Options{Config: s.config.Load, Log: log, Alerts: alert.NewBoard(log.Logger)}
	for _, apply := range change {
		apply(&s.options)
	}
	s.start()
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *site) start() {
	s.t.Helper()
	m, err := Open(s.options)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Mailer, m.sender.postfix = m, s.postfix
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.Run(ctx) })
	s.stop = func() {
		cancel()
		running.Wait()
		m.Close()
	}
}

func (s *site) restartAfter(downtime time.Duration) {
	s.stop()
	time.Sleep(downtime)
	s.start()
	synctest.Wait()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func notification(n int) []byte {
	return fmt.Appendf(nil, "From: App <app@example.com>\r\nSubject: News\r\nMessage-ID: <%d@example.com>\r\n\r\nThis is note-%[1]d.\r\n", n)
}

func envelope(n int, to ...string) email.Envelope {
	env := email.Envelope{QueueID: email.QueueID(fmt.Sprint("Q", n)), Sender: fmt.Sprintf("bounce%d@example.com", n), SendingDomain: "example.com"}
	for _, spelling := range to {
		env.Recipients = append(env.Recipients, email.Recipient{
			Address: email.AddressOf(spelling), Spelling: spelling, Labels: email.Labels{Priority: email.Low, Type: "comment"},
		})
	}
	return env
}

const (
	ada = "ada@example.org"
	bob = "bob@example.net"
)

// divert spools notification n, after the changes to its envelope.
func (s *site) divert(n int, to string, change ...func(*email.Envelope)) {
	s.t.Helper()
	env := envelope(n, to)
	for _, apply := range change {
		apply(&env)
	}
	if err := s.Divert(env, notification(n)); err != nil {
		s.t.Fatal(err)
	}
}

var noteMark = regexp.MustCompile(`note-(\d+)`)

func notesIn(m reinject.Message) (numbers []string) {
	for _, match := range noteMark.FindAllSubmatch(bytes.ReplaceAll(m.Content, []byte("=\r\n"), nil), -1) {
		numbers = append(numbers, string(match[1]))
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// expect checks the messages that Postfix has taken since the last call. Each is
// given as its recipient and the notifications in it, like "ada@example.org 1 2".
func (s *site) expect(want ...string) (messages []reinject.Message) {
	s.t.Helper()
	s.postfix.set(func() { messages, s.postfix.accepted = s.postfix.accepted, nil })
	var got []string
	for _, m := range messages {
		got = append(got, strings.Join(append([]string{m.Recipient}, notesIn(m)...), " "))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Fatalf("Postfix took %q, want %q", got, want)
	}
	return messages
}

func (s *site) count(action event.Action) (n int) {
	for tally, count := range s.options.Log.Counts() {
		if tally.Action == action {
			n += int(count)
		}
	}
	return n
}

func (s *site) expectAlerts(want ...alert.Kind) {
	s.t.Helper()
	var got []alert.Kind
	for _, a := range s.options.Alerts.Active() {
		got = append(got, a.Kind)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the alerts are %v, want %v", s.options.Alerts.Active(), want)
	}
}

func (s *site) expectEmpty() {
	s.t.Helper()
	if status := s.Status(); status != (Status{Limit: status.Limit}) {
		s.t.Fatalf("the spool is not empty: %+v", status)
	}
}
