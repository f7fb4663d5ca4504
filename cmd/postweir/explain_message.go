package main

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"postweir/internal/daemon"
	"postweir/internal/daemon/explain"
	"postweir/internal/email"
	"postweir/internal/label"
)

func explainMessage(c *cli.Context) error {
	cfg, _, err := daemon.LoadConfig(configFile(c))
	if err != nil {
		return err
	}
	files, recipient, err := filesAndRecipient(c)
	if err != nil {
		return err
	}
	origin := label.Origin{Sender: c.String("sender"), Login: c.String("login")}
	if c.IsSet("client") {
		origin.Client, err = netip.ParseAddr(c.String("client"))
		if err != nil {
			return fmt.Errorf("--client: %w", err)
		}
	}
	var results []explain.Labelling
	for _, file := range files {
		result, err := explain.LabelFile(cfg, file, c.App.Reader, origin, recipient)
		if err != nil {
			return err
		}
		results = append(results, result)
	}
	if len(results) == 1 {
		return show(c, results[0], printLabelling)
	}
	return show(c, results, func(w io.Writer, results []explain.Labelling) {
		for _, result := range results {
			fmt.Fprintf(w, "%s:\n", email.Printable(result.File))
			printLabelling(w, result)
			fmt.Fprintln(w)
		}
	})
}

// filesAndRecipient sorts the arguments, as a shell makes them of --message *.eml.
// A name that is no file is the recipient if it has an @, or is a bare user like root.
func filesAndRecipient(c *cli.Context) (files []string, recipient string, err error) {
	files = []string{c.String("message")}
	for _, argument := range c.Args().Slice() {
		info, err := os.Stat(argument)
		isFile := err == nil && !info.IsDir()
		switch {
		case isFile || !strings.Contains(argument, "@") && strings.ContainsAny(argument, "./"):
			files = append(files, argument)
		case recipient != "":
			return nil, "", fmt.Errorf("name at most one recipient: neither %q nor %q is a file", recipient, argument)
		default:
			recipient = argument
		}
	}
	return files, recipient, nil
}

func printLabelling(w io.Writer, l explain.Labelling) {
	r := newReport(w)
	defer r.flush()
	r.row("Envelope", "from <%s> to <%s> (change it with --sender, --login, --client and an ADDRESS)", l.Sender, l.Recipient)
	if !l.Trusted {
		r.row("Labels", "none, and no cap: this client is not trusted")
		return
	}
	r.row("Rule", "%s", cmp.Or(l.Rule, "none matches, so the X-Notification headers decide"))
	r.row("Priority", "%s", l.Priority)
	r.row("Type", "%s", l.Type)
	if l.Campaign != "" {
		r.row("Campaign", "%s", l.Campaign)
	}
	if !l.Expires.IsZero() {
		r.row("Expires", "%s", localTime(l.Expires))
	}
	switch {
	case l.Exempt:
		r.row("Cap", "none, and no preference or expiry: a rule ignores it, or it is a bounce")
	case l.DigestOnly:
		r.row("Cap", "0: digests only")
	default:
		r.row("Cap", "%s", l.Cap)
	}
	if len(l.News) > 0 {
		r.row("News", "goes at once outside the cap, up to %s", l.News)
	}
	for _, warning := range l.Warnings {
		r.row("Warning", "%s", warning)
	}
}
