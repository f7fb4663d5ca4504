// Package pages serves the recipients' preference page, one-click
// unsubscription (RFC 8058) and the application's JSON API.
//
// It faces the Internet. A page is reached only by a valid link, and the API
// only with its token. A GET changes nothing. When the store fails the answer is
// 503, nothing has changed, and the cause goes to the log alone.
package pages

import (
	_ "embed"
	"html/template"
	"log/slog"

	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/prefs"
)

// maxBody is far above a form for prefs.MaxPreferences types.
const maxBody = 256 << 10

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string

	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(pageCSS) },
	}).Parse(pageHTML))
)

// Options are what the pages work with. All are required.
type Options struct {
	Config      config.Live
	Log         *slog.Logger
	Preferences *prefs.Store
	Complaints  *complaint.History
	// Waiting counts a person's spooled mail that muting would delete.
	Waiting func(person email.Address) map[prefs.Scope]int
}
