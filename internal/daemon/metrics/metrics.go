// Package metrics serves the Prometheus metrics and the health check. It reads
// only memory, so a slow disk or Redis does not delay a scrape.
package metrics

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"postweir/internal/alert"
	"postweir/internal/daemon/parts"
	"postweir/internal/daemon/status"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/maillog"
	"postweir/internal/provider"
	"postweir/policy"
)

// Handler serves /metrics and the health check.
func Handler(p *parts.Parts) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{p}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.Handle("GET /healthz", health(p.Alerts))
	mux.Handle("GET /health", health(p.Alerts))
	return mux
}

// health fails only for what makes this host refuse mail that another
// would take. A provider's trouble is the same on every host.
func health(alerts *alert.Board) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for _, a := range alerts.Active() {
			if a.Kind == alert.StoreFailing {
				http.Error(w, a.Message, http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	}
}

// collector reads the status at each scrape. Label values come from the program
// and the configuration, never from mail.
type collector struct{ *parts.Parts }

// Describe sends nothing, since the providers change with a reload.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	s, out := status.FromMemory(c.Parts), samples(ch)
	out.gauge("build_info", "The running version and mode.", 1, "version", s.Version, "mode", s.Mode)
	if s.Ceiling.Capacity > 0 {
		out.gauge("ceiling_size", "Recipients that the global limit allows at once.", float64(s.Ceiling.Capacity))
		out.gauge("ceiling_left", "Recipients left under the global limit.", float64(s.Ceiling.Left))
	}
	for hook, calls := range map[string]int64{"milter_smtp": s.Milter.SMTP, "milter_sendmail": s.Milter.Sendmail, "policy": s.HookCalls} {
		out.counter("hook_calls_total", "Messages or policy requests from Postfix.", calls, "hook", hook)
	}
	out.counter("oversize_messages_total", "Messages that passed their caps because they were too large for a digest.", s.Milter.Oversize)
	counts := c.Log.Counts()
	for _, action := range event.Actions {
		for _, priority := range email.Priorities {
			labels := []string{"action", string(action), "priority", priority.String()}
			out.counter("recipients_total", "Recipients, by what happened to their mail.", counts[event.Tally{Action: action, Priority: priority}], labels...)
			if n := counts[event.Tally{Action: action, Priority: priority, Observed: true}]; n > 0 {
				out.counter("observed_recipients_total", "Recipients, by what would have happened outside observe mode.", n, labels...)
			}
		}
	}
	out.gauge("held_messages", "Our messages on Postfix's hold queue.", float64(s.Queue.Held))
	out.gauge("held_in_doubt_messages", "Held messages that wait for the operator.", float64(s.Queue.InDoubt))
	out.gauge("held_oldest_age_seconds", "Age of the oldest held message.", s.Queue.OldestSeconds)
	out.gauge("spool_items", "Spooled messages, counted once for each recipient.", float64(s.Spool.Items))
	out.gauge("spool_parked_items", "Spooled items that wait for the operator.", float64(s.Spool.Parked))
	out.gauge("spool_bytes", "Size of the spooled mail.", float64(s.Spool.Bytes))
	out.gauge("spool_limit_bytes", "Size at which the spool is full.", float64(s.Spool.Limit))
	var spoolAge time.Duration
	if s.Spool.Items > 0 {
		spoolAge = time.Since(s.Spool.Oldest)
	}
	out.gauge("spool_oldest_age_seconds", "Age of the oldest spooled item.", spoolAge.Seconds())
	if s.Log != nil {
		out.gauge("log_lag_seconds", "How far the reading of the mail log is behind Postfix, counting lines that reach it late.", s.Log.Lag.Seconds())
	}
	out.counter("log_lines_dropped_total", "Our own log lines that standard error did not take.", s.LogLinesDropped)
	active := map[alert.Kind]float64{}
	for _, a := range s.Alerts {
		active[a.Kind]++
	}
	for _, kind := range alert.Kinds {
		out.gauge("alerts", "Active alerts.", active[kind], "kind", string(kind))
	}
	for _, p := range listedProviders(s.Providers) {
		out.provider(p)
	}
}

// listedProviders adds each lone domain to "default", since anyone can make up domains.
func listedProviders(all []policy.ProviderStatus) (listed []policy.ProviderStatus) {
	rest := &all[slices.IndexFunc(all, func(p policy.ProviderStatus) bool { return p.Name == provider.Default })]
	for _, p := range all {
		if !p.Listed {
			rest.Held, rest.Sent, rest.Deferred, rest.Bounced = rest.Held+p.Held, rest.Sent+p.Sent, rest.Deferred+p.Deferred, rest.Bounced+p.Bounced
			for class, n := range p.Replies {
				rest.Replies[class] += n
			}
		}
	}
	return slices.DeleteFunc(all, func(p policy.ProviderStatus) bool { return !p.Listed })
}

type samples chan<- prometheus.Metric

func (out samples) provider(p policy.ProviderStatus) {
	name := string(p.Name)
	out.gauge("provider_state", "Has the value 1 for the state that a provider is in.", 1, "provider", name, "state", string(p.State))
	out.gauge("provider_rate_per_second", "A provider's current rate; 0 if it is stopped or has no limit.", p.PerSecond, "provider", name)
	out.gauge("provider_held_messages", "Messages that wait for a provider.", float64(p.Held), "provider", name)
	stopped := 0
	for _, l := range p.Lanes {
		if l.CurrentRate == "0" {
			stopped++
		}
	}
	out.gauge("provider_stopped_lanes", "Lanes that are paused or blocked, where a provider has several.", float64(stopped), "provider", name)
	for result, n := range map[string]int64{"sent": p.Sent, "deferred": p.Deferred, "bounced": p.Bounced} {
		out.counter("deliveries_total", "Delivery attempts in Postfix's log.", n, "provider", name, "status", result)
	}
	for _, class := range maillog.Classes {
		out.counter("replies_total", "Providers' refusals.", p.Replies[class], "provider", name, "class", string(class))
	}
}

// gauge and counter take labels as pairs of a name and a value.
func (out samples) gauge(name, help string, value float64, labels ...string) {
	out.send(prometheus.GaugeValue, name, help, value, labels)
}

func (out samples) counter(name, help string, value int64, labels ...string) {
	out.send(prometheus.CounterValue, name, help, float64(value), labels)
}

func (out samples) send(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc("postweir_"+name, help, nil, labels), kind, value)
}
