package pages

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"postweir/internal/complaint"
	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/event"
	"postweir/internal/prefs"
	"postweir/internal/provider"
)

const (
	ada      email.Address = "ada@example.org"
	token                  = "0123456789abcdef"
	formType               = "Content-Type: application/x-www-form-urlencoded"
	bearer                 = "Authorization: Bearer " + token
)

type site struct {
	testing.TB
	cfg     *config.Config
	store   *prefs.Store
	handler http.Handler
	waiting map[prefs.Scope]int
}

func newSite(t testing.TB) *site {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "postweir.toml"), []byte("state_dir = '.'\n"+
		"[pages]\npublic_url = 'https://example.org/mail'\napi_token = '"+token+"'\n[preferences]\nexempt = ['team@*']\n[type.alert]\nmutable = false"))
	if err != nil {
		t.Fatal(err)
	}
	live, log := func() *config.Config { return cfg }, event.NewLog(io.Discard)
	store, err := prefs.Open(prefs.Options{Config: live, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	complaints, err := complaint.Open(complaint.Options{
		Config: live, Log: log.Logger, MoveToDigest: store.MoveToDigest,
		ProviderOf: func(domain email.Domain) provider.Name { return cfg.Providers.OfReply(provider.Relay{}, domain) },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = complaints.Close() })
	waiting := map[prefs.Scope]int{}
	handler := Handler(Options{
		Config: live, Log: log.Logger, Preferences: store, Complaints: complaints,
		Waiting: func(email.Address) map[prefs.Scope]int { return waiting },
	})
	return &site{t, cfg, store, handler, waiting}
}

// links are for mail from a.test.
func (s *site) links(to email.Address, types []email.Type) (page, oneClick string) {
	return prefs.ForDigests{Store: s.store}.Links(to, "a.test", types)
}

func (s *site) ask(method, url, header, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, url, strings.NewReader(body))
	if name, value, ok := strings.Cut(header, ": "); ok {
		request.Header.Set(name, value)
	}
	answer := httptest.NewRecorder()
	s.handler.ServeHTTP(answer, request)
	return answer
}

// expect returns the body, which must hold each of the texts.
func (s *site) expect(method, url, header, body string, status int, texts ...string) string {
	s.Helper()
	answer := s.ask(method, url, header, body)
	if answer.Code != status {
		s.Errorf("%s %s %.80s: %d, want %d: %.300s", method, url, body, answer.Code, status, answer.Body)
	}
	for _, text := range texts {
		if !strings.Contains(answer.Body.String(), text) {
			s.Errorf("%s %s %.80s: no %q in %.300s", method, url, body, text, answer.Body)
		}
	}
	return answer.Body.String()
}

func (s *site) wantPreferences(address email.Address, want string) {
	s.Helper()
	if person, err := s.store.Describe(address); err != nil || fmt.Sprint(person.Preferences) != want {
		s.Errorf("%s has %v, %v; want %s", address, person.Preferences, err, want)
	}
}

func TestPage(t *testing.T) {
	s := newSite(t)
	s.store.Types.Saw(ada, "a.test", "new_follower")
	s.store.Types.Saw(ada, "a.test", `<script>"`)
	s.store.Types.Saw(ada, "b.test", "invoice")
	s.expect("PUT", "/api/v1/preferences/"+string(ada), bearer, `{"domain":"a.test","type":"mention","frequency":"7/2h"}`, 200)
	page, _ := s.links(ada, []email.Type{"like"})
	body := s.expect("GET", page+"?frequency=never", "", "", 200, string(ada), "Like", "New follower", `selected>At most 7 in 2h`, "&lt;script&gt;")
	if strings.Contains(body, "<script") || strings.Contains(body, "Invoice") {
		t.Error("the page runs a type's name, or shows another domain's")
	}
	s.expect("GET", strings.Replace(page, "/mail/", "/", 1), "", "", 200) // behind a proxy that strips the path

	const untouched = "frequency=&type:mention=7/2h&at=08:00&day=monday&zone=UTC&quiet_from=&quiet_until="
	s.expect("POST", page, formType, untouched, 303)
	s.expect("POST", page, formType, "type:like=never&quiet_from=22:00", 422, "need a start and a different end", `value="never" selected`)
	s.expect("POST", page, formType, "type:like=never&zone=Mars/Olympus", 422, "not an IANA time zone")
	s.wantPreferences(ada, "[mention from a.test: at most 7/2h]")

	s.expect("POST", page, formType, "frequency=daily&type:like=never&type:mention=&type:invoice=never&zone=Asia/Tokyo&quiet_from=22:00&quiet_until=07:00"+
		"&address=bob@example.org&domain=b.test", 303)
	s.wantPreferences(ada, "[all types from a.test: daily digest, quiet hours 22:00-07:00, zone Asia/Tokyo like from a.test: never]")
	s.wantPreferences("bob@example.org", "[]")
	s.expect("GET", page+"?saved", "", "", 200, "are saved", `value="daily" selected`, `value="Asia/Tokyo" selected`, `value="22:00"`)
}

func TestPageForAllDomainsShowsAndLiftsAMuteForOne(t *testing.T) {
	s := newSite(t)
	s.expect("PUT", "/api/v1/preferences/"+string(ada), bearer, `{"domain":"a.test","type":"like","frequency":"never"}`, 200)
	urls, _ := s.store.Links.Mint(prefs.Link{Address: ada})
	page := urls.Page
	s.expect("GET", page, "", "", 200, "Like from a.test", `value="never" selected`)
	s.expect("POST", page, formType, "from:a.test:like=&type:like=all", 303)
	s.wantPreferences(ada, "[like: every message]")
}

func TestOneClick(t *testing.T) {
	for header, body := range map[string]string{
		formType: "List-Unsubscribe=One-Click",
		"Content-Type: multipart/form-data; boundary=b": "--b\r\nContent-Disposition: form-data; name=\"List-Unsubscribe\"\r\n\r\nOne-Click\r\n--b--\r\n",
	} {
		s := newSite(t)
		_, oneClick := s.links(ada, []email.Type{"like", "comment"})
		s.expect("GET", oneClick+"?List-Unsubscribe=One-Click", "", "", 200, "Stop sending these", "Comment")
		s.expect("HEAD", oneClick, "", "", 200)
		s.expect("POST", oneClick, "", "", 400)
		s.wantPreferences(ada, "[]")
		for range 2 {
			s.expect("POST", oneClick, header, body, 200, "You are unsubscribed", "https://example.org/mail/p/")
		}
		s.wantPreferences(ada, "[comment from a.test: never like from a.test: never]")
	}
}

func TestRefusedLinks(t *testing.T) {
	s := newSite(t)
	page, _ := s.links(ada, nil)
	foreign, _ := newSite(t).links(ada, nil)
	for _, url := range []string{foreign, page[:len(page)-2], page + "/x", strings.Replace(page, "/p/", "/u/", 1), "/p/"} {
		if body := s.expect("GET", url, "", "", 403, "does not work"); strings.Contains(body, "ada@") {
			t.Errorf("%s shows the address", url)
		}
		s.expect("POST", url, formType, "frequency=never&List-Unsubscribe=One-Click", 403)
	}
	s.wantPreferences(ada, "[]")

	shared, _ := s.links("team@example.org", nil)
	s.expect("GET", shared, "", "", 200, "shared address")
	s.expect("POST", shared, formType, "frequency=never", 403)
	s.wantPreferences("team@example.org", "[]")

	if header := s.ask("GET", page, "", "").Header(); header.Get("Referrer-Policy") != "no-referrer" || header.Get("Cache-Control") != "no-store" {
		t.Errorf("the link could leak: %v", header)
	}
	_ = s.store.Close()
	s.expect("GET", page, "", "", 503, "try again")
}

func TestAPI(t *testing.T) {
	s := newSite(t)
	const url = "/api/v1/preferences/Ada@Example.org"
	s.expect("GET", url, bearer, "", 200, `{"address":"ada@example.org","preferences":[],"exempt":false,"types":[]}`)
	s.expect("PUT", url, bearer, `{"frequency":"daily","at":"09:00"}`, 200)
	s.expect("PATCH", url, bearer, `{"zone":"Europe/Berlin","at":null}`, 200, `[{"frequency":"daily","zone":"Europe/Berlin"}]`)
	s.expect("PUT", url, bearer, `{"frequency":"weekly"}`, 200, `[{"frequency":"weekly"}]`)
	s.expect("PUT", url, bearer, `{"type":"Like","frequency":"never"}`, 200, `{"type":"like","frequency":"never"}`)
	for body, want := range map[string]string{
		`{"frequency":"often"}`: "not a frequency", `{"typ":"like","frequency":"never"}`: "not a field", `{"frequency":3}`: "values are strings",
		`{}`: "at least one", `null`: "one JSON object", `{"frequency":"never"}{}`: "one JSON object",
	} {
		s.expect("PUT", url, bearer, body, 400, want)
	}
	s.expect("PUT", url+"?type=like", bearer, `{"frequency":"never"}`, 400)
	s.expect("PUT", url, bearer, strings.Repeat(" ", maxBody+1), 413)
	s.expect("GET", "/api/v1/preferences/ada", bearer, "", 400, "not a mail address")
	s.expect("DELETE", url+"?typ=like", bearer, "", 400)
	s.expect("DELETE", url, bearer, `{"type":"like"}`, 400)
	s.expect("DELETE", url+"?type=", bearer, "", 400, "type is empty")
	s.expect("DELETE", url+"?type=like", bearer, "", 200, `[{"frequency":"weekly"}]`)
	s.expect("DELETE", url, bearer, "", 200, `"preferences":[]`)

	var urls prefs.URLs
	_ = json.Unmarshal([]byte(s.expect("POST", "/api/v1/links", bearer, `{"address":"ada@example.org","domain":"A.test","types":["Like"]}`, 200)), &urls)
	s.expect("GET", urls.Page, "", "", 200, "Like")
	s.expect("POST", urls.OneClick, formType, "List-Unsubscribe=One-Click", 200)
	s.wantPreferences(ada, "[like from a.test: never]")

	s.expect("POST", "/api/v1/complaints", bearer, `{"address":"ada@gmail.com","id":"7"}`, 200, `"counted":true`, `"provider":"google"`)
	s.expect("POST", "/api/v1/complaints", bearer, `{"address":"ada@gmail.com","id":"7"}`, 200, `"duplicate":true`)
}

func TestEachRouteIsDescribedAndGuarded(t *testing.T) {
	s := newSite(t)
	var description struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(s.expect("GET", "/api/v1/openapi.json", "", "", 200)), &description); err != nil {
		t.Fatal(err)
	}
	routes := jsonAPI{}.routes()
	for path, operations := range description.Paths {
		delete(operations, "parameters")
		for method := range operations {
			method = strings.ToUpper(method)
			delete(routes, method+" "+path[1:])
			url := "/api/v1" + strings.Replace(path, "{address}", string(ada), 1)
			for _, header := range []string{"", "Authorization: Bearer ", bearer + "0", "Authorization: Basic " + token} {
				s.cfg.Pages.APIToken = token
				s.expect(method, url, header, "{}", 401)
				s.cfg.Pages.APIToken = ""
				s.expect(method, url, header, "{}", 401, "the API is off")
			}
		}
	}
	if len(routes) > 0 {
		t.Errorf("not described: %v", routes)
	}
}

func FuzzForm(f *testing.F) {
	s := newSite(f)
	page, _ := s.links(ada, []email.Type{"like"})
	f.Add("frequency=3/1d&type:like=never&at=8pm&day=fri&zone=UTC&quiet_from=22:00&quiet_until=<script>")
	f.Fuzz(func(t *testing.T, body string) {
		answer := s.ask("POST", page, formType, body)
		if answer.Code >= 500 || strings.Contains(answer.Body.String(), "<script") {
			t.Errorf("%d: %s", answer.Code, answer.Body)
		}
	})
}
