package postfix

import (
	"net"
	"net/netip"
	"slices"
	"strings"
)

// defaults holds the built-in values that postweir reasons about, from
// postconf(5). A test compares them with postconf -d.
var defaults = map[string]string{
	"anvil_rate_time_unit":   "60s",
	"bounce_queue_lifetime":  "5d",
	"cleanup_service_name":   "cleanup",
	"compatibility_level":    "0",
	"default_process_limit":  "100",
	"default_transport":      "smtp",
	"enable_long_queue_ids":  "no",
	"in_flow_delay":          "1s",
	"inet_interfaces":        "all",
	"local_transport":        "local:$myhostname",
	"mail_name":              "Postfix",
	"mail_owner":             "postfix",
	"maximal_backoff_time":   "4000s",
	"maximal_queue_lifetime": "5d",
	"milter_default_action":  "tempfail",
	"minimal_backoff_time":   "300s",
	"mydestination":          "$myhostname, localhost.$mydomain, localhost",
	"mynetworks_style":       "${{$compatibility_level} <level {2} ? {subnet} : {host}}",
	"myorigin":               "$myhostname",
	"queue_directory":        "/var/spool/postfix",
	"queue_run_delay":        "300s",
	"relay_domains":          "${{$compatibility_level} <level {2} ? {$mydestination} : {}}",
	"relay_transport":        "relay",
	"syslog_name":            "${multi_instance_name?{$multi_instance_name}:{postfix}}",

	"virtual_alias_domains":   "$virtual_alias_maps",
	"virtual_alias_maps":      "$virtual_maps",
	"virtual_mailbox_domains": "$virtual_mailbox_maps",
	"virtual_transport":       "virtual",

	"parent_domain_matches_subdomains": "debug_peer_list,fast_flush_domains,mynetworks,permit_mx_backup_networks," +
		"qmqpd_authorized_clients,relay_domains,smtpd_access_maps",

	"default_destination_concurrency_failed_cohort_limit": "1",
	"default_destination_concurrency_limit":               "20",
	"default_destination_rate_delay":                      "0s",
	"default_destination_recipient_limit":                 "50",
	"default_transport_rate_delay":                        "0s",
	"initial_destination_concurrency":                     "5",
	"local_destination_concurrency_limit":                 "2",
	"local_destination_recipient_limit":                   "1",

	"smtp_connection_cache_on_demand":   "yes",
	"smtp_connection_reuse_count_limit": "0",
	"smtp_tcp_port":                     "smtp",

	"smtpd_client_event_limit_exceptions":       "${smtpd_client_connection_limit_exceptions:$mynetworks}",
	"smtpd_delay_reject":                        "yes",
	"smtpd_policy_service_default_action":       "451 4.3.5 Server configuration problem",
	"smtpd_relay_before_recipient_restrictions": "${{$compatibility_level} <level {3.6} ? {no} : {yes}}",
	"smtpd_relay_restrictions": "${{$compatibility_level} <level {1} ? {} : " +
		"{permit_mynetworks, permit_sasl_authenticated, defer_unauth_destination}}",
	"smtpd_sasl_auth_enable": "no",
}

// localNetworks is the default of mynetworks, from this machine's interfaces.
func localNetworks(interfaces, style, compatibility string) string {
	if style == defaults["mynetworks_style"] && slices.Compare(level(compatibility), level("2")) < 0 {
		style = "subnet"
	}
	addresses, _ := net.InterfaceAddrs()
	var list []string
	for _, a := range addresses {
		network, err := netip.ParsePrefix(a.String())
		if err != nil || !listensOn(Split(interfaces), network.Addr()) {
			continue
		}
		network = styled(network, style)
		if network.Addr().Is6() {
			list = append(list, "["+strings.Replace(network.String(), "/", "]/", 1))
		} else {
			list = append(list, network.String())
		}
	}
	return strings.Join(list, " ")
}

func listensOn(interfaces []string, address netip.Addr) bool {
	return slices.ContainsFunc(interfaces, func(name string) bool {
		return name == "all" || strings.Trim(name, "[]") == address.String() ||
			address.IsLoopback() && (name == "loopback-only" || name == "localhost")
	})
}

func styled(network netip.Prefix, style string) netip.Prefix {
	address, bits := network.Addr(), network.Addr().BitLen()
	switch {
	case style == "class" && address.Is4():
		bits = 8 * max(1, int(address.As4()[0]>>6))
	case style == "class" || style == "subnet":
		bits = network.Bits()
	}
	return netip.PrefixFrom(address, bits).Masked()
}
