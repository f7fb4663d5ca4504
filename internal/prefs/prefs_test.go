package prefs

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/limit"
	"postweir/internal/provider"
	"postweir/internal/store"
)

const ada email.Address = "ada@example.org"

const pagesOn = "[pages]\npublic_url = 'https://mail.example.org/'\n"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openIn(t testing.TB, dir, settings string) *Store {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(dir, "postweir.toml"), []byte("state_dir = '.'\n"+settings))
	check(t, err)
	s, err := Open(Options{Config: func() *config.Config { return cfg }, Log: event.NewLog(io.Discard)})
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func open(t testing.TB, settings string) *Store { return openIn(t, t.TempDir(), settings) }

// edit reads "type=like frequency=never".
func edit(t testing.TB, text string) Edit {
	t.Helper()
	fields := map[Field]string{}
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		fields[Field(name)] = value
	}
	e, err := ParseEdit(fields)
	check(t, err)
	return e
}

func set(t testing.TB, s *Store, address email.Address, edits ...string) {
	t.Helper()
	for _, text := range edits {
		check(t, s.Apply(address, FromCommand, edit(t, text)))
	}
}

func described(t testing.TB, s *Store, address email.Address) string {
	t.Helper()
	person, err := s.Describe(address)
	check(t, err)
	return fmt.Sprint(person.Preferences)
}

func wantPreferences(t testing.TB, s *Store, address email.Address, want string) {
	t.Helper()
	if got := described(t, s, address); got != want {
		t.Errorf("%s has %s, want %s", address, got, want)
	}
}

func labelled(kind email.Type) email.Labels {
	return email.Labels{Priority: email.Low, Type: kind, Explicit: true}
}

func TestNarrowestPreferenceDecides(t *testing.T) {
	s := open(t, "fold_plus_tags = true")
	set(t, s, ada, "frequency=weekly", "type=like frequency=never", "domain=a.test frequency=daily",
		"domain=a.test type=mention frequency=all", "domain=b.test frequency=1/h")
	for _, c := range []struct {
		from email.Domain
		kind email.Type
		want string
	}{
		{"a.test", "mention", "uncapped: every message for mention from a.test"},
		{"a.test", "like", "muted: never for like"},
		{"a.test", "comment", "divert: daily digest for all types from a.test"},
		{"b.test", "mention", "1/1h: at most 1/1h for all types from b.test"},
		{"c.test", "mention", "divert: weekly digest for all types"},
	} {
		choice := s.Choice("ada+news@example.org", c.from, labelled(c.kind), time.Now())
		got := ""
		for word, set := range map[string]bool{"uncapped": choice.Uncapped, "muted": choice.Muted, "divert": choice.Divert, "1/1h": choice.Allowance.Limits != nil} {
			if set {
				got += word
			}
		}
		if got += ": " + choice.Why; got != c.want {
			t.Errorf("%s from %s: %q, want %q", c.kind, c.from, got, c.want)
		}
	}
	likes, comments := s.Choice(ada, "b.test", labelled("x"), time.Now()).Allowance, s.Choice(ada, "b.test", labelled("y"), time.Now()).Allowance
	if likes.Key != comments.Key || !strings.HasPrefix(string(likes.Key), string(limit.PersonKey(ada))) {
		t.Errorf("an overall allowance needs one counter that forget finds: %q, %q", likes.Key, comments.Key)
	}
}

func TestMailThatPreferencesLeaveAlone(t *testing.T) {
	for _, c := range []struct {
		name, settings string
		labels         email.Labels
		muted          bool
	}{
		{"labelled", "", labelled("like"), true},
		{"urgent", "unlabelled = true", email.Labels{Priority: email.Urgent, Explicit: true}, false},
		{"ignored by a rule", "unlabelled = true", email.Labels{Explicit: true, Exempt: true}, false},
		{"unlabelled", "", email.Labels{Type: "a.test"}, false},
		{"unlabelled, by choice", "unlabelled = true", email.Labels{Type: "a.test"}, true},
		{"an immutable type", "[type.like]\nmutable = false", labelled("like"), false},
		{"a shared address", "exempt = ['ADA@*']", labelled("like"), false},
	} {
		s := open(t, "[preferences]\n"+c.settings)
		set(t, s, ada, "frequency=never")
		if got := s.Choice(ada, "a.test", c.labels, time.Now()); got.Muted != c.muted || got.Applies != c.muted {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func TestChoiceDoesNotWaitForAWrite(t *testing.T) {
	s := open(t, "")
	set(t, s, ada, "frequency=never")
	check(t, s.db.Write(func(*bbolt.Tx) error {
		s.Transfer.importing.Lock()
		defer s.Transfer.importing.Unlock()
		if !s.Choice(ada, "a.test", labelled("like"), time.Now()).Muted {
			return errors.New("not muted")
		}
		return nil
	}))
}

func TestEditsKeepWhatTheyDoNotName(t *testing.T) {
	dir := t.TempDir()
	s := openIn(t, dir, "")
	var heard []email.Address
	s.Replica.changed = func(address email.Address) { heard = append(heard, address) }
	set(t, s, ada, "frequency=daily at=7pm", "zone=europe/berlin", "zone=Europe/Berlin", "at=default", "type=like frequency=never", "domain=a.test type=like day=fri")
	if len(heard) != 5 {
		t.Errorf("five changes were announced as %q", heard)
	}
	check(t, s.Delete(ada, FromCommand, Scope{Type: "like"}))
	check(t, s.Close())
	wantPreferences(t, openIn(t, dir, ""), ada, "[all types: daily digest, zone Europe/Berlin]")
}

func TestValues(t *testing.T) {
	for _, c := range []struct {
		field      Field
		text, want string
	}{
		{FieldFrequency, " Never ", "never"}, {FieldFrequency, "3/day", "at most 3/24h"}, {FieldFrequency, "1 per hour", "at most 1/1h"},
		{FieldFrequency, "0/1h", ""}, {FieldFrequency, "5/1h burst 2", ""}, {FieldFrequency, "monthly", ""}, {FieldFrequency, "1-Jan", ""},
		{FieldAt, "8:00:00 AM", "at 08:00"}, {FieldAt, "8:05\u202fpm", "at 20:05"}, {FieldAt, "25:00", ""}, {FieldAt, "0.333", ""},
		{FieldDay, "Tues", "on tuesday"}, {FieldDay, "t", ""},
		{FieldQuiet, "10pm – 7am", "quiet hours 22:00-07:00"}, {FieldQuiet, "22:00-24:00", "quiet hours 22:00-00:00"}, {FieldQuiet, "07:00-7:00", ""},
		{FieldZone, "america/new york", "zone America/New_York"}, {FieldZone, "Asia/Calcutta", "zone Asia/Calcutta"}, {FieldZone, "Etc/GMT+5", "zone Etc/GMT+5"},
		{FieldZone, "utc", "zone UTC"}, {FieldZone, "EST", ""}, {FieldZone, "Local", ""}, {FieldZone, "../etc/passwd", ""}, {FieldZone, "Europe", ""},
		{FieldDomain, "a@b.test", ""}, {FieldType, "*", ""}, {"colour", "red", ""},
	} {
		e, err := ParseEdit(map[Field]string{c.field: c.text})
		got := strings.TrimPrefix(e.applyTo(Preference{}).String(), "all types: ")
		if got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s %q: %q, %v; want %q", c.field, c.text, got, err, c.want)
		}
	}
	for _, zone := range Zones() {
		if !zoneForm.MatchString(string(zone)) || zone.location() == nil {
			t.Errorf("the zone %s is offered but refused", zone)
		}
	}
}

func TestOneClickPastTheLimitMutesTheDomain(t *testing.T) {
	s := open(t, "")
	var edits []Edit
	for i := range MaxPreferences {
		edits = append(edits, edit(t, fmt.Sprintf("domain=a.test type=t%d frequency=all", i)))
	}
	check(t, s.Apply(ada, FromAPI, edits...))
	if err := s.Apply(ada, FromAPI, edit(t, "frequency=never")); !errors.Is(err, ErrTooMany) {
		t.Errorf("past the limit: %v", err)
	}
	before, link := described(t, s, ada), Link{Address: ada, Domain: "a.test", Types: []email.Type{"t1", "new"}}
	check(t, s.Mute(link))
	wantPreferences(t, s, ada, "[all types from a.test: never]")
	check(t, s.Undo(link))
	wantPreferences(t, s, ada, before)
}

// passed is the event of a message that the milter let through.
func passed(messageID string, to email.Address, labels email.Labels) event.Mail {
	envelope := email.Envelope{Trusted: true, Sender: "app@a.test", SendingDomain: "a.test", MessageID: messageID}
	return event.Of(envelope, email.Recipient{Address: to, Labels: labels}, event.Passed, "", "")
}

func openHistory(t testing.TB, s *Store) *complaint.History {
	history, err := complaint.Open(complaint.Options{
		Config: s.config, Log: s.log, MoveToDigest: s.MoveToDigest,
		ProviderOf: func(domain email.Domain) provider.Name { return provider.Name(domain) },
	})
	check(t, err)
	t.Cleanup(func() { _ = history.Close() })
	return history
}

func TestTypesThatAPersonGets(t *testing.T) {
	s := open(t, pagesOn)
	s.Types.Take(passed("<1@a>", ada, labelled("like")))
	s.Types.Take(passed("<2@a>", ada, email.Labels{Priority: email.Urgent, Type: "reset", Explicit: true}))
	s.Types.Take(passed("<3@a>", ada, email.Labels{Type: "a.test"}))
	s.Types.Saw(ada, "b.test", "comment")
	s.Types.Saw("bob@example.org", "a.test", "invoice")
	types, err := s.Types.of(ada)
	if got := fmt.Sprint(types); err != nil || got != "[like from a.test comment from b.test]" {
		t.Errorf("types %s, %v", got, err)
	}
	for i := range 3 * maxTypes {
		s.Types.Saw(ada, "a.test", email.Type(fmt.Sprint(i)))
	}
	if types, _ = s.Types.of(ada); len(types) != maxTypes || !slices.Contains(types, Scope{"a.test", "299"}) {
		t.Errorf("%d types are kept", len(types))
	}
	check(t, s.Types.sweep(t.Context(), time.Now().Add(typeLife+day)))
	if types, _ = s.Types.of(ada); len(types) != 0 {
		t.Errorf("%d types outlived the sweep", len(types))
	}
}

func TestComplainerMovesOnlyForOurMail(t *testing.T) {
	for _, c := range []struct{ name, settings, messageID, before, want string }{
		{"ours", "after_complaint = 'daily'", "1@a", "", "[all types from a.test: daily digest]"},
		{"not switched on", "", "1@a", "", "[]"},
		{"not ours", "after_complaint = 'daily'", "forged@a", "", "[]"},
		{"someone else's", "after_complaint = 'daily'", "2@a", "", "[]"},
		{"shared", "after_complaint = 'daily'\nexempt = 'ada@*'", "1@a", "", "[]"},
		{"stricter already", "after_complaint = 'daily'", "1@a", "frequency=never", "[all types: never]"},
		{"a looser type", "after_complaint = 'daily'", "1@a", "domain=a.test type=like frequency=all", "[all types from a.test: daily digest like from a.test: daily digest]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := open(t, "[preferences]\n"+c.settings)
			set(t, s, ada, c.before)
			history := openHistory(t, s)
			history.Take(passed("<1@a>", ada, labelled("like")))
			history.Take(passed("<2@a>", "bob@example.org", labelled("like")))
			outcome, err := history.Complain(complaint.Report{Kind: complaint.Abuse, ID: "r", MessageID: c.messageID, Recipients: []email.Address{ada}})
			if err != nil || !outcome.Counted || (outcome.MovedTo != "") != strings.Contains(c.want, "daily") {
				t.Errorf("%+v, %v", outcome, err)
			}
			wantPreferences(t, s, ada, c.want)
			wantPreferences(t, s, "bob@example.org", "[]")
		})
	}
}

func TestPreferencesFromBeforeTagsWereFolded(t *testing.T) {
	const tagged = "ada+news@example.org"
	dir := t.TempDir()
	s := openIn(t, dir, "")
	set(t, s, tagged, "frequency=never")
	check(t, s.Close())

	s = openIn(t, dir, "fold_plus_tags = true")
	var exported strings.Builder
	check(t, s.Transfer.ExportCSV(&exported))
	if !strings.Contains(exported.String(), tagged) {
		t.Errorf("the export lacks it: %s", &exported)
	}
	check(t, s.Forget(tagged))
	exported.Reset()
	if check(t, s.Transfer.ExportCSV(&exported)); strings.Contains(exported.String(), "ada") {
		t.Errorf("not forgotten: %s", &exported)
	}
}

func TestForgetLeavesNoTrace(t *testing.T) {
	s := open(t, pagesOn+"[preferences]\nwebhook = 'http://127.0.0.1:1/'\n[redis]\nurl = 'redis://127.0.0.1:1'")
	history, log := openHistory(t, s), event.NewLog(io.Discard)
	log.Subscribe(history)
	log.Subscribe(s.Types)
	for _, address := range []email.Address{ada, "bob@example.org"} {
		set(t, s, address, "frequency=never")
		log.Record(passed("<1@a>", address, labelled("like")))
		_, err := history.Complain(complaint.Report{Kind: complaint.Abuse, ID: string(address[:1]), Recipients: []email.Address{address}})
		check(t, err)
		log.Record(passed("<2@a>", address, labelled("comment"))) // still in memory
	}
	check(t, s.Forget(ada))
	check(t, history.Forget(ada))
	var stored strings.Builder
	for _, db := range append(s.Stores(), history.Stores()...) {
		check(t, db.Read(func(tx *bbolt.Tx) error {
			return tx.ForEach(func(_ []byte, b *bbolt.Bucket) error {
				return b.ForEach(func(key, value []byte) error {
					fmt.Fprintf(&stored, "%s %s\n", key, value)
					return nil
				})
			})
		}))
	}
	// Bob has a record, a notice, a report and two lines in the journal.
	if all := stored.String(); strings.Contains(all, "ada@") || strings.Count(all, "bob@") != 5 {
		t.Errorf("left behind:\n%q", all)
	}
	if types, _ := s.Types.of(ada); len(types) > 0 {
		t.Errorf("types %v", types)
	}
}

func TestForgetErasesWhatAClickReplaced(t *testing.T) {
	s := open(t, "")
	check(t, s.Mute(Link{Address: ada, Domain: "a.test", Types: []email.Type{"like"}}))
	check(t, s.Forget(ada))
	if entries, err := s.Replica.Entries("", 10); err != nil || len(entries) > 0 {
		t.Errorf("left behind: %s, %v", entries, err)
	}
}

func BenchmarkChoice(b *testing.B) {
	s := open(b, "")
	set(b, s, ada, "frequency=daily zone=Europe/Berlin quiet=22:00-07:00", "type=like frequency=never")
	for name, address := range map[string]email.Address{"with": ada, "without": "bob@example.org"} {
		b.Run(name, func(b *testing.B) {
			for now := time.Now(); b.Loop(); {
				s.Choice(address, "a.test", labelled("comment"), now)
			}
		})
	}
}

// BenchmarkPassed includes the writing, which the daemon does off the mail path.
func BenchmarkPassed(b *testing.B) {
	s := open(b, pagesOn)
	history := openHistory(b, s)
	for i := 1; b.Loop(); i++ {
		m := passed(fmt.Sprintf("<%d@a.test>", i), email.Address(fmt.Sprintf("u%d@example.org", i%50_000)), labelled("like"))
		history.Take(m)
		s.Types.Take(m)
		if i%store.BatchSize == 0 {
			s.Types.unsaved.Flush()
			_, err := history.Summary(time.Now(), time.Time{})
			check(b, err)
		}
	}
}
