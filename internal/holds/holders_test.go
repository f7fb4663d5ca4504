package holds

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"postweir/internal/postfix"
	"postweir/internal/rig"
)

var testHooks = Hooks{Milter: "inet:127.0.0.1:8891", Policy: "inet:127.0.0.1:10031"}

const (
	wiredMain = `smtpd_milters = inet:localhost:12301, { inet:127.0.0.1:8891, default_action=accept }
non_smtpd_milters = $smtpd_milters
smtpd_recipient_restrictions = check_policy_service { inet:127.0.0.1:10031, default_action=DUNNO }, permit_mynetworks
`
	stockMaster = "smtp inet n - n - - smtpd\npickup unix n - n 60 1 pickup\ncleanup unix n - n - 0 cleanup\n"
	submission  = "587 inet n - n - - smtpd "
)

func holderOf(t *testing.T, dir, main, master string) string {
	setting, _ := findOtherHolder(t.Context(), postfix.Parse(dir, wiredMain+strings.ReplaceAll(main, "DIR", dir), stockMaster+master), testHooks)
	return setting
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestOtherHolder(t *testing.T) {
	const table = "regexp:DIR/table"
	for name, c := range map[string]struct{ main, master, table, want string }{
		"a signer before ours":         {},
		"checks that never hold":       {main: "header_checks = " + table, table: "/^Subject: hold/ REJECT on HOLD $1\n/x/ 554 no\n/y/ IGNORE"},
		"a pattern that Go lacks":      {main: "header_checks = pcre:DIR/table", table: "/^(?!x)/ WARN"},
		"an access table":              {main: "smtpd_sender_restrictions = check_sender_access texthash:DIR/table", table: "hold@a.test OK\nb.test permit_mynetworks, reject"},
		"a class that nothing names":   {main: "smtpd_restriction_classes = grey\ngrey = check_policy_service inet:localhost:10023"},
		"a port without our milter":    {master: submission + "-o smtpd_milters= -o smtpd_client_restrictions=static:HOLD"},
		"a port with no_milters":       {master: submission + "-o receive_override_options=no_milters -o smtpd_client_restrictions=static:HOLD"},
		"checks that the port skips":   {main: "non_smtpd_milters =\nbody_checks = static:HOLD\nreceive_override_options = no_header_body_checks"},
		"classes that name each other": {main: "smtpd_restriction_classes = a, b\na = b\nb = a\nsmtpd_helo_restrictions = a"},
		"milter maps that disable":     {main: "smtpd_milter_maps = cidr:DIR/table", table: "10.0.0.0/8 DISABLE"},

		"header_checks":         {main: "header_checks = " + table, table: "if /^S/\n/x/ hold spam\nendif", want: "header_checks has a HOLD in regexp:"},
		"mime_header_checks":    {main: "mime_header_checks = " + table, table: "/x/ HOLD", want: "mime_header_checks has"},
		"nested_header_checks":  {main: "nested_header_checks = " + table, table: "/x/\n  HOLD", want: "nested_header_checks has"},
		"body_checks":           {main: "body_checks = pcre:{ {/x/ HOLD} }", want: "body_checks has"},
		"milter_header_checks":  {main: "non_smtpd_milters =\nmilter_header_checks = static:HOLD\nreceive_override_options = no_header_body_checks", want: "milter_header_checks has"},
		"a second table":        {main: "header_checks = static:DUNNO, " + table, table: "/^(?!x)/ HOLD", want: "header_checks has"},
		"an action from mail":   {main: "header_checks = " + table, table: "/^X-Do: (.*)/ $1", want: "from the mail itself"},
		"a line we cannot read": {main: "header_checks = " + table, table: "/x/ OK\nx HOLD", want: "cannot read"},
		"a missing table":       {main: "header_checks = regexp:DIR/absent", want: "cannot read"},
		"a table elsewhere":     {main: "header_checks = regexp:/srv/postweir-test/table", table: "/x/ OK", want: "cannot read"},
		"SQL":                   {main: "smtpd_sender_restrictions = check_sender_access proxy:mysql:DIR/table", want: "smtpd_sender_restrictions names proxy:mysql:"},
		"static:HOLD":           {main: "smtpd_end_of_data_restrictions = check_client_access static:HOLD", want: "smtpd_end_of_data_restrictions has"},
		"a bare inline table":   {main: "smtpd_helo_restrictions = permit_mynetworks inline:{ a=OK, {b = Hold it} }", want: "smtpd_helo_restrictions has"},
		"randmap":               {main: "smtpd_data_restrictions = check_client_access randmap:{OK, HOLD}", want: "smtpd_data_restrictions has"},
		"a class":               {main: "smtpd_restriction_classes = review\nreview = static:HOLD\nsmtpd_relay_restrictions = review", want: "review has"},
		"a class from a table": {
			main:  "smtpd_restriction_classes = grey\ngrey = check_policy_service inet:localhost:10023\nsmtpd_client_restrictions = cidr:DIR/table",
			table: "10.0.0.0/8 grey", want: "grey asks the policy server inet:localhost:10023",
		},
		"another policy server":  {main: "smtpd_data_restrictions = check_policy_service unix:private/spf", want: "policy server unix:private/spf"},
		"a policy default":       {main: "smtpd_recipient_restrictions = check_policy_service { inet:127.0.0.1:10031, default_action=HOLD }", want: "default action"},
		"the policy default":     {main: "smtpd_recipient_restrictions = check_policy_service inet:127.0.0.1:10031\nsmtpd_policy_service_default_action = hold", want: "default action"},
		"a service's own list":   {master: submission + "-o smtpd_sender_restrictions=static:HOLD", want: "smtpd_sender_restrictions has"},
		"a service's cleanup":    {main: "non_smtpd_milters =", master: submission + "-o cleanup_service_name=c2\nc2 unix n - n - 0 cleanup -o body_checks=static:HOLD", want: "body_checks has"},
		"only sendmail":          {main: "smtpd_milters =\nnon_smtpd_milters = inet:localhost:8891\nheader_checks = static:HOLD", want: "header_checks has"},
		"a later milter":         {main: "non_smtpd_milters = $smtpd_milters inet:localhost:11332", want: "non_smtpd_milters has inet:localhost:11332 after"},
		"a service's own milter": {master: submission + "-o smtpd_milters=inet:localhost:8891,unix:rspamd", want: "smtpd_milters has unix:rspamd after"},
		"milter maps":            {main: "smtpd_milter_maps = cidr:DIR/table", table: "10.0.0.0/8 inet:localhost:8891 unix:rspamd", want: "smtpd_milter_maps has unix:rspamd after"},
		"only in milter maps": {
			main:  "smtpd_milters =\nsmtpd_milter_maps = cidr:DIR/table\nsmtpd_client_restrictions = static:HOLD",
			table: "10.0.0.0/8 inet:localhost:8891", want: "smtpd_client_restrictions has",
		},
		"milter maps in LDAP":    {main: "smtpd_milter_maps = ldap:DIR/table", want: "smtpd_milter_maps names ldap:"},
		"the milters' default":   {main: "milter_default_action = quarantine", want: "milter_default_action is quarantine"},
		"one milter's default":   {main: "smtpd_milters = { unix:av, default_action=quarantine }, inet:localhost:8891", want: "gives unix:av default_action=quarantine"},
		"no milter of ours":      {main: "smtpd_milters =", want: "neither"},
		"a line that is no rule": {main: "header_checks regexp:/x", want: "line 4 of"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, filepath.Join(dir, "table"), c.table+"\n")
			if got := holderOf(t, dir, c.main+"\n", c.master+"\n"); !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAnIndexedTableIsJudgedByWhatPostfixReads(t *testing.T) {
	p := rig.NewPostfix(t, rig.PostfixOptions{})
	path := p.WriteFile("access", "a.test HOLD\n")
	holder := func() string {
		return holderOf(t, p.ConfigDir, "smtpd_sender_restrictions = check_sender_access hash:"+path+"\n", "")
	}
	if got := holder(); !strings.Contains(got, "cannot read") {
		t.Errorf("with no index: %q", got)
	}
	p.Run("postmap", "hash:"+path)
	p.WriteFile("access", "a.test OK\n")
	if got := holder(); !strings.Contains(got, "has a HOLD") {
		t.Errorf("with the HOLD left in the index: %q", got)
	}
	p.Run("postmap", "hash:"+path)
	if got := holder(); got != "" {
		t.Errorf("after postmap: %q", got)
	}
}

func TestACdbTableMustBeNewerThanItsSource(t *testing.T) {
	dir := t.TempDir()
	const main = "smtpd_client_restrictions = cdb:DIR/access\n"
	write(t, dir+"/access", "a.test OK\n")
	write(t, dir+"/access.cdb", "")
	if got := holderOf(t, dir, main, ""); got != "" {
		t.Errorf("after postmap: %q", got)
	}
	rig.WaitFor(t, "the file system's clock to move", func() bool {
		rig.Run(t, exec.Command("touch", "-t", time.Unix(0, 0).AddDate(1, 0, 0).Format("200601021504"), dir+"/access"))
		return changedAt(dir + "/access").After(changedAt(dir + "/access.cdb"))
	})
	if got := holderOf(t, dir, main, ""); !strings.Contains(got, "cannot read") {
		t.Errorf("after an edit, with its date set back: %q", got)
	}
}
