package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/emersion/go-message/mail"
	"golang.org/x/net/html"

	"postweir/internal/config"
	"postweir/internal/words"
)

// opened is a digest as a mail client finds it.
type opened struct {
	header *mail.Header
	// text and page are the two alternatives, and shown is the page without markup.
	text, page, shown string
	links             []string
	attachments       [][]byte
	size              int
}

func digestOf(sources ...Source) Digest {
	r := NewReader(config.Digest{})
	return Digest{ID: "test", Date: morning, To: "eve@example.org", Sender: "bounces@example.com", Domain: "example.com", Notes: mapped(sources, r.Read)}
}

func compose(t testing.TB, sources ...Source) opened {
	t.Helper()
	return open(t, digestOf(sources...), config.Digest{})
}

// open writes a digest, checks what must hold of every one, and reads it back.
func open(t testing.TB, d Digest, cfg config.Digest) (o opened) {
	t.Helper()
	letter, err := Write(d, cfg)
	if err != nil {
		t.Fatal(err)
	}
	for l := range bytes.Lines(letter.Content) {
		if body, ends := bytes.CutSuffix(l, []byte("\r\n")); !ends || len(body) > 998 || bytes.ContainsAny(body, "\r\x00") {
			t.Fatalf("SMTP cannot carry the line %.200q", l)
		}
	}
	reader, err := mail.CreateReader(bytes.NewReader(letter.Content))
	if err != nil {
		t.Fatal(err)
	}
	o.header, o.size = &reader.Header, len(letter.Content)
	for {
		part, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(part.Body)
		if err != nil {
			t.Fatal(err)
		}
		if _, attached := part.Header.(*mail.AttachmentHeader); attached {
			o.attachments = append(o.attachments, body)
		} else if strings.HasPrefix(part.Header.Get("Content-Type"), "text/html") {
			o.page = string(body)
		} else {
			o.text = strings.ReplaceAll(string(body), "\r\n", "\n")
		}
	}
	if !utf8.ValidString(o.text+o.page) || strings.ContainsAny(o.text+o.page, "\x1b\u202e") || o.text == "" || o.page == "" {
		t.Fatalf("not clean text: %q", o.text)
	}
	checkHeader(t, o.header, letter.Subject)
	o.shown, o.links = checkPage(t, o.page)
	for _, n := range d.Notes {
		if n.original != nil && !slices.ContainsFunc(o.attachments, func(a []byte) bool { return bytes.Equal(a, n.original) }) {
			t.Fatalf("an original was changed: %.300q", n.original)
		}
	}
	return o
}

func checkHeader(t testing.TB, h *mail.Header, subject string) {
	t.Helper()
	allowed := strings.Fields(`Content-Type Content-Transfer-Encoding From To Subject Date Message-Id Reply-To In-Reply-To
		References Auto-Submitted X-Auto-Response-Suppress List-Id List-Unsubscribe List-Unsubscribe-Post Mime-Version
		Content-Language Require-Tls-Esmtp Tls-Required`)
	for name, values := range h.Map() {
		if !slices.Contains(allowed, name) || len(values) > 1 {
			t.Fatalf("the header has %s: %q", name, values)
		}
	}
	if got, err := h.Subject(); err != nil || strings.ReplaceAll(got, "\u200b", "") != strings.ReplaceAll(subject, "\u200b", "") {
		t.Fatalf("the subject %q reads back as %q, %v", subject, got, err)
	}
}

// checkPage allows nothing in the body that could run, load or restyle anything.
func checkPage(t testing.TB, page string) (shown string, links []string) {
	t.Helper()
	_, body, _ := strings.Cut(page, "<body>")
	elements := strings.Fields("div h1 h2 h3 p pre blockquote span a b i br")
	var text strings.Builder
	for tokens := html.NewTokenizer(strings.NewReader(body)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		if token.Type == html.TextToken {
			text.WriteString(token.Data)
		} else if token.Type != html.EndTagToken && !slices.Contains(elements, token.Data) {
			t.Fatalf("the page has %s", token)
		}
		for _, a := range token.Attr {
			scheme, _, _ := strings.Cut(a.Val, ":")
			if anchor, within := strings.CutPrefix(a.Val, "#"); a.Key == "href" && within && strings.Contains(body, "<a name="+anchor+">") {
				continue
			}
			if a.Key == "href" && slices.Contains([]string{"http", "https", "mailto"}, scheme) {
				links = append(links, a.Val)
			} else if a.Key != "class" && a.Key != "dir" && a.Key != "title" && a.Key != "name" {
				t.Fatalf("the page has %s", token)
			}
		}
	}
	return text.String(), links
}

func (o opened) expect(t *testing.T, counts map[string]int) {
	t.Helper()
	for _, phrase := range slices.Sorted(maps.Keys(counts)) {
		if inText, inPage := strings.Count(o.text, phrase), strings.Count(o.shown, phrase); inText != counts[phrase] || inPage != counts[phrase] {
			t.Errorf("%q is %d times in the text and %d in the page, want %d", phrase, inText, inPage, counts[phrase])
		}
	}
}

func (o opened) expectLinks(t *testing.T, links ...string) {
	t.Helper()
	for _, link := range links {
		if !slices.Contains(o.links, link) || !strings.Contains(o.text, link) {
			t.Errorf("%s is missing from the text or from %q", link, o.links)
		}
	}
}

func TestFiftyRepliesReadAsOneThread(t *testing.T) {
	o := compose(t, discussion(50)...)
	want := map[string]int{"Moving the stand-up": 1, "Shall we move": 1, "wrote:": 1, "To unsubscribe": 1}
	for i := range 50 {
		want[fmt.Sprintf("Opinion %d:", i)] = 1
	}
	o.expect(t, want)
	if subject, _ := o.header.Subject(); subject != "50 notifications: Moving the stand-up" || len(o.attachments) > 0 {
		t.Errorf("the subject is %q, with %d attachments", subject, len(o.attachments))
	}
}

func TestEachItemKeepsItsSenderTimeAndLinks(t *testing.T) {
	o := compose(t, slices.Concat(review(4), likes(3), alerts(41), []Source{invoice})...)
	o.expect(t, map[string]int{
		"s.mu.Lock()": 1, "You are receiving this": 1, "Message ID": 4, "Dana Müller": 1, "09:42": 2,
		"liked your photo": 3, "Snapshots Ltd": 3, "Someone likes it": 0, "background": 0, "avatar": 0,
		"State: CRITICAL": 40, "State: OK": 1, "Sent by Monitor": 1, "invoice-0309.pdf": 1,
		"[OK] Disk on db-00": 3, // in the contents too
	})
	o.expectLinks(t, "https://example.com/acme/web/pull/482#c3", "https://example.com/stop/3", "https://example.com/u/2",
		"https://example.com/off?t=1&u=1", "https://example.com/settings", "https://example.com/alerts/40")
	reply := "mailto:reply+k2@example.com?subject=Re%3A%20%5Bacme%2Fweb%5D%20Refresh%20sessions%20without%20a%20race%20%28%23482%29" +
		"&in-reply-to=%3Cpull%2F482%2Fc2@example.com%3E"
	if !slices.Contains(o.links, reply) || !strings.Contains(o.text, "Reply to: reply+k2@example.com") {
		t.Errorf("no reply address among %q", o.links)
	}
	if subject, _ := o.header.Subject(); subject != "49 notifications: Code review (4), Like (3), Alert (41), and 1 other type" || len(o.attachments) != 1 {
		t.Errorf("the subject is %q, with %d attachments", subject, len(o.attachments))
	}
}

func TestHTMLStaysBelowTheClippingSize(t *testing.T) {
	for _, n := range []int{250, 900} {
		o := compose(t, slices.Concat([]Source{invoice}, alerts(n))...)
		if size := encodedSize(o.page); size > 100_000 || !strings.Contains(o.shown, "Thank you for your order") {
			t.Errorf("%d items: the page has %d bytes, or lost the quiet type", n, size)
		}
		if got := strings.Count(o.text, "https://example.com/alerts/"); got != n || !strings.Contains(o.shown, fmt.Sprintf("(check %d)", n-1)) {
			t.Errorf("%d items: the text has %d, or the page lost the latest", n, got)
		}
		if abridged := strings.Contains(o.shown, fullTextFile); abridged != (len(o.attachments) == 2) || !abridged && n == 900 {
			t.Errorf("%d items: abridged is %t, with %d attachments", n, abridged, len(o.attachments))
		}
	}
}

func TestWhatTheSummaryCannotCarryIsAttached(t *testing.T) {
	multipart := func(kind, second string) string {
		return "Content-Type: multipart/" + kind + "; boundary=b\n\n--b\n\nHello\n--b\n" + second + "\n--b--"
	}
	for name, test := range map[string]struct {
		rest     string
		attached bool
	}{
		"plain":             {"\nHello", false},
		"latin-1":           {"Content-Type: text/plain; charset=iso-8859-1\n\nHello \xe9", false},
		"alternatives":      {multipart("alternative", "Content-Type: text/html\n\n<p>Hello"), false},
		"unquoted boundary": {"Content-Type: multipart/mixed; boundary=a=b\n\n--a=b\n\nHello\n--a=b--", false},
		"text file":         {multipart("mixed", "Content-Disposition: attachment\n\nrows"), true},
		"inline image":      {multipart("related", "Content-Type: image/png\n\nPNG"), true},
		"invitation":        {multipart("alternative", "Content-Type: text/calendar\n\nBEGIN:VCALENDAR"), true},
		"signed":            {multipart("signed", "Content-Type: application/pgp-signature\n\nx"), true},
		"signed inline":     {"\n-----BEGIN PGP SIGNED MESSAGE-----\nHello", true},
		"many lines":        {"\n" + strings.Repeat("Hello\n", 100), true},
		"one long line":     {"\n" + strings.Repeat("Hello ", 2000), true},
		"many links":        {"\nHello " + strings.Repeat("https://example.com/ ", 50), true},
		"unknown charset":   {"Content-Type: text/plain; charset=x-none\n\nHello", true},
		"unknown encoding":  {"Content-Transfer-Encoding: x-uuencode\n\nHello", true},
		"bad base64":        {"Content-Transfer-Encoding: base64\n\nSGVsbG8g!!!!", true},
		"bad UTF-8":         {"\nHello \xe9", true},
		"NUL":               {"\nHello \x00", true},
		"cut short":         {"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nHello", true},
		"bad header":        {"no field\n\nHello", true},
		"link for an app":   {"Content-Type: text/html\n\n<a href='tel:112'>Hello</a>", true},
		"unclosed style":    {"Content-Type: text/html\n\nHello<div style='display:none'>more", true},
	} {
		t.Run(name, func(t *testing.T) {
			source := Source{Content: crlf("From: ada@example.com\nSubject: Hi\n%s\n", test.rest)}
			if o := compose(t, source); (len(o.attachments) == 1) != test.attached || !strings.Contains(o.text, "Hello") {
				t.Errorf("%d attachments, and the text\n%s", len(o.attachments), o.text)
			}
			source.Attach = true
			if len(compose(t, source).attachments) != 1 {
				t.Error("it is not attached on request")
			}
		})
	}
}

func TestExpiredMailIsOnlyNamed(t *testing.T) {
	expired := invoice
	expired.Expired = true
	o := compose(t, expired)
	o.expect(t, map[string]int{"Your invoice for March": 1, "This expired": 1, "Thank you": 0})
	if len(o.attachments) > 0 {
		t.Error("it is attached")
	}
}

const hostile = `From: "<img src=x onerror=go()>" <"a\"b"@example.com>
Subject: =?utf-8?q?<script>go()</script>=0D=0ABcc:_eve@example.net=0D=0A=0D=0A=E2=80=AE=1B[2J_=3D=3Futf-8=3Fq=3F=3D0A=3F=3D?=
Reply-To: =?utf-8?q?a=0D=0ABcc:_x?= <r@example.com>
List-Unsubscribe: <javascript:go()>
Content-Type: text/html

<base href="https://example.net/"><link rel=stylesheet href="https://example.net/x.css"><style>p{display:none}</style>
<script>go()</script><svg onload=go()><text>drawn</text></svg><p onclick=go() style="position:fixed">&lt;b&gt;safe</p></div></body>
<a href="JaVa&#x09;Script:go()">one</a> <a href='data:text/html,x'>two</a> <a href='https://example.com/"onclick="go()'>three</a>
<meta http-equiv=refresh content=0><textarea><!--
`

func TestMarkupAndLineBreaksStayText(t *testing.T) {
	source := Source{Content: crlf("%s", hostile), Type: "<i>x</i>"}
	o := compose(t, source, invoice, source)
	o.expect(t, map[string]int{"<script>go()</script> Bcc: eve@example.net": 1, "<b>safe": 2, "drawn": 0, "display:none": 0})
	o.expectLinks(t, "https://example.com/%22onclick=%22go()")
	compose(t, source, source) // now the subject, author and Reply-To reach the header
}

func TestHeaderKeepsOnlyWhatAllItemsShare(t *testing.T) {
	note := func(fields string) Source { return Source{Content: crlf("%s\n\nHello\n", fields)} }
	const one = "From: Ada <app@example.com>\nReply-To: Ada <r1@example.com>\nReferences: <root@x> <a@x>\nIn-Reply-To: <a@x>\n" +
		"List-Id: <web.example.com>\nList-Unsubscribe: <https://example.com/stop>"
	long := "https://example.com/" + strings.Repeat("a", 300)
	for name, test := range map[string]struct {
		other, page, oneClick, from string
		want                        map[string]string
	}{
		"all the same": {other: one, want: map[string]string{
			"From": `"Ada" <app@example.com>`, "Reply-To": `"Ada" <r1@example.com>`, "References": "<root@x> <a@x>", "In-Reply-To": "<a@x>",
			"List-Id": "<web.example.com>", "List-Unsubscribe": "<https://example.com/stop>", "List-Unsubscribe-Post": "",
			"Auto-Submitted": "auto-generated", "Message-Id": "<test@example.com>", "To": "<eve@example.org>",
		}},
		"one thread": {other: "From: Bob <app@example.com>\nReply-To: Bob <r1@example.com>\nReferences: <root@x> <b@x>", want: map[string]string{
			"From": `"example.com" <app@example.com>`, "Reply-To": "<r1@example.com>", "References": "<root@x>", "In-Reply-To": "",
		}},
		"nothing shared": {other: "Reply-To: <r2@example.com>\nReferences: <other@x>", want: map[string]string{
			"From": `"example.com" <bounces@example.com>`, "Reply-To": "", "References": "", "List-Id": "", "List-Unsubscribe": "",
		}},
		"one click": {other: one, page: "https://example.com/page", oneClick: long, want: map[string]string{
			"List-Unsubscribe": "<" + long + ">", "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
		}},
		"page alone": {other: one, page: "https://example.com/page", want: map[string]string{
			"List-Unsubscribe": "<https://example.com/page>", "List-Unsubscribe-Post": "",
		}},
		"the site's author": {other: one, from: "News <digest@{domain}>", want: map[string]string{"From": `"News" <digest@example.com>`}},
	} {
		t.Run(name, func(t *testing.T) {
			d := digestOf(note(one), note(test.other))
			d.Page, d.OneClick = test.page, test.oneClick
			o := open(t, d, config.Digest{From: test.from})
			for field, want := range test.want {
				if got := o.header.Get(field); got != want {
					t.Errorf("%s is %q, want %q", field, got, want)
				}
			}
			if raw, _ := o.header.Raw("List-Unsubscribe"); bytes.Count(raw, []byte("\n")) > 1 {
				t.Errorf("folded: %q", raw)
			}
			if test.page != "" {
				o.expectLinks(t, test.page)
			}
		})
	}
}

func TestSiteTemplates(t *testing.T) {
	load := func(page string) (config.Digest, error) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "page.html"), []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Parse(filepath.Join(dir, "test.toml"), []byte("[digest]\nhtml_template = 'page.html'\nsubject = \"{{.Count}} Neuigkeiten\\nBcc: x\""))
		if err != nil {
			return config.Digest{}, err
		}
		return cfg.Digest, Check(cfg.Digest)
	}
	cfg, err := load("\ufeff<body>{{range .Sections}}{{range .Threads}}{{range .Items}}\r\n<h1>Von {{.From}}</h1>{{.HTML}}{{end}}{{end}}{{end}}")
	if err != nil {
		t.Fatal(err)
	}
	o := open(t, digestOf(invoice, Source{Content: crlf("%s", hostile)}), cfg)
	if subject, _ := o.header.Subject(); subject != "2 Neuigkeiten Bcc: x" || !strings.Contains(o.page, "<h1>Von Billing</h1><p dir=auto>Thank you") {
		t.Errorf("the subject is %q, and the page\n%s", subject, o.page)
	}
	for page, want := range map[string]string{"{{.Cuont}}": "Cuont", "\n{{range .Sections}}": "page.html:2", "caf\xe9": "not UTF-8", "\n": "empty"} {
		if _, err := load(page); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error that mentions %q", page, err, want)
		}
	}
}

func FuzzCompose(f *testing.F) {
	f.Add(crlf("%s", hostile))
	for _, source := range slices.Concat(review(1), discussion(2), likes(1), alerts(1), []Source{invoice}) {
		f.Add(source.Content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		compose(t, Source{Content: content}, Source{Content: content}, Source{Content: content, Attach: true})
	})
}

func BenchmarkCompose(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		sources := review(n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Write(digestOf(sources...), config.Digest{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestTheDigestsOwnWordsAreInItsLanguage(t *testing.T) {
	sources := slices.Concat(errorStorm(3), review(2), []Source{invoice})
	for language, want := range map[words.Language][]string{
		words.German:  {"6 Benachrichtigungen", "09.03.2026, 09:12 bis 09:42", "3-mal, zuerst 09:12", "Siehe Anhang"},
		words.French:  {"6 notifications", "09/03/2026, 09:12", "3 fois", "Voir la pièce jointe"},
		words.Spanish: {"6 notificaciones", "3 veces", "Darse de baja"},
	} {
		d := digestOf(sources...)
		d.Language = language
		o := open(t, d, config.Digest{})
		for _, phrase := range want {
			if !strings.Contains(o.text, phrase) || !strings.Contains(o.shown, phrase) {
				t.Errorf("%q is missing from\n%.1500s", phrase, o.text)
			}
		}
		if strings.Contains(o.text+o.shown, "%!") || o.header.Get("Content-Language") != string(language) || !strings.Contains(o.page, `lang="`+string(language)) {
			t.Errorf("%s is not named, or a phrase is broken:\n%s", language, o.shown)
		}
	}
}
