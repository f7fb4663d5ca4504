package api

import (
	"context"
	"net/http"
	"time"

	"postweir/digest"
	"postweir/internal/cluster"
	"postweir/internal/complaint"
	"postweir/internal/control"
	"postweir/internal/daemon/explain"
	"postweir/internal/daemon/parts"
	"postweir/internal/daemon/status"
	"postweir/internal/history"
	"postweir/internal/suggest"
	"postweir/policy"
)

// Handler answers all the routes and tasks.
func Handler(p *parts.Parts, reload func() (warnings []string, err error)) http.Handler {
	mux := http.NewServeMux()
	control.HandlePing(mux, func() { status.FromMemory(p) }) // which hangs if any part does
	Status.Handle(mux, func(context.Context, control.None) (status.Report, error) { return status.Full(p), nil })
	Reload.Handle(mux, func(context.Context, control.None) ([]string, error) { return reload() })
	Explain.Handle(mux, explain.Explainer{Parts: p}.Explain)
	Forget.Handle(mux, p.Forget)
	Suggest.Handle(mux, func(ctx context.Context, since time.Time) (suggest.Suggestion, error) {
		return suggest.Make(ctx, p.History, p.Config(), since)
	})
	Traffic.Handle(mux, func(ctx context.Context, period TrafficPeriod) (history.Traffic, error) {
		return history.SumTraffic(ctx, p.History, period.Since, period.Step, p.Engine.LaneFinder(), p.Engine.HeldByLane())
	})
	Complaint.Handle(mux, func(_ context.Context, report complaint.Report) (complaint.Outcome, error) {
		return p.Complaints.Complain(report)
	})
	ComplaintSummary.Handle(mux, func(_ context.Context, period Period) (complaint.Summary, error) {
		return p.Complaints.Summary(period.Since, period.Until)
	})
	if p.Hosts != nil {
		RedisHosts.Handle(mux, func(context.Context, control.None) (cluster.Status, error) { return p.Hosts.Status(), nil })
		RedisRetire.Handle(mux, p.Hosts.Retire)
	}
	ServeDigests(mux, p.Mailer)
	serveSending(mux, p.Engine)
	serveQueue(mux, p)
	servePrefs(mux, p)
	serveBackup(mux, p)
	return mux
}

// ServeDigests answers the routes of `postweir digest`.
func ServeDigests(mux *http.ServeMux, m *digest.Mailer) {
	DigestList.Handle(mux, func(context.Context, control.None) ([]digest.Pending, error) { return m.List(), nil })
	DigestItems.Handle(mux, func(_ context.Context, s digest.Selection) ([]digest.Item, error) { return m.Items(s), nil })
	DigestCount.Handle(mux, func(_ context.Context, s digest.Selection) (int, error) { return m.Count(s), nil })
	DigestDiscardAll.Handle(mux, func(_ context.Context, s digest.Selection) (int, error) { return m.DiscardAll(s) })
	DigestShow.Handle(mux, func(_ context.Context, s digest.Selection) ([]digest.Preview, error) { return m.Preview(s) })
	DigestFlush.Handle(mux, m.Flush)
	DigestResend.Handle(mux, func(_ context.Context, s digest.Selection) (int, error) { return m.Resend(s) })
	DigestDiscard.Handle(mux, func(_ context.Context, s digest.Selection) (int, error) { return m.Discard(s) })
}

func serveSending(mux *http.ServeMux, engine *policy.Engine) {
	ProviderList.Handle(mux, func(context.Context, control.None) ([]policy.ProviderStatus, error) {
		return engine.Status().Providers, nil
	})
	ProviderOverrule.Handle(mux, func(_ context.Context, order ProviderOrder) (policy.ProviderStatus, error) {
		return engine.Overrule(order.Command, order.Name)
	})
	SourceList.Handle(mux, func(_ context.Context, query policy.SourceQuery) ([]policy.SourceStatus, error) {
		return engine.Sources(query)
	})
	SourceShow.Handle(mux, func(_ context.Context, s policy.Source) (policy.SourceStatus, error) { return engine.Source(s) })
	SourceSteer.Handle(mux, func(ctx context.Context, order SourceOrder) (policy.SourceStatus, error) {
		return engine.SteerSource(ctx, order.Command, order.Source)
	})
	CampaignList.Handle(mux, func(context.Context, control.None) ([]policy.CampaignStatus, error) { return engine.Campaigns(), nil })
	CampaignSteer.Handle(mux, func(ctx context.Context, order CampaignOrder) (policy.CampaignStatus, error) {
		return engine.SteerCampaign(ctx, order.Command, order.Name)
	})
}
