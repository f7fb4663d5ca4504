package check

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"postweir/internal/postfix"
)

// checkSigner notes an OpenDKIM that leaves the one-click headers unsigned, which
// RFC 8058 section 4 does not allow. Other signers keep their settings elsewhere.
func checkSigner(site *siteFacts, out *report) {
	for _, dir := range []string{site.conf.Dir, filepath.Dir(site.conf.Dir), filepath.Join(filepath.Dir(site.conf.Dir), "opendkim")} {
		// opendkim.conf has the form of a table: a name, white space, a value.
		conf := site.conf.Table("texthash:" + filepath.Join(dir, "opendkim.conf"))
		if conf.Err != nil {
			continue
		}
		mode, _ := conf.Lookup("Mode")
		if callsSigner(site, conf) && (mode.Value == "" || strings.Contains(signerValue(mode), "s")) {
			checkSignedHeaders(out, conf)
		}
		return
	}
}

func signerValue(entry postfix.Entry) string {
	value, _, _ := strings.Cut(entry.Value, "#")
	return strings.TrimSpace(value)
}

func callsSigner(site *siteFacts, conf *postfix.Table) bool {
	entry, _ := conf.Lookup("Socket")
	socket := signerValue(entry)
	if address, isInet := strings.CutPrefix(socket, "inet:"); isInet {
		port, host, _ := strings.Cut(address, "@")
		socket = "inet:" + host + ":" + port
	}
	return slices.ContainsFunc(site.milters, func(endpoint string) bool {
		return site.conf.SameSocket(endpoint, socket) || strings.Contains(endpoint, "opendkim") || strings.HasSuffix(endpoint, ":8891")
	})
}

func checkSignedHeaders(out *report, conf *postfix.Table) {
	sign, set := conf.Lookup("SignHeaders")
	omit, _ := conf.Lookup("OmitHeaders")
	at := postfix.Place{File: conf.Path, Line: sign.Line}
	list := func(entry postfix.Entry) []string {
		return postfix.Split(strings.ToLower(strings.TrimPrefix(signerValue(entry), "csl:")))
	}
	signed, omitted := list(sign), list(omit)
	if slices.ContainsFunc(slices.Concat(signed, omitted), func(item string) bool { return strings.ContainsAny(item, ":/") }) {
		out.notChecked(at, "Whether OpenDKIM signs List-Unsubscribe and List-Unsubscribe-Post", "its list of headers is in another file",
			"Look for both in the h= tag of a signed digest.")
		return
	}
	var unsigned []string
	for _, header := range []string{"List-Unsubscribe", "List-Unsubscribe-Post"} {
		name := strings.ToLower(header)
		// OpenDKIM's own list, which "*" stands for, is older than RFC 8058.
		byDefault := (!set || slices.Contains(signed, "*")) && header == "List-Unsubscribe" && !slices.Contains(signed, "-"+name)
		has := func(list []string) bool { return slices.Contains(list, name) || slices.Contains(list, "+"+name) }
		if !byDefault && !has(signed) || has(omitted) {
			unsigned = append(unsigned, header)
		}
	}
	if len(unsigned) > 0 {
		out.add(Note, unsignedHeaders, at,
			fmt.Sprintf("OpenDKIM does not sign %s, so mailbox providers may not offer one-click unsubscribe (RFC 8058).", strings.Join(unsigned, " and ")),
			`Put both List-Unsubscribe and List-Unsubscribe-Post in SignHeaders, as in "SignHeaders *,+List-Unsubscribe-Post".`)
	}
}
