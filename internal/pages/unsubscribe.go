package pages

import (
	"errors"
	"net/http"
	"slices"

	"postweir/internal/email"
	"postweir/internal/prefs"
)

// describeLink fills in what a one-click link is about. It answers the request
// itself, and returns false, if the link can mute nothing any more.
func (v *visit) describeLink() bool {
	urls, _ := v.options.Preferences.Links.Mint(v.Link) // the page can do without
	v.Page = v.mailLanguage.InLink(urls.Page)
	types := prefs.Mutable(v.options.Config(), v.Link.Types)
	if len(types) == 0 && len(v.Link.Types) > 0 {
		v.refuse(v.T("Nothing was changed"), v.T("This email is essential, so it cannot be switched off here."))
		return false
	}
	for _, kind := range types {
		v.Types = append(v.Types, v.TypeName(kind, v.Link.Domain))
	}
	if len(types) == 0 {
		v.Types = []string{v.T("All notifications")}
	}
	for scope, n := range v.options.Waiting(v.Person.Address) {
		if (v.Link.Domain == "" || scope.Domain == v.Link.Domain) && (len(types) == 0 || slices.Contains(types, scope.Type)) {
			v.Waiting += n
		}
	}
	return true
}

// askToUnsubscribe is what a browser or a link scanner gets (RFC 8058 section 3.2).
func (v *visit) askToUnsubscribe() {
	if !v.describeLink() {
		return
	}
	isMuted := func(kind email.Type) bool {
		return v.Person.Effective(prefs.Scope{Domain: v.Link.Domain, Type: kind}).Frequency == prefs.Never
	}
	stillSent := slices.DeleteFunc(prefs.Mutable(v.options.Config(), v.Link.Types), isMuted)
	if len(stillSent) == 0 && v.options.Preferences.CanUndo(v.Link, v.Person.Record) { // as after a click in the mail program
		v.Title, v.CanUndo = v.T("You are unsubscribed"), true
		v.render(http.StatusOK, "unsubscribed")
		return
	}
	v.Title = v.T("Unsubscribe")
	v.render(http.StatusOK, "ask")
}

// unsubscribe takes either kind of form, and never redirects (RFC 8058 section 3.1).
func (v *visit) unsubscribe() {
	if !v.describeLink() {
		return
	}
	if v.request.PostFormValue("undo") != "" {
		v.undo()
		return
	}
	if v.request.PostFormValue("List-Unsubscribe") != "One-Click" {
		v.say(http.StatusBadRequest, v.T("Nothing was changed"), "To unsubscribe, post the form List-Unsubscribe=One-Click.")
		return
	}
	if err := v.options.Preferences.Mute(v.Link); err != nil {
		v.fail(err)
		return
	}
	now, _ := v.options.Preferences.Describe(v.Link.Address) // the click has worked, even if no undo can be offered
	v.Title, v.CanUndo = v.T("You are unsubscribed"), v.options.Preferences.CanUndo(v.Link, now.Record)
	v.render(http.StatusOK, "unsubscribed")
}

func (v *visit) undo() {
	switch err := v.options.Preferences.Undo(v.Link); {
	case errors.Is(err, prefs.ErrNothingToUndo):
		v.say(http.StatusConflict, v.T("Nothing was changed"), v.T("There is nothing to undo, or you have made other choices since."))
	case err != nil:
		v.fail(err)
	default:
		v.say(http.StatusOK, v.T("Your earlier choices are back"), v.T("Messages that were deleted in the meantime do not come back."))
	}
}
