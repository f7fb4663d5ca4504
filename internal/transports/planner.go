package transports

import (
	"fmt"
	"slices"

	"postweir/internal/email"
	"postweir/internal/provider"
)

type planner struct {
	Plan
	*site
	providers *provider.Directory
	// oneMessageEach lists the providers whose connection limit rules out reuse.
	oneMessageEach []string
}

func (p *planner) note(format string, args ...any) {
	if text := email.Printable(fmt.Sprintf(format, args...)); !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

func (p *planner) set(name, value string) { p.Settings = append(p.Settings, Setting{name, value}) }
