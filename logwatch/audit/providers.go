package audit

import (
	"cmp"
	"slices"
	"time"

	"postweir/internal/complaint"
	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const (
	// localMail stands for mailboxes, pipes and content filters on the site itself.
	localMail provider.Name = "(local)"
	// otherDomains stands for the small domains that are not kept apart.
	otherDomains provider.Name = "(other domains)"

	// episodeGap is the quiet that ends an episode.
	episodeGap = 30 * time.Minute
	// A provider keeps its latest episodes, and a lone domain fewer of them.
	maxEpisodes, maxDomainEpisodes = 100, 5
)

// ProviderTraffic is what the logs show of one provider.
type ProviderTraffic struct {
	Name provider.Name `json:"name"`
	Counts
	// Replies counts refusals by class. It leaves out Postfix's own echoes of
	// them, and takes in those of servers that Postfix passed over for the next.
	Replies map[maillog.Class]int `json:"replies"`
	// Limited splits the rate_limited replies by what was limited.
	Limited map[maillog.Dimension]int `json:"limited,omitempty"`
	Rates
	// PeakPerMinute is the most recipients sent to in any 60 seconds.
	PeakPerMinute int       `json:"peak_per_minute"`
	PeakAt        time.Time `json:"peak_at,omitzero"`
	Delay         Delays    `json:"delay_seconds"`
	// EpisodeCount counts all episodes, of which Episodes holds the latest.
	EpisodeCount int       `json:"episode_count"`
	Episodes     []Episode `json:"episodes,omitempty"`
	Advice       []string  `json:"advice,omitempty"`

	listed bool
	// remedies is the Advice, by the class of reply that it answers.
	remedies map[maillog.Class][]string
	timeline timeline
}

// Rates sets the two signs of trouble side by side, as fractions.
type Rates struct {
	// DeferralRate is a share of the attempts.
	DeferralRate float64 `json:"deferral_rate"`
	// Complaints is nil when there is no feed. ComplaintRate is nil also when
	// none came, since each provider has a feed of its own, or none.
	Complaints    *int     `json:"complaints"`
	ComplaintRate *float64 `json:"complaint_rate"`

	complaintText string
}

func ratesOf(feed complaint.Summary, counts Counts, complaints complaint.Count) Rates {
	rates := Rates{DeferralRate: share(counts.Deferred, counts.attempts()), complaintText: feed.RateText(complaints)}
	if feed.HasFeed {
		rates.Complaints = &complaints.Complaints
	}
	if complaints.Rate() > 0 {
		rates.ComplaintRate, rates.complaintText = new(complaints.Rate()), percent(complaints.Rate())
	}
	return rates
}

// Episode is a run of throttling replies of one class, about one dimension.
type Episode struct {
	// Start and End are the times of its first reply and of its last.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// Resumed is when the provider next accepted mail. It is zero if it has not.
	Resumed time.Time `json:"resumed,omitzero"`
	maillog.Verdict
	Replies int `json:"replies"`
	// These count the recipients sent to in the 60 seconds before Start, and before End.
	RatePerMinute    int `json:"rate_per_minute"`
	EndRatePerMinute int `json:"end_rate_per_minute"`
	// Reply is the first one.
	Reply string `json:"reply"`
}

// providerLog gathers one provider's traffic.
type providerLog struct {
	ProviderTraffic
	sent           lastMinute
	delays, queued durations
	// throttling is set from a throttling reply until mail is accepted again.
	throttling bool
	// longestSession is the most messages that went over one connection, and
	// refusedAt the earliest in a session that was refused for its length.
	longestSession, refusedAt int
	// widestMessage is the most recipients of one delivery, which are logged in
	// a row: width counts those of lastMessage.
	widestMessage, width int
	lastMessage          delivery
}

// delivery tells one attempt at one message from the next.
type delivery struct {
	id    [24]byte
	pid   int
	delay time.Duration
}

func (p *providerLog) accepted(e *maillog.Event) {
	p.delays.add(e.Delay)
	p.queued.add(e.Queued)
	if !e.Time.IsZero() {
		if n := p.sent.add(e.Time.Unix()); n > p.PeakPerMinute {
			p.PeakPerMinute, p.PeakAt = n, e.Time
		}
	}
	if p.throttling {
		p.throttling = false
		for i := range p.Episodes {
			if episode := &p.Episodes[i]; episode.Resumed.IsZero() {
				episode.Resumed = e.Time
			}
		}
	}
	this := delivery{pid: e.PID, delay: e.Delay}
	copy(this.id[:], e.QueueID)
	if this != p.lastMessage {
		p.lastMessage, p.width = this, 0
	}
	p.width++
	p.widestMessage, p.longestSession = max(p.widestMessage, p.width), max(p.longestSession, e.ConnectionUse)
}

func (p *providerLog) refused(e *maillog.Event) {
	addTo(&p.Replies, e.Verdict.Class, 1)
	if e.Verdict.Class == maillog.RateLimited {
		addTo(&p.Limited, cmp.Or(e.Verdict.Dimension, maillog.Rate), 1)
	}
	if e.Verdict.Dimension == maillog.MessagesPerConnection && e.ConnectionUse > 1 {
		p.refusedAt = min(cmp.Or(p.refusedAt, e.ConnectionUse), e.ConnectionUse)
	}
	if e.Verdict.Class.Throttles() {
		episode := p.episode(e)
		episode.Replies++
		if !e.Time.Before(episode.End) {
			episode.End, episode.EndRatePerMinute, episode.Resumed = e.Time, p.sent.at(e.Time.Unix()), time.Time{}
			p.throttling = true
		}
	}
}

// episode finds the episode that a reply continues, or begins one.
func (p *providerLog) episode(e *maillog.Event) *Episode {
	for i := len(p.Episodes) - 1; i >= 0; i-- {
		if open := &p.Episodes[i]; open.Class == e.Verdict.Class && open.Dimension == e.Verdict.Dimension {
			if e.Time.Sub(open.End) <= episodeGap && open.Start.Sub(e.Time) <= episodeGap {
				return open
			}
			break
		}
	}
	if n := len(p.Episodes); n == maxEpisodes || (n == maxDomainEpisodes && !p.listed) {
		p.Episodes = slices.Delete(p.Episodes, 0, 1)
	}
	p.EpisodeCount++
	begun := Episode{Start: e.Time, End: e.Time, Verdict: e.Verdict, RatePerMinute: p.sent.at(e.Time.Unix()), Reply: excerpt(e.Reply)}
	begun.HelpURL = excerpt(begun.HelpURL)
	p.Episodes = append(p.Episodes, begun)
	return &p.Episodes[len(p.Episodes)-1]
}

// merge adds the counts of a domain that is no longer kept apart.
func (p *providerLog) merge(other *providerLog) {
	p.ProviderTraffic.merge(&other.ProviderTraffic)
	p.delays.merge(&other.delays)
}

func (p *ProviderTraffic) merge(other *ProviderTraffic) {
	p.add(other.Counts)
	for class, n := range other.Replies {
		addTo(&p.Replies, class, n)
	}
	for dimension, n := range other.Limited {
		addTo(&p.Limited, dimension, n)
	}
	p.timeline.widen(other.timeline.width)
	for _, b := range other.timeline.bars {
		p.timeline.add(b.start, b.Counts)
	}
}

// worstEpisode is that of a class with the most replies. If none is kept, it has only the class.
func (p *ProviderTraffic) worstEpisode(class maillog.Class) Episode {
	worst := Episode{Verdict: maillog.Verdict{Class: class}}
	for _, episode := range p.Episodes {
		if episode.Class == class && episode.Replies >= worst.Replies {
			worst = episode
		}
	}
	return worst
}

// throttled counts the replies that slowed or stopped us.
func (p *ProviderTraffic) throttled() int {
	return p.Replies[maillog.RateLimited] + p.Replies[maillog.Reputation] + p.Replies[maillog.Blocked]
}

func addTo[K comparable](counts *map[K]int, key K, n int) {
	if *counts == nil {
		*counts = map[K]int{}
	}
	(*counts)[key] += n
}

func (p *ProviderTraffic) deferrals() complaint.Deferrals {
	d := complaint.Deferrals{Provider: p.Name, Deferred: p.Deferred, Attempts: p.attempts()}
	for dimension, n := range p.Limited {
		if !dimension.PerDelivery() {
			d.TooFast += n
		}
	}
	return d
}
