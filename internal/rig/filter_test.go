package rig

import (
	"cmp"
	"strings"
	"testing"
	"time"
)

func TestFiltersHandMailBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		filter            Filter
		xforward, tellsID bool
	}{"amavis": {Amavis, true, true}, "plain": {PlainFilter, false, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			receiver := StartReceiver(t)
			p := StartPostfix(t, PostfixOptions{Receiver: receiver, Filter: c.filter})
			id := p.Send(Message{To: ada, Body: ".dot"})[0]
			if mail := receiver.Wait(1)[0]; mail.Text() != ".dot\n" || mail.From != "app@example.org" {
				t.Errorf("from %s:\n%s", mail.From, mail.Data)
			}
			if tellsID := strings.Contains(p.Log.Wait(t, id+": to=", "status=sent"), "queued as "); tellsID != c.tellsID {
				t.Errorf("the reply has the new queue id: %t", tellsID)
			}
			if xforward := len(p.Log.Lines("orig_queue_id="+id)) > 0; xforward != c.xforward {
				t.Errorf("the log has orig_queue_id: %t", xforward)
			}
		})
	}
}

func TestReceiverRefusesByClientAndBySenderDomain(t *testing.T) {
	t.Parallel()
	receiver := StartReceiver(t)
	byClient, byDomain := RefuseClient("127.0.0.2", "450 4.7.1 not this address"), RefuseSenderDomain("bad.test", "450 4.7.1 not this domain")
	receiver.Script(func(a Attempt) string { return cmp.Or(byClient(a), byDomain(a)) })
	p := StartPostfix(t, PostfixOptions{
		Receiver: receiver, Direct: true,
		Main:   []string{"sender_dependent_default_transport_maps = inline:{@news.test=bulk:" + receiver.NextHop() + "}"},
		Master: []string{"bulk unix - - n - - smtp -o smtp_bind_address=127.0.0.2"},
	})
	ids := p.Send(Message{From: "a@news.test", To: ada}, Message{From: "a@bad.test", To: ada}, Message{To: ada})
	p.Log.Wait(t, ids[0], "not this address")
	p.Log.Wait(t, ids[1], "not this domain")
	if mail := receiver.Wait(1)[0]; mail.Client != "127.0.0.1" {
		t.Errorf("the client was %q", mail.Client)
	}
}

func TestHiddenLimits(t *testing.T) {
	seconds := []int{0, 9, 9, 10, 10, 14, 19, 22}
	for want, limit := range map[string]*HiddenLimit{
		"++-+--++": {Kind: SlidingWindow},
		"++-++--+": {Kind: FixedWindow},
		"+++--++-": {Kind: TokenBucket},
		"+--+---+": {Kind: TokenBucket, Burst: 1, Window: 20 * time.Second},
		"++------": {Kind: FixedWindow, Penalty: 6 * time.Second},
	} {
		limit.Count, limit.Window = 2, max(limit.Window, 10*time.Second)
		got := ""
		for _, second := range seconds {
			now := time.Unix(1000+int64(second), 0)
			would := limit.WouldTake(now)
			if limit.Take(now) != would {
				t.Errorf("%s: WouldTake is wrong at %d s", limit.Kind, second)
			}
			got += map[bool]string{true: "+", false: "-"}[would]
		}
		if accepted, _ := limit.Counts(); got != want || accepted != strings.Count(want, "+") {
			t.Errorf("%s: got %s with %d accepted, want %s", limit.Kind, got, accepted, want)
		}
	}
}
