package milter

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"postweir/internal/counter"
)

func headerOfSize(size int) []string {
	return slices.Concat(low, slices.Repeat([]string{"Filler: " + strings.Repeat("x", 60_000)}, size/60_000))
}

func TestAHeaderTooLargeForADigestPassesAndIsCounted(t *testing.T) {
	s := newSite(t, capOfOne)
	p := s.connect(t, app)
	p.mail(low, "ada@x.test")
	expect(t, p.mail(headerOfSize(5<<20), "ada@x.test"), "c")
	expect(t, s.connect(t, "192.0.2.1:4000").mail(headerOfSize(5<<20), "ada@x.test"), "c")
	if s.Status().Oversize != 1 || len(s.admitted[1].Recipients) != 1 || !strings.Contains(s.log.String(), "a header of more than 4MB") {
		t.Errorf("the status is %+v, and the log %s", s.Status(), &s.log)
	}
}

func TestTooManyRecipientsAreRefusedForGood(t *testing.T) {
	s := newSite(t, "")
	m := newMessage(s.options.Config(), s.headerMemory, netip.MustParseAddrPort(app), "app@example.org", "")
	for range maxRecipients + 1 {
		m.addRecipient("ada@x.test")
	}
	s.applyCaps(m)
	expect(t, s.decide(m, "").refusal, "550 5.5.3 the message has more than postweir's limit of 100000 recipients")
}

func TestLargeHeadersShareTheirMemory(t *testing.T) {
	s := newSite(t, "")
	var open []*postfix
	for i := range 9 {
		open = append(open, s.connect(t, app))
		open[i].begin("app@example.org", headerOfSize(4_000_000), "ada@x.test")
	}
	expect(t, s.connect(t, app).mail(low, "bob@x.test"), "c")
	expect(t, open[8].finish("body"), "y451 4.7.1 too many messages with very large headers are arriving, try again later")
	open[0].hangUp()
	expect(t, open[8].mail(headerOfSize(4_000_000), "ada@x.test"), "c")
}

func TestALargeMessageIsReceivedIntoAFile(t *testing.T) {
	s := newSite(t, capOfOne)
	p := s.connect(t, app)
	p.mail(low, "ada@x.test")
	want := "From: App <app@example.org>\r\nX-Notification-Priority: low\r\n\r\n"
	send := func() string {
		p.begin("app@example.org", low, "ada@x.test")
		for i := range 10 {
			chunk := strings.Repeat(fmt.Sprint(i), 60_000)
			p.write('B', chunk)
			want += chunk
		}
		return p.finish("")
	}
	expect(t, send(), adaDiverted)
	dir := s.options.Config().StateDir
	if left, _ := os.ReadDir(dir); s.contents[0] != want || len(left) > 0 {
		t.Errorf("%d bytes of %d were spooled, and %v is left", len(s.contents[0]), len(want), left)
	}
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	expect(t, send(), "y451 4.3.0 postweir cannot store the message, try again later")
}

func TestNewTypesShareACap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "[type.own]\ncap = '1/1h'")
		p := s.connect(t, app)
		send := func(kind any) string {
			return p.mail(append(low, fmt.Sprint("X-Notification-Type: ", kind)), "ada@x.test")
		}
		for i := range 100 {
			send(i)
		}
		if passed := 100 - len(s.diverted); passed != maxTypes+5 || !strings.Contains(s.log.String(), "has had 20 types") {
			t.Errorf("%d of 100 passed", passed)
		}
		expect(t, send(0), "c")
		expect(t, send("own"), "c")
		time.Sleep(time.Hour)
		expect(t, send(101), "c")
	})
}

func TestAMailingNeedsOneCounterForEachRecipient(t *testing.T) {
	s := newSite(t, "")
	var people []string
	for i := range 3 * usualType {
		people = append(people, fmt.Sprint(i, "@x.test"))
	}
	expect(t, s.connect(t, app).mail(low, people...), "c")
	if n := s.options.Counters.(*counter.Memory).Len(); n > 4*usualType+1 {
		t.Errorf("%d people took %d counters", len(people), n)
	}
}
