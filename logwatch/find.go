package logwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"postweir/internal/config"
	"postweir/internal/postfix"
)

// ErrNoLog means that there is no log to follow, or none that this user can read.
var ErrNoLog = errors.New("no mail log to follow")

const (
	mailFacility = "mail"
	// staleAfter is how far a file may be behind the journal before it counts as
	// left over from a syslog daemon that was removed.
	staleAfter = time.Hour
)

var syslogFiles = []string{"/var/log/mail.log", "/var/log/maillog"}

// logSettings is what main.cf says about logging.
type logSettings struct{ file, facility string }

// readLogSettings gives Postfix's defaults if there is no main.cf to read.
func readLogSettings(dir string) logSettings {
	site, err := postfix.Load(dir)
	if err != nil {
		return logSettings{facility: mailFacility}
	}
	return logSettings{site.Value("maillog_file"), cmp.Or(strings.ToLower(site.Value("syslog_facility")), mailFacility)}
}

// findLog returns a path or config.LogJournal.
func findLog(configured string, settings logSettings, files []string) (string, error) {
	const fix = `set log in [postfix] to a file or to "journal"`
	switch {
	case configured == "":
		return "", fmt.Errorf(`%w: log in [postfix] is ""`, ErrNoLog)
	case configured != config.LogFind:
		return configured, nil
	case settings.file == "/dev/stdout":
		return "", fmt.Errorf("%w: Postfix logs to its standard output; point maillog_file at a file, or %s", ErrNoLog, fix)
	case settings.file != "":
		return settings.file, nil
	}
	// A host without a journal gives the zero entry, and then no file counts as stale.
	newest, _ := newestJournalEntry(context.Background(), settings.facility)
	var forbidden string
	for _, path := range files {
		info, err := os.Stat(path)
		if err != nil || time.UnixMicro(newest.Microseconds).Sub(info.ModTime()) > staleAfter {
			continue
		}
		file, err := os.Open(path)
		if err == nil {
			return path, file.Close()
		} else if errors.Is(err, fs.ErrPermission) {
			forbidden = cmp.Or(forbidden, path)
		}
	}
	switch {
	case newest.Cursor != "":
		return config.LogJournal, nil
	case forbidden != "":
		return forbidden, nil // opening it explains what is wrong
	case systemJournalReadable():
		return config.LogJournal, nil // at boot, Postfix has logged nothing yet
	}
	return "", fmt.Errorf("%w: maillog_file is not set, there is no %s, and this user cannot read the system journal; %s",
		ErrNoLog, strings.Join(files, " or "), fix)
}

// HostLogs names this host's log for a Batch, with the one before it, since the
// current one may have been rotated a moment ago.
func HostLogs(settings config.Postfix) ([]string, error) {
	log, err := findLog(settings.Log, readLogSettings(settings.ConfigDir), syslogFiles)
	if err != nil {
		return nil, err
	}
	for _, suffix := range []string{".1", ".1.gz", ".0", ".0.gz", ".0.bz2"} {
		if _, err := os.Stat(log + suffix); err == nil && log != config.LogJournal {
			return []string{log + suffix, log}, nil
		}
	}
	return []string{log}, nil
}
