package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"time"

	gomilter "github.com/emersion/go-milter"

	"postweir/internal/config"
	"postweir/internal/topic"
	"postweir/internal/wake"
)

// feedWatchdog calls feed after each trial decision that succeeds. If one hangs, so
// does this, and systemd restarts the daemon (sd_watchdog_enabled(3)).
func feedWatchdog(ctx context.Context, log *slog.Logger, every time.Duration, decide func() error, feed func()) {
	for ctx.Err() == nil {
		if err := decide(); err != nil {
			log.Error("a trial decision failed, so systemd's watchdog is not fed", "error", err)
		} else {
			feed()
		}
		wake.Sleep(ctx, every)
	}
}

// trial goes the way of a message through the hooks' own sockets, as far as that
// leaves no trace. It writes nothing, since a restart would not mend a stuck disk.
type trial struct {
	// hooks is the configuration that the sockets were opened with.
	hooks *config.Config
	// readParts takes the lock of each part, and reads the ceiling's counter.
	readParts func()
}

const trialTimeout = 10 * time.Second

func (t trial) decide() error {
	t.readParts()
	return errors.Join(t.through(t.hooks.Milter.Listen, tryMilter), t.through(t.hooks.Policy.Listen, tryPolicyHook))
}

func (t trial) through(endpoint config.Endpoint, try func(network, address string) error) error {
	if endpoint == "" {
		return nil
	}
	network, address, err := t.hooks.Socket(endpoint)
	if err != nil {
		return err
	}
	return try(network, address)
}

// tryMilter has a message labelled and its cap charged, and then gives it up, which refunds the cap.
func tryMilter(network, address string) error {
	const mailbox = "watchdog@postweir.invalid"
	options := gomilter.ClientOptions{ReadTimeout: trialTimeout, WriteTimeout: trialTimeout}
	session, err := gomilter.NewClientWithOptions(network, address, options).Session()
	if err != nil {
		return err
	}
	defer session.Close()
	step := func(_ *gomilter.Action, failed error) { err = cmp.Or(err, failed) }
	step(session.Conn("localhost", gomilter.FamilyInet, 0, "127.0.0.1"))
	step(nil, session.Macros(gomilter.CodeMail, "{auth_authen}", mailbox)) // a login is always trusted
	step(session.Mail(mailbox, nil))
	step(session.Rcpt(mailbox, nil))
	step(session.HeaderField("X-Notification-Priority", " low"))
	step(session.HeaderEnd())
	for chunk := range slices.Chunk(bytes.Repeat([]byte("\r\n"), topic.BodySize/2), gomilter.MaxBodyChunk) { // the caps wait for this much
		step(session.BodyChunk(chunk))
	}
	step(nil, session.Abort())
	step(session.Conn("localhost", gomilter.FamilyInet, 0, "127.0.0.1")) // answered only when all of the above is done
	return err
}

// tryPolicyHook sends no request, which would count as a call from Postfix.
func tryPolicyHook(network, address string) error {
	conn, err := net.DialTimeout(network, address, trialTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = errors.Join(conn.SetDeadline(time.Now().Add(trialTimeout)), conn.(interface{ CloseWrite() error }).CloseWrite())
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn) // the hook closes its end once it has read ours
	return err
}
