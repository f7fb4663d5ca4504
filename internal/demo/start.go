package main

import "postweir/internal/rig"

const (
	// siteSettings is all that the demo configures.
	siteSettings = "presets = ['django']\n"
	// lowCap is the daemon's default for low-priority mail.
	lowCap = 5
)

func (d *demo) start(noPostfix, settings string) site {
	settings = siteSettings + settings
	if noPostfix != "" {
		d.step("Starting postweir, but no Postfix: %s", noPostfix)
		d.Logf("The daemon is the real one. The demo plays Postfix's side of the milter and policy\n" +
			"sockets, takes the digest back by SMTP, and writes the log that the audit reads.")
		return startStandIn(d, settings)
	}
	d.step("Starting postweir, a throwaway Postfix and a receiver, all on 127.0.0.1")
	s := rig.StartSite(d, rig.SiteOptions{Config: settings, FailOpen: true, Postfix: rig.PostfixOptions{Routes: d.routes}})
	settle := func() {
		s.Postfix.WaitEmpty()
		rig.WaitFor(d, "Postfix's log", func() bool { return len(s.Postfix.Log.Lines("status=sent")) >= deliveries(s.Receiver) })
	}
	audit := []string{"audit", "--postfix-config", s.Postfix.ConfigDir, string(s.Postfix.Log)}
	return site{s.Postfix.Addr, s.Daemon, s.Receiver, settle, audit}
}

func deliveries(r *rig.Receiver) (n int) {
	for _, mail := range r.All() {
		n += len(mail.To)
	}
	return n
}
