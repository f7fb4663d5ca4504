package pages

import (
	"net/http"
	"net/url"
	"strings"

	"postweir/internal/prefs"
	"postweir/internal/web"
)

// Handler serves the pages and the API. A proxy may keep or strip the path of
// pages.public_url.
func Handler(o Options) http.Handler {
	mux := http.NewServeMux()
	handle := func(method string, purpose prefs.Purpose, serve func(*visit)) {
		mux.Handle(method+" /"+string(purpose)+"/{token...}", withLink(o, purpose, serve))
	}
	handle(http.MethodGet, prefs.ForPage, (*visit).showPreferences)
	handle(http.MethodPost, prefs.ForPage, (*visit).savePreferences)
	handle(http.MethodGet, prefs.ForOneClick, (*visit).askToUnsubscribe)
	handle(http.MethodPost, prefs.ForOneClick, (*visit).unsubscribe)
	jsonAPI{o}.addTo(mux)

	serve := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Robots-Tag", "noindex")
		withoutPrefix(mux, o.Config().Pages.PublicURL, r).ServeHTTP(w, r)
	}
	return web.Protect(http.HandlerFunc(serve), pageCSS, "no-referrer", maxBody) // the URL is the reader's password
}

func withoutPrefix(mux *http.ServeMux, publicURL string, r *http.Request) http.Handler {
	public, err := url.Parse(publicURL)
	if err != nil || public.Path == "" {
		return mux
	}
	rest, prefixed := strings.CutPrefix(r.URL.Path, public.Path)
	for _, route := range []string{"/" + string(prefs.ForPage) + "/", "/" + string(prefs.ForOneClick) + "/", apiRoot} {
		if prefixed && strings.HasPrefix(rest, route) {
			return http.StripPrefix(public.Path, mux)
		}
	}
	return mux
}
