package compose

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// These widths in pixels tell what an image is.
const (
	// minPicture is where content begins, and logos and avatars end.
	minPicture = 200
	// minButton is where an image that is a link is more than an icon.
	minButton = 80
	// maxIcon is the largest sign of a state, such as a build's red cross.
	maxIcon = 32
)

// maxBase bounds the address that each relative link repeats.
const maxBase = 300

// htmlReader reduces HTML to lines. It works on tokens and builds no tree, so
// that no nesting costs more than its length.
type htmlReader struct {
	lines []line
	// current is the line so far, without the run of like text that ends it.
	current line
	run     strings.Builder
	style   span
	// separator goes before the next text within a line, and bullet before the next text that starts one.
	separator, bullet string

	// base is the page's own address, if it gives one.
	base *url.URL
	link string
	// unnamed is set while the open link has only an image that says nothing.
	unnamed          bool
	bold, quote, pre int
	numbers          []int // of the open lists; 0 for one with bullets
	table            tableRow
	// raised is set at the start of a superscript.
	raised bool
	// The content of hidden is skipped, and a style makes spaced keep its white space.
	hidden, spaced openElement
	// targets are the addresses of all links, even those that the lines do not show.
	targets []string

	// struck holds the classes that the style sheet strikes out.
	struck map[string]bool
	// atEdge is set between the end of a span and the next text.
	atEdge bool

	// pictures is set if the page has an image that is not small, and lossy if it shows something that lines cannot.
	pictures, lossy bool
}

// openElement follows one element to its end, through others of its name. It is open while depth is above 0.
type openElement struct {
	name  atom.Atom
	depth int
}

func (e *openElement) follow(t html.Token) {
	switch {
	case e.depth == 0 || t.DataAtom != e.name:
	case t.Type == html.StartTagToken:
		e.depth++
	case t.Type == html.EndTagToken:
		e.depth--
	}
}

func readHTML(page string) *htmlReader {
	r := &htmlReader{current: line{gap: true}, struck: map[string]bool{}}
	for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
		t := tokens.Token()
		r.spaced.follow(t)
		if t.DataAtom == atom.A || t.DataAtom == atom.Area {
			r.noteTarget(attribute(t, "href"))
		}
		switch {
		case r.hidden.depth > 0:
			r.skip(t)
		case t.Type == html.TextToken:
			r.text(t.Data)
		case t.Type == html.StartTagToken || t.Type == html.SelfClosingTagToken:
			r.open(t)
			if t.DataAtom == atom.Noscript { // mail programs run no scripts, so they show it
				tokens.NextIsNotRawText()
			}
		case t.Type == html.EndTagToken:
			r.close(t.DataAtom)
		}
	}
	r.endLine(true)
	return r
}

// isWhole reports whether the lines hold all that the page shows.
func (r *htmlReader) isWhole() bool {
	return !r.lossy && r.hidden.depth == 0 && (len(r.lines) > 0 || !r.pictures)
}

func (r *htmlReader) noteTarget(href string) {
	if target := r.resolve(href); target != "" {
		r.targets = append(r.targets, target)
	} else if hasScheme.MatchString(href) && !isScript.MatchString(href) {
		r.lossy = true // only an app opens it, such as tel: or slack://
	}
}

func (r *htmlReader) skip(t html.Token) {
	r.hidden.follow(t)
	if r.hidden.name == atom.Style && strings.Contains(t.Data, "line-through") {
		for _, rule := range struckClass.FindAllStringSubmatch(t.Data, -1) {
			r.struck[rule[1]] = true
		}
	}
}

func (r *htmlReader) strikesOut(t html.Token) bool {
	return strings.Contains(attribute(t, "style"), "line-through") ||
		slices.ContainsFunc(strings.Fields(attribute(t, "class")), func(class string) bool { return r.struck[class] })
}

var (
	invisible   = regexp.MustCompile(`(?i)(^|[;\s])display\s*:\s*none`)
	ownLine     = regexp.MustCompile(`(?i)(^|[;\s])display\s*:\s*block`)
	struckClass = regexp.MustCompile(`\.([\w-]+)\s*\{[^{}]*line-through`)
	statusWord  = regexp.MustCompile(`(?i)^(ok|pass(ed)?|success(ful)?|fail(ed|ure)?|error|warning|critical|skipped|cancell?ed|up|down|yes|no)$`)
	styledWidth = regexp.MustCompile(`(?i)(?:^|[;\s])(?:max-)?width\s*:\s*(\d+)px`)
	keepsSpace  = regexp.MustCompile(`(?i)white-space\s*:\s*(pre|break-spaces)`)
	hasScheme   = regexp.MustCompile(`(?i)^[a-z][a-z0-9+.-]*:.`)
	isScript    = regexp.MustCompile(`(?i)^(javascript|vbscript):`)
)

func attribute(t html.Token, name string) string {
	for _, a := range t.Attr {
		if a.Key == name {
			return strings.TrimSpace(a.Val)
		}
	}
	return ""
}

func numberIn(t html.Token, name string, otherwise int) int {
	if n, err := strconv.Atoi(attribute(t, name)); err == nil && n > 0 {
		return n
	}
	return otherwise
}

func isHidden(t html.Token) bool {
	switch t.DataAtom {
	case atom.Script, atom.Style, atom.Title, atom.Iframe, atom.Noembed, atom.Noframes:
		return true
	case atom.Template, atom.Svg:
		return t.Type == html.StartTagToken
	case atom.Html, atom.Body, atom.Img, atom.Br, atom.Hr, atom.Input, atom.Meta, atom.Link, atom.Col, 0: // these need not end
		return false
	}
	return t.Type == html.StartTagToken && (has(t, "hidden") || invisible.MatchString(attribute(t, "style")))
}

func has(t html.Token, name string) bool {
	return slices.ContainsFunc(t.Attr, func(a html.Attribute) bool { return a.Key == name })
}

func (r *htmlReader) open(t html.Token) {
	if isHidden(t) {
		r.hidden = openElement{t.DataAtom, 1}
		return
	}
	r.separate(t.DataAtom)
	r.nest(t.DataAtom, 1)
	r.table.open(t.DataAtom)
	r.lossy = r.lossy || r.strikesOut(t) // a price that no longer holds
	if ownLine.MatchString(attribute(t, "style")) && t.DataAtom != atom.Img {
		r.endLine(false)
	}
	if r.spaced.depth == 0 && t.Type == html.StartTagToken && keepsSpace.MatchString(attribute(t, "style")) {
		r.spaced = openElement{t.DataAtom, 1}
	}
	switch t.DataAtom {
	case atom.A:
		r.link = r.resolve(attribute(t, "href"))
	case atom.Base:
		if href := attribute(t, "href"); len(href) > maxBase {
			r.lossy = true
		} else {
			r.base, _ = url.Parse(href) // a broken one is no base
		}
	case atom.Br:
		r.endLine(r.isEmpty())
	case atom.Img:
		r.image(t)
	case atom.Ul:
		r.numbers = append(r.numbers, 0)
	case atom.Ol:
		r.numbers = append(r.numbers, numberIn(t, "start", 1))
	case atom.Li:
		r.bullet = "• "
		if last := len(r.numbers) - 1; last >= 0 && r.numbers[last] > 0 {
			number := numberIn(t, "value", r.numbers[last])
			r.bullet, r.numbers[last] = strconv.Itoa(number)+". ", number+1
		}
	case atom.Sup:
		r.raised = true
	case atom.Input:
		r.tickBox(t)
	case atom.Td, atom.Th:
		r.separator = " · "
		if strings.HasSuffix(r.run.String(), ":") {
			r.separator = " "
		}
	case atom.Del, atom.S, atom.Strike:
		r.text("[-")
	case atom.Video, atom.Audio, atom.Object, atom.Embed, atom.Form:
		r.lossy = true
	}
}

// resolve completes a relative address, and returns "" for one that is not safe.
func (r *htmlReader) resolve(address string) string {
	if strings.HasPrefix(address, "//") {
		return safeURL("https:" + address)
	}
	if r.base != nil && address != "" {
		if relative, err := url.Parse(address); err == nil && !relative.IsAbs() {
			address = r.base.ResolveReference(relative).String()
		}
	}
	return safeURL(address)
}

func (r *htmlReader) close(element atom.Atom) {
	r.separate(element)
	r.nest(element, -1)
	switch element {
	case atom.A:
		if r.unnamed {
			r.text("[link]")
		}
		r.link = ""
	case atom.Sup:
		r.raised = false
	case atom.Span:
		r.atEdge = true
	case atom.Table:
		r.table = tableRow{}
	case atom.Ul, atom.Ol:
		r.numbers = r.numbers[:max(len(r.numbers)-1, 0)]
	case atom.Del, atom.S, atom.Strike: // struck text must not read as if it stood
		r.text("-]")
	}
}

// separate ends the line at either edge of a block.
func (r *htmlReader) separate(element atom.Atom) {
	switch element {
	case atom.P, atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Blockquote, atom.Pre, atom.Table, atom.Hr,
		atom.Ul, atom.Ol, atom.Dl, atom.Section, atom.Article, atom.Header, atom.Footer:
		r.endLine(true)
	case atom.Div, atom.Tr, atom.Li, atom.Dt, atom.Dd, atom.Center, atom.Caption, atom.Figure, atom.Address, atom.Summary:
		r.endLine(false)
	}
}

func (r *htmlReader) nest(element atom.Atom, step int) {
	switch element {
	case atom.B, atom.Strong, atom.Th, atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		r.bold = max(r.bold+step, 0)
	case atom.Blockquote:
		r.quote = max(r.quote+step, 0)
	case atom.Pre:
		r.pre = max(r.pre+step, 0)
	}
}

// tickBox shows the state of an item in a task list.
func (r *htmlReader) tickBox(t html.Token) {
	if kind := strings.ToLower(attribute(t, "type")); kind != "checkbox" && kind != "radio" {
		return
	}
	if has(t, "checked") {
		r.text("[x] ")
	} else {
		r.text("[ ] ")
	}
}

// image keeps a picture as a link, since loading it would tell its server of the reader.
func (r *htmlReader) image(t html.Token) {
	alt, source := oneLine(attribute(t, "alt")), attribute(t, "src")
	width, err := strconv.Atoi(strings.TrimSuffix(attribute(t, "width"), "px"))
	if styled := styledWidth.FindStringSubmatch(attribute(t, "style")); err != nil && styled != nil {
		width, err = strconv.Atoi(styled[1])
	}
	small, large := err == nil && width < minPicture, width >= minPicture
	r.pictures = r.pictures || !small
	r.lossy = r.lossy || !small && strings.HasPrefix(source, "data:")
	switch {
	case r.link != "" && alt != "", len([]rune(alt)) <= 2 && alt != "": // a button, or an emoji
		r.text(alt)
	case small && width <= maxIcon && statusWord.MatchString(alt):
		r.text("[" + alt + "] ")
	case small || alt == "" && !large:
		r.unnamed = r.unnamed || r.link != "" && r.style.url != r.link && (err != nil || width >= minButton)
	case r.link != "":
		r.text("[image]")
	default:
		r.link = r.resolve(source)
		r.text(strings.TrimSuffix("[image: "+alt, ": ") + "]")
		r.link = ""
	}
}

func (r *htmlReader) text(text string) {
	if r.pre > 0 || r.spaced.depth > 0 {
		for i, part := range splitLines(text) {
			if i > 0 {
				r.endLine(r.isEmpty())
			}
			r.write(clean(part))
		}
		return
	}
	rest := strings.TrimLeft(text, " \r\n\t\u00a0")
	indent := text[:len(text)-len(rest)]
	if r.isEmpty() && strings.Count(indent, "\u00a0") > 1 && !isBlank(clean(rest)) { // indented with &nbsp;
		r.write(clean(strings.TrimLeft(indent, " \r\n\t")))
		text = rest
	}
	text = clean(text)
	if strings.HasPrefix(text, " ") && r.separator == "" {
		r.separator = " "
	}
	if !isBlank(text) {
		r.write(strings.Join(strings.Fields(text), " "))
		if strings.HasSuffix(text, " ") {
			r.separator = " "
		}
	}
}

func (r *htmlReader) isEmpty() bool { return len(r.current.spans) == 0 && r.run.Len() == 0 }

func (r *htmlReader) write(text string) {
	if r.raised && strings.IndexAny(text, "0123456789-−") == 0 { // or 10³ would read as 103
		text = "^" + text
	}
	if before := r.run.String(); r.atEdge && r.separator == "" && before != "" && text != "" && isDigit(before[len(before)-1]) && isDigit(text[0]) {
		r.separator = " " // a style sheet may set two figures apart
	}
	r.raised, r.unnamed, r.atEdge = false, false, false
	blanks := strings.Repeat("– · ", r.table.fill())
	if r.isEmpty() {
		r.current.quote, r.current.code = r.quote > 0, r.pre > 0
		r.separator, r.bullet = r.bullet, ""
	}
	r.separator += blanks
	style := span{url: r.link, bold: r.bold > 0 && r.link == ""}
	if style != r.style && r.separator != "" {
		r.add(span{}, r.separator)
		r.separator = ""
	}
	r.add(style, r.separator+text)
	r.separator = ""
}

func (r *htmlReader) add(style span, text string) {
	if style != r.style {
		r.endRun()
	}
	r.style = style
	r.run.WriteString(text)
}

func (r *htmlReader) endRun() {
	if text := r.run.String(); r.style.url == "" {
		r.current.spans = append(r.current.spans, linkify(text, r.style.bold)...)
	} else if text != "" {
		r.current.spans = append(r.current.spans, span{text: text, url: r.style.url})
	}
	r.run.Reset()
}

func (r *htmlReader) endLine(gap bool) {
	r.endRun()
	if text := r.current.text(); isBlank(text) {
		gap = gap || r.current.gap
	} else {
		r.current.code = r.current.code || looksLikeCode(text)
		r.lines = append(r.lines, r.current)
	}
	r.current = line{gap: gap}
}
