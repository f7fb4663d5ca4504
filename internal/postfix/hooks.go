package postfix

import (
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// SocketPath is the path of a "unix:" or "local:" endpoint.
func SocketPath(endpoint string) (string, bool) {
	kind, name, _ := strings.Cut(endpoint, ":")
	return name, kind == "unix" || kind == "local"
}

// SameSocket reports whether Postfix reaches a listener at an endpoint. A path
// may be relative to the queue directory, or absolute inside that chroot.
func (c *Config) SameSocket(endpoint, listener string) bool {
	if name, isPath := SocketPath(endpoint); isPath {
		bound, isPath := SocketPath(listener)
		return isPath && (name == bound || path.Join(c.Value("queue_directory"), name) == path.Clean(bound))
	}
	host, port, err := net.SplitHostPort(strings.TrimPrefix(endpoint, "inet:"))
	bound, boundPort, boundErr := net.SplitHostPort(strings.TrimPrefix(listener, "inet:"))
	anyHost := bound == "" || bound == "0.0.0.0" || bound == "::"
	return err == nil && boundErr == nil && port == boundPort &&
		(anyHost || strings.EqualFold(host, bound) || Loopback(host) && Loopback(bound))
}

// Loopback reports whether a host, as the configuration names it, is this machine.
func Loopback(host string) bool {
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return host == "localhost" || host == "loopback-only" || err == nil && address.IsLoopback()
}

// MilterList is the milters that see one service's mail.
type MilterList struct {
	// Scope and Parameter tell where the list is read.
	Scope     Scope
	Parameter string
	Hooks     []Hook
	// OffBy names the parameter that switches the whole list off, if one does.
	OffBy string
	// Instead is the entry of smtpd_milter_maps that gives the site's own clients
	// another list, if there is one.
	Instead Entry
}

// Bypasses reports whether smtpd_milter_maps keeps some of the site's own clients from a milter.
func (l MilterList) Bypasses(isMilter func(endpoint string) bool) bool {
	return l.Instead.Value != "" && !slices.ContainsFunc(Split(l.Instead.Value), func(item string) bool { return isMilter(ParseHook(item).Endpoint) })
}

// Milters reads the list of an smtpd service or, for pickup, that of its cleanup service.
func (c *Config) Milters(service *Service) MilterList {
	own := c.For(service)
	list := MilterList{Scope: own, Parameter: "smtpd_milters"}
	if service.Command != "smtpd" {
		list.Scope, list.Parameter = c.Cleanup(service), "non_smtpd_milters"
	}
	for _, item := range list.Scope.List(list.Parameter) {
		list.Hooks = append(list.Hooks, ParseHook(item))
	}
	if own.Has("receive_override_options", "no_milters") {
		list.OffBy = "receive_override_options"
	}
	if service.Command != "smtpd" {
		return list
	}
	for _, table := range own.Tables("smtpd_milter_maps") {
		if own.answersOwnClients(table, "DISABLE") {
			list.OffBy = "smtpd_milter_maps"
		}
		for _, client := range own.OwnClients() {
			if entry := table.lookupClient(client); entry.Value != "" && !strings.EqualFold(entry.Value, "DISABLE") {
				list.Instead = entry
			}
		}
	}
	return list
}

// Cleanup is the view of the cleanup service that takes a service's mail.
func (c *Config) Cleanup(service *Service) Scope {
	return c.For(c.Transport(c.For(service).Value("cleanup_service_name")))
}
