package rig

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/emersion/go-smtp"
)

type sessionListener struct {
	net.Listener
	inbox *inbox
}

func (l sessionListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.inbox.opened(conn)
	return &session{Conn: conn, inbox: l.inbox, state: Attempt{Client: conn.RemoteAddr().(*net.TCPAddr).IP.String()}}, nil
}

// session is both the connection and its smtp.Session, because go-smtp has no
// hook for the greeting and none for the end of a connection that never said EHLO.
type session struct {
	net.Conn
	inbox   *inbox
	state   Attempt
	greeted bool
	// hangUp closes the connection after the next reply, as a 421 must.
	hangUp bool
}

func (s *session) Write(reply []byte) (int, error) {
	if !s.greeted {
		s.greeted = true
		if refusal := s.ask(AtConnect, "", nil); refusal != "" {
			reply, s.hangUp = []byte(refusal+"\r\n"), true
		}
	}
	if s.hangUp {
		defer s.Close()
	}
	if s.hangUp || strings.HasPrefix(string(reply), "221 ") {
		s.inbox.closed(s.Conn) // before the client can read this and connect again
	}
	return s.Conn.Write(reply)
}

func (s *session) Close() error {
	s.inbox.closed(s.Conn)
	return s.Conn.Close()
}

func (s *session) ask(stage Stage, to string, data []byte) string {
	a := s.state
	a.Stage, a.To, a.Data = stage, to, data
	return s.inbox.ask(a)
}

func (s *session) answer(stage Stage, to string, data []byte) error {
	reply := s.ask(stage, to, data)
	if reply == "" {
		return nil
	}
	digits, text, _ := strings.Cut(reply, " ")
	code, err := strconv.Atoi(digits)
	if err != nil {
		panic(fmt.Sprintf("the script's reply %q has no code", reply))
	}
	s.hangUp = code == 421
	return &smtp.SMTPError{Code: code, EnhancedCode: smtp.NoEnhancedCode, Message: text}
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	s.state.From = from
	return s.answer(AtMail, "", nil)
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	err := s.answer(AtRcpt, to, nil)
	if err == nil {
		s.state.Accepted = append(s.state.Accepted, to)
	}
	return err
}

func (s *session) Data(content io.Reader) error {
	data, err := io.ReadAll(content)
	if err == nil {
		err = s.answer(AtData, "", data)
	}
	if err == nil {
		s.state.Messages++
	}
	return err
}

func (s *session) Reset()        { s.state.From, s.state.Accepted = "", nil }
func (s *session) Logout() error { return nil }
