package rig

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"strings"
)

// submissionService starts a server for the logins, and returns the lines for master.cf. They
// have Debian's overrides, except those that would replace the site's restriction lists.
func submissionService(t T, address, certFile, keyFile string, logins map[string]string) []string {
	t.Helper()
	auth := Listen(t, FreeAddress(t))
	go func() {
		for {
			conn, err := auth.Accept()
			if err != nil {
				return
			}
			go serveDovecotAuth(conn, logins)
		}
	}()
	return []string{
		address + " inet n - n - - smtpd",
		"  -o syslog_name=postfix/submission",
		"  -o smtpd_tls_security_level=encrypt",
		"  -o smtpd_tls_cert_file=" + certFile,
		"  -o smtpd_tls_key_file=" + keyFile,
		"  -o smtpd_sasl_auth_enable=yes",
		"  -o smtpd_sasl_type=dovecot",
		"  -o smtpd_sasl_path=inet:" + auth.Addr().String(),
		"  -o smtpd_relay_restrictions=permit_sasl_authenticated,reject",
		"  -o milter_macro_daemon_name=ORIGINATING",
	}
}

// serveDovecotAuth speaks as much of Dovecot's authentication protocol as smtpd
// needs for PLAIN with an initial response.
func serveDovecotAuth(conn net.Conn, logins map[string]string) {
	defer conn.Close()
	fmt.Fprint(conn, "VERSION\t1\t2\nMECH\tPLAIN\tplaintext\nSPID\t1\nCUID\t1\nDONE\n")
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		fields := strings.Split(lines.Text(), "\t")
		if fields[0] != "AUTH" {
			continue
		}
		_, response, _ := strings.Cut(lines.Text(), "\tresp=")
		decoded, _ := base64.StdEncoding.DecodeString(response)
		_, credentials, _ := strings.Cut(string(decoded), "\x00") // RFC 4616 section 2
		name, password, _ := strings.Cut(credentials, "\x00")
		verdict := "FAIL"
		if want, known := logins[name]; known && password == want {
			verdict = "OK"
		}
		fmt.Fprintf(conn, "%s\t%s\tuser=%s\n", verdict, fields[1], name)
	}
}
