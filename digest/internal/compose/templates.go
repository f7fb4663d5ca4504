package compose

import (
	_ "embed"
	htmltemplate "html/template"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"postweir/internal/config"
)

var (
	//go:embed digest.txt.tmpl
	textSource string
	//go:embed digest.html.tmpl
	htmlSource string

	builtinText = template.Must(template.New("text").Parse(textSource))
	builtinHTML = htmltemplate.Must(htmltemplate.New("html").Parse(htmlSource))
)

// showsRepeats reports whether both templates use the field Repeats, as the built-in ones do.
// Any other template gets every message as an item of its own, in the order in which they came.
func showsRepeats(cfg config.Digest) bool {
	uses := func(tree *parse.Tree) bool { return tree != nil && strings.Contains(tree.Root.String(), ".Repeats") }
	return (cfg.Text == nil || slices.ContainsFunc(cfg.Text.Templates(), func(t *template.Template) bool { return uses(t.Tree) })) &&
		(cfg.HTML == nil || slices.ContainsFunc(cfg.HTML.Templates(), func(t *htmltemplate.Template) bool { return uses(t.Tree) }))
}
