package prefs

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
)

// ErrNothingToUndo means that the link was not the last one clicked, or that its
// choices have been changed since.
var ErrNothingToUndo = errors.New("there is nothing to undo")

// lastClick is what a person's last one-click replaced. It is an entry of its own,
// so that any host can undo it, also when a mailbox provider made the click.
type lastClick struct {
	Link   string       `json:"link"`
	Before []Preference `json:"before"`
	After  []Preference `json:"after"`
}

func (l Link) id() string { return hashOf(fmt.Sprintf("%q %q", l.Domain, l.Types)) }

// Mute stops the link's types. If it has none, or they are more than a person
// can have preferences for, it stops all from the link's domain. It fails if all its
// types have mutable = false.
func (s *Store) Mute(link Link) error {
	types := Mutable(s.config(), link.Types)
	if len(types) == 0 && len(link.Types) > 0 {
		return errors.New("these types cannot be muted")
	}
	return s.change(link.Address, fromOneClick, func(tx *bbolt.Tx, before Record) (Record, error) {
		after, err := before.muted(link.Domain, types)
		click := lastClick{Link: link.id()}
		for _, p := range slices.Concat(before.Preferences, after.Preferences) {
			if before.For(p.Scope) != after.For(p.Scope) && !slices.Contains(click.Before, before.For(p.Scope)) {
				click.Before, click.After = append(click.Before, before.For(p.Scope)), append(click.After, after.For(p.Scope))
			}
		}
		if err != nil || click.Before == nil { // a second click leaves the first one to undo
			return after, err
		}
		value, err := json.Marshal(click)
		return after, errors.Join(err, s.Replica.putLocal(tx, getEntry(tx, clickKey(s.config().Person(link.Address))), value))
	})
}

func (r Record) muted(domain email.Domain, types []email.Type) (Record, error) {
	var edits []Edit
	for _, kind := range types {
		edits = append(edits, Edit{Scope: Scope{domain, kind}, Frequency: new(Never)})
	}
	if muted, err := r.with(edits...); err == nil && edits != nil {
		return muted, nil
	}
	r.Preferences = slices.DeleteFunc(slices.Clone(r.Preferences), func(p Preference) bool { return p.Domain == domain && p.Type != "" })
	return r.with(Edit{Scope: Scope{Domain: domain}, Frequency: new(Never)})
}

// Undo brings back the choices that Mute replaced, except those changed since.
func (s *Store) Undo(link Link) error {
	person := s.config().Person(link.Address)
	return s.change(person, FromPage, func(tx *bbolt.Tx, r Record) (Record, error) {
		edits := undoEdits(tx, person, link, r)
		if edits == nil {
			return r, ErrNothingToUndo
		}
		r, err := r.with(edits...)
		return r, errors.Join(err, s.Replica.forgetClick(tx, person))
	})
}

// CanUndo reports whether Undo would change anything.
func (s *Store) CanUndo(link Link, current Record) (can bool) {
	_ = s.db.Read(func(tx *bbolt.Tx) error { // after a failure nothing is offered
		can = undoEdits(tx, s.config().Person(link.Address), link, current) != nil
		return nil
	})
	return can
}

func undoEdits(tx *bbolt.Tx, person email.Address, link Link, current Record) (edits []Edit) {
	var click lastClick
	if json.Unmarshal(getEntry(tx, clickKey(person)).Value, &click) != nil || click.Link != link.id() || len(click.Before) != len(click.After) {
		return nil
	}
	for i, before := range click.Before {
		switch now := current.For(before.Scope); {
		case now == click.After[i]:
			edits = append(edits, before.asEdit())
		case now.Frequency == click.After[i].Frequency:
			edits = append(edits, Edit{Scope: before.Scope, Frequency: &before.Frequency})
		}
	}
	return edits
}
