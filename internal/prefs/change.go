package prefs

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
)

// Person is all that is known about how one person gets mail.
type Person struct {
	Record
	// Exempt marks a shared address, whose preferences have no effect.
	Exempt bool `json:"exempt"`
	// Types lists what they were sent lately. It is kept only while pages are on.
	Types []Scope `json:"types"`
}

// Lines describes the preferences for a terminal, one a line.
func (p Person) Lines() (lines []string) {
	for _, preference := range p.Preferences {
		lines = append(lines, preference.String())
	}
	if p.Exempt {
		return append(lines, "this address is in preferences.exempt, so no preference applies to it")
	} else if lines == nil {
		return []string{"no preferences: the site's settings apply"}
	}
	return lines
}

// Describe returns a person's preferences and the types that they get.
func (s *Store) Describe(address email.Address) (Person, error) {
	record, err := s.Replica.read(s.config().Person(address))
	if err != nil {
		return Person{}, err
	}
	if record.Preferences == nil {
		record.Preferences = []Preference{}
	}
	types, err := s.Types.of(record.Address)
	return Person{Record: record, Exempt: exempts(s.config(), address), Types: types}, err
}

// Apply makes all the edits to one person's preferences, or none.
func (s *Store) Apply(address email.Address, source Source, edits ...Edit) error {
	return s.change(address, source, func(_ *bbolt.Tx, r Record) (Record, error) { return r.with(edits...) })
}

// Delete removes the preferences that match. An empty field of the scope matches any.
func (s *Store) Delete(address email.Address, source Source, match Scope) error {
	return s.change(address, source, func(_ *bbolt.Tx, r Record) (Record, error) {
		r.Preferences = slices.DeleteFunc(slices.Clone(r.Preferences), func(p Preference) bool {
			return (match.Domain == "" || p.Domain == match.Domain) && (match.Type == "" || p.Type == match.Type)
		})
		return r, nil
	})
}

// change rewrites one person's record. The log, the webhook and the mailer hear of it only if it was altered.
func (s *Store) change(address email.Address, source Source, rewrite rewriter) error {
	person := s.config().Person(address)
	var record Record
	var altered bool
	err := s.db.Write(func(tx *bbolt.Tx) (err error) {
		record, altered, err = s.Replica.rewrite(tx, person, rewrite)
		if err != nil || !altered {
			return err
		}
		return s.notices.add(tx, notice{Event: "changed", Source: source, Address: person, Preferences: append([]Preference{}, record.Preferences...)})
	})
	if err == nil && altered {
		s.log.Info("preferences changed", "to", person, "source", source, "now", fmt.Sprintf("%.500s", fmt.Sprint(record.Preferences)))
		s.Replica.changed(person)
	}
	return err
}

// Forget erases a person: their preferences, the types that they were sent,
// and what the webhook has yet to say about them.
func (s *Store) Forget(address email.Address) error {
	person := s.config().Person(address)
	if person != address { // there may be records from before fold_plus_tags was set
		return errors.Join(s.forget(address), s.forget(person))
	}
	return s.forget(person)
}

func (s *Store) forget(person email.Address) error {
	err := s.Transfer.writeBetweenImports(func(tx *bbolt.Tx) error { // an import under way could bring them back
		key := personKey(person)
		return errors.Join(s.Replica.putLocal(tx, getEntry(tx, key), nil), s.Replica.forgetClick(tx, person),
			tx.Bucket(importBucket).Delete([]byte(key)), forgetNotices(tx, person))
	})
	s.Replica.changed(person)
	return errors.Join(err, s.Types.Forget(person))
}
