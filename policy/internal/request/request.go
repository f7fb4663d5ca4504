// Package request reads Postfix's policy delegation protocol (SMTPD_POLICY_README).
//
// After an error the connection is out of step and must be closed, which is how
// the protocol reports trouble.
package request

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"

	"postweir/internal/email"
)

// Postfix sends about 30 attributes, none longer than an SMTP command line.
const (
	usualRequest  = 1 << 10
	maxLine       = 16 << 10
	maxAttributes = 200
)

// Stage is the SMTP command about which Postfix asks.
type Stage uint8

// The stages at which mail is counted. Every other is Other.
const (
	Other Stage = iota
	Recipient
	Data
	EndOfMessage
)

// Request holds the attributes that postweir uses.
type Request struct {
	Stage Stage
	// Instance is the same in all requests about one message.
	Instance string
	// QueueID is empty at the first recipient.
	QueueID email.QueueID
	Client  netip.AddrPort
	Login   string
	Sender  string
	// After RCPT, Recipient is set only if Recipients is 1.
	Recipient  string
	Recipients int
}

// Reader reads the requests of one connection.
type Reader struct{ lines *bufio.Scanner }

// NewReader starts with a small buffer, since Postfix may connect anew for each request.
func NewReader(r io.Reader) Reader {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, usualRequest), maxLine)
	return Reader{lines}
}

// ErrMalformed is wrapped by each error that is not the connection's own.
var ErrMalformed = errors.New("not a policy request")

// Read returns the next request.
func (r Reader) Read() (Request, error) {
	var request Request
	understood := false
	for range maxAttributes + 1 {
		if !r.lines.Scan() {
			if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
				return Request{}, fmt.Errorf("%w: a line is over the limit of %d bytes", ErrMalformed, maxLine)
			}
			return Request{}, cmp.Or(r.lines.Err(), io.EOF)
		}
		line := r.lines.Bytes()
		equals := bytes.IndexByte(line, '=')
		switch {
		case len(line) == 0 && understood:
			return request, nil
		case len(line) == 0:
			return Request{}, fmt.Errorf("%w: it lacks request=smtpd_access_policy", ErrMalformed)
		case equals < 0:
			return Request{}, fmt.Errorf("%w: %.40q is not name=value", ErrMalformed, line)
		case equals == len(line)-1: // half of all attributes are empty
		case string(line) == "request=smtpd_access_policy":
			understood = true
		default:
			request.set(line[:equals], line[equals+1:])
		}
	}
	return Request{}, fmt.Errorf("%w: it is over the limit of %d attributes", ErrMalformed, maxAttributes)
}

var stages = map[string]Stage{"RCPT": Recipient, "DATA": Data, "END-OF-MESSAGE": EndOfMessage}

// set leaves a number or an address at zero where Postfix says "unknown".
func (r *Request) set(name, value []byte) {
	switch string(name) {
	case "protocol_state":
		r.Stage = stages[string(value)]
	case "instance":
		r.Instance = string(value)
	case "queue_id":
		r.QueueID = email.QueueID(value)
	case "client_address":
		address, _ := netip.ParseAddr(string(value))
		r.Client = netip.AddrPortFrom(address.Unmap(), r.Client.Port())
	case "client_port":
		port, _ := strconv.ParseUint(string(value), 10, 16)
		r.Client = netip.AddrPortFrom(r.Client.Addr(), uint16(port))
	case "sasl_username":
		r.Login = string(value)
	case "sender":
		r.Sender = string(value)
	case "recipient":
		r.Recipient = string(value)
	case "recipient_count":
		count, _ := strconv.ParseUint(string(value), 10, 20)
		r.Recipients = int(count)
	}
}
