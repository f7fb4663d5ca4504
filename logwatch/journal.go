package logwatch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"
)

const (
	journalTimeout = 10 * time.Second
	// journalDropped is the id of journald's notice that it suppressed lines (sd-messages.h).
	journalDropped = "a596d6fe7bfa4994828e72309e95d61e"
)

// journalEntry is one line of `journalctl --output=json`.
type journalEntry struct {
	Cursor       string `json:"__CURSOR"`
	Microseconds int64  `json:"__REALTIME_TIMESTAMP,string"`
	line         string
}

// facilityNumbers has the facilities that syslog_facility can name (RFC 5424, section 6.2.1).
var facilityNumbers = map[string]int{
	"kern": 0, "user": 1, "mail": 2, "daemon": 3, "auth": 4, "syslog": 5, "lpr": 6, "news": 7, "uucp": 8, "cron": 9, "authpriv": 10, "ftp": 11,
	"local0": 16, "local1": 17, "local2": 18, "local3": 19, "local4": 20, "local5": 21, "local6": 22, "local7": 23,
}

// mailJournal selects by syslog facility, since a syslog_name can be anything.
// It matches the field, because the option --facility needs systemd 245.
func mailJournal(ctx context.Context, facility string, args ...string) (*exec.Cmd, *bytes.Buffer) {
	args = append(args, "--quiet", "--no-pager", "--all", "--output=json", fmt.Sprint("SYSLOG_FACILITY=", facilityNumbers[facility]))
	cmd := exec.CommandContext(ctx, "journalctl", args...)
	var diagnostics bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &diagnostics, time.Second
	return cmd, &diagnostics
}

func journalError(err error, diagnostics *bytes.Buffer) error {
	if said := strings.TrimSpace(diagnostics.String()); said != "" {
		return fmt.Errorf("journalctl: %w: %s", err, said)
	}
	return fmt.Errorf("journalctl: %w", err)
}

// newestJournalEntry returns the zero entry if the journal shows this user no mail.
func newestJournalEntry(ctx context.Context, facility string) (entry journalEntry, err error) {
	ctx, cancel := context.WithTimeout(ctx, journalTimeout)
	defer cancel()
	cmd, diagnostics := mailJournal(ctx, facility, "--lines=1")
	out, err := cmd.Output()
	if err != nil {
		return entry, journalError(err, diagnostics)
	}
	if len(bytes.TrimSpace(out)) > 0 {
		err = json.Unmarshal(out, &entry)
	}
	return entry, err
}

func systemJournalReadable() bool {
	ctx, cancel := context.WithTimeout(context.Background(), journalTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, "journalctl", "--system", "--quiet", "--no-pager", "--lines=1").Output()
	return err == nil && len(bytes.TrimSpace(out)) > 0
}

// openJournal asks for the mail facility, for the output of Postfix's units,
// which is where postconf's warnings are, and for notices of dropped lines.
func openJournal(ctx context.Context, since time.Time) (io.ReadCloser, error) {
	args := []string{"--quiet", "--no-pager", "--all", "--output=json"}
	// This makes the output much shorter, but a systemd before 236 refuses it.
	const fields = "--output-fields=MESSAGE,SYSLOG_IDENTIFIER,SYSLOG_PID,_PID"
	if exec.CommandContext(ctx, "journalctl", fields, "--version").Run() == nil {
		args = append(args, fields)
	}
	if !since.IsZero() {
		args = append(args, fmt.Sprintf("--since=@%d", max(since.Unix(), 0)))
	}
	// "+" is "or".
	args = append(args, "SYSLOG_FACILITY=2", "+", "_SYSTEMD_UNIT=postfix.service", "_SYSTEMD_UNIT=postfix@-.service",
		"+", "MESSAGE_ID="+journalDropped)
	command, diagnostics := exec.CommandContext(ctx, "journalctl", args...), new(bytes.Buffer)
	output, input := io.Pipe()
	command.Stdout, command.Stderr = input, diagnostics
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		if err := command.Wait(); err != nil {
			input.CloseWithError(journalError(err, diagnostics))
		}
		input.Close()
	}()
	return output, nil // closing it breaks journalctl's pipe
}
