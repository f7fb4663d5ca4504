package rig

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Filter is a kind of after-queue content filter (FILTER_README).
type Filter uint8

// The filters. Each hands all mail back unchanged, but for amavis's own headers.
const (
	NoFilter Filter = iota
	// Amavis is Debian's amavisd-new. It passes XFORWARD on, so Postfix logs orig_queue_id.
	Amavis
	// PlainFilter passes no XFORWARD. Only its reply, "queued as ID", links the two queue ids.
	PlainFilter
)

// filterServices has the lines for master.cf from amavis's README.postfix.
func filterServices(returnAddr string) []string {
	return []string{
		"filter unix - - n - 2 smtp",
		"  -o smtp_send_xforward_command=yes",
		returnAddr + " inet n - n - - smtpd",
		"  -o content_filter=",
		"  -o smtpd_recipient_restrictions=permit_mynetworks,reject",
		"  -o smtpd_authorized_xforward_hosts=127.0.0.0/8",
		"  -o receive_override_options=no_header_body_checks,no_unknown_recipient_checks,no_milters",
	}
}

// StartFilter starts a filter that hands mail back to an address, and returns its own.
func StartFilter(t T, filter Filter, returnAddr string) (address string) {
	t.Helper()
	if filter == Amavis {
		return startAmavis(t, returnAddr)
	}
	server := StartReceiver(t)
	server.Script(func(a Attempt) string {
		if a.Stage != AtData {
			return ""
		}
		client := Dial(t, returnAddr)
		defer client.Close()
		reply := client.Send(Message{From: cmp.Or(a.From, "<>"), To: a.Accepted, Raw: a.Data})
		if !reply.OK() || len(reply.Refused) > 0 {
			return "451 4.3.0 the mail was not taken back: " + reply.String()
		}
		return reply.String()
	})
	return server.Addr
}

// amavisConfig loads no virus or spam scanner and verifies no DKIM, so amavis asks no DNS.
const amavisConfig = `use strict;
$MYHOME = 'DIR';
$TEMPBASE = "$MYHOME/tmp";
$ENV{TMPDIR} = $TEMPBASE;
$pid_file = "$MYHOME/pid";
$lock_file = "$MYHOME/lock";
$logfile = "$MYHOME/log";
$do_syslog = 0;
$mydomain = 'example.org';
$myhostname = 'amavis.example.org';
$max_servers = 2;
$enable_db = 0;
$enable_dkim_verification = 0;
$enable_dkim_signing = 0;
@bypass_virus_checks_maps = (1);
@bypass_spam_checks_maps = (1);
@bypass_banned_checks_maps = (1);
@bypass_header_checks_maps = (1);
$bypass_decode_parts = 1;
@decoders = ();
$QUARANTINEDIR = undef;
$unix_socketname = undef;
$inet_socket_bind = '127.0.0.1';
$inet_socket_port = PORT;
@inet_acl = ('127.0.0.0/8');
$forward_method = $notify_method = 'smtp:RETURN';
1;
`

func startAmavis(t T, returnAddr string) string {
	t.Helper()
	Need(t, Root, "amavisd")
	address, dir := FreeAddress(t), TempDir(t)
	uid, gid := account(t, "amavis", "")
	home := dir + "/home"
	for _, folder := range []string{home, home + "/tmp"} {
		check(t, os.Mkdir(folder, 0o750))
		check(t, os.Chown(folder, uid, gid))
	}
	config := strings.NewReplacer("'DIR'", "'"+home+"'", "PORT", fmt.Sprint(netip.MustParseAddrPort(address).Port()), "RETURN", NextHop(returnAddr))
	cmd := exec.Command(Program("amavisd"), "-c", writeFile(t, dir+"/amavisd.conf", config.Replace(amavisConfig), 0o644), "foreground")
	cmd.Dir = home
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	Log(home+"/log").showOnFailure(t, "amavis")
	StartProcess(t, cmd, Log(dir+"/output")).WaitListening(address)
	return address
}
