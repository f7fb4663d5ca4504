package setup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"postweir/internal/email"
	"postweir/internal/postfix"
)

// Instance is the Postfix whose main.cf is in this folder.
type Instance string

func (i Instance) run(ctx context.Context, program string, args ...string) (string, error) {
	path, err := postfix.Command(program)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, append([]string{"-c", string(i)}, args...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, email.Printable(strings.TrimSpace(stderr.String())))
	}
	return strings.TrimSpace(string(output)), nil
}

// HasRelayOrder reports whether the installed Postfix is 3.6 or later, or there is none to ask.
func (i Instance) HasRelayOrder(ctx context.Context) bool {
	value, err := i.run(ctx, "postconf", "-dh", relayFirst)
	return err != nil || value != ""
}

// Reload makes a running Postfix read its files again, and tells whether it runs.
func (i Instance) Reload(ctx context.Context) (running bool, err error) {
	if _, err := i.run(ctx, "postfix", "status"); err != nil {
		return false, nil
	}
	_, err = i.run(ctx, "postfix", "reload")
	return true, err
}

// Apply makes a plan's changes, and returns the folder of the backup.
func (i Instance) Apply(ctx context.Context, plan Plan) (backup string, err error) {
	dir := string(i)
	backup = filepath.Join(dir, folder, time.Now().Format("20060102-150405.000"))
	if err := os.MkdirAll(backup, 0o700); err != nil {
		return "", err
	}
	if err := copyFiles(dir, backup); err != nil {
		return "", err
	}
	for _, c := range plan.Changes {
		if err == nil {
			err = i.make(ctx, c)
		}
	}
	if err == nil {
		err = saveRecord(dir, plan.record)
	}
	if err != nil {
		return "", errors.Join(fmt.Errorf("%w; main.cf and master.cf were put back from %s", err, backup), copyFiles(backup, dir))
	}
	return backup, nil
}

func copyFiles(from, to string) error {
	for _, name := range []string{"main.cf", "master.cf"} {
		text, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(to, name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (i Instance) make(ctx context.Context, c Change) error {
	args, direct := c.Postconf()
	if !direct {
		field := c.Service + "/command"
		command, err := i.run(ctx, "postconf", "-Fh", field)
		if err != nil {
			return err
		}
		args = []string{"-F", field + "=" + withOverride(command, c.Parameter, *c.New)}
	}
	_, err := i.run(ctx, "postconf", args...)
	return err
}

// Postconf gives the arguments that make a change. There are none for a value in
// master.cf that has blanks, which postconf -P refuses.
func (c Change) Postconf() (args []string, ok bool) {
	switch {
	case c.Service == "" && c.New == nil:
		return []string{"-X", c.Parameter}, true
	case c.Service == "":
		return []string{"-e", strings.TrimSpace(c.Parameter + " = " + *c.New)}, true
	case c.New == nil:
		return []string{"-PX", c.Service + "/" + c.Parameter}, true
	}
	return []string{"-P", c.Service + "/" + c.Parameter + "=" + *c.New}, !strings.Contains(*c.New, " ")
}

// withOverride edits a service's command as postconf -F prints it.
func withOverride(command, parameter, value string) string {
	option := fmt.Sprintf(" -o { %s = %s }", parameter, value)
	const nested = `(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*`
	existing := regexp.MustCompile(` -o (?:` + parameter + `=\S*|\{\s*` + parameter + `\s*=` + nested + `\})`)
	if existing.MatchString(command) {
		return existing.ReplaceAllLiteralString(command, option)
	}
	return command + option // smtpd and cleanup take no arguments after their options
}
