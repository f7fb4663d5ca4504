package postfix_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"postweir/internal/postfix"
	"postweir/internal/rig"
)

const (
	keyedTable = "Big.Example one:\r\nbig.example two:\n\n# a comment\nfolded.example\n  two:[a.example]\n" +
		"\"a b\"@big.example two:\nbücher.example one:\nvalueless.example\n"
	patternTable = `/^vip@/ two:
if /\.example$/
if !/@big\./
/^(.+)@other\.example$/ got:$1:${1}:$(1)
endif
/^[[:digit:]]+@/ digits
endif
/^Case@/i exact
|@bar\|x| piped
/\@escaped\.test$/ escaped
/@yahoo(\.[a-z]{2,3}){1,2}$/ yahoo
/^dollar@/ a$$b
/^both@/!/except/ both
!/@/ bare
`
	networkTable = "192.0.2.1 one\nif 192.0.2.0/24\n!192.0.2.128/25 low\nendif\n[2001:db8::]/32 six\n10.1.2.3/8 wrong\n0.0.0.0/0 rest\n"
)

func TestTablesAgreeWithPostmap(t *testing.T) {
	t.Parallel()
	rig.Need(t, "postmap")
	dir := t.TempDir()
	for name, text := range map[string]string{"main.cf": "compatibility_level = 3.6", "keyed": keyedTable, "patterns": patternTable, "networks": networkTable} {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
	}
	postmap := func(args ...string) *exec.Cmd {
		return exec.Command(rig.Program("postmap"), append([]string{"-c", dir}, args...)...)
	}
	rig.Run(t, postmap("hash:"+dir+"/keyed"))
	keys := []string{
		"big.example", "BIG.EXAMPLE", "folded.example", `"a b"@big.example`, "BÜCHER.example", "valueless.example", "absent.example",
		"VIP@x.test", "ada@other.example", "12@big.example", "12@big.test", "Case@x.test", "case@x.test", "a@bar|x", "a@escaped.test",
		"a@yahoo.co.uk", "dollar@x.test", "both@x.test", "both@except.test",
		"192.0.2.1", "192.0.2.2", "192.0.2.200", "2001:db8::1", "2001:db9::1", "10.0.0.1",
	}
	for _, spec := range []string{
		"hash:" + dir + "/keyed", "texthash:" + dir + "/keyed", "regexp:" + dir + "/patterns", "cidr:" + dir + "/networks",
		"inline:{ Big.Example=one:, { folded.example = two: x }, big.example=two: }", "static:{ one: x }",
		`regexp:{ {/^vip@/ one:}, { /\.test$/ two: } }`,
	} {
		query := postmap("-q", "-", spec)
		query.Stdin = strings.NewReader(strings.Join(keys, "\n") + "\n")
		want := rig.Run(t, query)
		table, got := postfix.Parse(dir, "", "").Table(spec), ""
		for _, key := range keys {
			if entry, found := table.Lookup(key); found {
				got += key + "\t" + entry.Value + "\n"
			}
		}
		if plain := regexp.MustCompile(" +"); plain.ReplaceAllString(got, " ") != plain.ReplaceAllString(want, " ") {
			t.Errorf("%s gives\n%spostmap gives\n%s", spec, got, want)
		}
	}
}

func TestAnExceptionThatGoCannotEvaluateIsNamedByItsLine(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/patterns", []byte("/^a@/ one:\n/@/!/^(?!b)/ two:\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := postfix.Parse(dir, "", "").Table("pcre:patterns").Err; err == nil || !strings.HasSuffix(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}
