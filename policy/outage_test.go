package policy

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/holds"
	"postweir/internal/postfix/queue"
	"postweir/policy/internal/pacer"
)

var errNoHelper = queue.NotBegunError{Err: errKilled}

func (w *world) failAll(before, after error) {
	w.change(func() { w.fail = func(queue.Order) (_, _ error) { return before, after } })
}

func TestFailedCommandLeavesKeptOrDoubtfulMailOnHold(t *testing.T) {
	for _, kept := range []bool{false, true} {
		inWorld(t, onePerSecond, func(w *world) {
			w.mail(email.Normal, "ada@a.test")
			w.change(func() { w.logLost = !kept })
			named := Selection{IDs: w.many(1, email.Normal, "a.test")}
			if kept {
				_, _ = w.Act(w.Context(), Keep, named) // if it fails, so does the test
			}
			time.Sleep(15 * time.Second)
			w.failAll(errNoHelper, nil)
			_, err := w.Act(w.Context(), Expire, named)
			w.down()
			w.failAll(nil, nil)
			w.up()
			time.Sleep(3 * time.Minute)
			if err == nil || w.place(named.IDs[0]) != queue.Hold {
				w.Errorf("after %v it is in %q", err, w.place(named.IDs[0]))
			}
		})
	}
}

func TestFailedCommandLeavesMailOverAQuotaOnHold(t *testing.T) {
	for _, command := range []Command{Expire, Release} {
		inWorld(t, "[[quota]]\nsender = '*'\nrate = '3/1h'", func(w *world) {
			w.many(5, email.Normal, "a.test")
			time.Sleep(time.Second)
			bySender := Selection{Sources: []Source{{config.PerSender, "app@home.test"}}}
			w.failAll(errNoHelper, nil)
			if _, err := w.Act(w.Context(), command, bySender); err == nil {
				w.Fatal("the command did not fail")
			}
			w.failAll(nil, nil)
			w.restartAfter(time.Minute)
			time.Sleep(3 * time.Minute)
			w.wantArrivals("", 3)
			if result, err := w.Act(w.Context(), command, bySender); result.Done != 2 {
				w.Errorf("the second %s: %+v, %v", command, result, err)
			}
		})
	}
}

func TestMailThatLeftHoldWhilePostfixIsDownIsNotShownAsKept(t *testing.T) {
	inWorld(t, "[[quota]]\nsender = '*'\nrate = '3/1h'", func(w *world) {
		w.many(5, email.Normal, "a.test")
		time.Sleep(time.Second)
		w.failAll(nil, errNotWoken)
		_, err := w.Act(w.Context(), Release, Selection{Sources: []Source{{config.PerSender, "app@home.test"}}})
		if err == nil || !strings.Contains(err.Error(), "2 messages, which have left the hold queue") {
			w.Errorf("release: %v", err)
		}
		if status := w.Status().Queue; status.OverQuota != 0 || status.Kept != 0 {
			w.Errorf("status: %+v", status)
		}
		w.failAll(nil, nil)
		time.Sleep(time.Minute)
		w.wantDrained(5)
	})
}

func TestOperatorsHoldDuringAnOutageIsNotTakenForOurs(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.failAll(errNoHelper, nil)
		w.refusing("gmail.com", tooFast)
		w.many(3, email.Normal, "gmail.com")
		time.Sleep(time.Minute)
		w.change(func() {
			for _, file := range w.files {
				file.place = queue.Hold
			}
		})
		w.answering(nil)
		w.failAll(nil, nil)
		time.Sleep(10 * time.Minute)
		w.wantArrivals("", 0)
	})
}

const fiftyAMinute = "policy.global = '50/1m'" + noProviderRate

// releaseHalfway sends n messages, and leaves a batch of the held ones in the
// deferred queue until their charge has run out. All orders still fail afterwards.
func releaseHalfway(w *world, n int) {
	for i := range n {
		w.many(1, email.Normal, email.Domain(string(rune('a'+i%26))+".test"))
	}
	w.failAll(nil, errKilled)
	time.Sleep(3 * time.Minute)
}

func TestBatchThatLeavesAfterAnOutageIsChargedAgain(t *testing.T) {
	inWorld(t, fiftyAMinute, func(w *world) {
		releaseHalfway(w, 200)
		w.failAll(nil, nil)
		time.Sleep(10 * time.Minute)
		w.wantDrained(200)
		w.wantAtMost(50, time.Minute, w.arrivals(""))
	})
}

func TestBatchThatLeavesAfterARestartIsChargedBeforeOtherMail(t *testing.T) {
	inWorld(t, fiftyAMinute, func(w *world) {
		releaseHalfway(w, 200)
		w.down()
		w.failAll(nil, nil)
		w.listingTakes = time.Second
		w.up()
		time.Sleep(10 * time.Minute)
		w.wantDrained(200)
		w.wantAtMost(50, time.Minute, w.arrivals(""))
	})
}

func TestBatchThatLeavesAfterAnOutageIsChargedAgainOnlyOnce(t *testing.T) {
	inWorld(t, fiftyAMinute, func(w *world) {
		releaseHalfway(w, 60)
		batch := 60 - len(w.arrivals(""))
		// The pacer finds Postfix running before the reconciler can wake the batch.
		w.change(func() {
			w.fail = func(order queue.Order) (_, after error) {
				if len(order.Fresh) > 0 {
					after = errKilled
				}
				return nil, after
			}
		})
		time.Sleep(3 * time.Second)
		w.failAll(nil, nil)
		time.Sleep(3 * time.Second)
		w.wantDrained(60)
		if left := w.Status().Ceiling.Left; left != 50-batch {
			w.Errorf("a batch of %d was charged as %d", batch, 50-left)
		}
	})
}

func TestBatchThatACrashLeftHalfReleasedLeavesWhileTheDaemonIsDown(t *testing.T) {
	inWorld(t, fiftyAMinute, func(w *world) {
		releaseHalfway(w, 60)
		w.down()
		w.failAll(nil, nil)
		options := offlineOptions(w.cfg.Load())
		options.queue, options.proof = w.options.queue, w.options.proof
		e, err := load(options)
		if err != nil {
			w.Fatal(err)
		}
		defer e.Close()
		time.Sleep(time.Second)
		pacer.Reconciler{Orders: e.orders}.Once(w.Context())
		w.wantArrivals("", 60)
	})
}

// lateProof names a setting until it is told otherwise.
type lateProof struct {
	proofOf
	proven atomic.Bool
}

func (p *lateProof) Check(ctx context.Context) holds.Verdict {
	if p.proven.Load() {
		return holds.Verdict{}
	}
	return p.proofOf.Check(ctx)
}

func TestProofThatComesLateStillEndsTheDoubt(t *testing.T) {
	inWorld(t, onePerSecond, func(w *world) {
		proof := &lateProof{proofOf: "no reload has been seen"}
		w.down()
		w.options.proof, w.logLost = proof, true
		w.up()
		w.many(2, email.Normal, "a.test")
		time.Sleep(time.Minute)
		w.wantArrivals("", 1)
		proof.proven.Store(true)
		time.Sleep(2 * time.Second)
		w.wantArrivals("", 2)
	})
}
