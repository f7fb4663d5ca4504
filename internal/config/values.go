package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/limit"
)

func (t *table) limits(key string, into *limit.Set) {
	if texts, ok := t.strings(key); ok {
		if set, err := limit.ParseSet(texts...); err != nil {
			t.fail(key, "%v", err)
		} else {
			*into = set
		}
	}
}

var zeroCount = regexp.MustCompile(`^\s*0+\s*/`)

// limitsOrZero is limits for a key that also takes a count of 0, which leaves the set empty.
func (t *table) limitsOrZero(key string, into *limit.Set) (zero bool) {
	texts, ok := t.strings(key)
	if !ok {
		return false
	}
	zero = slices.ContainsFunc(texts, zeroCount.MatchString)
	for i, text := range texts {
		texts[i] = zeroCount.ReplaceAllString(text, "1/") // so that its period is still checked
	}
	set, err := limit.ParseSet(texts...)
	if err != nil {
		t.fail(key, "%v", err)
	}
	if zero {
		set = nil
	}
	*into = set
	return zero
}

// duration reads a duration above zero.
func (t *table) duration(key string, into *time.Duration) {
	parsed(t, key, into, parsePositiveDuration)
}

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := limit.ParseDuration(text)
	if err == nil && (d == 0 || d > limit.MaxPeriod) {
		err = fmt.Errorf("%q must be above zero and at most %s", text, limit.FormatDuration(limit.MaxPeriod))
	}
	return d, err
}

// parseWebURL takes an http or https URL, or "".
func parseWebURL(text string) (string, error) {
	u, err := url.Parse(text)
	if text != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "", errors.New(`expected a URL like "https://example.org/path"`) // not quoted: it may hold a secret
	}
	return text, nil
}

// oneOf makes a parser for a fixed list of words, in any letter case.
func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if choice := T(strings.ToLower(strings.TrimSpace(text))); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("%q is not one of %q", text, choices)
	}
}

// Size is a number of bytes.
type Size int64

var sizeForm = regexp.MustCompile(`^(\d{1,6})\s*([kmg]?)i?b?$`)

func parseSize(text string) (Size, error) {
	parts := sizeForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil || strings.Trim(parts[1], "0") == "" {
		return 0, fmt.Errorf(`%q is not a size like "500KB", "10MB" or "2GB"`, text)
	}
	n, _ := strconv.Atoi(parts[1])
	return Size(n) << map[string]int{"k": 10, "m": 20, "g": 30}[parts[2]], nil
}

func (s Size) String() string {
	for i, unit := range []string{"GB", "MB", "KB"} {
		if scale := Size(1) << (30 - 10*i); s >= scale {
			return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(s)/float64(scale)), ".0") + unit
		}
	}
	return fmt.Sprintf("%dB", s)
}

func parsePercent(text string) (limit.Percent, error) {
	digits, found := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.Atoi(strings.TrimSpace(digits))
	if !found || err != nil || n < 0 || n > 90 {
		return 0, fmt.Errorf(`%q is not a whole percentage from "0%%" to "90%%"`, text)
	}
	return limit.Percent(n), nil
}

// parseNetwork takes an address or a network, with or without Postfix's brackets.
func parseNetwork(text string) (netip.Prefix, error) {
	bare := strings.NewReplacer("[", "", "]", "").Replace(strings.TrimSpace(text))
	if address, err := netip.ParseAddr(bare); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	network, err := netip.ParsePrefix(bare)
	if err != nil {
		return network, fmt.Errorf(`%q is not one address or network like "192.0.2.0/24"`, text)
	}
	return network, nil
}

var domainForm = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func parseDomain(text string) (email.Domain, error) {
	domain := email.DomainOf(strings.TrimSpace(text))
	if !domainForm.MatchString(string(domain)) {
		return "", fmt.Errorf(`%q is not one domain name like "example.org"`, text)
	}
	return domain, nil
}

// parseHostPort takes HOST:PORT, or "" for none.
func parseHostPort(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	host, port, err := net.SplitHostPort(strings.TrimPrefix(strings.TrimSpace(text), "inet:"))
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return "", fmt.Errorf(`%q is not a host and port like "127.0.0.1:25"`, text)
	}
	return net.JoinHostPort(host, port), nil
}

// Endpoint is a socket in Postfix's notation, "inet:HOST:PORT" or "unix:PATH".
// The empty one is switched off.
type Endpoint string

func parseEndpoint(text string) (Endpoint, error) {
	kind, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	if text == "" {
		return "", nil
	}
	if rest != "" && (strings.EqualFold(kind, "unix") || strings.EqualFold(kind, "local")) {
		return Endpoint("unix:" + rest), nil
	}
	if !strings.EqualFold(kind, "inet") {
		rest = text
	}
	if address, err := parseHostPort(rest); err == nil && address != "" {
		return Endpoint("inet:" + address), nil
	}
	return "", fmt.Errorf(`%q is not a socket: write "inet:127.0.0.1:PORT", "unix:PATH", or "" to switch it off`, text)
}
