package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"postweir/digest"
	"postweir/internal/config"
	"postweir/internal/control"
	"postweir/internal/daemon/parts"
	"postweir/internal/email"
	"postweir/internal/postfix/queue"
	"postweir/policy"
)

// QueueOrder is a command for some of the held mail.
type QueueOrder struct {
	Command   policy.Command
	Selection policy.Selection
}

// deletion names the mail that the operator has agreed to delete.
type deletion struct {
	Selection policy.Selection
	Shown     []email.QueueID
}

// setAside is the mail that may now be deleted, and the reason for each message that may not.
type setAside struct {
	Tickets []policy.Ticket
	Left    map[email.QueueID]string
}

// The tasks of `postweir queue` and `postweir setup --undo`.
var (
	QueueList = Task[policy.Selection, []policy.Ticket]{"/queue/list", openTickets,
		func(_ context.Context, p *parts.Parts, s policy.Selection) ([]policy.Ticket, error) {
			return p.Engine.Held(s), nil
		}}
	QueueAct = Task[QueueOrder, policy.Result]{"/queue/act", openTickets,
		func(ctx context.Context, p *parts.Parts, order QueueOrder) (policy.Result, error) {
			return p.Engine.Act(ctx, order.Command, order.Selection)
		}}
	QueuePause = Task[bool, control.None]{"/queue/pause", openTickets,
		func(_ context.Context, p *parts.Parts, paused bool) (control.None, error) {
			return control.None{}, p.Engine.PauseQueue(paused)
		}}
	QueueHandBack = Task[control.None, control.None]{"/queue/hand-back", openTickets,
		func(_ context.Context, p *parts.Parts, _ control.None) (control.None, error) {
			return control.None{}, p.Engine.HandBack()
		}}
	// SpoolFlush is DigestFlush that also works with no daemon.
	SpoolFlush = Task[email.Address, digest.Flushed]{DigestFlush, openSpool,
		func(ctx context.Context, p *parts.Parts, address email.Address) (digest.Flushed, error) {
			return p.Mailer.Flush(ctx, address)
		}}

	queueSetAside = Task[deletion, setAside]{"/queue/set-aside", openTickets,
		func(ctx context.Context, p *parts.Parts, d deletion) (setAside, error) {
			tickets, result, err := p.Engine.SetAside(ctx, d.Selection, d.Shown)
			return setAside{tickets, result.Left}, err
		}}
	queueDeleted = Task[[]policy.Ticket, control.None]{"/queue/deleted", openTickets,
		func(_ context.Context, p *parts.Parts, deleted []policy.Ticket) (control.None, error) {
			return control.None{}, p.Engine.NoteDeleted(deleted)
		}}
)

func serveQueue(mux *http.ServeMux, p *parts.Parts) {
	QueueList.handle(mux, p)
	QueueAct.handle(mux, p)
	QueuePause.handle(mux, p)
	QueueHandBack.handle(mux, p)
	queueSetAside.handle(mux, p)
	queueDeleted.handle(mux, p)
}

// DeleteHeld destroys those of the selected messages that the operator was shown.
// It runs postsuper itself, as root, since the daemon cannot delete mail.
func DeleteHeld(ctx context.Context, cfg *config.Config, s policy.Selection, shown []policy.Ticket) (policy.Result, error) {
	result := policy.Result{Left: map[email.QueueID]string{}}
	aside, err := queueSetAside.Call(ctx, cfg, deletion{Selection: s, Shown: idsOf(shown)})
	if err != nil {
		return result, err
	}
	maps.Copy(result.Left, aside.Left)
	for batch := range slices.Chunk(aside.Tickets, queue.MaxOrder) {
		if err := deleteBatch(ctx, cfg, batch, &result); err != nil {
			return result, fmt.Errorf("stopped after %d messages, and the rest are kept on hold: %w", result.Done, err)
		}
	}
	return result, nil
}

func deleteBatch(ctx context.Context, cfg *config.Config, batch []policy.Ticket, result *policy.Result) error {
	ids, deleteErr := queue.Postfix{ConfigDir: cfg.Postfix.ConfigDir}.Delete(ctx, idsOf(batch))
	var deleted []policy.Ticket
	for _, t := range batch {
		if slices.Contains(ids, t.QueueID) {
			deleted = append(deleted, t)
		} else {
			result.Left[t.QueueID] = "it is not in the hold queue"
		}
	}
	result.Done += len(deleted)
	_, err := queueDeleted.Call(ctx, cfg, deleted)
	return errors.Join(deleteErr, err)
}

func idsOf(tickets []policy.Ticket) (ids []email.QueueID) {
	for _, t := range tickets {
		ids = append(ids, t.QueueID)
	}
	return ids
}
