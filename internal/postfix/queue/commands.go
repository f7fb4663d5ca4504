package queue

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"postweir/internal/email"
	"postweir/internal/postfix"
)

const (
	orderTimeout = 2 * time.Minute
	// wakeSingly is how many fresh messages are still woken one by one. That
	// spares a scan of the deferred queue, and reaches a destination that the
	// queue manager has marked dead, as a probe must.
	wakeSingly = 2
	wakers     = 4
)

// perform needs root.
func perform(ctx context.Context, configDir string, order Order) ([]email.QueueID, error) {
	if err := order.validate(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	done, err := postsuper(ctx, configDir, verbs[order.Verb], order.ids())
	if order.Verb != Rehold {
		err = cmp.Or(err, wake(ctx, configDir, order))
	}
	return done, err
}

func postsuper(ctx context.Context, configDir string, verb usage, ids []email.QueueID) (done []email.QueueID, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	var input strings.Builder
	for _, id := range ids {
		input.WriteString(string(id) + "\n")
	}
	cmd, stderr, err := command(ctx, "postsuper", "-c", configDir, verb.flag, "-", verb.queue)
	if err == nil {
		cmd.Stdin = strings.NewReader(input.String())
		err = cmd.Start()
	}
	if err != nil {
		return nil, NotBegunError{err}
	}
	err = failure("postsuper", cmd.Wait(), stderr)
	for line := range strings.Lines(stderr.String()) {
		if subject, confirmed := strings.CutSuffix(strings.TrimSpace(line), verb.confirmation); confirmed {
			done = append(done, email.QueueID(subject[strings.LastIndexByte(subject, ' ')+1:]))
		}
	}
	return done, err
}

// wake makes Postfix try released mail now. postsuper only moves it to the deferred queue.
func wake(ctx context.Context, configDir string, order Order) error {
	singly := order.ids()
	if len(order.Fresh) > wakeSingly || len(singly) == 0 {
		if err := run(ctx, "postkick", "-c", configDir, "public", "qmgr", "D"); err != nil {
			return fmt.Errorf("the queue manager cannot be reached, so Postfix may be stopped: %w", err)
		}
		singly = order.Tried
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(wakers)
	for _, id := range singly {
		group.Go(func() error {
			return run(ctx, "postqueue", "-c", configDir, "-i", string(id))
		})
	}
	return group.Wait()
}

func run(ctx context.Context, name string, args ...string) error {
	cmd, stderr, err := command(ctx, name, args...)
	if err != nil {
		return err
	}
	err = cmd.Run()
	if name == "postkick" && diedOfClosedPipe(err) {
		err = nil // the queue manager can take the request and hang up before postkick's last byte
	}
	return failure(name, err, stderr)
}

func diedOfClosedPipe(err error) bool {
	exit, ran := errors.AsType[*exec.ExitError](err)
	return ran && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGPIPE
}

// command collects what the program writes to standard error, where Postfix reports.
func command(ctx context.Context, name string, args ...string) (*exec.Cmd, *bytes.Buffer, error) {
	path, err := postfix.Command(name)
	if err != nil {
		return nil, nil, err
	}
	cmd, stderr := exec.CommandContext(ctx, path, args...), new(bytes.Buffer)
	cmd.Stderr = stderr
	return cmd, stderr, nil
}

func failure(name string, err error, stderr *bytes.Buffer) error {
	if err == nil {
		return nil
	}
	text := strings.TrimSpace(stderr.String())
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	// Not wrapped, or the program's exit code would become ours.
	return fmt.Errorf("%s (%s)", cmp.Or(email.Printable(lastLine), name+" failed"), err.Error())
}
