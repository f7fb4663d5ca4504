// Package postfix reads main.cf, master.cf and their tables as Postfix does, and
// follows the restriction lists that they describe. It needs no installed
// Postfix, works on a copy of the folder, and changes nothing.
//
// Load fails only if a file cannot be read. A line that Postfix would refuse is
// listed in Faults. A table that cannot be read (SQL, LDAP, a missing file)
// matches nothing, and each answer that rests on it says that it is incomplete.
package postfix

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Config is a snapshot of one Postfix instance's files, safe for concurrent use.
// Its own methods answer for main.cf; For answers for one service.
type Config struct {
	Scope
	*folder
	// Settings holds every assignment of main.cf in order, overridden ones too.
	Settings []Setting
	// Services holds the entries of master.cf that count, and Replaced those
	// that a later entry of the same name and type overrides.
	Services, Replaced []*Service
	// HasMaster is false if the folder has no master.cf.
	HasMaster bool
	Faults    []Fault
	// ReturnServices, if not nil, is the operator's word on which services a content
	// filter hands mail back to. Set it before the Config is shared.
	ReturnServices []string

	last      map[string]Setting
	transport map[string]*Service
}

// Load reads the folder. Without a main.cf its error wraps fs.ErrNotExist.
func Load(dir string) (*Config, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	main, err := ReadFile(filepath.Join(dir, "main.cf"))
	if err != nil {
		return nil, fmt.Errorf("reading Postfix's configuration: %w", err)
	}
	master, err := ReadFile(filepath.Join(dir, "master.cf"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading Postfix's configuration: %w", err)
	}
	c := Parse(dir, main, master)
	c.HasMaster = err == nil
	return c, nil
}

// Parse is Load for text that is not on disk yet. Tables are still read from dir.
func Parse(dir, main, master string) *Config {
	c := &Config{
		folder: &folder{Dir: dir, tables: map[string]*Table{}}, HasMaster: true,
		last: map[string]Setting{}, transport: map[string]*Service{},
	}
	c.Scope = c.For(nil)
	var p parser
	c.Settings = p.parseMain(c.MainFile(), main)
	c.Services, c.Replaced = p.parseMaster(c.MasterFile(), master)
	c.Faults = p.faults
	for _, setting := range c.Settings {
		c.last[setting.Name] = setting
	}
	for _, service := range c.Services {
		if service.Type == "unix" {
			c.transport[service.Name] = service
		}
	}
	return c
}

// With gives a copy that answers as if main.cf gave a parameter another value.
func (c *Config) With(name, raw string) *Config {
	other := *c
	other.Scope = other.For(nil)
	other.last = maps.Clone(c.last)
	other.last[name] = Setting{Name: name, Raw: raw}
	return &other
}

// Assignments lists main.cf's Settings and then each service's -o options, overridden ones too.
func (c *Config) Assignments() []Setting {
	all := slices.Clone(c.Settings)
	for _, service := range c.Services {
		all = append(all, service.Overrides...)
	}
	return all
}

// Transport finds the service that the queue manager would hand mail to under
// this name, or nil. An inet service of the same name is not one.
func (c *Config) Transport(name string) *Service { return c.transport[name] }

// Running lists the services that run one of these programs.
func (c *Config) Running(commands ...string) []*Service {
	var found []*Service
	for _, s := range c.Services {
		if slices.Contains(commands, s.Command) {
			found = append(found, s)
		}
	}
	return found
}

// Program is the view of the first service that runs one of these programs, or
// main.cf's if there is none.
func (c *Config) Program(commands ...string) Scope {
	if running := c.Running(commands...); len(running) > 0 {
		return c.For(running[0])
	}
	return c.Scope
}

// QueueManager is the view of the program that reads the per-transport limits.
func (c *Config) QueueManager() Scope { return c.Program("qmgr", "oqmgr", "nqmgr") }

// Resolver is the view of the program that routes addresses.
func (c *Config) Resolver() Scope { return c.Program("trivial-rewrite") }

// Chrooted reports whether a service runs in a chroot. Before compatibility
// level 1 that is the default.
func (c *Config) Chrooted(service *Service) bool {
	return service.Chroot == "y" || service.Chroot == "-" && c.Value("compatibility_level") == "0"
}

// Scope is the parameters as one program sees them: its -o overrides, then
// main.cf, then the defaults.
type Scope struct {
	config  *Config
	service *Service
}

// For gives a service's view. With nil it is main.cf's.
func (c *Config) For(service *Service) Scope { return Scope{c, service} }

// Setting finds the assignment that counts. It is not found for a default.
func (s Scope) Setting(name string) (Setting, bool) {
	if s.service != nil {
		if setting, found := s.service.Override(name); found {
			return setting, true
		}
	}
	setting, found := s.config.last[name]
	return setting, found
}

// Limit finds the assignment that gives a transport one of the queue manager's
// limits: the transport's own, or else the default_ one.
func (s Scope) Limit(transport, suffix string) (Setting, bool) {
	if setting, found := s.Setting(transport + suffix); found {
		return setting, true
	}
	return s.Setting(DefaultFor(suffix))
}

// Expand replaces $name, ${name?text} and the other forms of postconf(5).
func (s Scope) Expand(text string) (string, error) {
	e := expansion{raw: s.raw}
	value := e.expand(text)
	if e.err != nil {
		return "", e.err
	}
	return strings.Trim(value, blanks), nil
}

// Value is a parameter after $expansion. It is empty for an unknown name, for a
// default that postweir has no use for, and for a value that Postfix cannot expand.
func (s Scope) Value(name string) string {
	value, _ := s.Expand(s.raw(name))
	return value
}

// List is a parameter's value, cut at commas and white space outside { }.
func (s Scope) List(name string) []string { return Split(s.Value(name)) }

// Has reports whether a list parameter holds an item, in any letter case.
func (s Scope) Has(name, item string) bool { return containsFold(s.List(name), item) }

// Enabled reports whether a parameter is "yes".
func (s Scope) Enabled(name string) bool { return strings.EqualFold(s.Value(name), "yes") }

// Tables opens each table of a list parameter.
func (s Scope) Tables(name string) []*Table {
	var tables []*Table
	for _, spec := range s.List(name) {
		tables = append(tables, s.config.Table(spec))
	}
	return tables
}

func (s Scope) raw(name string) string {
	// The folder that we were given is right even if main.cf names its origin.
	if name == "config_directory" {
		return Literal(s.config.dirAsWord())
	}
	if setting, found := s.Setting(name); found {
		return setting.Raw
	}
	return s.builtin(name)
}

func (s Scope) builtin(name string) string {
	if value, found := defaults[name]; found {
		return value
	}
	switch name {
	case "myhostname":
		host, _ := os.Hostname()
		if strings.Contains(host, ".") {
			return host
		}
		if _, set := s.Setting("mydomain"); set {
			return host + ".$mydomain"
		}
		return host + ".localdomain"
	case "mydomain":
		_, domain, _ := strings.Cut(s.raw("myhostname"), ".")
		return cmp.Or(domain, "localdomain")
	case "default_database_type":
		return s.config.defaultTableType()
	case "mynetworks":
		// These are not expanded, since any of them could refer to $mynetworks.
		return localNetworks(s.raw("inet_interfaces"), s.raw("mynetworks_style"), s.raw("compatibility_level"))
	case "service_name":
		if s.service != nil {
			return Literal(s.service.Name)
		}
	case "process_name":
		if s.service != nil {
			return Literal(s.service.Command)
		}
	}
	if _, suffix, ok := CutTransport(name); ok {
		return "$" + DefaultFor(suffix)
	}
	return ""
}
