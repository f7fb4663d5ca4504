package postfix

import (
	"net/netip"
	"slices"
	"strings"
)

// RestrictionLists names smtpd's lists (SMTPD_ACCESS_README).
var RestrictionLists = []string{
	"smtpd_client_restrictions", "smtpd_helo_restrictions", "smtpd_sender_restrictions", "smtpd_relay_restrictions",
	"smtpd_recipient_restrictions", "smtpd_data_restrictions", "smtpd_end_of_data_restrictions",
}

// Restriction is one step of a list, with its argument if it takes one.
type Restriction struct {
	Name, Argument string
	// WarnOnly is set after warn_if_reject, which turns a refusal into a log line.
	WarnOnly bool
}

// maxRestrictions bounds a list whose classes name each other.
const maxRestrictions = 10_000

// Restrictions reads a list, with each restriction class replaced by its steps.
func (s Scope) Restrictions(name string) []Restriction {
	var steps []Restriction
	classes := s.List("smtpd_restriction_classes")
	words, warnOnly := s.List(name), false
	for work := 0; len(words) > 0 && work < maxRestrictions; work += 1 + len(words)/100 {
		word := words[0]
		words = words[1:]
		step := Restriction{Name: strings.ToLower(word), WarnOnly: warnOnly}
		switch {
		case slices.Contains(classes, word):
			words = append(s.List(word), words...)
			continue
		case step.Name == "warn_if_reject":
			warnOnly = true
			continue
		case strings.Contains(word, ":"):
			// A bare table is short for the list's own kind of lookup.
			kind := strings.TrimSuffix(strings.TrimPrefix(name, "smtpd_"), "_restrictions")
			step.Name, step.Argument = "check_"+kind+"_access", word
		case takesArgument(step.Name) && len(words) > 0:
			step.Argument, words = words[0], words[1:]
		}
		steps, warnOnly = append(steps, step), false
	}
	return steps
}

func takesArgument(name string) bool {
	return name == "sleep" || strings.HasPrefix(name, "check_") && name != "check_relay_domains" && name != "check_recipient_maps" ||
		slices.ContainsFunc([]string{"_rbl", "_rhsbl", "_dnswl", "_rhswl"}, func(list string) bool {
			return strings.HasPrefix(name, "reject"+list) || strings.HasPrefix(name, "permit"+list)
		})
}

// Client is a kind of SMTP client, with the mail that it typically sends.
type Client uint8

// The kinds of client.
const (
	// OwnNetwork is in mynetworks and sends to the outside.
	OwnNetwork Client = iota
	// LoggedIn is outside mynetworks, has a SASL login and sends to the outside.
	LoggedIn
	// Outsider is neither, and sends to one of the site's domains.
	Outsider
)

// Hook is a milter or a policy server as a list names it: "inet:host:port", or
// "{ inet:host:port, default_action=accept }".
type Hook struct {
	Endpoint string
	// DefaultAction is what Postfix does when the hook is down, if the hook says.
	DefaultAction string
	// Options names the settings that the hook has of its own, such as "timeout".
	Options []string
}

// ParseHook reads one item of a milter list, or check_policy_service's argument.
func ParseHook(item string) Hook {
	endpoint, rest := cutItem(ungroup(item), separators)
	hook := Hook{Endpoint: endpoint}
	for _, option := range Split(rest) {
		name, value, _ := cutAssignment(ungroup(option))
		hook.Options = append(hook.Options, name)
		if name == "default_action" {
			hook.DefaultAction = value
		}
	}
	return hook
}

// PolicyCall is one check_policy_service in a restriction list.
type PolicyCall struct {
	Hook
	List     string
	WarnOnly bool
	// StoppedBy is the earlier step that ends the list for this client, if any.
	StoppedBy string
}

// PolicyCalls lists the policy servers in all lists, as one kind of client meets
// them. admitted is false if some list refuses all of that client's mail.
func (s Scope) PolicyCalls(client Client) (calls []PolicyCall, admitted bool) {
	admitted = client != LoggedIn || s.Enabled("smtpd_sasl_auth_enable")
	for _, list := range RestrictionLists {
		stoppedBy := ""
		for _, step := range s.Restrictions(list) {
			switch {
			case step.Name == "check_policy_service":
				calls = append(calls, PolicyCall{ParseHook(step.Argument), list, step.WarnOnly, stoppedBy})
			case stoppedBy != "":
			case s.permits(step, client):
				stoppedBy = strings.TrimSpace(step.Name + " " + step.Argument)
			case refuses(step, client):
				stoppedBy, admitted = step.Name, false
			}
		}
	}
	return calls, admitted
}

// Admits is false if some list refuses all of a client's mail.
func (s Scope) Admits(client Client) bool {
	_, admitted := s.PolicyCalls(client)
	return admitted
}

func (s Scope) permits(step Restriction, client Client) bool {
	switch step.Name {
	case "permit":
		return true
	case "permit_mynetworks":
		return client == OwnNetwork && len(s.List("mynetworks")) > 0
	case "permit_sasl_authenticated":
		return client == LoggedIn
	case "permit_auth_destination":
		return client == Outsider
	case "check_client_access":
		return client == OwnNetwork && s.answersOwnClients(s.config.Table(step.Argument), "OK", "permit", "permit_mynetworks")
	case "check_sender_access", "check_recipient_access":
		// Earlier lines of a pattern table may take the very mail that is to be limited.
		table := s.config.Table(step.Argument)
		entry, _ := table.Lookup(string(Stranger))
		if len(table.Entries) != 1 {
			entry = Entry{}
		}
		if entry.Value == "" && step.Name == "check_sender_access" && client != Outsider && !table.Patterns() {
			entry, _ = table.Lookup(s.Value("mydomain"))
		}
		return containsFold([]string{"OK", "permit"}, entry.Value)
	}
	return false
}

func refuses(step Restriction, client Client) bool {
	relayControl := step.Name == "reject_unauth_destination" || step.Name == "defer_unauth_destination"
	return !step.WarnOnly && (step.Name == "reject" || step.Name == "defer" || relayControl && client != Outsider)
}

// OwnClients gives an address from each network that mynetworks names outright.
// IPv6 loopback is left out, since few tables list it.
func (s Scope) OwnClients() []netip.Addr {
	if _, set := s.Setting("mynetworks"); !set { // every mynetworks_style has this host
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	}
	list, _ := s.Networks()
	var clients []netip.Addr
	for _, network := range list.networks {
		client := network.Addr()
		if network.IsValid() && !network.IsSingleIP() {
			client = client.Next()
		}
		if network.IsValid() && list.Contains(client) && !client.Is4In6() && client != netip.IPv6Loopback() {
			clients = append(clients, client)
		}
	}
	return clients
}

// answersOwnClients reports whether a table gives one of these actions to all of mynetworks.
func (s Scope) answersOwnClients(table *Table, actions ...string) bool {
	clients := s.OwnClients()
	return len(clients) > 0 && !slices.ContainsFunc(clients, func(client netip.Addr) bool {
		action, _ := table.lookupClient(client).Action()
		return !containsFold(actions, action)
	})
}

// lookupClient tries 192.0.2.1, then 192.0.2 and so on, as access(5) says.
func (t *Table) lookupClient(client netip.Addr) Entry {
	key := client.String()
	for {
		entry, found := t.Lookup(key)
		cut := strings.LastIndexAny(key, ".:")
		if found || t.Patterns() || cut <= 0 {
			return entry
		}
		key = key[:cut]
	}
}
