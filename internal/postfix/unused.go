package postfix

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// Unused is a parameter that nothing reads. Its value is left out, since it may
// be a secret.
type Unused struct {
	// File is main.cf, master.cf or a table such as "mysql:/etc/postfix/users.cf".
	File string
	Name string
	// Nearest is the real parameter that it most likely misspells, if any.
	Nearest string
}

var unusedWarning = regexp.MustCompile(`(?m)^\S*postconf: warning: (.+?): unused parameter: ([^=\s]+)`)

// UnusedParameters runs postconf, which names them on standard error only.
func UnusedParameters(ctx context.Context, dir string) ([]Unused, error) {
	c, err := Load(dir)
	if err != nil {
		return nil, err
	}
	return c.Unused(ctx)
}

// Unused is UnusedParameters for a folder that is loaded already.
func (c *Config) Unused(ctx context.Context) ([]Unused, error) {
	_, stderr, err := run(ctx, "", "postconf", "-c", c.Dir, "-n")
	if err != nil {
		return nil, err
	}
	var found []Unused
	for _, match := range unusedWarning.FindAllStringSubmatch(stderr, -1) {
		unused := Unused{File: match[1], Name: match[2]}
		if unused.File == c.MainFile() || unused.File == c.MasterFile() {
			unused.Nearest = c.Nearest(unused.Name)
		}
		if Builtin(unused.Nearest) && !installedHas(unused.Nearest) {
			unused.Nearest = ""
		}
		found = append(found, unused)
	}
	slices.SortFunc(found, func(a, b Unused) int { return strings.Compare(a.File+" "+a.Name, b.File+" "+b.Name) })
	return slices.Compact(found), nil
}

// Nearest is the function Nearest with this configuration's transports.
func (c *Config) Nearest(name string) string {
	var transports []string
	for _, s := range c.Services {
		if s.Delivers() {
			transports = append(transports, s.Name)
		}
	}
	return Nearest(name, transports...)
}
