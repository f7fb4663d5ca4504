package postfix

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"postweir/internal/email"
)

const sample = `a = one
# a comment does not end a value

  two
smtpd_banner = $a ${a?yes} ${none:no} $(a) $$ ${none?{x}:{y}} ${{10} < {9} ? {text} : {number}}
mynetworks = !10.0.0.1 10.0.0.0/8 [::1]/128 cidr:{{192.0.2.0/24 ok}}
mydestination = example.org
relay_domains = example.net
relayhost = [relay.example]:587
transport_maps = inline:{direct.example=slow:, kept.example=slow:[relay.example]:587}
`

func TestAgreesWithPostconf(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"main.cf": sample, "master.cf": ""} {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
	}
	c, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	// The host's name differs with the resolver, and the queue's place with the build.
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(defaults)), func(name string) bool { return name == "local_transport" })
	names = append(slices.DeleteFunc(names, func(name string) bool { return name == "queue_directory" }), "smtpd_banner")
	for _, name := range names {
		want, _, err := run(t.Context(), "", "postconf", "-c", dir, "-xh", name)
		if err != nil {
			t.Fatal(err)
		}
		if got := c.Value(name); !slices.Equal(strings.Fields(got), strings.Fields(want)) {
			t.Errorf("%s = %q, postconf says %q", name, got, want)
		}
	}
}

func TestLists(t *testing.T) {
	c := Parse(t.TempDir(), strings.ReplaceAll(sample, "\n", "\r\n"), "")
	networks, _ := c.Networks()
	for client, want := range map[string]bool{"10.0.0.1": false, "10.0.0.2": true, "::1": true, "192.0.2.9": true, "127.0.0.1": false} {
		if networks.Contains(netip.MustParseAddr(client)) != want {
			t.Errorf("%s: want %v", client, want)
		}
	}
	own, _ := c.OwnDomains()
	for domain, want := range map[email.Domain]bool{"example.org": true, "a.example.org": false, "a.example.net": true} {
		if own.Contains(domain) != want {
			t.Errorf("own %s: want %v", domain, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample, "smtp inet n - y - - smtpd\n -o { a = b c } -o d=e", "if /a/\n!/(b)@/i $1:\nendif\n10.0.0.0/8 ok")
	f.Fuzz(func(t *testing.T, main, master, table string) {
		c := Parse("/nonexistent", main, master)
		for _, s := range c.Settings {
			if s.Line < 1 || s.Name == "" {
				t.Errorf("a setting without a place or a name: %+v", s)
			}
			c.Value(s.Name)
		}
		for _, kind := range []string{"texthash", "regexp", "cidr"} {
			parsed := &Table{Type: kind, index: map[string]int{}}
			parsed.parse(table)
			closeBlocks(parsed.rules)
			parsed.Lookup("10.0.0.1")
		}
	})
}
