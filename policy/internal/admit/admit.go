// Package admit decides about new mail: whether it passes, is held or is refused.
//
// A decision is all or nothing. If the ticket or the spool cannot be written,
// every charge is given back and the client gets an error, so it keeps the mail.
package admit

import (
	"fmt"
	"time"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/holds"
	"postweir/internal/postfix/queue"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
	"postweir/policy/internal/traffic"
)

// Admit decides about a whole message, for the milter. It charges every limit, or
// writes a ticket, and then calls spool, which may be nil.
func (a *Decider) Admit(env *email.Envelope, spool func() error) (email.Route, error) {
	a.Holding.MilterInUse.Store(true)
	cfg := a.Config()
	d := budget.DemandOf(cfg, env)
	r := newRequest(cfg, env, &d)
	r.mayHold, r.mustKeep = a.Holding.On(cfg), !env.Client.IsValid() && a.Holding.WhyNot() == nil
	v := a.decide(&r)
	if v.Action == event.Refused && !cfg.Observe {
		a.report(&r, &v)
		return email.Deliver, &email.Refusal{Reason: v.Obstacle.Reason, Permanent: v.Stop == source.Cancelled}
	}
	route := email.Deliver
	var err error
	if v.Action == event.Held && !cfg.Observe {
		route, err = email.Hold, a.hold(env, &d, &v)
	}
	if err == nil && spool != nil {
		err = spool()
	}
	if err != nil {
		a.Charger.Refund(v.Receipt)
		a.Tickets.Apply(env.QueueID, ticket.Removed) // in any state, since a slow spool lets the pacer confirm the hold
		return email.Deliver, err
	}
	a.report(&r, &v)
	switch {
	case route == email.Hold || d.Count() == 0:
	case a.Holding.WhyNot() == nil && queue.IsLongID(env.QueueID):
		a.Tickets.Track(env.QueueID, messageOf(env, &d))
	case d.Campaign != "":
		a.Results.NoteCampaign(env, d.Campaign)
	}
	return route, nil
}

// PassOrRefuse decides for the policy hook, which cannot hold mail.
func (a *Decider) PassOrRefuse(cfg *config.Config, env *email.Envelope, d *budget.Demand) Verdict {
	r := newRequest(cfg, env, d)
	v := a.decide(&r)
	a.report(&r, &v)
	return v
}

// hold writes the ticket of a message that the milter is about to hold.
func (a *Decider) hold(env *email.Envelope, d *budget.Demand, v *Verdict) error {
	if a.Holds.Of(env.QueueID) == holds.Yes {
		a.Log.Info("left on hold, since someone else held it", "queue_id", env.QueueID)
		return nil
	}
	m := messageOf(env, d)
	m.Limit, m.SessionBegan, m.OverQuota = v.Obstacle.Limit, env.SessionBegan, v.OverQuota
	if len(m.Recipients) == 0 { // only a freeze or a pause holds mail for the site's own domains
		for _, r := range env.Recipients {
			m.Recipients = append(m.Recipients, r.Address)
		}
	}
	a.Expected.Add(env.QueueID, v.Obstacle.Gate, d.Priority, len(d.Recipients))
	if err := a.Tickets.Hold(env.QueueID, m); err != nil {
		return fmt.Errorf("cannot write the ticket for a hold: %w", err)
	}
	return nil
}

func messageOf(env *email.Envelope, d *budget.Demand) ticket.Message {
	m := ticket.Message{Arrived: time.Now(), Labels: email.Labels{Exempt: true}, Recipients: d.Recipients, AlsoLocal: d.AlsoLocal}
	m.Origin = event.Of(*env, email.Recipient{}, "", "", "").Origin
	m.Origin.MessageID = "" // the history has it
	m.Origin.Client = clientOf(env)
	if env.Trusted {
		m.Labels = env.Labels()
	}
	return m
}

func (a *Decider) report(req *request, v *Verdict) {
	if req.inbound() {
		return
	}
	cfg, env := req.cfg, &req.env
	if !env.Trusted {
		a.UntrustedOutbound.Add(int64(req.d.Count()))
	}
	var count traffic.Count
	recipients := max(len(env.Recipients), req.d.Count())
	if v.Action == event.Refused {
		count.Refused = recipients
	}
	if v.Action != event.Refused || cfg.Observe {
		count.Accepted = recipients
	}
	a.Results.Counts.Add(&req.names, count)
	for _, r := range env.Recipients {
		m := event.Of(*env, r, v.Action, "", "")
		if v.Obstacle != nil {
			m.Limit, m.Why, m.Observed = v.Obstacle.Limit, v.Obstacle.Why, cfg.Observe
		}
		a.Log.Record(m)
	}
}

// A digest asks again at least this often, since a pause can end early.
const longestDigestWait = 30 * time.Second

// Digest charges a digest, or tells how long it should wait before it asks again.
func (a *Decider) Digest(env *email.Envelope) (_ budget.Receipt, wait time.Duration) {
	cfg := a.Config()
	d := budget.DemandOf(cfg, env)
	if d.Count() == 0 {
		return budget.Receipt{}, 0
	}
	a.Router.Senders.NoteDigest(d.From)
	p := a.Router.Plan(cfg, &d, time.Now())
	if o := a.mustWait(&p, d.Priority, a.Backlog.OccupiedForDigest); o != nil {
		return budget.Receipt{}, min(o.Wait, longestDigestWait, cfg.Backoff.First)
	}
	receipt, o := a.Charger.Charge(cfg, &p)
	if o != nil {
		a.Backlog.BookForDigest(o.Gate, time.Now().Add(o.Wait))
		return budget.Receipt{}, min(o.Wait, longestDigestWait)
	}
	a.Backlog.DigestSent(p.Gates)
	return receipt, 0
}
