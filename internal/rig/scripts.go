package rig

import "strings"

// RefuseClient is a script that gives a reply to each recipient from one IP
// address, such as the smtp_bind_address 127.0.0.2.
func RefuseClient(address, reply string) func(Attempt) string {
	return refuseIf(reply, func(a Attempt) bool { return a.Client == address })
}

// RefuseSenderDomain is a script that gives a reply to each recipient of mail from one domain.
func RefuseSenderDomain(domain, reply string) func(Attempt) string {
	return refuseIf(reply, func(a Attempt) bool { return strings.HasSuffix(strings.ToLower(a.From), "@"+domain) })
}

func refuseIf(reply string, applies func(Attempt) bool) func(Attempt) string {
	return func(a Attempt) string {
		if a.Stage == AtRcpt && applies(a) {
			return reply
		}
		return ""
	}
}
