package config

import (
	"net"
	"strings"
	"time"
)

// Milter is the [milter] table.
type Milter struct{ Listen Endpoint }

func (m *Milter) read(t *table) {
	m.Listen = "inet:127.0.0.1:10041"
	parsed(t, "listen", &m.Listen, parseEndpoint)
}

// HTTP is the [http] table: metrics and health.
type HTTP struct{ Listen string }

func (h *HTTP) read(t *table) {
	h.Listen = "127.0.0.1:10042"
	parsed(t, "listen", &h.Listen, parseHostPort)
}

// Alerts is the [alerts] table.
type Alerts struct{ Webhook string }

func (a *Alerts) read(t *table) { parsed(t, "webhook", &a.Webhook, parseWebURL) }

// Console is the [console] table: the operator's web pages.
type Console struct {
	// Listen is "" where the console is off.
	Listen string
	Token  string
}

func (c *Console) read(t *table, pagesListen string) {
	parsed(t, "listen", &c.Listen, parseHostPort)
	t.token("token", &c.Token)
	if c.Listen == "" {
		return
	}
	if c.Token == "" && !t.has("token_file") {
		t.fail("listen", "the console needs console.token_file, a file with the output of: openssl rand -hex 32")
	}
	_, port, _ := net.SplitHostPort(c.Listen)
	_, pagesPort, _ := net.SplitHostPort(pagesListen)
	if port == pagesPort && c.Listen != pagesListen { // checkListeners reports the very same address
		t.fail("listen", "port %s is that of pages.listen, which faces your recipients: give the console its own", port)
	}
}

// History is the [history] table.
type History struct {
	// Keep is zero if the history stays in memory.
	Keep time.Duration
	Size Size
}

func (h *History) read(t *table) {
	*h = History{Keep: 7 * 24 * time.Hour, Size: 1 << 30}
	parsed(t, "keep", &h.Keep, func(text string) (time.Duration, error) {
		if strings.EqualFold(strings.TrimSpace(text), "none") {
			return 0, nil
		}
		return parsePositiveDuration(text)
	})
	parsed(t, "size", &h.Size, parseSize)
	if h.Size < 1<<20 {
		t.fail("size", `the least is "1MB"`)
	}
}
