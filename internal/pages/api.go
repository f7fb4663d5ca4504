package pages

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"postweir/internal/complaint"
	"postweir/internal/email"
	"postweir/internal/prefs"
	"postweir/internal/web"
)

const apiRoot = "/api/v1/"

//go:embed openapi.json
var openAPI []byte

// refusal is an error that is the caller's to fix, and so is shown to it.
type refusal struct {
	status int
	error
}

func invalid(err error) error { return refusal{http.StatusBadRequest, err} }

// jsonAPI answers the application's calls.
type jsonAPI struct{ Options }

// routes are the routes below apiRoot that need the token.
func (a jsonAPI) routes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"GET preferences/{address}":    endpoint(a, a.withAddress(func(*http.Request, email.Address) error { return nil })),
		"PUT preferences/{address}":    endpoint(a, a.withAddress(a.setPreference)),
		"PATCH preferences/{address}":  endpoint(a, a.withAddress(a.setPreference)),
		"DELETE preferences/{address}": endpoint(a, a.withAddress(a.deletePreferences)),
		"POST links":                   endpoint(a, a.mintLinks),
		"POST complaints":              endpoint(a, a.takeComplaint),
	}
}

func (a jsonAPI) addTo(mux *http.ServeMux) {
	for route, handler := range a.routes() {
		mux.Handle(strings.Replace(route, " ", " "+apiRoot, 1), handler)
	}
	mux.HandleFunc("GET "+apiRoot+"openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(openAPI) // the caller has gone
	})
}

// endpoint checks the token, and writes the answer or the error as JSON.
func endpoint[Answer any](a jsonAPI, serve func(*http.Request) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if err := a.authorize(r); err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer") // RFC 6750 section 3
			writeError(w, http.StatusUnauthorized, err)
			return
		}
		answer, err := serve(r)
		refused, isRefusal := errors.AsType[refusal](err)
		switch {
		case err == nil:
			_ = json.NewEncoder(w).Encode(answer) // the caller has gone
		case errors.Is(err, prefs.ErrTooMany), errors.Is(err, prefs.ErrNoPages):
			writeError(w, http.StatusConflict, err)
		case isRefusal:
			writeError(w, refused.status, refused)
		default:
			a.Log.Error("a call to the preferences API failed", "route", r.Pattern, "error", err)
			writeError(w, http.StatusServiceUnavailable, errors.New("the store failed and nothing was changed: try again later"))
		}
	}
}

func writeError(w http.ResponseWriter, status int, err error) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()})
}

func (a jsonAPI) authorize(r *http.Request) error {
	token := a.Config().Pages.APIToken
	if token == "" {
		return errors.New("the API is off: set pages.api_token")
	}
	if !web.HasBearer(r, token) {
		return errors.New("send the header Authorization: Bearer TOKEN, with the site's token")
	}
	return nil
}

func readJSON[T any](r *http.Request) (value T, _ error) {
	body, err := io.ReadAll(r.Body)
	if _, tooBig := errors.AsType[*http.MaxBytesError](err); tooBig {
		return value, refusal{http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over the limit of %d KB", maxBody>>10)}
	}
	if err != nil || !json.Valid(body) || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return value, invalid(errors.New("the body must be one JSON object"))
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, invalid(fmt.Errorf("a JSON %s is not allowed here: values are strings, and types is a list of them", wrong.Value))
	} else if err != nil {
		return value, invalid(err)
	}
	return value, nil
}

// withAddress answers with the person as they are after the change.
func (a jsonAPI) withAddress(change func(*http.Request, email.Address) error) func(*http.Request) (prefs.Person, error) {
	return func(r *http.Request) (prefs.Person, error) {
		address, err := email.ParseAddress(r.PathValue("address"))
		if err != nil {
			return prefs.Person{}, invalid(err)
		}
		// A scope in the wrong place must not widen a change to all of a person's mail.
		if r.URL.RawQuery != "" && r.Method != http.MethodDelete {
			return prefs.Person{}, invalid(errors.New("only DELETE takes a query: for PUT and PATCH, domain and type go in the body"))
		}
		if err := change(r, address); err != nil {
			return prefs.Person{}, err
		}
		return a.Preferences.Describe(address)
	}
}

func (a jsonAPI) setPreference(r *http.Request, address email.Address) error {
	fields, err := readJSON[map[prefs.Field]string](r)
	if err != nil {
		return err
	}
	edit, err := prefs.ParseEdit(fields)
	if err != nil {
		return invalid(err)
	} else if edit.IsEmpty() {
		return invalid(errors.New("give at least one of frequency, at, day, zone, quiet and language"))
	}
	if r.Method == http.MethodPut {
		edit = edit.Replacing()
	}
	return a.Preferences.Apply(address, prefs.FromAPI, edit)
}

func (a jsonAPI) deletePreferences(r *http.Request, address email.Address) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	for name := range query {
		if name != "domain" && name != "type" {
			err = errors.ErrUnsupported
		} else if strings.TrimSpace(query.Get(name)) == "" { // an unset variable must not widen it to all
			return invalid(fmt.Errorf("%s is empty: to match any, leave it out", name))
		}
	}
	if err != nil || r.ContentLength != 0 {
		return invalid(errors.New("DELETE takes domain and type in the query, and no body"))
	}
	scope, err := prefs.ParseScope(query.Get("domain"), query.Get("type"))
	if err != nil {
		return invalid(err)
	}
	return a.Preferences.Delete(address, prefs.FromAPI, scope)
}

func (a jsonAPI) mintLinks(r *http.Request) (prefs.URLs, error) {
	request, err := readJSON[struct {
		Address string   `json:"address"`
		Domain  string   `json:"domain"`
		Types   []string `json:"types"`
	}](r)
	if err != nil {
		return prefs.URLs{}, err
	}
	link, err := prefs.ParseLink(request.Address, request.Domain, request.Types)
	if err != nil {
		return prefs.URLs{}, invalid(err)
	}
	return a.Preferences.Links.Mint(link)
}

func (a jsonAPI) takeComplaint(r *http.Request) (complaint.Outcome, error) {
	claim, err := readJSON[complaint.Claim](r)
	if err != nil {
		return complaint.Outcome{}, err
	}
	report, err := claim.Report()
	if err != nil {
		return complaint.Outcome{}, invalid(err)
	}
	return a.Complaints.Complain(report)
}
