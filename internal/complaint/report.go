// Package complaint reads the reports that mailbox providers send when a reader
// presses "spam", and counts them against the mail that was sent.
//
// Anyone can send a report, so nothing in one is trusted: it leads to a person
// only through our own record of the message. Mail that is no report is not an
// error, since an error would bounce it. A report is counted whole or not at all,
// and can be given again after a failure.
package complaint

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"postweir/internal/email"
)

// Kind is a report's Feedback-Type (RFC 5965 section 7.3), or NoReport.
type Kind string

// The kinds that postweir gives by itself.
const (
	Abuse    Kind = "abuse"
	OptOut   Kind = "opt-out"
	NoReport Kind = "none"
)

// Report is what a feed says about one message.
type Report struct {
	Kind Kind `json:"kind"`
	// ID is the same for each copy of one report. With none, each counts.
	ID string `json:"id,omitempty"`
	// Recipients may be redacted, or missing.
	Recipients []email.Address `json:"recipients,omitempty"`
	// MessageID, From and Type are those of the message complained about.
	MessageID string       `json:"message_id,omitempty"`
	From      email.Domain `json:"from,omitempty"`
	Type      email.Type   `json:"type,omitempty"`
	// Reporter is the domain that sent the report.
	Reporter email.Domain `json:"reporter,omitempty"`
	// Vouched is set when the operator or the application gave the address.
	Vouched bool `json:"vouched,omitempty"`
}

// Claim is a complaint from a feed that the site trusts. All but the address may be empty.
type Claim struct {
	Address string `json:"address"`
	// ID is the feed's own for this report.
	ID        string `json:"id"`
	MessageID string `json:"message_id"`
	Domain    string `json:"domain"`
	Type      string `json:"type"`
}

// Report checks the claim.
func (c Claim) Report() (Report, error) {
	address, err := email.ParseAddress(c.Address)
	r := Report{
		Kind: Abuse, Vouched: true, Recipients: []email.Address{address},
		MessageID: bareID(c.MessageID), From: email.DomainOf(strings.TrimSpace(c.Domain)), Type: email.TypeOf(c.Type),
	}
	if c.ID != "" || r.MessageID != "" {
		r.ID = r.identify(c.ID)
	}
	return r, err
}

// IsComplaint is false for a failed authentication (RFC 6591), "not spam"
// (RFC 6430), an unsubscription and anything unknown.
func (r Report) IsComplaint() bool {
	return slices.Contains([]Kind{Abuse, "fraud", "virus", "other"}, r.Kind)
}

// identify also takes in the message and its recipients, since some feeds reuse
// one Message-ID.
func (r Report) identify(id string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", id, r.MessageID, r.Recipients))
	return hex.EncodeToString(sum[:16])
}

// bareID is a Message-ID without its brackets and what is around them.
func bareID(id string) string {
	if _, inside, bracketed := strings.Cut(id, "<"); bracketed {
		id, _, _ = strings.Cut(inside, ">")
	}
	return strings.TrimSpace(id)
}
