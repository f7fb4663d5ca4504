package prefs

import (
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/complaint"
)

// MoveToDigest moves the recipient of mail that drew a complaint to the digest of
// preferences.after_complaint. It names that digest, or returns "" if nothing changed.
func (s *Store) MoveToDigest(mail complaint.Mail) (digest string, err error) {
	cfg := s.config()
	target := Frequency(cfg.Preferences.AfterComplaint)
	if target == "" || exempts(cfg, mail.To) {
		return "", nil
	}
	err = s.change(mail.To, fromComplaint, func(_ *bbolt.Tx, r Record) (Record, error) {
		edits := tighten(r, mail, target)
		after, err := r.with(edits...)
		if err != nil || edits == nil {
			return r, nil // a record that is full must not keep the report coming back
		}
		digest = string(target)
		return after, nil
	})
	return digest, err
}

// tighten moves the sending domain, and the types complained about, to a digest.
// It never makes mail come more often than the reader chose.
func tighten(r Record, mail complaint.Mail, target Frequency) (edits []Edit) {
	scopes := []Scope{{Domain: mail.From}}
	for _, kind := range mail.Types {
		scopes = append(scopes, Scope{mail.From, kind})
	}
	for _, scope := range scopes {
		current := r.Effective(scope)
		if looser(current.Frequency, target) && (scope.Type == "" || current.Type != "") {
			edits = append(edits, Edit{Scope: scope, Frequency: &target})
		}
	}
	return edits
}

// looser reports whether a frequency should give way to the digest, because it lets mail come more often.
func looser(f, digest Frequency) bool {
	periods := map[Frequency]time.Duration{Hourly: time.Hour, Daily: day, Weekly: 7 * day}
	if l, ok := f.Limit(); ok {
		return l.Period/time.Duration(l.Count) <= periods[digest]
	}
	return f != Never && periods[f] < periods[digest]
}
