package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"postweir/internal/rig"
)

// The released state, with a little new mail, gives most fields a value.
func TestReleasedJSONRoutesAndMetricsAreKept(t *testing.T) {
	t.Parallel()
	calls := make(chan string, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case calls <- r.URL.Path + " " + string(body):
		default:
		}
	}))
	defer hook.Close()
	site := newStateSite(t, *releaseBinary)
	site.Daemon.Configure(fmt.Sprintf(`
		pages.api_token = %q
		preferences.webhook = "%s/preferences"
		alerts.webhook = "%[2]s/alerts"`, releasedToken, hook.URL))
	startFromState(t, site, releasedState)
	// The state has a digest that is overdue. If it went after the restart, it would be counted below.
	rig.WaitFor(t, "the overdue digest", func() bool { return providerNamed(site, "a.test").Sent == 1 })
	withRedis(t, site.Daemon)
	site.Send(rig.Message{To: []string{"kim@a.test"}, Priority: "low", Type: "like", Subject: "Like"}.Series(2)...)
	site.Send(rig.Message{To: []string{"kim@gmail.com"}})
	rig.WaitFor(t, "two deliveries", func() bool { return providerNamed(site, "google").Sent == 1 && providerNamed(site, "a.test").Sent == 1 })

	fields := commandFields(t, site)
	wantReleasedNames(t, "routes.txt", routeAnswers(t, site.Daemon, fields))
	rig.WaitFor(t, "a call of each webhook", func() bool {
		for len(calls) > 0 {
			path, body, _ := strings.Cut(<-calls, " ")
			fields.addJSON(t, "webhook "+path, body)
		}
		return fields["webhook /alerts: .state string"] && fields["webhook /preferences: .address string"]
	})
	wantReleasedNames(t, "json.txt", fields)

	site.Daemon.Configure(`mode = "observe"`)
	site.Daemon.Run("reload")
	site.Send(rig.Message{To: []string{"lee@a.test"}, Priority: "low"}.Series(2)...)
	wantReleasedNames(t, "metrics.txt", metricNames(t, site.Daemon))
}

const releasedToken = "a-token-for-the-released-routes"

func commandFields(t *testing.T, site *rig.Site) names {
	message := site.Daemon.Dir + "/message.eml"
	must(t, os.WriteFile(message, []byte("From: app@example.org\nTo: kim@a.test\nX-Notification-Priority: low\nX-Notification-Type: like\n\nHello\n"), 0o644))
	rows := site.Daemon.Dir + "/rows.csv"
	must(t, os.WriteFile(rows, []byte("address,frequency\nzoe@a.test,weekly\n"), 0o644))
	values := strings.NewReplacer("MESSAGE", message, "ROWS", rows, "QUEUE-ID", string(heldTickets(site)[0].QueueID))
	fields := names{}
	for command := range strings.Lines(`prefs set kim@a.test --domain example.org --type like --frequency 3/1d --json
		prefs set kim@a.test --frequency weekly --at 09:00 --day friday --zone Europe/Berlin --quiet 22:00-07:00 --json
		prefs get kim@a.test --json
		prefs link kim@a.test --domain example.org --type like --json
		prefs import ROWS --json
		prefs export --format jsonl
		prefs delete zoe@a.test --json
		complaint --address kim@gmail.com --domain example.org --json
		status --json
		explain kim@a.test --json
		explain QUEUE-ID --json
		explain --message MESSAGE --json
		classify --json 421-4.7.28-rate-limited
		audit --what-if 1/1h --format json
		transports --json
		redis hosts --json
		provider list --all --json
		provider pause yahoo --json
		provider resume yahoo --json
		provider reset yahoo --json
		queue list --json
		queue keep QUEUE-ID --json
		digest list --json
		digest list ada@a.test --json
		digest flush ada@a.test --json`) {
		command = strings.TrimSpace(command)
		result := site.Daemon.Try(strings.Fields(values.Replace(command))...)
		if result.Stdout == "" {
			t.Errorf("%s: %+v", command, result)
		}
		fields.addJSON(t, strings.Join(regexp.MustCompile(`^[a-z]+( [a-z]+ | --message)?`).FindAllString(command, 1), ""), result.Stdout)
	}
	return fields
}

// addJSON adds the path and the kind of each value in a run of JSON documents.
func (n names) addJSON(t *testing.T, source, text string) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				walk(path+"."+key, inner)
			}
		case []any:
			for _, inner := range value {
				walk(path+"[]", inner)
			}
		case nil:
		default:
			n.add("%s: %s %T", strings.TrimSpace(source), path, value)
		}
	}
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var document any
		if err := decoder.Decode(&document); err != nil {
			t.Fatalf("%s: %v in:\n%s", source, err, text)
		}
		walk("", document)
	}
}

// routeAnswers calls each public route, and adds the fields of the API's answers.
func routeAnswers(t *testing.T, daemon *rig.Daemon, fields names) names {
	page := rig.Log(daemon.Dir + "/link-path").String()
	var links struct {
		OneClick string `json:"one_click"`
	}
	daemon.JSON(&links, "prefs", "link", "ada@a.test", "--domain", "example.org", "--type", "like")
	paths := strings.NewReplacer("PAGE", page, "ONE-CLICK", strings.TrimPrefix(links.OneClick, "https://settings.example.org"))
	answers := names{}
	for _, call := range []struct{ server, route, body string }{
		{daemon.HTTPAddr, "GET /metrics", ""},
		{daemon.HTTPAddr, "GET /healthz", ""},
		{daemon.HTTPAddr, "GET /health", ""},
		{daemon.PagesAddr, "GET PAGE", ""},
		{daemon.PagesAddr, "GET ONE-CLICK", ""},
		{daemon.PagesAddr, "POST ONE-CLICK", "List-Unsubscribe=One-Click"},
		{daemon.PagesAddr, "GET /api/v1/openapi.json", ""},
		{daemon.PagesAddr, "PUT /api/v1/preferences/max@a.test", `{"domain": "example.org", "type": "like", "frequency": "daily"}`},
		{daemon.PagesAddr, "PATCH /api/v1/preferences/max@a.test", `{"at": "09:00", "day": "friday", "zone": "Europe/Berlin", "quiet": "22:00-07:00"}`},
		{daemon.PagesAddr, "GET /api/v1/preferences/max@a.test", ""},
		{daemon.PagesAddr, "DELETE /api/v1/preferences/max@a.test?domain=example.org&type=like", ""},
		{daemon.PagesAddr, "GET /api/v1/preferences/no-address", ""},
		{daemon.PagesAddr, "POST /api/v1/links", `{"address": "max@a.test", "domain": "example.org", "types": ["like"]}`},
		{daemon.PagesAddr, "POST /api/v1/complaints", `{"address": "max@a.test", "id": "1", "message_id": "<1@example.org>", "domain": "example.org", "type": "like"}`},
	} {
		method, path, _ := strings.Cut(paths.Replace(call.route), " ")
		status, answer := callReleasedRoute(t, method, "http://"+call.server+path, call.body)
		answers.add("%s: %d", call.route, status)
		if strings.HasPrefix(path, "/api/") && !strings.HasSuffix(path, ".json") {
			fields.addJSON(t, call.route, answer)
		}
	}
	return answers
}

func callReleasedRoute(t *testing.T, method, url, body string) (status int, answer string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+releasedToken)
	if !strings.HasPrefix(body, "{") {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

// metricNames has each metric's type, its labels, and their values unless those are data.
func metricNames(t *testing.T, daemon *rig.Daemon) names {
	_, text := callReleasedRoute(t, http.MethodGet, "http://"+daemon.HTTPAddr+"/metrics", "")
	found := names{}
	for _, kind := range regexp.MustCompile(`(?m)^# TYPE (postweir_.*)`).FindAllStringSubmatch(text, -1) {
		found.add("%s", kind[1])
	}
	for _, sample := range regexp.MustCompile(`(?m)^(postweir_\w+)\{(.*)\}`).FindAllStringSubmatch(text, -1) {
		for _, label := range regexp.MustCompile(`(\w+)="(.*?)"`).FindAllStringSubmatch(sample[2], -1) {
			if label[1] == "version" || label[1] == "provider" || label[1] == "state" {
				label[0] = label[1]
			}
			found.add("%s{%s}", sample[1], label[0])
		}
	}
	return found
}
