package postfix

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Service is one entry of master.cf.
type Service struct {
	Place
	Name, Type, Private, Unprivileged, Chroot, Wakeup, MaxProc string
	// Command is the program, without a folder.
	Command   string
	Overrides []Setting
	// Args holds the words after the options.
	Args []Line
	// Continued holds the entry's indented lines.
	Continued []Line
}

// Override finds the last -o for a parameter.
func (s *Service) Override(name string) (Setting, bool) {
	for _, setting := range slices.Backward(s.Overrides) {
		if setting.Name == name {
			return setting, true
		}
	}
	return Setting{}, false
}

// Sets reports whether the service has an -o for a parameter.
func (s *Service) Sets(name string) bool {
	_, found := s.Override(name)
	return found
}

// Listens is an inet service's host, which is empty for all of inet_interfaces, and port.
func (s *Service) Listens() (host string, port uint16) {
	name := s.Name
	if !strings.Contains(name, ":") {
		name = ":" + name
	}
	relay := ParseNexthop(name, "")
	return relay.Host, relay.Port
}

// Delivers reports whether the service runs a delivery agent.
func (s *Service) Delivers() bool {
	return slices.Contains([]string{"smtp", "lmtp", "local", "virtual", "pipe", "error", "discard"}, s.Command)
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

// Chrooted reports whether a service runs in a chroot. Before compatibility
// level 1 that is the default.
func (c *Config) Chrooted(service *Service) bool {
	return service.Chroot == "y" || service.Chroot == "-" && c.Value("compatibility_level") == "0"
}

func (c *Config) parseMaster(text string) {
	lines, faults := logicalLines(c.MasterFile(), text)
	c.Faults = append(c.Faults, faults...)
	var all []*Service
	last := map[[2]string]*Service{}
	for _, line := range lines {
		if s := c.parseService(line); s != nil {
			all = append(all, s)
			last[[2]string{s.Name, s.Type}] = s
		}
	}
	for _, s := range all {
		if last[[2]string{s.Name, s.Type}] != s {
			c.Replaced = append(c.Replaced, s)
			continue
		}
		c.Services = append(c.Services, s)
		if s.Type == "unix" {
			c.transport[s.Name] = s
		}
	}
}

var serviceTypes = []string{"inet", "unix", "unix-dgram", "fifo", "pass"}

func (c *Config) parseService(line logicalLine) *Service {
	w := words(line)
	if len(w) < 8 || !slices.Contains(serviceTypes, w[1].Text) {
		problem := "the line is not a service with eight fields, the second of them its type"
		if w[0].Text == "-o" {
			problem = "an -o option must be indented, to continue the service above it"
		}
		c.Faults = append(c.Faults, Fault{line[0].Place, pasted(problem, line[0].Text), true})
		return nil
	}
	if slices.ContainsFunc(w[2:5], func(flag Line) bool { return !slices.Contains([]string{"y", "n", "-"}, flag.Text) }) {
		problem := fmt.Sprintf(`the private, unpriv and chroot fields of service %s must each be "y", "n" or "-"`, w[0].Text)
		c.Faults = append(c.Faults, Fault{line[0].Place, pasted(problem, line[0].Text), true})
	}
	s := &Service{
		Place: line[0].Place, Name: w[0].Text, Type: w[1].Text, Private: w[2].Text, Unprivileged: w[3].Text,
		Chroot: w[4].Text, Wakeup: w[5].Text, MaxProc: w[6].Text, Command: path.Base(w[7].Text), Continued: line[1:],
	}
	// As with getopt(3), the first word that is no option ends the options.
	for w = w[8:]; len(w) > 0 && strings.HasPrefix(w[0].Text, "-"); w = w[1:] {
		value, isOverride := strings.CutPrefix(strings.TrimLeft(w[0].Text, "-vD"), "o")
		if !isOverride {
			continue
		}
		if value == "" && len(w) > 1 {
			w = w[1:]
			value = w[0].Text
		}
		c.addOverride(s, w[0].Place, value)
	}
	s.Args = w
	return s
}

func (c *Config) addOverride(s *Service, at Place, text string) {
	name, value, ok := cutAssignment(ungroup(text))
	if !ok {
		problem := fmt.Sprintf(`"-o %s" of service %s is not "-o name=value", which takes no blanks around "="`, name, s.Name)
		c.Faults = append(c.Faults, Fault{at, problem, true})
		return
	}
	s.Overrides = append(s.Overrides, Setting{Place: at, Name: name, Raw: value, Service: s})
}

// words cuts an entry at white space outside { }, and keeps each word's line.
func words(line logicalLine) []Line {
	var found []Line
	text := line.text()
	index, nextStart := 0, len(line[0].Text)+1
	for word, rest := cutItem(text, blanks); word != ""; word, rest = cutItem(rest, blanks) {
		for start := len(text) - len(rest) - len(word); start >= nextStart; {
			index++
			nextStart += len(line[index].Text) + 1
		}
		found = append(found, Line{line[index].Place, word})
	}
	return found
}
