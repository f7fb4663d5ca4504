// Package console serves the operator's web pages. It asks the daemon what the
// commands ask, over the same routes, and keeps nothing itself.
//
// Nothing is shown without the token. A GET changes nothing, a POST from another
// site is refused, and no page has a script or loads anything. If the daemon
// refuses a call, the page says why.
package console

import (
	"log/slog"
	"net/http"

	"postweir/internal/config"
	"postweir/internal/web"
)

// maxBody is far above any of the forms.
const maxBody = 16 << 10

// Handler serves the console. Its pages lie side by side and link to each other
// by name alone, so a proxy may publish them under any path.
func Handler(live config.Live, log *slog.Logger) http.Handler {
	s := &server{config: live, log: log}
	private := http.NewServeMux()
	private.Handle("GET /{$}", s.page("overview", s.overview))
	private.Handle("GET /lanes", s.page("lanes", s.lanes))
	private.Handle("POST /lanes", s.action("lanes", s.overruleLane))
	private.Handle("GET /sources", s.page("sources", s.sources))
	private.Handle("POST /sources", s.action("sources", s.steerSource))
	private.Handle("GET /campaigns", s.page("campaigns", s.campaigns))
	private.Handle("POST /campaigns", s.action("campaigns", s.steerCampaign))
	private.Handle("GET /explain", s.page("explain", s.explain))
	private.HandleFunc("POST /sign-out", signOut)

	mux := http.NewServeMux()
	mux.HandleFunc("POST /sign-in", s.signIn)
	mux.Handle("/", s.requireToken(private))
	// With no-referrer a form would send "Origin: null", and look like another site's.
	return web.Protect(http.NewCrossOriginProtection().Handler(mux), style, "same-origin", maxBody)
}

// page shows a template with what load returns.
func (s *server) page(name string, load func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, err := load(r)
		if err != nil {
			s.render(w, http.StatusUnprocessableEntity, "problem", view{Page: name, Query: r.FormValue("q"), Problem: err.Error()})
			return
		}
		s.render(w, http.StatusOK, name, view{Page: name, Query: r.FormValue("q"), Content: content})
	}
}

// action carries out a form's command, and then goes back to the form's page.
func (s *server) action(page string, do func(r *http.Request, command, name string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		command, name := r.PostFormValue("command"), r.PostFormValue("name")
		if err := do(r, command, name); err != nil {
			s.render(w, http.StatusUnprocessableEntity, "problem", view{Page: page, Problem: err.Error()})
			return
		}
		s.log.Info("a command came from the console", "page", page, "command", command, "name", name, "client", r.RemoteAddr)
		web.SeeOther(w, page+"?"+r.URL.Query().Encode())
	}
}
