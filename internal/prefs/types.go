package prefs

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/store"
)

const (
	// A type is listed for typeLife after it was last seen. The date is rewritten
	// only every typeRefresh, so most mail costs no write.
	typeLife    = 180 * day
	typeRefresh = 30 * day
	// maxTypes bounds one person's list: the type seen longest ago makes way.
	maxTypes = 100
)

var (
	typesBucket = []byte("types") // by person: a JSON list of seenType
	typesFormat = store.Format{File: "types.db", Steps: []func(*bbolt.Tx) error{store.Buckets(typesBucket)}}
)

// Types remembers which types of mail each person gets, for their page. It keeps
// nothing while the site has no pages.
type Types struct {
	config  config.Live
	db      *store.DB
	unsaved *store.Buffer[sighting]
}

// sighting is one message to a person.
type sighting struct {
	person email.Address
	scope  Scope
	time   time.Time
}

func openTypes(live config.Live, log *slog.Logger) (*Types, error) {
	db, err := store.OpenOrSetAside(live().StateDir, typesFormat, "readers' pages list a type again once they get such mail",
		func(db *store.DB) error { return db.ReadThrough(typesBucket) })
	if err != nil {
		return nil, err
	}
	t := &Types{config: live, db: db}
	t.unsaved = store.NewBuffer("the types of mail that people get", log, t.save)
	return t, nil
}

// Take implements event.Reader. It lists a type only if preferences can govern
// it, so a password reset's never is.
func (t *Types) Take(m event.Mail) {
	labels := email.Labels{Priority: m.Priority, Type: m.Type, Explicit: m.Explicit, Exempt: m.Exempt}
	if m.IsAccepted() && governs(t.config(), labels) {
		t.Saw(m.Recipient, m.SendingDomain, m.Type)
	}
}

// Saw lists a type on a person's page.
func (t *Types) Saw(to email.Address, from email.Domain, kind email.Type) {
	if cfg := t.config(); cfg.Pages.Listen != "" || cfg.Pages.PublicURL != "" {
		t.unsaved.Add(sighting{cfg.Person(to), Scope{from, kind}, time.Now()})
	}
}

type seenType struct {
	Scope
	Seen int64 `json:"seen"` // Unix time
}

func (t seenType) age(now time.Time) time.Duration { return now.Sub(time.Unix(t.Seen, 0)) }

// seenTypes reads a person's list. A damaged one is empty, and is built anew.
func seenTypes(stored []byte) (list []seenType) {
	if stored == nil || json.Unmarshal(stored, &list) != nil {
		return nil
	}
	return list
}

// withType returns the list with the type in it, and whether the list had to change.
func withType(list []seenType, scope Scope, now time.Time) ([]seenType, bool) {
	if slices.ContainsFunc(list, func(t seenType) bool { return t.Scope == scope && t.age(now) < typeRefresh }) {
		return list, false
	}
	list = slices.DeleteFunc(list, func(t seenType) bool { return t.Scope == scope || t.age(now) > typeLife })
	return append(list[max(0, len(list)-maxTypes+1):], seenType{scope, now.Unix()}), true
}

func (t *Types) save(sightings []sighting) error {
	lists, changed := map[email.Address][]seenType{}, map[string][]seenType{}
	err := t.db.Read(func(tx *bbolt.Tx) error {
		for _, s := range sightings {
			list, loaded := lists[s.person]
			if !loaded {
				list = seenTypes(tx.Bucket(typesBucket).Get([]byte(personKey(s.person))))
			}
			list, added := withType(list, s.scope, s.time)
			lists[s.person] = list
			if added {
				changed[personKey(s.person)] = list
			}
		}
		return nil
	})
	if err != nil || len(changed) == 0 {
		return err
	}
	return t.db.Write(func(tx *bbolt.Tx) error {
		for _, key := range slices.Sorted(maps.Keys(changed)) {
			value, err := json.Marshal(changed[key])
			if err == nil {
				err = tx.Bucket(typesBucket).Put([]byte(key), value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *Types) of(person email.Address) ([]Scope, error) {
	t.unsaved.Flush()
	scopes := []Scope{}
	err := t.db.Read(func(tx *bbolt.Tx) error {
		for _, seen := range seenTypes(tx.Bucket(typesBucket).Get([]byte(personKey(person)))) {
			if seen.Type != "" {
				scopes = append(scopes, seen.Scope)
			}
		}
		return nil
	})
	slices.SortFunc(scopes, Scope.compare)
	return scopes, err
}

// Forget erases a person's types.
func (t *Types) Forget(person email.Address) error {
	t.unsaved.Flush()
	return t.db.Write(func(tx *bbolt.Tx) error { return tx.Bucket(typesBucket).Delete([]byte(personKey(person))) })
}

func (t *Types) sweep(ctx context.Context, now time.Time) error {
	return t.db.Sweep(ctx, typesBucket, func(_ *bbolt.Tx, _, stored []byte) bool {
		return !slices.ContainsFunc(seenTypes(stored), func(t seenType) bool { return t.age(now) < typeLife })
	})
}
