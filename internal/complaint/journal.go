package complaint

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/store"
)

// Mail is a message that went to one person.
type Mail struct {
	Time      time.Time
	MessageID string
	To        email.Address
	From      email.Domain
	// Types has several entries for a digest of several.
	Types    []email.Type
	Campaign email.Campaign
}

// countedAs is the one type under which a message and its complaint are counted.
func (m Mail) countedAs() email.Type {
	if len(m.Types) == 1 {
		return m.Types[0]
	}
	return "digest"
}

// The journal is written for every message and read for one in a thousand, so it
// has no index: it is pages of lines, appended in order and searched from the
// newest. A page's key is its number and then its time. A line is
//
//	"\n" hash of the Message-ID "\t" person "\t" From domain { "\t" type } [ "\t " campaign ]
//
// No type begins with a space.
// The bucket's sequence is the number of bytes in all pages.
const (
	pageSize = 64 << 10
	// maxCandidates bounds a search for a Message-ID that a sender uses again and again.
	maxCandidates = 100_000
	// pagesPerRead keeps read transactions short.
	pagesPerRead = 200
)

var notInLine = strings.NewReplacer("\n", " ", "\t", " ")

func idNeedle(messageID string) []byte {
	sum := sha256.Sum256([]byte(bareID(messageID)))
	return append(base64.RawURLEncoding.AppendEncode([]byte("\n"), sum[:12]), '\t')
}

func addressNeedle(person email.Address) []byte {
	return []byte("\t" + notInLine.Replace(string(person)) + "\t")
}

func appendLine(page []byte, m Mail) []byte {
	page = append(page, idNeedle(m.MessageID)...)
	page = append(page, addressNeedle(m.To)[1:]...) // the two needles share a tab
	page = append(page, notInLine.Replace(string(m.From))...)
	for _, kind := range m.Types {
		page = append(page, "\t"+notInLine.Replace(string(kind))...)
	}
	if m.Campaign != "" {
		page = append(page, "\t "+notInLine.Replace(string(m.Campaign))...)
	}
	return page
}

func mailOf(line []byte) (m Mail) {
	text, campaign, _ := strings.Cut(string(line), "\t ")
	m.Campaign = email.Campaign(campaign)
	if fields := strings.Split(text, "\t"); len(fields) >= 3 {
		m.To, m.From = email.Address(fields[1]), email.Domain(fields[2])
		for _, kind := range fields[3:] {
			m.Types = append(m.Types, email.Type(kind))
		}
	}
	return m
}

// appendJournal adds a batch on new pages, each dated by its last line.
func appendJournal(tx *bbolt.Tx, batch []Mail, most config.Size) error {
	journal := tx.Bucket(journalBucket)
	journal.FillPercent = 1
	var page []byte
	for i, m := range batch {
		page = appendLine(page, m)
		if len(page) < pageSize && i < len(batch)-1 {
			continue
		}
		number, err := tx.Bucket(stateBucket).NextSequence()
		if err == nil {
			err = setPage(journal, append(binary.BigEndian.AppendUint64(nil, number), timeKey(m.Time)...), page)
		}
		if err != nil {
			return err
		}
		page = nil // bbolt keeps the bytes until the commit
	}
	return trimJournal(tx, most, time.Time{})
}

// setPage writes a page, or with no lines deletes it, and keeps the size true.
func setPage(journal *bbolt.Bucket, key, lines []byte) error {
	err := journal.SetSequence(journal.Sequence() + uint64(len(lines)) - uint64(len(journal.Get(key))))
	if len(lines) == 0 {
		return errors.Join(err, journal.Delete(key))
	}
	return errors.Join(err, journal.Put(key, lines))
}

func trimJournal(tx *bbolt.Tx, most config.Size, oldest time.Time) error {
	journal := tx.Bucket(journalBucket)
	for {
		key, _ := journal.Cursor().First()
		if key == nil || journal.Sequence() <= uint64(most) && !timeOf(key[8:]).Before(oldest) {
			return nil
		}
		if err := setPage(journal, key, nil); err != nil {
			return err
		}
	}
}

// pagesWith visits the pages that hold needle, newest first, while visit returns true.
func pagesWith(db *store.DB, needle []byte, visit func(key, lines []byte) bool) (err error) {
	for before := []byte{0xff}; before != nil && err == nil; {
		err = db.Read(func(tx *bbolt.Tx) error {
			cursor := tx.Bucket(journalBucket).Cursor()
			step := cursor.Prev // to the newest page that is older than before
			if key, _ := cursor.Seek(before); key == nil {
				step = cursor.Last
			}
			for range pagesPerRead {
				key, lines := step()
				step, before = cursor.Prev, bytes.Clone(key)
				if key == nil || bytes.Contains(lines, needle) && !visit(key, lines) {
					before = nil
					break
				}
			}
			return nil
		})
	}
	return err
}

// searchJournal returns, newest first, at most n messages whose line holds needle and that fit.
func searchJournal(db *store.DB, needle []byte, n int, fits func(Mail) bool) (found []Mail, err error) {
	err = pagesWith(db, needle, func(_, lines []byte) bool {
		for _, line := range slices.Backward(splitLines(lines)) {
			if len(found) < n && bytes.Contains(line, needle) && fits(mailOf(line)) {
				found = append(found, mailOf(line))
			}
		}
		return len(found) < n
	})
	return found, err
}

// splitLines leaves each line its leading newline.
func splitLines(page []byte) (lines [][]byte) {
	for len(page) > 0 {
		end := 1 + bytes.IndexByte(page[1:], '\n')
		if end == 0 {
			end = len(page)
		}
		lines, page = append(lines, page[:end]), page[end:]
	}
	return lines
}

func forgetInJournal(db *store.DB, person email.Address) error {
	needle := addressNeedle(person)
	var keys [][]byte
	err := pagesWith(db, needle, func(key, _ []byte) bool {
		keys = append(keys, bytes.Clone(key))
		return true
	})
	for some := range slices.Chunk(keys, pagesPerRead) {
		err = errors.Join(err, db.Write(func(tx *bbolt.Tx) (err error) {
			journal := tx.Bucket(journalBucket)
			for _, key := range some {
				kept := slices.DeleteFunc(splitLines(journal.Get(key)), func(line []byte) bool { return bytes.Contains(line, needle) })
				err = errors.Join(err, setPage(journal, key, bytes.Join(kept, nil)))
			}
			return err
		}))
	}
	return err
}
