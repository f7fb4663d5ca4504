package compose

import (
	"strings"
	"testing"

	"postweir/internal/config"
)

func TestEnvelopeAddressesMakeValidFields(t *testing.T) {
	for spelling, want := range map[string]string{
		"Eve@example.com":       "<Eve@example.com>",
		"eve@example.com.":      "<eve@example.com>",
		`"e \"v\""@example.com`: `<"e \"v\""@example.com>`,
		"e..ve@example.com":     `<"e..ve"@example.com>`,
	} {
		d := digestOf(Source{Content: crlf("Subject: No author\n\nHello\n")})
		d.To, d.Sender = spelling, spelling
		h := open(t, d, config.Digest{}).header
		if to, from := h.Get("To"), h.Get("From"); to != want || from != `"example.com" `+want {
			t.Errorf("%s gives To: %s and From: %s, want %s", spelling, to, from, want)
		}
	}
}

// RFC 2046 section 5.2.1 lets only the body of a message/rfc822 be more than ASCII.
func TestTransferEncodingOfAnOriginal(t *testing.T) {
	for content, want := range map[string]string{
		"Subject: Hi\r\n\r\nHello\r\n":    "7bit",
		"Subject: Hi\r\n\r\nGrüße\r\n":    "8bit",
		"Subject: Grüße\r\n\r\nHello\r\n": "base64",
	} {
		if got := transferEncoding([]byte(content)); got != want {
			t.Errorf("%q goes as %s, want %s", content, got, want)
		}
	}
}

// RFC 2047 section 2 limits a line with an encoded word to 76 characters.
func TestLongEncodedFieldsAreFolded(t *testing.T) {
	for _, text := range []string{strings.Repeat("Überfällig: ", 7), strings.Repeat("請求書の確認", 12), strings.Repeat("plain words ", 9)} {
		note := Source{Content: crlf("From: \"%s\" <a@example.com>\nReply-To: \"%[1]s\" <b@example.com>\nSubject: %[1]s\n\nHello\n", text)}
		h := compose(t, note, note).header // which checks that the subject reads back
		for _, field := range []string{"Subject", "From", "Reply-To"} {
			raw, _ := h.Raw(field)
			for l := range strings.SplitSeq(string(raw), "\r\n") {
				if len(l) > 76 || l == "Subject:" {
					t.Errorf("%s has the line %q", field, l)
				}
			}
		}
		if from, err := h.AddressList("From"); err != nil || from[0].Name != shorten(oneLine(text), maxName) {
			t.Errorf("the author reads back as %v, %v", from, err)
		}
	}
}

func TestOneClickIsOfferedOnlyOverHTTPS(t *testing.T) {
	for link, want := range map[string]bool{"https://example.com/u": true, "http://example.com/u": false, "mailto:u@example.com": false} {
		theirs := Source{Content: crlf("List-Unsubscribe: <%s>\nList-Unsubscribe-Post: List-Unsubscribe=One-Click\n\nHello\n", link)}
		ours := digestOf(invoice)
		ours.OneClick = link
		for _, d := range []Digest{digestOf(theirs, theirs), ours} {
			if h := open(t, d, config.Digest{}).header; h.Has("List-Unsubscribe-Post") != want || h.Get("List-Unsubscribe") != "<"+link+">" {
				t.Errorf("%s: the header is %v", link, h.Map())
			}
		}
	}
}

func TestTLSIsWaivedOnlyIfAllItemsDo(t *testing.T) {
	waives := Source{Content: crlf("TLS-Required: no\n\nHello\n")}
	all, some := compose(t, waives, waives), compose(t, waives, invoice)
	if !all.header.Has("TLS-Required") || some.header.Has("TLS-Required") {
		t.Error("TLS-Required does not follow the items")
	}
}

func TestTheSubjectNamesNoTicketThatOnlySomeItemsAreAbout(t *testing.T) {
	for _, pattern := range []string{"[Web - Bug #N] Slow", "[Web - Forum - msgN] Slow", "[Bug N] Slow", "[Ticket#N] Slow", "(WEB-N) Slow", "#N: Slow"} {
		about := func(n string) Source {
			return Source{Topic: "one thread", Content: crlf("Subject: %s\n\nHello\n", strings.Replace(pattern, "N", n, 1))}
		}
		if subject, _ := compose(t, about("71"), about("71"), about("7")).header.Subject(); subject != "3 notifications: Slow" {
			t.Errorf("%s: several tickets give the subject %q", pattern, subject)
		}
		if subject, _ := compose(t, about("7"), about("71")).header.Subject(); subject != "2 notifications: Slow" {
			t.Errorf("%s: two tickets give the subject %q", pattern, subject)
		}
		if subject, _ := compose(t, about("71"), about("71")).header.Subject(); !strings.Contains(subject, "71") {
			t.Errorf("%s: one ticket gives the subject %q", pattern, subject)
		}
	}
}

func TestAnOriginalWithTheLongestLinesIsNotWrapped(t *testing.T) {
	s := Source{Attach: true, Content: crlf("Subject: Long\n\n%s\n\n%s\n%s", strings.Repeat("a", 997), strings.Repeat("b", 998), strings.Repeat("c", 998))}
	if o := compose(t, s); !o.attaches(s) || transferEncoding(s.Content) != "7bit" {
		t.Errorf("the attachments are %q", o.attachments)
	}
}
