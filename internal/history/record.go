package history

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"postweir/internal/email"
	"postweir/internal/event"
)

// A record is one event: its length as a uvarint, the time in Unix nanoseconds,
// the priority, a byte of flags, the client's 16 bytes, and then each text after
// its own length. JSON would cost the policy hook several times as much.
const (
	recordHead = 8 + 1 + 1 + 16
	// maxText cuts a text, such as a provider's reply, in bytes.
	maxText = 600
)

var errBadRecord = errors.New("an event cannot be read")

// textsOf and flagsOf give the stored order. Add only at the end.
func textsOf(m *event.Mail) [21]*string {
	return [...]*string{
		(*string)(&m.Action), (*string)(&m.QueueID), (*string)(&m.Recipient), (*string)(&m.Type), &m.Rule, &m.Limit, &m.Why,
		(*string)(&m.Campaign), (*string)(&m.Source), &m.Login, &m.Sender, (*string)(&m.SendingDomain), &m.MessageID,
		(*string)(&m.From), &m.Subject, (*string)(&m.OrigRecipient), (*string)(&m.Provider), (*string)(&m.Class), (*string)(&m.QueuedAs),
		&m.DSN, &m.Relay,
	}
}

func flagsOf(m *event.Mail) [6]*bool {
	return [...]*bool{&m.Observed, &m.Bulk, &m.Explicit, &m.Exempt, &m.Trusted, &m.Account}
}

func cut(text string) string { return text[:min(len(text), maxText)] }

func encode(m *event.Mail) []byte {
	var flags byte
	for i, flag := range flagsOf(m) {
		if *flag {
			flags |= 1 << i
		}
	}
	client := m.Client.As16()
	body := appendTime(make([]byte, 0, 512), m.Time)
	body = append(append(body, byte(m.Priority), flags), client[:]...)
	for _, text := range textsOf(m) {
		body = appendSized(body, cut(*text))
	}
	return appendSized(make([]byte, 0, len(body)+binary.MaxVarintLen16), body)
}

func appendSized[Text string | []byte](to []byte, text Text) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// sized finds the start and end of what appendSized wrote at an offset.
func sized(data []byte, offset int) (start, end int, ok bool) {
	size, width := binary.Uvarint(data[offset:])
	start = offset + width
	return start, start + int(size), width > 0 && size <= uint64(len(data)-start)
}

// timeOf reads the time of a record that encode has just made.
func timeOf(record []byte) time.Time {
	start, _, _ := sized(record, 0)
	return readTime(record[start:])
}

func readTime(data []byte) time.Time { return time.Unix(0, int64(binary.BigEndian.Uint64(data))) }

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func appendTime(to []byte, t time.Time) []byte {
	return binary.BigEndian.AppendUint64(to, uint64(t.UnixNano()))
}

// eachRecord decodes records that follow one another.
func eachRecord(records []byte, visit func(*event.Mail)) error {
	var m event.Mail
	for offset := 0; offset < len(records); {
		start, end, ok := sized(records, offset)
		if !ok || !decode(records[start:end], &m) {
			return errBadRecord
		}
		visit(&m)
		offset = end
	}
	return nil
}

func decode(body []byte, m *event.Mail) (ok bool) {
	if len(body) < recordHead {
		return false
	}
	*m = event.Mail{Time: readTime(body), Priority: email.Priority(body[8])}
	for i, flag := range flagsOf(m) {
		*flag = body[9]&(1<<i) != 0
	}
	if client := [16]byte(body[10:]); client != [16]byte{} {
		m.Client = netip.AddrFrom16(client).Unmap()
	}
	whole, offset := string(body), recordHead
	for _, text := range textsOf(m) {
		if offset == len(body) {
			break // written before the other texts were added
		}
		start, end, ok := sized(body, offset)
		if !ok {
			return false
		}
		*text, offset = whole[start:end], end
	}
	return true
}
