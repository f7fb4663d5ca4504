package transports

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"postweir/internal/email"
	"postweir/internal/provider"
)

// Plan holds all of the lines that postweir wants, those that are installed already included.
type Plan struct {
	ConfigDir  string      `json:"config_dir"`
	Transports []Transport `json:"transports"`
	// Settings go into main.cf, in place of any line with the same name.
	Settings []Setting `json:"main_cf"`
	Tables   []Table   `json:"tables"`
	// These two name what an earlier plan installed and this one has no use for.
	ObsoleteServices []string `json:"obsolete_services"`
	ObsoleteSettings []string `json:"obsolete_settings"`
	// Notes tell what could not be done, and why.
	Notes []string `json:"notes"`
	// Installed is set if Postfix's files say all of this already.
	Installed bool `json:"installed"`
}

// Transport is a copy of the site's SMTP client, with one provider's limits.
type Transport struct {
	Name     string         `json:"name"`
	Provider provider.Name  `json:"provider"`
	Domains  []email.Domain `json:"domains"`
	// These are the limits that its lines enforce. Zero is Postfix's own.
	Connections           int `json:"connections"`
	MessagesPerConnection int `json:"messages_per_connection"`
	RecipientsPerMessage  int `json:"recipients_per_message"`
	// Master holds its lines for master.cf.
	Master []string `json:"master_cf"`
}

// Setting is a parameter and its value before $expansion.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// optionLine writes the setting as a line of a service in master.cf.
func (s Setting) optionLine() string {
	if strings.ContainsAny(s.Value, " \t") {
		return fmt.Sprintf("  -o { %s = %s }", s.Name, s.Value)
	}
	return fmt.Sprintf("  -o %s=%s", s.Name, s.Value)
}

// Table is a file that Postfix reads as it is, with no postmap.
type Table struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// Commands gives the shell commands that make main.cf and master.cf match the
// plan. In their order, no route ever names a service that is missing.
func (p Plan) Commands() (commands []string) {
	postconf := func(flag, argument string) {
		commands = append(commands, fmt.Sprintf("postconf -c %s %s %s", shellWord(p.ConfigDir), flag, shellWord(argument)))
	}
	for _, t := range p.Transports {
		postconf("-M", t.Name+"/unix="+strings.ReplaceAll(strings.Join(t.Master, "\n"), "\n ", ""))
	}
	for _, setting := range p.Settings {
		postconf("-e", setting.Name+" = "+setting.Value)
	}
	for _, name := range p.ObsoleteSettings {
		postconf("-X", name)
	}
	for _, name := range p.ObsoleteServices {
		postconf("-MX", name+"/unix")
	}
	return commands
}

func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// WriteTables writes the table files. Each appears whole, since a running
// Postfix may open it at any moment.
func (p Plan) WriteTables() error {
	for _, table := range p.Tables {
		dir := filepath.Dir(table.Path)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		file, err := os.CreateTemp(dir, ".postweir-")
		if err != nil {
			return err
		}
		_, err = file.WriteString(table.Text)
		err = cmp.Or(err, file.Chmod(0o644), file.Sync(), file.Close())
		if err == nil {
			err = os.Rename(file.Name(), table.Path)
		}
		if err != nil {
			return errors.Join(err, os.Remove(file.Name()))
		}
	}
	return nil
}
