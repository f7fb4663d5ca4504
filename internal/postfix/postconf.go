package postfix

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const commandTimeout = 30 * time.Second

// Command finds one of Postfix's programs. sbin is seldom in a user's PATH.
func Command(name string) (string, error) {
	for _, dir := range []string{"", "/usr/sbin", "/usr/local/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// run keeps what the program printed out of its error: it may quote a password.
func run(ctx context.Context, stdin, name string, args ...string) (stdout, stderr string, err error) {
	path, err := Command(name)
	if err != nil {
		return "", "", err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var out, diagnostics bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &diagnostics
	if err := cmd.Run(); err != nil {
		return "", diagnostics.String(), fmt.Errorf("%s: %w", name, err)
	}
	return out.String(), diagnostics.String(), nil
}

// runUnconfigured uses an empty configuration, since the site's may name users or
// paths that this machine lacks, and this machine may have none.
func runUnconfigured(ctx context.Context, stdin, name string, args ...string) (stdout string, err error) {
	dir, err := os.MkdirTemp("", "postweir")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	// Postfix waits for a main.cf that is fresh, so it is backdated.
	main, past := filepath.Join(dir, "main.cf"), time.Unix(1, 0)
	if err := errors.Join(os.WriteFile(main, nil, 0o600), os.Chtimes(main, past, past)); err != nil {
		return "", err
	}
	stdout, stderr, err := run(ctx, stdin, name, append([]string{"-c", dir}, args...)...)
	// "postmap -q" exits with 1, and says nothing, if it finds none of the keys.
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() == 1 && stderr == "" && stdin != "" {
		return "", nil
	}
	return stdout, err
}

// InstalledTypes lists the types of table that this machine's Postfix can open.
func InstalledTypes(ctx context.Context) ([]string, error) {
	stdout, err := runUnconfigured(ctx, "", "postconf", "-m")
	return strings.Fields(stdout), err
}

// Built asks postmap what the table's index file holds, by lower-case key. Where
// postmap cannot list a table, as with cdb, it has only the keys of the source.
func (t *Table) Built(ctx context.Context) (map[string]string, error) {
	stdout, err := runUnconfigured(ctx, "", "postmap", "-s", t.Type+":"+t.Path)
	if err != nil {
		keys := strings.Join(slices.Sorted(maps.Keys(t.index)), "\n") + "\n"
		stdout, err = runUnconfigured(ctx, keys, "postmap", "-q", "-", t.Type+":"+t.Path)
	}
	if err != nil {
		return nil, err
	}
	built := map[string]string{}
	for line := range strings.Lines(stdout) {
		key, value := cutKey(line)
		built[strings.ToLower(key)] = value
	}
	return built, nil
}

// installedDefaults is what "postconf -d" prints, or nothing without a postconf.
var installedDefaults = sync.OnceValue(func() map[string]string {
	stdout, _ := runUnconfigured(context.Background(), "", "postconf", "-d")
	values := map[string]string{}
	for line := range strings.Lines(stdout) {
		if name, value, ok := cutAssignment(line); ok {
			values[name] = value
		}
	}
	return values
})

// InstalledVersion is that of this machine's Postfix.
func InstalledVersion() Version { return ParseVersion(installedDefaults()["mail_version"]) }

func installedHas(parameter string) bool {
	_, has := installedDefaults()[parameter]
	return has
}
