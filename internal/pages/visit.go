package pages

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"

	"postweir/internal/email"
	"postweir/internal/prefs"
	"postweir/internal/web"
	"postweir/internal/words"
)

// visit is one reader's request, and what the templates show.
type visit struct {
	options Options
	request *http.Request
	answer  http.ResponseWriter

	reader
	// mailLanguage is that of the mail whose link was followed, if the link tells.
	mailLanguage words.Language

	Site string
	// Title heads every page. Text is for one that only says something.
	Title, Text string
	// Page leads from the other pages to the preferences.
	Page string

	// Types names what a one-click link mutes, and Waiting counts the spooled mail that goes with it.
	Types   []string
	Waiting int
	CanUndo bool

	Form    form
	Saved   bool
	Problem string
}

// withLink serves only a request whose link is valid.
func withLink(o Options, purpose prefs.Purpose, serve func(*visit)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{options: o, request: r, answer: w}
		switch err := v.openLink(purpose); {
		case errors.Is(err, prefs.ErrBadLink):
			v.say(http.StatusForbidden, v.T("This link does not work"),
				v.T("It may be incomplete, or no longer in use. Please use the link in a newer email."))
		case err != nil:
			v.fail(err)
		case v.Person.Exempt:
			v.refuse(v.T("This is a shared address"),
				v.T("Several people read %s, so its email cannot be changed here. Please ask whoever looks after it.", v.Link.Address))
		default:
			serve(v)
		}
	}
}

// openLink chooses a language even if it fails, to tell of that in the reader's own.
func (v *visit) openLink(purpose prefs.Purpose) (err error) {
	cfg := v.options.Config()
	v.Site, v.mailLanguage = cfg.Pages.SiteName, words.Match(v.request.URL.Query().Get(words.LinkParameter))
	v.Link, err = v.options.Preferences.Links.Open(purpose, v.request.PathValue("token"))
	if err == nil {
		v.Site = cmp.Or(v.Site, string(v.Link.Domain))
		v.Person, err = v.options.Preferences.Describe(v.Link.Address)
	}
	chosen := v.Person.Effective(prefs.Scope{Domain: v.Link.Domain}).Language
	v.Language = cmp.Or(words.Choose(chosen, string(v.mailLanguage), cfg.Preferences.Language), words.Match(v.request.Header.Get("Accept-Language")))
	return err
}

func (v *visit) render(status int, name string) {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name, v); err != nil {
		v.options.Log.Error("a page cannot be shown", "error", err)
		http.Error(v.answer, "This page cannot be shown.", http.StatusInternalServerError)
		return
	}
	v.answer.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.answer.Header().Set("Content-Language", v.Code())
	v.answer.WriteHeader(status)
	_, _ = page.WriteTo(v.answer) // the reader has gone
}

func (v *visit) say(status int, title, text string) {
	v.Title, v.Text = title, text
	v.render(status, "notice")
}

// refuse explains why nothing can be changed. That is an error only for a request that tried to.
func (v *visit) refuse(title, text string) {
	status := http.StatusOK
	if v.request.Method == http.MethodPost {
		status = http.StatusForbidden
	}
	v.say(status, title, text)
}

func (v *visit) fail(err error) {
	if errors.Is(err, prefs.ErrTooMany) {
		v.say(http.StatusUnprocessableEntity, v.T("Nothing was changed"),
			v.T("You have too many separate choices. Please set some back to your default first."))
		return
	}
	v.options.Log.Error("a reader's preferences cannot be read or changed", "to", v.Link.Address, "error", err)
	v.say(http.StatusServiceUnavailable, v.T("Please try again later"), v.T("Something went wrong on our side, and nothing was changed."))
}

func (v *visit) showPreferences() {
	v.Title, v.Form, v.Saved = v.T("Email preferences"), v.form(v.options), v.request.URL.Query().Has("saved")
	v.render(http.StatusOK, "preferences")
}

func (v *visit) savePreferences() {
	err := v.request.ParseForm()
	shown, badShown := url.ParseQuery(v.request.PostForm.Get("shown"))
	if err != nil || badShown != nil {
		v.say(http.StatusBadRequest, v.T("Nothing was changed"), v.T("The form could not be read. Please go back and try again."))
		return
	}
	// The preferences may have changed since the page was loaded, as in another tab.
	before := v.form(v.options).filledIn(shown)
	v.Form = before.filledIn(v.request.PostForm)
	v.Form.Shown = before.encode()
	edits, err := v.Form.editsSince(before, v.Link.Domain)
	if err != nil {
		v.Title, v.Problem = v.T("Email preferences"), email.Capitalized(err.Error())
		v.render(http.StatusUnprocessableEntity, "preferences")
		return
	}
	if err := v.options.Preferences.Apply(v.Link.Address, prefs.FromPage, edits...); err != nil {
		v.fail(err)
		return
	}
	location := "?saved"
	if v.mailLanguage != "" {
		location += "&" + words.LinkParameter + "=" + string(v.mailLanguage)
	}
	web.SeeOther(v.answer, location)
}
