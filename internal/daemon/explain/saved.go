package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/emersion/go-message/textproto"

	"postweir/internal/config"
	"postweir/internal/email"
	"postweir/internal/label"
	"postweir/internal/limit"
	"postweir/internal/textfile"
)

// Labelling is how a saved message would be labelled for one recipient.
type Labelling struct {
	File      string        `json:"file,omitempty"`
	Sender    string        `json:"sender"`
	Recipient email.Address `json:"recipient"`
	Trusted   bool          `json:"trusted"`
	Rule      string        `json:"rule,omitempty"`
	email.Labels
	Cap limit.Set `json:"cap,omitempty"`
	// DigestOnly is a cap of zero, and News the limit up to which news goes outside the cap.
	DigestOnly bool      `json:"digest_only,omitempty"`
	News       limit.Set `json:"news,omitempty"`
	Warnings   []string  `json:"warnings,omitempty"`
}

// LabelFile labels a saved message. The file "-" is stdin. A sender or a recipient
// that is not given is taken from the header.
func LabelFile(cfg *config.Config, file string, stdin io.Reader, origin label.Origin, recipient string) (Labelling, error) {
	header, err := readSavedHeader(file, stdin)
	if err != nil {
		return Labelling{}, err
	}
	origin.Sender = cmp.Or(origin.Sender, firstAddress(header, "Return-Path", "From"))
	if origin.Sender == "" && header.Raw("Return-Path")+header.Raw("From") == "" {
		origin.Sender = "root" // as written for sendmail, which names the sender itself: it is no bounce
	}
	l := labelSaved(cfg, origin, header, email.AddressOf(cmp.Or(recipient, firstAddress(header, "Delivered-To", "To"))))
	l.File = file
	return l, nil
}

// labelSaved labels a message as the milter would.
func labelSaved(cfg *config.Config, origin label.Origin, header label.Header, recipient email.Address) Labelling {
	l := Labelling{Sender: origin.Sender, Recipient: recipient, Labels: email.Labels{Exempt: true}}
	// With no client named, the question is how the application's own mail is labelled.
	l.Trusted = !origin.Client.IsValid() || cfg.Trusts(netip.AddrPortFrom(origin.Client, 0), origin.Login)
	if !l.Trusted {
		return l
	}
	message := cfg.Label(origin, header, time.Now())
	labels, rule := message.For(recipient)
	l.Labels = labels
	if rule != nil {
		l.Rule = rule.Name
	}
	if !l.Exempt {
		l.Cap, l.DigestOnly, l.News = cfg.Cap(l.Labels), cfg.Types[l.Type].DigestOnly, cfg.Types[l.Type].News
	}
	for _, warning := range message.Warnings {
		l.Warnings = append(l.Warnings, warning.Error())
	}
	return l
}

// readSavedHeader reads the header of a saved message. The file "-" is stdin.
func readSavedHeader(file string, stdin io.Reader) (header label.Header, err error) {
	input := stdin
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		input = f
	}
	const maxHeaderSize = 4 << 20 // as in the milter
	limited := &io.LimitedReader{R: textfile.Reader(input), N: maxHeaderSize}
	text := bufio.NewReader(limited)
	// Blank lines and an mbox's "From " line come from saving it, not from the sender.
	for start, _ := text.Peek(5); len(start) == 5 && (start[0] == '\r' || start[0] == '\n' || string(start) == "From "); start, _ = text.Peek(5) {
		_, _ = text.ReadString('\n')
	}
	parsed, err := textproto.ReadHeader(text)
	if limited.N == 0 {
		return nil, fmt.Errorf("%s has a header of more than %s", file, config.Size(maxHeaderSize))
	}
	if err != nil || !parsed.Has("From") && !parsed.Has("To") || strings.Contains(parsed.Get("From")+parsed.Get("To"), "\r") {
		return nil, fmt.Errorf("%s does not begin with a mail header that has a From or To line: save the message's source, as an .eml file with LF or CRLF line ends", file)
	}
	for fields := parsed.Fields(); fields.Next(); {
		header = append(header, label.Field{Name: fields.Key(), Value: fields.Value()})
	}
	return header, nil
}

// firstAddress is the first address in the first of these headers that there is.
func firstAddress(header label.Header, names ...string) string {
	for _, name := range names {
		if header.Raw(name) == "<>" {
			return ""
		}
		if address := header.Address(name); address != "" {
			return string(address)
		}
	}
	return ""
}
