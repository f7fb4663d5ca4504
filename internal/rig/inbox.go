package rig

import (
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// Stage is a point of the SMTP dialogue at which a script is asked.
type Stage string

// The stages. AtData is the end of the data.
const (
	AtConnect Stage = "connect"
	AtMail    Stage = "mail"
	AtRcpt    Stage = "rcpt"
	AtData    Stage = "data"
)

// Attempt is one step of a client.
type Attempt struct {
	Stage Stage
	At    time.Time
	// Open is how many connections there are.
	Open int
	// Client is the sender's IP address.
	Client string
	// Messages counts those that this connection has delivered before.
	Messages int
	From     string
	// To is the recipient being asked for, and Accepted those of this message so far.
	To       string
	Accepted []string
	// Data is the content, at AtData.
	Data []byte
	// Reply is what the script answered.
	Reply string
}

// inbox is what a Receiver's connections share.
type inbox struct {
	mu       sync.Mutex
	script   func(Attempt) string
	attempts []Attempt
	mail     []Mail
	open     map[net.Conn]bool
}

// Script sets what answers each step: "" to accept, or a whole reply such as
// "421 4.7.28 slow down". Connections call it concurrently, and it may block.
// Nil accepts everything again.
func (in *inbox) Script(script func(Attempt) string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.script = script
}

// Attempts returns every step so far.
func (in *inbox) Attempts() []Attempt {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.attempts)
}

// All returns the accepted mail in order of arrival.
func (in *inbox) All() []Mail {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.mail)
}

// To returns the mail for one envelope recipient, in any letter case.
func (in *inbox) To(address string) []Mail {
	return slices.DeleteFunc(in.All(), func(m Mail) bool {
		return !slices.ContainsFunc(m.To, func(to string) bool { return strings.EqualFold(to, address) })
	})
}

// ask returns the script's reply, and keeps the attempt and any mail that it delivers.
func (in *inbox) ask(a Attempt) string {
	in.mu.Lock()
	a.At, a.Open = time.Now(), len(in.open)
	script := in.script
	in.mu.Unlock()
	if script != nil {
		a.Reply = script(a)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.attempts = append(in.attempts, a)
	if a.Stage == AtData && a.Reply == "" {
		in.mail = append(in.mail, Mail{From: a.From, To: a.Accepted, Data: a.Data, At: time.Now(), Client: a.Client})
	}
	return a.Reply
}

func (in *inbox) opened(conn net.Conn) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.open[conn] = true
}

func (in *inbox) closed(conn net.Conn) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.open, conn)
}

func (in *inbox) closeAll() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for conn := range in.open {
		conn.Close()
	}
}
