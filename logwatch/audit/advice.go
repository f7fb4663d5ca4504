package audit

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"postweir/internal/maillog"
	"postweir/internal/provider"
)

const (
	// enoughMail is how much a provider must take without objection before
	// more is suggested, and longWait the seconds in the queue that call for it.
	enoughMail, longWait = 100, 30
	// slowRate is a rate per minute too low to be the cause of throttling.
	slowRate = 5
)

// advise says what to change for a provider, from its replies and from the
// settings that postweir has for it.
func (p *providerLog) advise(settings provider.Provider) []string {
	if p.Name == localMail || p.Name == otherDomains {
		return nil
	}
	if p.throttled() == 0 {
		return p.adviseRaising(settings)
	}
	p.remedies = map[maillog.Class][]string{}
	for _, class := range []maillog.Class{maillog.Blocked, maillog.Reputation} {
		if p.Replies[class] > 0 {
			p.remedies[class] = []string{p.worstEpisode(class).Advise()}
		}
	}
	p.remedies[maillog.RateLimited] = p.adviseLowering(settings)
	return slices.Concat(p.remedies[maillog.Blocked], p.remedies[maillog.Reputation], p.remedies[maillog.RateLimited])
}

const thenTransports = ", then apply what postweir transports prints."

func (p *providerLog) adviseLowering(settings provider.Provider) (advice []string) {
	if p.Limited[maillog.Rate] > 0 {
		advice = append(advice, p.adviseRate(settings))
		if own := p.worstEpisode(maillog.RateLimited).Advice; own != "" {
			advice = append(advice, own)
		}
	}
	if p.Limited[maillog.Connections] > 0 {
		const postfixDefault = 5 // initial_destination_concurrency
		advice = append(advice, "Open fewer connections at once: "+
			p.setting("connections", max(cmp.Or(settings.Connections, postfixDefault)/2, 1))+thenTransports)
	}
	if p.Limited[maillog.MessagesPerConnection] > 0 {
		const cautious = 20 // the lowest limit that a large provider publishes
		fewer := cmp.Or((settings.MessagesPerConnection+1)/2, cautious)
		if p.refusedAt > 0 {
			fewer = p.refusedAt - 1
		}
		advice = append(advice, "Keep the pace, but reconnect sooner: "+p.setting("messages_per_connection", fewer)+thenTransports)
	}
	if p.Limited[maillog.RecipientsPerMessage] > 0 {
		const postfixDefault = 50 // default_destination_recipient_limit
		limit := cmp.Or(settings.RecipientsPerMessage, postfixDefault)
		fewer := limit / 2
		if p.widestMessage > 1 && p.widestMessage < limit {
			fewer = p.widestMessage // the most that it was seen to take
		}
		// At 1, Postfix would apply its other limits per recipient, not per domain.
		advice = append(advice, "Put fewer recipients in a message: "+p.setting("recipients_per_message", max(fewer, 2))+thenTransports)
	}
	if p.Limited[maillog.DailyQuota] > 0 {
		advice = append(advice, maillog.Verdict{Class: maillog.RateLimited, Dimension: maillog.DailyQuota}.Advise())
	}
	return advice
}

// adviseRate suggests a fifth less than the rate at which episodes typically began.
func (p *providerLog) adviseRate(settings provider.Provider) string {
	var rates []int
	fewest := p.worstEpisode(maillog.RateLimited).Replies / 100 // a stray reply says little about the limit
	for _, episode := range p.Episodes {
		aboutRate := episode.Class == maillog.RateLimited && cmp.Or(episode.Dimension, maillog.Rate) == maillog.Rate
		if aboutRate && episode.RatePerMinute >= slowRate && episode.Replies >= fewest {
			rates = append(rates, episode.RatePerMinute)
		}
	}
	if len(rates) == 0 {
		return "The log shows no burst before the refusals, so the limit is probably per hour or day, or a matter of reputation. " +
			"Spread the mail out with a lower rate " + p.table() + "."
	}
	slices.Sort(rates)
	began := rates[(len(rates)-1)/2]
	lower := began * 4 / 5
	advice := fmt.Sprintf("Throttling began at about %s a minute. ", number(began))
	for _, l := range settings.Rate {
		if l.PerSecond()*60 <= float64(lower) && l.Capacity() <= lower {
			return advice + fmt.Sprintf("postweir's rate for it, %s, is below that: see that postweir is pacing this mail.", l)
		}
	}
	return advice + "Stay below that: " + p.setting("rate", fmt.Sprintf(`"%d/1m burst %d"`, lower, max(lower/10, 1))) + "."
}

// adviseRaising gives advice only where mail waited and the provider never objected.
func (p *providerLog) adviseRaising(settings provider.Provider) []string {
	waited := p.queued.percentile(95)
	if p.Sent < enoughMail || waited < longWait || settings.Connections == 0 {
		return nil
	}
	more := func(n int) int { return n + (n+1)/2 }
	advice := []string{fmt.Sprintf("It never throttled, yet one delivery in 20 waited %s or more in the queue. Unless you pace it on purpose, allow more connections: %s%s",
		seconds(waited), p.setting("connections", more(settings.Connections)), thenTransports)}
	if n := settings.MessagesPerConnection; n > 0 && p.longestSession >= n {
		advice = append(advice, fmt.Sprintf("It took %d messages on one connection, so you can try more: %s.", p.longestSession, p.setting("messages_per_connection", more(n))))
	}
	if n := settings.RecipientsPerMessage; n > 0 && n < 100 && p.widestMessage >= n {
		// RFC 5321 section 4.5.3.1.8 promises no more than 100.
		advice = append(advice, fmt.Sprintf("It took %d recipients in one message, so you can try more: %s.", p.widestMessage, p.setting("recipients_per_message", min(more(n), 100))))
	}
	return advice
}

func (p *providerLog) setting(key string, value any) string {
	return fmt.Sprintf("set %s = %v %s", key, value, p.table())
}

func (p *providerLog) table() string {
	if host, port, err := net.SplitHostPort(string(p.Name)); err == nil && p.listed {
		return fmt.Sprintf(`under a [provider.NAME] with relay = "[%s]:%s" in postweir.toml`, host, port)
	}
	if p.listed {
		return fmt.Sprintf("under [provider.%s] in postweir.toml", tomlKey(string(p.Name)))
	}
	return fmt.Sprintf("under [provider.%s], with domains = [%q], in postweir.toml", tomlKey(string(p.Name)), p.Name)
}

func tomlKey(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == "" {
		return name
	}
	return fmt.Sprintf("%q", name)
}
