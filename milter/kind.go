package milter

import (
	"slices"

	"postweir/internal/email"
	"postweir/internal/label"
)

func kindOf(m *message, spool Spool) kind {
	if len(m.recipients) != 1 {
		return ordinary
	}
	only := m.recipients[0]
	switch {
	case only.Address == email.ProbeAddress:
		return setupProbe
	case m.viaSendmail():
		return ordinary
	case spool.IsSending(m.envelope.Sender, only.Address, m.envelope.MessageID), spool.OwnsConnection(m.envelope.Client):
		return ownDigest
	}
	return ordinary
}

// isVerification recognises the message of `sendmail -bv`, which passes the milter
// but is delivered to no one, and so must not reach a digest. sendmail(1) writes
// just these three fields, in this order, and no body.
func isVerification(m *message) bool {
	if !m.viaSendmail() || len(m.body) > 0 || m.header.Raw("Subject") != "probe" {
		return false
	}
	subject := slices.IndexFunc(m.header, func(f label.Field) bool { return f.Name == "Subject" })
	if subject < 1 || subject+1 >= len(m.header) || m.header[subject-1].Name != "From" || m.header[subject+1].Name != "To" {
		return false
	}
	// cleanup(8) adds these two at the end. Other milters insert theirs at the top.
	return !slices.ContainsFunc(m.header[subject+2:], func(f label.Field) bool { return f.Name != "Message-Id" && f.Name != "Date" })
}

// isForwarded recognises a stranger's message that Sieve, an alias or a .forward file
// sends on. Postfix does not show a milter its own Received field, so one on mail from
// sendmail means that the message has been through a mail server before.
func isForwarded(m *message) bool {
	h := m.header
	deliveredBefore := h.Raw("X-Sieve-Redirected-From") != "" || m.viaSendmail() && h.Raw("Received")+h.Raw("Delivered-To") != ""
	if !deliveredBefore {
		return false
	}
	author := h.Address("From").Domain()
	return !m.config.IsLocal(author) && author != m.config.Origin()
}
