// Package queue moves mail into and out of Postfix's hold queue with Postfix's
// own commands: directly as root, and otherwise through the queue helper. Only
// root can delete mail.
//
// An order names each message by its long queue id, and the queue that it must
// be in. An error means that the fate of the ids not reported as done is
// unknown, unless it is a NotBegunError: list the queue to learn it.
package queue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"postweir/internal/email"
	"postweir/internal/postfix"
)

// Postfix is one instance's queue.
type Postfix struct {
	ConfigDir string
	// Helper is the queue helper's socket, which root does not use.
	Helper string
}

// Do carries out an order and returns the ids that it moved.
func (p Postfix) Do(ctx context.Context, order Order) (done []email.QueueID, err error) {
	if os.Geteuid() == 0 {
		return perform(ctx, p.ConfigDir, order)
	}
	return askHelper(ctx, p.Helper, order)
}

// Check tells why mail put on hold could not be released safely, if it could not.
func (p Postfix) Check(ctx context.Context) error {
	main, err := postfix.Load(p.ConfigDir)
	if err != nil {
		return err
	}
	if !main.Enabled("enable_long_queue_ids") {
		return fmt.Errorf("short queue ids repeat: set enable_long_queue_ids = yes in %s and reload Postfix", main.MainFile())
	}
	if _, err := postfix.Command("postsuper"); err != nil {
		return err
	}
	if err := checkVersion(ctx); err != nil {
		return err
	}
	_, err = p.Do(ctx, Order{Verb: Rehold})
	return err
}

// ErrDeleteNeedsRoot is why nobody else can delete.
var ErrDeleteNeedsRoot = errors.New("deleting mail needs root, and postweir queue-helper never does it: use sudo")

// Delete destroys messages on the hold queue, without a bounce, and returns those
// that it found there. It is no Verb, so that no order to the helper can ask for it.
func (p Postfix) Delete(ctx context.Context, ids []email.QueueID) (deleted []email.QueueID, err error) {
	if os.Geteuid() != 0 {
		return nil, ErrDeleteNeedsRoot
	}
	if err := validateIDs(ids); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	return postsuper(ctx, p.ConfigDir, usage{"-d", "hold", ": removed"}, ids)
}

// checkVersion asks with -d, since main.cf may name any version for the SMTP banner.
func checkVersion(ctx context.Context) error {
	cmd, stderr, err := command(ctx, "postconf", "-d", "-h", "mail_version")
	if err != nil {
		return err
	}
	version, err := cmd.Output()
	if err != nil {
		return failure("postconf", err, stderr)
	}
	return canExpire(strings.TrimSpace(string(version)))
}

// canExpire refuses a Postfix without the option -f of postsuper(1). There each
// expiry would fail, and hold up the releases behind it.
func canExpire(version string) error {
	if postfix.ParseVersion(version).Before(postfix.Version{3, 5}) {
		return fmt.Errorf("held mail can be expired only from Postfix 3.5 on, and this is %.20q: upgrade Postfix", version)
	}
	return nil
}
