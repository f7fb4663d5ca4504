package route

import (
	"strings"
	"testing"

	"postweir/internal/postfix"
)

func TestReturnPorts(t *testing.T) {
	const (
		smtpd      = " inet n - n - - smtpd"
		oneProxy   = "smtp" + smtpd + " -o smtpd_proxy_filter=127.0.0.1:10081\n"
		twoProxies = oneProxy + "submission" + smtpd + " -o smtpd_proxy_filter=127.0.0.1:10080\n"
		usual      = "127.0.0.1:10025" + smtpd + "\n"
		next       = "127.0.0.1:10026" + smtpd
	)
	for name, c := range map[string]struct{ main, master, want string }{
		"no filter":                        {"", usual + next + " -o syslog_name=postfix/reinject", ""},
		"a port for each proxy filter":     {"", twoProxies + usual + next, "127.0.0.1:10025 127.0.0.1:10026"},
		"an application's port":            {"", oneProxy + usual + next, "127.0.0.1:10025"},
		"named in the log":                 {"", oneProxy + usual + next + " -o syslog_name=postfix/reinject_incoming", "127.0.0.1:10025 127.0.0.1:10026"},
		"named, beside an application's":   {"", twoProxies + usual + next + " -o syslog_name=reinject\n127.0.0.1:2525" + smtpd, "127.0.0.1:10025 127.0.0.1:10026"},
		"after setup":                      {"", twoProxies + usual + next + " -o smtpd_milters=", "127.0.0.1:10025 127.0.0.1:10026"},
		"a port that is open to the world": {"", twoProxies + usual + "2525" + smtpd, "127.0.0.1:10025"},
		"two after-queue filters": {
			"content_filter = scan:[127.0.0.1]:10024",
			"587" + smtpd + " -o content_filter=scan:[127.0.0.1]:10030\n10025" + smtpd + " -o content_filter=\n" + next + " -o content_filter= -o syslog_name=postfix/after-filter",
			"10025 127.0.0.1:10026",
		},
	} {
		var got []string
		for _, service := range ReturnPorts(postfix.Parse(t.TempDir(), c.main, c.master)) {
			got = append(got, service.Name)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
