package complaint

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
	"postweir/internal/provider"
)

// Outcome tells what became of a report.
type Outcome struct {
	Kind      Kind `json:"kind"`
	Counted   bool `json:"counted"`
	Duplicate bool `json:"duplicate,omitempty"`
	// Ours is set when the report matches our record of a message to Recipient.
	Ours      bool           `json:"ours"`
	Recipient email.Address  `json:"recipient,omitempty"`
	Provider  provider.Name  `json:"provider,omitempty"`
	Type      email.Type     `json:"type,omitempty"`
	Campaign  email.Campaign `json:"campaign,omitempty"`
	// MovedTo is the digest that the complainer now gets, if they were moved.
	MovedTo string `json:"moved_to,omitempty"`
}

// Complain counts a report, once. After an error the same report can be given again.
func (h *History) Complain(report Report) (Outcome, error) {
	if !report.IsComplaint() {
		h.options.Log.Info("a report was not counted as a complaint", "kind", report.Kind)
		return Outcome{Kind: report.Kind}, nil
	}
	h.unsaved.Flush()
	outcome, err := h.count(report, time.Now())
	if !outcome.Counted {
		return outcome, err
	}
	if outcome.Campaign != "" && h.options.AboutCampaign != nil {
		h.options.AboutCampaign(outcome.Campaign)
	}
	h.options.Log.Info("complaint", "to", outcome.Recipient, "provider", outcome.Provider, "type", outcome.Type, "ours", outcome.Ours, "moved_to", outcome.MovedTo)
	return outcome, nil
}

// count counts a complaint unless it was counted before. If it is about our own mail, the
// complainer is moved first, so that a crash between the two leaves the report to be retried.
func (h *History) count(r Report, now time.Time) (Outcome, error) {
	h.counting.Lock()
	defer h.counting.Unlock()
	outcome := Outcome{Kind: r.Kind}
	err := h.db.Read(func(tx *bbolt.Tx) error {
		outcome.Duplicate = r.ID != "" && tx.Bucket(reportsBucket).Get([]byte(r.ID)) != nil
		return nil
	})
	if err != nil || outcome.Duplicate {
		return outcome, err
	}
	named := make([]email.Address, len(r.Recipients))
	for i, address := range r.Recipients {
		named[i] = h.options.Config().Person(address)
	}
	candidates, err := h.candidates(r, named)
	if err != nil {
		return outcome, err
	}
	outcome.Recipient, outcome.Type = cmp.Or(named...), cmp.Or(r.Type, email.TypeOf(string(r.From)), unknown)
	if len(candidates) > 0 {
		outcome.Campaign = candidates[0].Campaign
		if !r.Vouched || r.Type == "" {
			outcome.Type = candidates[0].countedAs()
		}
	}
	if mail, found := complainedOf(candidates, named); found {
		outcome.Ours, outcome.Recipient = true, mail.To
		if !r.Vouched {
			outcome.Type = mail.countedAs()
		}
		outcome.MovedTo, err = h.options.MoveToDigest(mail)
		if err != nil {
			return outcome, err
		}
	}
	outcome.Provider = h.provider(cmp.Or(outcome.Recipient.Domain(), r.Reporter))
	err = h.db.Write(func(tx *bbolt.Tx) error { return h.record(tx, r.ID, outcome, now) })
	outcome.Counted = err == nil
	return outcome, err
}

// candidates is our mail with the report's Message-ID. A feed that the site
// vouches for need give none: the newest mail to that person stands in.
func (h *History) candidates(r Report, named []email.Address) ([]Mail, error) {
	switch {
	case r.MessageID != "":
		return searchJournal(h.db, idNeedle(r.MessageID), maxCandidates, func(Mail) bool { return true })
	case r.Vouched && len(named) == 1:
		return searchJournal(h.db, addressNeedle(named[0]), 1, func(m Mail) bool {
			return m.To == named[0] && (r.From == "" || m.From == r.From) && (r.Type == "" || slices.Contains(m.Types, r.Type))
		})
	}
	return nil, nil
}

// complainedOf finds the one person who can have complained. Providers redact
// the address or hash its local part (RFC 6590), which leaves no doubt only if
// the message had one recipient.
func complainedOf(candidates []Mail, named []email.Address) (Mail, bool) {
	onePerson := func(mail []Mail) bool {
		return len(mail) > 0 && !slices.ContainsFunc(mail, func(m Mail) bool { return m.To != mail[0].To })
	}
	matching := slices.DeleteFunc(slices.Clone(candidates), func(m Mail) bool { return !slices.Contains(named, m.To) })
	if onePerson(matching) {
		return matching[0], true
	}
	if onePerson(candidates) && !slices.ContainsFunc(named, func(address email.Address) bool { return !redacted.MatchString(string(address)) }) {
		return candidates[0], true
	}
	return Mail{}, false
}

var redacted = regexp.MustCompile(`redacted|undisclosed|^[x*._-]{3,}@|^[0-9a-f]{20,}@|^[a-z0-9+/]{20,}=+@`)

func (h *History) record(tx *bbolt.Tx, id string, outcome Outcome, now time.Time) error {
	if id != "" {
		seen, err := json.Marshal(seenReport{Time: now, Address: outcome.Recipient})
		if err == nil {
			err = tx.Bucket(reportsBucket).Put([]byte(id), seen)
		}
		if err != nil {
			return err
		}
	}
	tallies := tallies{}
	tallies.add(now, outcome.Provider, outcome.Type, Count{Complaints: 1})
	return errors.Join(tallies.save(tx, h.options.Config().Providers), tx.Bucket(stateBucket).Put(lastReportKey, timeKey(now)))
}
