package prefs

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"postweir/internal/email"
)

// Purpose is what a link is for, and the step in its path before the token.
type Purpose string

// The purposes.
const (
	ForPage     Purpose = "p"
	ForOneClick Purpose = "u"
)

const (
	tokenVersion = "1"
	// maxPayload keeps List-Unsubscribe within the 998 bytes of RFC 5322 section
	// 2.1.1. A URL there cannot be folded.
	maxPayload = 560
	// A payload is the address, the domain and the types. None can hold a NUL or a tab.
	fieldBreak = "\x00"
	storedList = "\t"
)

// ErrBadLink refuses a link that was changed, revoked or made by another site.
var ErrBadLink = errors.New("the link is not valid")

// ErrNoPages means that the site has no pages to link to.
var ErrNoPages = errors.New("there are no links until pages.public_url is set")

var tokenEncoding = base64.RawURLEncoding.Strict()

// Link is what a valid link stands for.
type Link struct {
	Address email.Address
	Domain  email.Domain
	Types   []email.Type
}

// ParseLink reads what a link is to stand for, as a person or a program gives it.
func ParseLink(address, domain string, types []string) (link Link, err error) {
	link.Address, err = email.ParseAddress(address)
	if err != nil {
		return Link{}, err
	}
	if len(types) > MaxPreferences {
		return Link{}, fmt.Errorf("a link can hold at most %d types", MaxPreferences)
	}
	for _, kind := range append([]string{""}, types...) { // "" has the domain read even if there are no types
		scope, err := ParseScope(domain, kind)
		if err != nil {
			return Link{}, err
		}
		link.Domain = scope.Domain
		if scope.Type != "" {
			link.Types = append(link.Types, scope.Type)
		}
	}
	return link, nil
}

// URLs are the two links for one message.
type URLs struct {
	Page string `json:"page"`
	// OneClick mutes the link's types (RFC 8058). It is "" for no mutable types, and for an exempt address.
	OneClick string `json:"one_click,omitempty"`
}

// Links makes and checks the links in mail, and keeps the keys that seal them.
type Links struct {
	database
	replica *Replica
}

// Mint makes the URLs of a link. They do not expire.
func (l *Links) Mint(link Link) (URLs, error) {
	base := l.config().Pages.PublicURL
	if base == "" {
		return URLs{}, ErrNoPages
	}
	link.Types = Mutable(l.config(), link.Types)
	payload, err := l.payload(link)
	if err != nil {
		return URLs{}, err
	}
	key, err := signingKey(l.replica)
	if err != nil {
		return URLs{}, err
	}
	url := func(purpose Purpose) string { return base + "/" + string(purpose) + "/" + key.seal(purpose, payload) }
	if len(link.Types) == 0 || exempts(l.config(), link.Address) || len(payload) > maxPayload {
		return URLs{Page: url(ForPage)}, nil
	}
	return URLs{Page: url(ForPage), OneClick: url(ForOneClick)}, nil
}

// payload is the text that a token seals. A list of types that is too long for it is
// stored as an entry, and the payload has only that entry's id.
func (l *Links) payload(link Link) (string, error) {
	fields := []string{string(link.Address), string(link.Domain)}
	types := slices.Compact(slices.Sorted(slices.Values(link.Types)))
	if len(types) > MaxPreferences {
		types = nil // the link is about the whole domain
	}
	for _, kind := range types {
		fields = append(fields, string(kind))
	}
	if payload := strings.Join(fields, fieldBreak); len(payload) <= maxPayload {
		return payload, nil
	}
	list, err := json.Marshal(types)
	if err != nil {
		return "", err
	}
	id := hashOf(string(list))
	return strings.Join(append(fields[:2], storedList+id), fieldBreak), l.db.Write(func(tx *bbolt.Tx) error {
		if old := getEntry(tx, listKind+id); len(old.Value) == 0 {
			return l.replica.putLocal(tx, old, list)
		}
		return nil
	})
}

func (k *linkKey) seal(purpose Purpose, payload string) string {
	head := tokenVersion + k.id
	return head + tokenEncoding.EncodeToString(k.aead.Seal(nil, nil, []byte(payload), []byte(head+string(purpose))))
}

// Open checks a token. Any error but ErrBadLink is the store's.
func (l *Links) Open(purpose Purpose, token string) (link Link, err error) {
	const headLength = len(tokenVersion) + keyIDLength
	if len(token) < headLength || strings.ContainsAny(token, "\r\n") { // which base64 would skip
		return Link{}, ErrBadLink
	}
	sealed, err := tokenEncoding.DecodeString(token[headLength:])
	if err != nil {
		return Link{}, ErrBadLink
	}
	err = l.db.Read(func(tx *bbolt.Tx) error {
		key, err := keyOf(getEntry(tx, linkKeyKind+token[len(tokenVersion):headLength]))
		if err != nil {
			return ErrBadLink
		}
		payload, err := key.aead.Open(nil, nil, sealed, []byte(token[:headLength]+string(purpose)))
		fields := strings.Split(string(payload), fieldBreak)
		if err != nil || len(fields) < 2 {
			return ErrBadLink
		}
		link = Link{Address: email.Address(fields[0]), Domain: email.Domain(fields[1])}
		for _, field := range fields[2:] {
			if id, stored := strings.CutPrefix(field, storedList); stored {
				return json.Unmarshal(getEntry(tx, listKind+id).Value, &link.Types)
			}
			link.Types = append(link.Types, email.Type(field))
		}
		return nil
	})
	return link, err
}

// RotateKey makes new links with a new key. Links already sent go on working,
// unless revokeOld is set.
func (l *Links) RotateKey(revokeOld bool) error {
	err := l.db.Write(func(tx *bbolt.Tx) error {
		if revokeOld {
			for _, old := range validKeys(tx) {
				if err := l.replica.putLocal(tx, old, nil); err != nil {
					return err
				}
			}
		}
		return addKey(tx, l.replica)
	})
	if err == nil {
		l.log.Info("the key for links was rotated", "old_links_revoked", revokeOld)
	}
	return err
}
