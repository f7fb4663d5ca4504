package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"postweir/internal/email"
	"postweir/policy/internal/budget"
	"postweir/policy/internal/source"
	"postweir/policy/internal/ticket"
	"postweir/policy/internal/traffic"
)

// CampaignState says whether a campaign's mail may go.
type CampaignState string

// The states.
const (
	CampaignActive    = CampaignState(source.Active)
	CampaignPaused    = CampaignState(source.Paused)
	CampaignCancelled = CampaignState(source.Cancelled)
)

// CampaignStatus counts a campaign's recipients on this host.
type CampaignStatus struct {
	Name  email.Campaign `json:"name"`
	State CampaignState  `json:"state"`
	// Since is when it was paused or cancelled. Why is set if max_bounces paused it.
	Since time.Time `json:"since,omitzero"`
	Why   string    `json:"why,omitempty"`

	// Recipients were accepted. Refused counts each attempt anew.
	Recipients int `json:"recipients"`
	Refused    int `json:"refused"`
	Sent       int `json:"sent"`
	// Waiting are on hold, or deferred.
	Waiting int `json:"waiting"`
	// Bounced includes Unknown, the recipients who do not exist.
	Bounced    int `json:"bounced"`
	Unknown    int `json:"unknown"`
	Complaints int `json:"complaints"`

	Began    time.Time `json:"began,omitzero"`
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Done is when the limits will have let all its waiting mail go, if no other
	// mail takes their room. It is zero while none waits for a limit.
	Done time.Time `json:"done,omitzero"`
}

// Campaigns lists those that have had mail in the last 30 days or are stopped, the latest first.
func (c sourceCommands) Campaigns() []CampaignStatus {
	waiting, campaigns := c.waitingCampaigns(), []CampaignStatus{}
	for name := range c.sourceReport().names(source.Campaign) {
		campaigns = append(campaigns, c.campaignStatus(name, waiting[email.Campaign(name.Value)]))
	}
	slices.SortFunc(campaigns, func(a, b CampaignStatus) int {
		return cmp.Or(trueFirst(a.Waiting > 0, b.Waiting > 0), b.LastSeen.Compare(a.LastSeen), cmp.Compare(a.Name, b.Name))
	})
	return campaigns
}

// waitingMail is one campaign's mail in the queue.
type waitingMail struct {
	recipients int
	// needs is what the part of it that is free to go will ask of the limits.
	needs budget.Forecast
}

func (c sourceCommands) waitingCampaigns() map[email.Campaign]waitingMail {
	cfg, now, waiting := c.parts.Config(), time.Now(), map[email.Campaign]waitingMail{}
	for t := range c.parts.Tickets.All() {
		if t.Labels.Campaign == "" || t.State() == ticket.Out && !t.Deferred {
			continue
		}
		mail := waiting[t.Labels.Campaign]
		mail.recipients += len(t.Recipients)
		if t.State() != ticket.Out && t.State() != ticket.Kept && t.SourceStop(cfg, c.parts.Stops).State == source.Active {
			mail.needs.Add(new(c.parts.PlanOf(cfg, &t, now)))
		}
		waiting[t.Labels.Campaign] = mail
	}
	return waiting
}

func (c sourceCommands) campaignStatus(name source.Name, waiting waitingMail) CampaignStatus {
	count, stop := c.results.Counts.Get(name), c.parts.Stops.Get(name)
	status := CampaignStatus{
		Name: email.Campaign(name.Value), State: CampaignState(stop.State), Began: count.First, LastSeen: count.Last,
		Recipients: count.Accepted, Refused: count.Refused, Sent: count.Sent, Waiting: waiting.recipients,
		Bounced: count.Bounced, Unknown: count.Unknown, Complaints: count.Complaints,
	}
	if stop.State != source.Active {
		status.Since, status.Why = stop.Since, stop.Cause
	}
	if wait, known := waiting.needs.Wait(c.parts.Charger.Counters); known && !c.parts.Health.Paused() {
		status.Done = time.Now().Add(wait)
	}
	return status
}

// CampaignCommand is the operator's word on a campaign. It also governs mail that arrives later.
type CampaignCommand string

// The commands.
const (
	// PauseCampaign keeps its mail on hold.
	PauseCampaign CampaignCommand = "pause"
	// CancelCampaign returns its waiting mail to the sender, and refuses later mail for good.
	CancelCampaign CampaignCommand = "cancel"
	// ResumeCampaign ends either.
	ResumeCampaign CampaignCommand = "resume"
)

var stateAfter = map[CampaignCommand]source.State{PauseCampaign: source.Paused, CancelCampaign: source.Cancelled, ResumeCampaign: source.Active}

// SteerCampaign carries out a command. A campaign may be stopped before its first mail.
func (c sourceCommands) SteerCampaign(ctx context.Context, command CampaignCommand, typed string) (CampaignStatus, error) {
	campaign := email.CampaignOf(typed)
	name := source.OfCampaign(campaign)
	state, known := stateAfter[command]
	switch {
	case !known:
		return CampaignStatus{}, fmt.Errorf("%.20q is no command for a campaign", command)
	case campaign == "":
		return CampaignStatus{}, errors.New("the campaign's name is empty")
	case state == source.Active && c.parts.Stops.Get(name).State == source.Active:
		return CampaignStatus{}, fmt.Errorf("%s is neither paused nor cancelled: see postweir campaign list", name)
	case state == source.Active:
		c.endAlerts(name, "resumed")
	}
	c.parts.Stops.Set(name, state)
	c.parts.Log.Info("the operator changed a campaign", "campaign", campaign, "command", command)
	if state == source.Paused {
		c.awaitHolds(ctx, name)
	}
	if err := c.orders.Settle(); err != nil {
		return CampaignStatus{}, err
	}
	return c.campaignStatus(name, c.waitingCampaigns()[campaign]), nil
}

// CountComplaint notes that a recipient has reported a campaign's mail as spam.
func (c sourceCommands) CountComplaint(campaign email.Campaign) {
	c.results.Counts.Add(&source.Names{source.OfCampaign(campaign)}, traffic.Count{Complaints: 1})
}
