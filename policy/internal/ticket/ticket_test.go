package ticket

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"postweir/internal/alert"
	"postweir/internal/email"
	"postweir/internal/wake"
	"postweir/policy/internal/ticketdb"
)

func TestEveryStateCanBeReachedAndLeft(t *testing.T) {
	reached := []State{None}
	for i := 0; i < len(reached); i++ {
		for _, next := range transitions[reached[i]] {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	if len(reached) != len(transitions) {
		t.Errorf("only %v can be reached", reached)
	}
	for state, events := range transitions {
		for _, ending := range []Event{Removed, HeldByOthers} {
			if next, listed := events[ending]; state != None && (!listed || next != None) {
				t.Errorf("event %d does not end a ticket that is %s", ending, state)
			}
		}
	}
}

// Mail that may be someone else's quarantine must never be released by the pacer.
func TestOnlyProofOrTheOperatorLeadsToARelease(t *testing.T) {
	for _, state := range []State{Unconfirmed, Kept, Out} {
		for event, next := range transitions[state] {
			proof := state == Unconfirmed && event == HoldConfirmed
			if next == Held && !proof || next == Releasing && event != ReleaseVouched {
				t.Errorf("event %d turns %s into %s", event, state, next)
			}
		}
	}
}

func openBook(t *testing.T, dir string) (*Book, *ticketdb.File) {
	t.Helper()
	file, err := ticketdb.Open(dir, alert.NewBoard(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	book, err := Load(file, wake.New())
	if err != nil {
		t.Fatal(err)
	}
	return book, file
}

func TestBookStoresOnlyMailThatWasHeldOrDeferred(t *testing.T) {
	dir := t.TempDir()
	book, file := openBook(t, dir)
	m := Message{Arrived: time.Now(), Recipients: []email.Address{"ada@a.test"}}
	for _, id := range []email.QueueID{"held", "gone"} {
		if err := book.Hold(id, m); err != nil {
			t.Fatal(err)
		}
	}
	book.Track("passed", m)
	book.Track("deferred", m)
	book.Apply("held", HoldConfirmed)
	book.Apply("gone", Removed)
	book.Update("deferred", func(t *Ticket) { t.WillRetry("ada@a.test") })
	if _, applied := book.Apply("passed", Release); applied {
		t.Error("mail that is not on hold was released")
	}
	if changes := book.Changes(); len(changes) != 3 || len(book.Changes()) != 0 {
		t.Errorf("changes %+v", changes)
	}
	if err := file.Save(); err != nil {
		t.Fatal(err)
	}
	_ = file.Close()

	book, _ = openBook(t, dir)
	for id, want := range map[email.QueueID]State{"held": Held, "gone": None, "passed": None, "deferred": Out} {
		if got, _ := book.Get(id); got.State() != want {
			t.Errorf("%s is %q, want %q", id, got.State(), want)
		}
	}
	if book.OnHold() != 1 || book.Count(Out) != 1 {
		t.Errorf("%d on hold and %d out", book.OnHold(), book.Count(Out))
	}
}

func TestReheldMailWaitsForThoseThatAnAliasPutInItsPlace(t *testing.T) {
	ticket := Ticket{Message: Message{Recipients: []email.Address{"team@a.test"}}}
	ticket.WillRetry("ada@b.test")
	ticket.CountRehold()
	if !slices.Equal(ticket.Recipients, []email.Address{"ada@b.test"}) {
		t.Errorf("it waits for %v", ticket.Recipients)
	}
}
