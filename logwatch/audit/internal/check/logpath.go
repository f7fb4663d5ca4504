package check

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/limit"
	"postweir/internal/postfix"
)

// linesPerMessage is about what Postfix logs for one message to one recipient.
const linesPerMessage = 8

// logLimit is a logger's rate limit, past which it drops lines.
type logLimit struct {
	logger   string
	at       postfix.Place
	lines    int
	interval time.Duration
	fix      string
}

// checkLogPath finds a logger between Postfix and the log that drops lines
// before mail reaches postweir's ceiling. It looks for the loggers' files in and
// beside Postfix's folder, which on a server means /etc.
func checkLogPath(site *siteFacts, out *report, readsJournal bool) {
	etc := filepath.Dir(site.conf.Dir)
	switch {
	case readsJournal || site.own.Postfix.Log == config.LogJournal:
		judgeLogLimit(site, out, journaldLimit(etc))
	case site.conf.Value("maillog_file") == "":
		for _, dir := range []string{site.conf.Dir, etc} {
			settings := readRsyslog(dir)
			if module, loaded := settings["imjournal"]; loaded {
				judgeLogLimit(site, out, journaldLimit(etc))
				judgeLogLimit(site, out, settings.limit("rsyslog's imjournal", module.Place, "imjournalratelimit", 20_000, 600,
					`Add Ratelimit.Interval="0" to rsyslog's imjournal module`))
			}
			if module, loaded := settings["imuxsock"]; loaded && settings["imuxsocksyssockuse"].Text != "off" && settings["omitlocallogging"].Text != "on" {
				judgeLogLimit(site, out, settings.limit("rsyslog's imuxsock", module.Place, "imuxsocksyssockratelimit", 200, 0,
					`Set SysSock.RateLimit.Interval="0" for rsyslog's imuxsock module`))
			}
		}
	}
}

func judgeLogLimit(site *siteFacts, out *report, l logLimit) {
	if l.lines <= 0 || l.interval <= 0 {
		return
	}
	perSecond := float64(l.lines) / l.interval.Seconds() / linesPerMessage
	if slices.ContainsFunc(site.own.Policy.Global, func(ceiling limit.Limit) bool {
		return ceiling.PerSecond() <= perSecond && ceiling.Capacity()*linesPerMessage <= l.lines
	}) {
		return
	}
	consequence := "The audit's counts are then too low."
	if site.wired {
		consequence = "postweir's ceiling allows more, and without those lines it misses replies and may leave mail on hold."
	}
	out.add(warnIf(site.wired), LogDropsLines, l.at,
		fmt.Sprintf("%s drops what is past %d lines in %s, which is about %.0f messages a minute. %s",
			l.logger, l.lines, durationText(l.interval), 60*perSecond, consequence),
		l.fix+", or have Postfix write its own log with maillog_file.")
}

// loggerSettings holds a logger's settings, with names and values in lower case.
type loggerSettings map[string]postfix.Line

// limit reads PREFIXburst and PREFIXinterval. Its place is the one of them that is set, or else at.
func (s loggerSettings) limit(logger string, at postfix.Place, prefix string, lines, seconds int, fix string) logLimit {
	l := logLimit{logger, at, lines, time.Duration(seconds) * time.Second, fix}
	if burst, set := s[prefix+"burst"]; set {
		l.at = burst.Place
		l.lines, _ = strconv.Atoi(burst.Text)
	}
	if interval, set := s[prefix+"interval"]; set {
		l.at = interval.Place
		l.interval, _ = time.ParseDuration(loggerUnits.Replace(interval.Text))
		if seconds, err := strconv.Atoi(interval.Text); err == nil {
			l.interval = time.Duration(seconds) * time.Second
		}
	}
	return l
}

// loggerUnits turns the usual spellings of systemd.time(7) into Go's.
var loggerUnits = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "sec", "s", "minutes", "m", "minute", "m", "min", "m")

// journaldLimit follows journald.conf(5). Free disk space can raise the limit up to sixfold.
func journaldLimit(etc string) logLimit {
	settings := loggerSettings{}
	for _, line := range configLines(filepath.Join(etc, "systemd"), "journald.conf", "journald.conf.d") {
		name, value, _ := strings.Cut(line.Text, "=")
		settings[strings.TrimSuffix(strings.TrimSpace(name), "sec")] = postfix.Line{Place: line.Place, Text: strings.TrimSpace(value)}
	}
	// A unit's own limit outranks journald's (systemd.exec(5)).
	units := filepath.Join(etc, "systemd", "system")
	for _, line := range slices.Concat(configLines(units, "", "postfix.service.d"), configLines(units, "", "postfix@.service.d"), configLines(units, "", "postfix@-.service.d")) {
		if name, value, _ := strings.Cut(line.Text, "="); strings.HasPrefix(name, "logratelimit") {
			settings[strings.TrimSuffix(strings.TrimSpace(name[len("log"):]), "sec")] = postfix.Line{Place: line.Place, Text: strings.TrimSpace(value)}
		}
	}
	return settings.limit("journald", postfix.Place{File: filepath.Join(etc, "systemd", "journald.conf")}, "ratelimit", 10_000, 30,
		"Set RateLimitBurst=0 in journald.conf")
}

var rsyslogOption = regexp.MustCompile(`([\w.]+)\s*=\s*"([^"]*)"`)

// readRsyslog lists each loaded module by its name, and its options by that
// name followed by theirs without dots, as the old $directives are spelt.
func readRsyslog(dir string) loggerSettings {
	settings, options := loggerSettings{}, loggerSettings{}
	for _, line := range configLines(dir, "rsyslog.conf", "rsyslog.d") {
		if words := strings.Fields(line.Text); len(words) >= 2 && words[0] == "$modload" {
			settings[strings.TrimSuffix(words[1], ".so")] = line
		} else if len(words) >= 2 && words[0][0] == '$' {
			// imuxsock's old $directives have names of their own.
			name := strings.Replace(words[0][1:], "systemlogratelimit", "imuxsocksyssockratelimit", 1)
			settings[name] = postfix.Line{Place: line.Place, Text: words[1]}
		}
		for _, match := range rsyslogOption.FindAllStringSubmatch(line.Text, -1) {
			options[strings.ReplaceAll(match[1], ".", "")] = postfix.Line{Place: line.Place, Text: match[2]}
		}
		// A statement may run over several lines, up to its closing bracket.
		if !strings.HasSuffix(line.Text, ")") {
			continue
		}
		if module, loads := options["load"]; loads {
			settings[module.Text] = module
			for name, value := range options {
				settings[module.Text+name] = value
			}
		}
		clear(options)
	}
	return settings
}

// configLines reads a file and then the .conf files of its folder of additions,
// in lower case and without comments. What cannot be read counts as empty.
func configLines(dir, file, additions string) (lines []postfix.Line) {
	names := []string{file}
	entries, _ := os.ReadDir(filepath.Join(dir, additions))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".conf") {
			names = append(names, filepath.Join(additions, entry.Name()))
		}
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		text, _ := postfix.ReadFile(path)
		for i, line := range strings.Split(strings.ToLower(text), "\n") {
			line, _, _ = strings.Cut(line, "#")
			lines = append(lines, postfix.Line{Place: postfix.Place{File: path, Line: i + 1}, Text: strings.TrimSpace(line)})
		}
	}
	return lines
}
