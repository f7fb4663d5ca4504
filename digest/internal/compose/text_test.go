package compose

import (
	"strings"
	"testing"

	"postweir/internal/config"
)

func TestReadingText(t *testing.T) {
	const page, reply = "Content-Type: text/html\n\n", "Subject: x\nIn-Reply-To: <1@example.com>\n\n"
	alternatives := func(plain, html string) string {
		return "Content-Type: multipart/alternative; boundary=b\n\n--b\n\n" + plain + "\n--b\n" + page + html + "\n--b--"
	}
	for name, test := range map[string]struct{ message, want string }{
		"flowed":      {"Content-Type: text/plain; format=flowed\n\nOne \ntwo\n> a \n> b", "One two\n> a b"},
		"delsp":       {"Content-Type: text/plain; format=flowed; delsp=yes\n\nin \nside", "inside"},
		"blank lines": {"\n\n\nOne\n\n\n\nTwo\n\n", "One\n\nTwo"},
		"lists":       {page + "<ol><li>a<li><p>b</p></ol><ul><li>c</ul>", "1. a\n\n2. b\n\n• c"},
		"table":       {page + "<table><tr><td>a</td>\n<td>b</td><tr><td>c:</td><td>d</table>", "a · b\nc: d"},
		"pre":         {page + "<pre>a\n  b\n\nc</pre>", "a\n  b\n\nc"},
		"words":       {page + "un<b>usual</b>ly\n  <i>so</i>&nbsp;&amp;<br>on<br><br>end", "unusually so &\non\n\nend"},
		"struck":      {page + "Due <del>Monday</del> Friday", "Due [-Monday-] Friday"},
		"empty cells": {
			page + "<table><tr><th>Host<th>Passed<th>Failed<tr><td>db<td>&nbsp;<td>3<tr><td><td><td>4</table>",
			"Host · Passed · Failed\ndb · – · 3\n– · – · 4",
		},
		"spacer cells": {page + "<table><tr><td><td>a<td><tr><td><td>b<td></table>", "a\nb"},
		"superscripts": {page + "$19<sup>99</sup> for 10<sup>3</sup> on the 1<sup>st</sup>", "$19^99 for 10^3 on the 1st"},
		"numbering":    {page + "<ol start=5><li>a<li value=9>b<li>c</ol>", "5. a\n9. b\n10. c"},
		"tasks":        {page + "<ul><li><input type=checkbox checked disabled>a<li><input type=checkbox> b</ul>", "• [x] a\n• [ ] b"},
		"stand-in for short HTML": {
			alternatives("Please view this in an HTML-capable client.", "web1 goes on Monday."), "web1 goes on Monday.",
		},
		"pictures": {
			page + `<img src="https://example.com/g" alt="Load"> <img alt="👍" width=20> <a href="https://example.com/"><img alt="Go"></a>`,
			"[image: Load] <https://example.com/g> 👍 Go <https://example.com/>",
		},
		"stand-in for HTML":       {alternatives("See the HTML version.", "<p>"+strings.Repeat("News. ", 9)), strings.TrimSpace(strings.Repeat("News. ", 9))},
		"long stand-in":           {alternatives(strings.Repeat("Use HTML. ", 30), "Pay 120 by Monday."), "Pay 120 by Monday."},
		"Windows-1252 as Latin-1": {"Content-Type: text/plain; charset=iso-8859-1\n\n3\x965 days, \x8020", "3–5 days, €20"},
		"button without a name":   {page + `Press <a href="https://example.com/ok"><img src="b.png"></a>`, "Press [link] <https://example.com/ok>"},
		"icons and named links":   {page + `<a href="https://example.com/f"><img width=24></a><a href="https://example.com/"><img>Go<img></a>`, "Go <https://example.com/>"},
		"width in a style":        {page + `<img src="https://example.com/g" style="border:0;width:600px">`, "[image] <https://example.com/g>"},
		"hidden":                  {page + `<p style="display:none">Cancelled</p><b hidden>Late</b><noscript><p>Shipped</p></noscript>`, "Shipped"},
		"figure only in HTML": {
			alternatives("Your invoice is ready.\nPay by the 12th.", "<p>Your invoice is ready.<p>Total 420<p>Pay by the 12th."),
			"Your invoice is ready.\nPay by the 12th.\n\nTotal 420",
		},
		"plain links only to unsubscribe": {
			alternatives("A new comment\n\nUnsubscribe: https://example.com/u", `A new <a href="https://example.com/1">comment</a>`),
			"A new comment\ncomment <https://example.com/1>",
		},
		"figures side by side": {page + `<span>12</span><span>3</span><span style="display:block">due</span>`, "12 3\ndue"},
		"empty corner":         {page + "<table><tr><td><th>Passed<th>Failed<tr><td>db<td><td>3</table>", "– · Passed · Failed\ndb · – · 3"},
		"status icon":          {page + `<img width=16 alt="Failed"> build <img width=16 alt="Ada">`, "[Failed] build"},
		"relative links": {
			page + `<base href="https://example.com/a/"><a href="b">B</a> <a href="//example.net/">C</a>`, "B <https://example.com/a/b> C <https://example.net/>",
		},
		"Markdown": {"\n[Visit Topic](https://example.com/t) to respond", "Visit Topic <https://example.com/t> to respond"},
		"links only in HTML": {
			alternatives("A new comment", `A new <a href="https://example.com/1">comment</a>`), "A new comment\ncomment <https://example.com/1>",
		},

		// The digest has said "I agree with all that" before these.
		"history":              {reply + "Yes\n\nOn 3 May 2024, Ada wrote:\n> I agree\n> with all that", "Yes"},
		"history in HTML":      {"Subject: Re: x\n" + page + "Yes<div>Am 3.5. um 10:15 schrieb Ada:</div><blockquote>I agree with all that", "Yes"},
		"history of Outlook":   {reply + "Yes\n\nFrom: Ada\nSent: Friday\nSubject: x\n\nI agree with all that", "Yes"},
		"history of Discourse": {reply + "Yes\n\n*Previous Replies*\nI agree with all that", "Yes"},
		"new history":          {reply + "Yes\n\n> I agree with none\n> all that", "Yes\n\n> I agree with none"},
		"context above":        {reply + "> I agree\n\nSo do I", "> I agree\n\nSo do I"},
		"the quote is news":    {reply + "Build 7 passed.\nBob commented:\n> I agree", "Build 7 passed.\nBob commented:\n> I agree"},
		"news after greeting":  {reply + "Hi Eve,\n\nBob wrote:\n> I agree", "Hi Eve,\n\nBob wrote:\n> I agree"},
		"news from a handle":   {reply + "There is a review.\n\n@bob commented:\n> I agree", "There is a review.\n\n@bob commented:\n> I agree"},
		"another thread":       {"Subject: Re: y\n\nYes\n\nAda wrote:\n> I agree", "Yes\n\n> Ada wrote:\n> I agree"},
		"not a reply":          {"\nBob says\n> I agree", "Bob says\n> I agree"},
	} {
		r := NewReader(config.Digest{})
		r.Read(Source{Content: crlf("Subject: X\n\nI agree with all that\n")})
		if got := plainText(r.Read(Source{Content: crlf("%s\n", test.message)}).body); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestFindingAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"See https://example.com/a.":                       "https://example.com/a",
		"[it](https://example.com/a_(b)), then":            "https://example.com/a_(b)",
		"<HTTPS://example.com/?a=1&b[]=2>":                 "https://example.com/?a=1&b[]=2",
		"詳細はhttps://example.com/a。":                        "https://example.com/a",
		"https://example.com/a1をご覧ください":                    "https://example.com/a1",
		"https://example.com/wiki/東京":                      "https://example.com/wiki/東京",
		"„https://example.com/a“ «https://example.com/b»…": "https://example.com/a https://example.com/b",
		"javascript://example.com/%0Ago(), http://":        "",
	} {
		if got := strings.Join(mapped(linksIn(line{spans: linkify(text, false)}), func(s span) string { return s.url }), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestClosingLinesThatOnlySomeShareStay(t *testing.T) {
	var sources []Source
	for _, state := range []string{"down", "up", "down", "up"} {
		sources = append(sources, Source{Content: crlf("Subject: Check\n\nThe web server\n\nis %s now\n", state)})
	}
	compose(t, sources...).expect(t, map[string]int{"is down now": 2, "is up now": 2})
}

func TestComparisonsAreNotQuotations(t *testing.T) {
	lines := plainLines(">= 90% full\n>5 errors\n> >= 3", false, false)
	if got := strings.Join(mapped(lines, line.text), "|"); got != ">= 90% full|>5 errors|>= 3" || lines[0].quote || lines[1].quote || !lines[2].quote {
		t.Errorf("got %+v", lines)
	}
}

func TestFactsBesideTheSmallPrintStayWithTheirItem(t *testing.T) {
	var sources []Source
	for i, state := range []string{"DECLINED", "DECLINED", "PAID", "PAID"} {
		sources = append(sources, Source{Content: crlf("Subject: Payment\n\nPayment %d was processed.\n\nStatus: %s\nPlease do not reply.\n", i, state)})
	}
	compose(t, sources...).expect(t, map[string]int{"Status: DECLINED": 2, "Status: PAID": 2, "do not reply": 1})
}

func TestTextStruckOutByAStyleBringsTheOriginal(t *testing.T) {
	const sheet = "<style>.old { text-decoration: line-through }</style>"
	for page, want := range map[string]bool{
		`<span style="text-decoration: line-through">$20</span> $10`: false,
		sheet + `<span class="price old">$20</span> $10`:             false,
		sheet + `<span class="price">$10</span>`:                     true,
	} {
		if whole := readHTML(page).isWhole(); whole != want {
			t.Errorf("%s: whole = %v", page, whole)
		}
	}
}

func TestAHeaderNeedsNoSMTPUTF8(t *testing.T) {
	note := Source{Content: crlf("From: Jörg <jörg@example.com>\nReply-To: jörg@example.com\nDate: Mon, 9 Mar 2026 09:12:00 PST\n\nHello\n")}
	o := compose(t, note, note)
	if from := o.header.Get("From"); o.header.Has("Reply-To") || !strings.HasSuffix(from, "<bounces@example.com>") {
		t.Errorf("From is %s, and Reply-To %s", from, o.header.Get("Reply-To"))
	}
	if !strings.Contains(o.text, "<jörg@example.com>") || !strings.Contains(o.text, "09:12 UTC-08:00") {
		t.Errorf("the items lack their address or zone:\n%s", o.text)
	}
}

func TestOverlongBaseBringsTheOriginalInsteadOfItsLinks(t *testing.T) {
	page := readHTML(`<base href="https://example.com/` + strings.Repeat("a/", maxBase) + `"><a href="b">B</a>`)
	lines, whole := page.lines, page.isWhole()
	if whole || len(linksIn(lines[0])) > 0 {
		t.Errorf("whole = %v, lines %+v", whole, lines)
	}
}
