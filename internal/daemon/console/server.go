package console

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"postweir/internal/chart"
	"postweir/internal/config"
	"postweir/internal/email"
)

var (
	//go:embed pages/*.html
	sources embed.FS
	//go:embed pages/console.css
	ownStyle string

	style = chart.Style + ownStyle

	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"number": message.NewPrinter(language.English).Sprint,
		"words":  func(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") },
		"when":   func(t time.Time) string { return t.Local().Format("Jan 2 15:04:05") },
		"age":    func(t time.Time) time.Duration { return time.Since(t).Round(time.Second) },
		"wait":   func(seconds float64) time.Duration { return time.Duration(seconds+1) * time.Second },
		"button": func(command string, name any) button { return button{command, fmt.Sprint(name)} },
	}).ParseFS(sources, "pages/*.html"))
)

type server struct {
	config config.Live
	log    *slog.Logger
}

func (s *server) stateDir() string { return s.config().StateDir }

// view is what every page's template gets.
type view struct {
	// Page marks its link in the menu, and Query stays in the search box.
	Page, Query string
	Problem     string
	Content     any
}

// button is a form that gives one command.
type button struct{ Command, Name string }

func (s *server) render(w http.ResponseWriter, status int, name string, v view) {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name+".html", v); err != nil {
		s.log.Error("a page of the console cannot be shown", "error", err)
		http.Error(w, "This page cannot be shown.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	// The template has escaped all markup. This also takes out the characters that would reorder text.
	for line := range strings.Lines(page.String()) {
		fmt.Fprintln(w, email.Printable(strings.TrimSuffix(line, "\n")))
	}
}
