package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/postfix/queue"
	"postweir/internal/provider"
	"postweir/internal/wake"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/lane"
	"postweir/policy/internal/pacer"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
)

// queueCommands list the held mail, and carry out the operator's word on it.
type queueCommands struct {
	parts  *pacer.Parts
	orders *pacer.Orders
}

// TicketState is where a message stands, for the operator.
type TicketState string

// The states.
const (
	// TicketHeld waits for its turn.
	TicketHeld TicketState = "held"
	// TicketInDoubt may have been held by someone else too, and stays.
	TicketInDoubt TicketState = "in_doubt"
	// TicketKept stays at the operator's word, or since its source is frozen or its campaign paused.
	TicketKept TicketState = "kept"
	// TicketMoving is just being put on hold or released.
	TicketMoving TicketState = "moving"
	// TicketOut is with Postfix, for delivery or for a retry of its own.
	TicketOut TicketState = "out"
)

// Ticket describes a message that postweir holds or follows.
type Ticket struct {
	QueueID    email.QueueID   `json:"queue_id"`
	State      TicketState     `json:"state"`
	Priority   email.Priority  `json:"priority"`
	Type       email.Type      `json:"type,omitempty"`
	Campaign   email.Campaign  `json:"campaign,omitempty"`
	Recipients []email.Address `json:"recipients"`
	Providers  []provider.Name `json:"providers"`
	Arrived    time.Time       `json:"arrived"`
	// Expires is when it is returned to its sender, if ever.
	Expires time.Time `json:"expires,omitzero"`
	// Limit is the one that it last waited for.
	Limit string `json:"limit,omitempty"`
	// Reholds counts how often it was deferred and put back on hold.
	Reholds int `json:"reholds"`
	// Source is whose mail it is, and Lanes are those by which it leaves.
	Source email.Source `json:"source,omitempty"`
	Lanes  []string     `json:"lanes,omitempty"`
	// Login, Sender and Client are as `postweir source` names them.
	Login  string `json:"login,omitempty"`
	Sender string `json:"sender,omitempty"`
	Client string `json:"client,omitempty"`
}

var shownStates = map[ticket.State]TicketState{ticket.Held: TicketHeld, ticket.Kept: TicketKept, ticket.Out: TicketOut}

func describe(p *pacer.Parts, cfg *config.Config, t *ticket.Ticket) Ticket {
	shown := cmp.Or(shownStates[t.State()], TicketMoving)
	if t.InDoubt(time.Now()) || t.State() == ticket.Unconfirmed && !p.Holding.HasLog {
		shown = TicketInDoubt
	}
	waitsFor, expires := t.Limit, t.Deadline(cfg)
	if stop := t.SourceStop(cfg, p.Stops); stop.Keeps() && shown == TicketHeld {
		shown, expires = TicketKept, time.Time{}
		if !t.OverQuota {
			waitsFor = stop.String()
		}
	}
	names, routes := t.Names(cfg), p.RoutesOf(cfg, t)
	var lanes []string
	for _, r := range routes {
		lanes = append(lanes, r.Lane.String())
	}
	slices.Sort(lanes)
	return Ticket{
		Source: t.Origin.Source, Lanes: slices.Compact(lanes),
		QueueID: t.ID, State: shown, Priority: t.Labels.Priority, Type: t.Labels.Type, Campaign: t.Labels.Campaign,
		Recipients: t.Recipients, Providers: budget.ProvidersOf(routes),
		Arrived: t.Arrived, Expires: expires, Limit: waitsFor, Reholds: t.Reholds,
		Login: names.Get(source.Login).Value, Sender: names.Get(source.Sender).Value, Client: names.Get(source.Client).Value,
	}
}

// Ticket finds one message.
func (c queueCommands) Ticket(id email.QueueID) (_ Ticket, found bool) {
	t, found := c.parts.Tickets.Get(id)
	if !found {
		return Ticket{}, false
	}
	return describe(c.parts, c.parts.Config(), &t), true
}

// Selection picks our messages on hold: those that meet all that it sets.
type Selection struct {
	IDs      []email.QueueID `json:"ids,omitempty"`
	Provider provider.Name   `json:"provider,omitempty"`
	Campaign email.Campaign  `json:"campaign,omitempty"`
	Priority *email.Priority `json:"priority,omitempty"`
	// InDoubt picks the mail that someone else may have held too, and vouches for it.
	InDoubt bool `json:"in_doubt,omitempty"`
	// Sources may name a login, a sender and a client. One that is malformed picks nothing.
	Sources []Source `json:"sources,omitempty"`
}

func (s Selection) isFromSources(cfg *config.Config, t *ticket.Ticket) bool {
	return !slices.ContainsFunc(s.Sources, func(wanted Source) bool {
		name, err := wanted.name(cfg)
		return err != nil || new(t.Names(cfg)).Get(name.Kind) != name
	})
}

// vouches reports whether the selection may take mail that someone else may have held too.
func (s Selection) vouches() bool { return len(s.IDs) > 0 || s.InDoubt }

// overrules reports whether it may take the mail that a stop keeps: only by naming what is stopped.
func (s Selection) overrules(stop source.Stop) bool {
	if stop.State == source.Paused {
		return len(s.IDs) > 0 || s.Campaign != ""
	}
	return len(s.IDs) > 0 || len(s.Sources) > 0
}

func (s Selection) matches(t *Ticket) bool {
	atDomain := func(to email.Address) bool { return to.Domain() == email.Domain(s.Provider) }
	onLane := func(name string) bool { return lane.Parse(string(s.Provider)).Includes(lane.Parse(name)) }
	return (!s.InDoubt || t.State == TicketInDoubt) && (s.Campaign == "" || s.Campaign == t.Campaign) && (s.Priority == nil || *s.Priority == t.Priority) &&
		(s.Provider == "" || slices.Contains(t.Providers, s.Provider) || slices.ContainsFunc(t.Recipients, atDomain) || slices.ContainsFunc(t.Lanes, onLane))
}

// Held lists the selected messages, by priority and then by age.
func (c queueCommands) Held(s Selection) []Ticket {
	cfg, found := c.parts.Config(), []Ticket{}
	named := slices.Sorted(slices.Values(s.IDs))
	for t := range c.parts.Tickets.AllOnHold() {
		_, isNamed := slices.BinarySearch(named, t.ID)
		if !isNamed && (len(named) > 0 || t.Unlisted > 0) || !s.isFromSources(cfg, &t) {
			continue
		}
		if shown := describe(c.parts, cfg, &t); s.matches(&shown) {
			found = append(found, shown)
		}
	}
	slices.SortFunc(found, func(a, b Ticket) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Arrived.Compare(b.Arrived), cmp.Compare(a.QueueID, b.QueueID))
	})
	return found
}

// Command is what the operator can do to held mail.
type Command string

// The commands.
const (
	// Release sends it now, outside all limits.
	Release Command = "release"
	// Expire returns it to its sender.
	Expire Command = "expire"
	// Keep leaves it on hold until it is released or expired by its id.
	Keep Command = "keep"

	// setAside is Keep before a deletion.
	setAside Command = "set aside"
)

// Result tells what came of a command.
type Result struct {
	Done int `json:"done"`
	// Left gives the reason for each selected message that was left as it is.
	Left map[email.QueueID]string `json:"left,omitempty"`
}

// settleTime is how long a command waits for mail that is just being moved.
const settleTime = 3 * time.Second

// Act carries out a command. Mail that is kept or in doubt may be someone
// else's, so it is released or expired only if the selection names its id, or
// asks for the mail in doubt. That of a frozen source or a paused campaign also
// if it names a source, or the campaign.
func (c queueCommands) Act(ctx context.Context, command Command, s Selection) (Result, error) {
	if !slices.Contains([]Command{Release, Expire, Keep}, command) {
		return Result{}, fmt.Errorf("%.20q is not a command: there are release, expire and keep", command)
	}
	return c.act(ctx, command, s, c.Held(s))
}

func (c queueCommands) act(ctx context.Context, command Command, s Selection, tickets []Ticket) (Result, error) {
	a := action{orders: c.orders, command: command, selection: s, result: Result{Left: map[email.QueueID]string{}}}
	for _, id := range s.IDs {
		a.result.Left[id] = "postweir does not hold it"
	}
	var selected []email.QueueID
	for _, t := range tickets {
		selected = append(selected, t.QueueID)
	}
	for began := time.Now(); len(selected) > 0; {
		var moving []email.QueueID
		for batch := range slices.Chunk(selected, 10*pacer.BatchSize) {
			again, err := a.do(context.WithoutCancel(ctx), batch)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return a.result, a.stoppedBy(err)
			}
			moving = append(moving, again...)
		}
		selected = moving
		if len(selected) > 0 && (time.Since(began) > settleTime || !wake.Sleep(ctx, 4*pacer.FirstRetry)) {
			break
		}
	}
	return a.result, c.parts.File.Save()
}

// action is one command under way.
type action struct {
	orders    *pacer.Orders
	command   Command
	selection Selection
	result    Result
}

// stoppedBy says how far the command got. postsuper works while Postfix is down, and only waking Postfix then fails.
func (a *action) stoppedBy(cause error) error {
	if a.result.Done > 0 && (a.command == Release || a.command == Expire) {
		return fmt.Errorf("stopped after %d messages, which have left the hold queue and need no second command: %w", a.result.Done, cause)
	}
	return fmt.Errorf("stopped after %d messages: %w", a.result.Done, cause)
}

// do returns the messages that are just being moved, and worth another try.
func (a *action) do(ctx context.Context, batch []email.QueueID) (again []email.QueueID, err error) {
	cfg, vouched := a.orders.Config(), a.selection.vouches()
	request := pacer.Request{Verb: queue.Release, ByOperator: true, Vouched: vouched, Why: func(email.QueueID) string { return "the operator asked for it" }}
	if a.command == Expire {
		request.Verb = queue.Expire
	}
	for _, id := range batch {
		t, found := a.orders.Tickets.Get(id)
		shown := describe(a.orders.Parts, cfg, &t).State
		stop := t.SourceStop(cfg, a.orders.Stops)
		delete(a.result.Left, id)
		switch {
		case !found || shown == TicketOut:
			if a.command != Release {
				a.result.Left[id] = "it has been released already"
			}
		case shown == TicketMoving && a.command != Keep:
			a.result.Left[id], again = "it is just being moved: try again", append(again, id)
		case shown == TicketInDoubt && !vouched && a.command != Keep:
			a.result.Left[id] = "someone else may have held it too: look at it with postcat -q, then name its id or use --in-doubt"
		case a.command == Keep, a.command == setAside:
			if _, kept := a.orders.Tickets.Apply(id, ticket.Keep); kept {
				a.result.Done++
			} else {
				a.result.Left[id], again = "it is just being moved: try again", append(again, id)
			}
		case t.State() == ticket.Kept && !vouched:
			a.result.Left[id] = "it is kept: name its id"
		case stop.Keeps() && !a.selection.overrules(stop):
			a.result.Left[id] = "its source is frozen or over a quota, or its campaign is paused: name that, or its id"
		default:
			a.result.Left[id], again = "it is not in the hold queue", append(again, id)
			request.IDs = append(request.IDs, id)
		}
	}
	moved, err := a.orders.Move(ctx, request)
	for id := range moved {
		delete(a.result.Left, id)
	}
	a.result.Done += len(moved)
	return slices.DeleteFunc(again, func(id email.QueueID) bool { return moved[id] }), err
}

// PauseQueue stops or resumes all releasing and expiry. New mail that has room still passes.
func (c queueCommands) PauseQueue(paused bool) error {
	c.parts.Log.Info("the operator paused or resumed the release of held mail", "paused", paused)
	return c.orders.Pause(paused)
}

// HandBack is for when the hooks have been taken out of Postfix. From then on no
// backoff keeps the mail that is in the queue now, and none of it is put back on
// hold. It still leaves within the configured limits.
func (c queueCommands) HandBack() error {
	c.parts.Holding.MilterInUse.Store(false)
	for t := range c.parts.Tickets.All() {
		if !t.LeftToPostfix {
			c.parts.Tickets.Update(t.ID, func(t *ticket.Ticket) { t.LeftToPostfix, t.NotBefore = true, time.Time{} })
		}
	}
	return c.orders.Settle()
}
