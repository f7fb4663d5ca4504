package policy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/alert"
	"postweir/internal/config"
	"postweir/internal/counter"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/maillog"
	"postweir/internal/postfix/queue"
	"postweir/internal/provider"
)

// The model's delays.
const (
	logLag     = 20 * time.Millisecond
	fileLag    = 30 * time.Millisecond // from a log line to the move of the file
	deliveryIn = 10 * time.Millisecond
)

// reply is a receiver's answer. The zero reply accepts.
type reply struct {
	verdict maillog.Verdict
	bounce  bool
	host    string
	port    uint16
	after   time.Duration
}

var (
	tooFast     = reply{verdict: maillog.Verdict{Class: maillog.RateLimited, Dimension: maillog.Rate}}
	blocklisted = reply{verdict: maillog.Verdict{Class: maillog.Blocked, HelpURL: "https://delist.example/"}}
	mailboxFull = reply{verdict: maillog.Verdict{Class: maillog.Recipient}}
)

type attempt struct {
	at       time.Duration
	id       email.QueueID
	to       email.Address
	accepted bool
}

type queueFile struct {
	place   queue.Name
	to      []email.Address
	expired bool
	sender  string
	// origTo is the local alias that the recipients came from.
	origTo email.Address
	// filtered is set once it has been through the content filter.
	filtered bool
}

// world is an engine beside a model of Postfix, on the test's clock.
type world struct {
	*testing.T
	*Engine
	start   time.Time
	dir     string
	cfg     atomic.Pointer[config.Config]
	options Options
	output  lockedBuffer
	stop    func()
	model   sync.WaitGroup

	lock     sync.Mutex
	listener *Engine // nil while the daemon is down
	missed   []maillog.Event
	logLost  bool
	files    map[email.QueueID]*queueFile
	serial   int
	attempts []attempt
	returned []email.QueueID
	answer   func(to email.Address) reply
	// fail makes an order fail, before or after it has taken effect.
	fail func(queue.Order) (before, after error)
	mx   map[string][]*net.MX
	// bySender, if set, answers in place of answer.
	bySender func(sender string, to email.Address) reply
	// filter, if set, plays a content filter: it logs the hand-over, and calls deliver.
	filter func(oldID, newID email.QueueID, deliver func())
	// lose picks log lines to drop, and lag makes the others late.
	lose func() bool
	lag  time.Duration
	// listingTakes is set only while the daemon is down.
	listingTakes time.Duration
}

type lockedBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) count(text string) int {
	b.Lock()
	defer b.Unlock()
	return strings.Count(b.text.String(), text)
}

func inWorld(t *testing.T, settings string, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, settings)
		defer w.end()
		w.up()
		test(w)
	})
}

func newWorld(t *testing.T, settings string) *world {
	w := &world{T: t, start: time.Now(), dir: quickDir(t), files: map[email.QueueID]*queueFile{}}
	w.configure(settings)
	w.options = Options{Config: w.cfg.Load, Counters: counter.NewMemory(), HasLog: true, queue: (*postfixModel)(w), lookupMX: w.lookupMX, proof: proofOf("header_checks may hold mail")}
	return w
}

// proofOf is a Postfix configuration in which this setting could hold mail, or for "" none could.
type proofOf string

func (p proofOf) Check(context.Context) holds.Verdict { return holds.Verdict{Setting: string(p)} }
func (proofOf) Note(context.Context, *maillog.Event)  {}

// quickDir is in memory where it can be, since the tests make thousands of commits.
func quickDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "postweir")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (w *world) end() {
	w.down()
	w.model.Wait()
}

func (w *world) configure(settings string) {
	cfg, err := config.Parse("test.toml", fmt.Appendf(nil, "state_dir = %q\nlocal_domains = ['home.test']\n%s", w.dir, settings))
	if err != nil {
		w.Fatal(err)
	}
	w.cfg.Store(cfg)
}

func (w *world) up() {
	w.options.Log = event.NewLog(&w.output)
	w.options.Alerts = alert.NewBoard(w.options.Log.Logger)
	engine, err := Open(w.options)
	if err != nil {
		w.Fatal(err)
	}
	w.Engine = engine
	w.change(func() {
		for _, line := range w.missed {
			line.Replayed = true
			engine.Observe(&line)
		}
		w.listener = engine
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { engine.Run(ctx) })
	w.stop = func() { cancel(); running.Wait() }
}

// down stops the daemon without a last save. At its next start the whole log comes again.
func (w *world) down() {
	if w.stop == nil {
		return
	}
	w.change(func() { w.listener = nil })
	w.stop()
	w.stop = nil
	if err := w.parts.File.Close(); err != nil {
		w.Error(err)
	}
}

func (w *world) change(do func()) {
	w.lock.Lock()
	defer w.lock.Unlock()
	do()
}

func (w *world) answering(answer func(email.Address) reply) { w.change(func() { w.answer = answer }) }

// refusing has one domain give this reply, and the others accept.
func (w *world) refusing(domain email.Domain, r reply) {
	w.answering(func(to email.Address) reply {
		if to.Domain() == domain {
			return r
		}
		return reply{}
	})
}

func (w *world) lookupMX(_ context.Context, domain string) ([]*net.MX, error) {
	w.lock.Lock()
	defer w.lock.Unlock()
	return w.mx[domain], nil
}

func (w *world) after(d time.Duration, do func()) {
	w.model.Go(func() {
		time.Sleep(d)
		w.change(do)
	})
}

// write logs a line. It needs lock.
func (w *world) write(line maillog.Event) {
	if w.logLost || w.lose != nil && w.lose() {
		return
	}
	line.Time = time.Now().Truncate(time.Second)
	w.serial++ // a nanosecond each keeps the lines of one instant in order
	w.after(logLag+w.lag+time.Duration(w.serial), func() {
		w.missed = append(w.missed, line)
		if w.listener != nil {
			w.listener.Observe(&line)
		}
	})
}

func envelope(labels email.Labels, to ...email.Address) email.Envelope {
	env := email.Envelope{Sender: "app@home.test", Trusted: true, SessionBegan: time.Now()}
	for _, address := range to {
		env.Recipients = append(env.Recipients, email.Recipient{Address: address, Spelling: string(address), Labels: labels})
	}
	return env
}

func (w *world) newID() (id email.QueueID) {
	w.change(func() {
		w.serial++
		id = email.QueueID(fmt.Sprintf("%010dz1", w.serial))
	})
	return id
}

// submit plays the milter and cleanup.
func (w *world) submit(env email.Envelope) (email.QueueID, error) {
	if env.QueueID == "" {
		env.QueueID = w.newID()
	}
	route, err := w.Admit(env, nil)
	if err != nil {
		return "", err
	}
	file := &queueFile{place: queue.Incoming, sender: env.Sender}
	for _, r := range env.Recipients {
		file.to = append(file.to, r.Address)
	}
	w.change(func() {
		w.files[env.QueueID] = file
		if route == email.Deliver {
			w.deliver(env.QueueID)
			return
		}
		w.write(maillog.Event{Kind: maillog.MilterHold, QueueID: env.QueueID})
		w.after(fileLag, func() { file.place = queue.Hold })
	})
	return env.QueueID, nil
}

func (w *world) mail(priority email.Priority, to ...email.Address) email.QueueID {
	w.Helper()
	return w.labelled(email.Labels{Priority: priority}, to...)
}

func (w *world) labelled(labels email.Labels, to ...email.Address) email.QueueID {
	w.Helper()
	id, err := w.submit(envelope(labels, to...))
	if err != nil {
		w.Fatal(err)
	}
	return id
}

// many sends n messages to as many people at a domain.
func (w *world) many(n int, priority email.Priority, domain email.Domain) (ids []email.QueueID) {
	w.Helper()
	for i := range n {
		ids = append(ids, w.mail(priority, email.Address(fmt.Sprintf("u%d@%s", i, domain))))
	}
	return ids
}

// deliver needs lock.
func (w *world) deliver(id email.QueueID) {
	file := w.files[id]
	file.place = "active"
	if file.expired {
		w.returned = append(w.returned, id)
		delete(w.files, id)
		w.write(maillog.Event{Kind: maillog.Expired, QueueID: id})
		return
	}
	if w.filter != nil && !file.filtered {
		w.serial++
		newID := email.QueueID(fmt.Sprintf("%010dz1", w.serial))
		file.filtered, w.files[newID] = true, file
		delete(w.files, id)
		w.filter(id, newID, func() { w.deliver(newID) })
		return
	}
	w.write(maillog.Event{Kind: maillog.Active, QueueID: id, Sender: file.sender, Recipients: len(file.to)})
	var slowest time.Duration
	for _, to := range slices.Clone(file.to) {
		var r reply
		if w.bySender != nil {
			r = w.bySender(file.sender, to)
		} else if w.answer != nil {
			r = w.answer(to)
		}
		w.attempts = append(w.attempts, attempt{time.Since(w.start), id, to, r.verdict.Class == ""})
		slowest = max(slowest, deliveryIn+r.after)
		w.after(deliveryIn+r.after, func() { w.report(id, file, to, r) })
	}
	w.after(slowest+fileLag, func() {
		file.place = queue.Deferred
		if len(file.to) == 0 {
			delete(w.files, id)
			w.write(maillog.Event{Kind: maillog.Removed, QueueID: id})
		}
	})
}

func (w *world) report(id email.QueueID, file *queueFile, to email.Address, r reply) {
	line := maillog.Event{
		Kind: maillog.Delivery, QueueID: id, Recipient: to, OrigRecipient: file.origTo, Status: maillog.Deferred, Verdict: r.verdict,
		Relay: provider.Relay{Host: "mx." + string(to.Domain())}, Reply: "go away", Delay: deliveryIn + r.after,
	}
	if r.host != "" {
		line.Relay = provider.Relay{Host: r.host, Port: r.port}
	}
	line.Provider = w.cfg.Load().Providers.OfReply(line.Relay, to.Domain())
	if r.verdict.Class == "" {
		line.Status = maillog.Sent
	} else if r.bounce {
		line.Status = maillog.Bounced
	}
	if line.Status != maillog.Deferred {
		file.to = slices.DeleteFunc(file.to, func(a email.Address) bool { return a == to })
	}
	w.write(line)
}

type postfixModel world

func (*postfixModel) Check(context.Context) error { return nil }

func (m *postfixModel) List(context.Context) (map[email.QueueID]queue.Name, error) {
	time.Sleep(m.listingTakes)
	m.lock.Lock()
	defer m.lock.Unlock()
	places := map[email.QueueID]queue.Name{}
	for id, file := range m.files {
		places[id] = file.place
	}
	return places, nil
}

func (m *postfixModel) Do(_ context.Context, order queue.Order) (done []email.QueueID, err error) {
	w := (*world)(m)
	w.lock.Lock()
	defer w.lock.Unlock()
	var before, after error
	if w.fail != nil {
		before, after = w.fail(order)
	}
	if before != nil {
		return nil, before
	}
	for _, id := range slices.Concat(order.Fresh, order.Tried) {
		file := w.files[id]
		switch {
		case file == nil:
			continue
		case order.Verb == queue.Rehold && file.place == queue.Deferred:
			file.place, done = queue.Hold, append(done, id)
		case order.Verb != queue.Rehold && file.place == queue.Hold:
			file.place, file.expired, done = queue.Deferred, order.Verb == queue.Expire, append(done, id)
			w.write(maillog.Event{Kind: maillog.ReleasedFromHold, QueueID: id})
		}
		if order.Verb != queue.Rehold && file.place == queue.Deferred && after == nil {
			w.deliver(id)
		}
	}
	if after != nil && !errors.Is(after, errNotWoken) {
		return nil, after
	}
	return done, after
}

var (
	errKilled = errors.New("the helper was killed")
	// errNotWoken comes after postsuper has told what it moved.
	errNotWoken = errors.New("mail system is down")
)

func (w *world) tried(match func(attempt) bool) []attempt {
	w.lock.Lock()
	defer w.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(w.attempts), func(a attempt) bool { return !match(a) })
}

// arrivals lists the deliveries to a domain, or for "" to all.
func (w *world) arrivals(domain email.Domain) []attempt {
	return w.tried(func(a attempt) bool { return a.accepted && (domain == "" || a.to.Domain() == domain) })
}

func (w *world) arrived(id email.QueueID) bool {
	return len(w.tried(func(a attempt) bool { return a.accepted && a.id == id })) > 0
}

func (w *world) place(id email.QueueID) queue.Name {
	places, _ := (*postfixModel)(w).List(w.Context())
	return places[id]
}

func (w *world) wantArrivals(domain email.Domain, want int) {
	w.Helper()
	if got := len(w.arrivals(domain)); got != want {
		w.Fatalf("at %s, %d arrivals at %q, want %d", time.Since(w.start), got, domain, want)
	}
}

// wantDrained checks that so many recipients got their mail and that nothing is left anywhere.
func (w *world) wantDrained(want int) {
	w.Helper()
	w.wantArrivals("", want)
	if places, _ := (*postfixModel)(w).List(w.Context()); len(places) > 0 {
		w.Fatalf("left in Postfix's queue: %v", places)
	}
	synctest.Wait()
	left := slices.Collect(w.parts.Tickets.All())
	if _, waiting := w.parts.Backlog.Next(); waiting || len(left)+w.parts.Expected.Len()+w.parts.Tickets.OnHold() != 0 {
		w.Fatalf("left in the engine: tickets %v, %d expected", left, w.parts.Expected.Len())
	}
	if ids := w.parts.Windows.Unanswered(0); len(ids) > 0 {
		w.Fatalf("%v still have slots in a window", ids)
	}
}

func (w *world) wantAtMost(n int, period time.Duration, attempts []attempt) {
	w.Helper()
	for i := n; i < len(attempts); i++ {
		if gap := attempts[i].at - attempts[i-n].at; gap < period {
			w.Fatalf("%d attempts within %s, ending at %s; the limit is %d in %s", n+1, gap, attempts[i].at, n, period)
		}
	}
}

func (w *world) provider(name provider.Name) ProviderStatus {
	for _, p := range w.Status().Providers {
		if p.Name == name {
			return p
		}
	}
	return ProviderStatus{State: StateNormal}
}

func (w *world) wantState(name provider.Name, want ProviderState) {
	w.Helper()
	if got := w.provider(name).State; got != want {
		w.Fatalf("at %s, %s is %s, want %s", time.Since(w.start), name, got, want)
	}
}

func (w *world) alerts(kind alert.Kind) []alert.Alert {
	return slices.DeleteFunc(w.options.Alerts.Active(), func(a alert.Alert) bool { return a.Kind != kind })
}
