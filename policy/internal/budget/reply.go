package budget

import (
	"cmp"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/maillog"
	"postweir/internal/provider"
	"postweir/internal/route"
	"postweir/policy/internal/lane"
)

// Attempt is where mail to one domain went, by the log line that has the reply.
type Attempt struct {
	Lane lane.ID

	domain email.Domain
	way    route.WayOut
	// wayIsLogged is false where the way is only predicted.
	wayIsLogged, relayed bool
}

// AttemptOf tells on which lane a log line's reply was given.
func (rt Router) AttemptOf(cfg *config.Config, from Sender, line *maillog.Event, domain email.Domain) Attempt {
	if line.Relay.Host == "" {
		return Attempt{Lane: rt.To(cfg, from, domain).Lane}
	}
	way, logged := cfg.Routes().FromLog(line)
	if !logged {
		way = rt.wayOut(cfg, from, domain)
	}
	relay := cfg.Routes().RelayName(cfg.Providers, way.Relay, domain)
	id := lane.ID{Provider: cmp.Or(relay, line.Provider), Transport: way.Transport, Domain: rt.Senders.laneDomain(from)}
	if id.Provider == "" {
		id.Provider = cfg.Answerer(line.Relay, domain)
	}
	return Attempt{Lane: id, domain: domain, way: way, wayIsLogged: logged, relayed: relay != ""}
}

// Learn remembers from an attempt by which way the sender's mail leaves, and who hosts the domain.
func (rt Router) Learn(cfg *config.Config, from Sender, line *maillog.Event, a Attempt) {
	if line.Relay.Host == "" {
		return
	}
	if a.wayIsLogged && cfg.Routes().BySender() && from.Source != "" {
		predicted, _ := cfg.Routes().Predict(from.Address, a.domain)
		// Mail that transport_maps routes by its recipient tells nothing of its sender's way.
		if a.relayed || a.way.Relay.Host == "" || a.way != predicted {
			rt.Senders.learnWay(from.Address, lastWay{predicted, a.way})
		}
	}
	if _, named := cfg.Providers.ByDomain(a.domain); named || a.relayed || a.Lane.Provider == provider.Relayhost {
		return
	}
	if _, known := cfg.Providers.ByMX(line.Relay.Host); !known {
		rt.Exchangers.Strayed(a.domain)
	} else if line.Status == maillog.Sent {
		rt.Exchangers.Accepted(a.domain, line.Relay.Host)
	}
}
