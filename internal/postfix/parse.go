package postfix

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Setting is one assignment, in main.cf or after -o in master.cf.
type Setting struct {
	Place
	Name string
	// Raw is the value before $expansion.
	Raw string
	// Continued holds the indented lines that are part of the value.
	Continued []Line
	// Service is nil in main.cf.
	Service *Service
}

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

// parser reads the text of main.cf and master.cf, and notes the lines that Postfix cannot use.
type parser struct{ faults []Fault }

func (p *parser) fatal(at Place, problem string) {
	p.faults = append(p.faults, Fault{at, problem, true})
}

func (p *parser) parseMain(file, text string) (settings []Setting) {
	lines, faults := logicalLines(file, text)
	p.faults = append(p.faults, faults...)
	for _, line := range lines {
		name, value, ok := cutAssignment(line.text())
		if !ok {
			p.fatal(line[0].Place, pasted(notAssignment(line[0].Text), line[0].Text))
			continue
		}
		settings = append(settings, Setting{Place: line[0].Place, Name: name, Raw: value, Continued: line[1:]})
	}
	return settings
}

// notAssignment quotes the line's first word only if it is shaped like a
// parameter's name, since a stray line may be a password.
func notAssignment(text string) string {
	const problem = `is not of the form "name = value"`
	if name, _ := cutName(text); strings.Contains(name, "_") || Builtin(name) {
		return "the line that begins with " + name + " " + problem
	}
	return "the line " + problem
}

// parseMaster sets apart the entries that a later one of the same name and type overrides.
func (p *parser) parseMaster(file, text string) (services, replaced []*Service) {
	lines, faults := logicalLines(file, text)
	p.faults = append(p.faults, faults...)
	var all []*Service
	last := map[[2]string]*Service{}
	for _, line := range lines {
		if s := p.parseService(line); s != nil {
			all = append(all, s)
			last[[2]string{s.Name, s.Type}] = s
		}
	}
	for _, s := range all {
		if last[[2]string{s.Name, s.Type}] == s {
			services = append(services, s)
		} else {
			replaced = append(replaced, s)
		}
	}
	return services, replaced
}

var serviceTypes = []string{"inet", "unix", "unix-dgram", "fifo", "pass"}

func (p *parser) parseService(line logicalLine) *Service {
	w := words(line)
	if len(w) < 8 || !slices.Contains(serviceTypes, w[1].Text) {
		problem := "the line is not a service with eight fields, the second of them its type"
		if w[0].Text == "-o" {
			problem = "an -o option must be indented, to continue the service above it"
		}
		p.fatal(line[0].Place, pasted(problem, line[0].Text))
		return nil
	}
	if slices.ContainsFunc(w[2:5], func(flag Line) bool { return !slices.Contains([]string{"y", "n", "-"}, flag.Text) }) {
		problem := fmt.Sprintf(`the private, unpriv and chroot fields of service %s must each be "y", "n" or "-"`, w[0].Text)
		p.fatal(line[0].Place, pasted(problem, line[0].Text))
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
		p.addOverride(s, w[0].Place, value)
	}
	s.Args = w
	return s
}

func (p *parser) addOverride(s *Service, at Place, text string) {
	name, value, ok := cutAssignment(ungroup(text))
	if !ok {
		problem := fmt.Sprintf(`"-o %s" of service %s is not "-o name=value", which takes no blanks around "="`, name, s.Name)
		p.fatal(at, problem)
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
