package audit

import (
	"fmt"
	"strconv"
	"strings"

	"postweir/internal/email"
)

// number groups the digits in threes.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }

func percent(fraction float64) string {
	if fraction > 0 && fraction < 0.01 {
		return fmt.Sprintf("%.2f%%", 100*fraction)
	}
	return fmt.Sprintf("%.1f%%", 100*fraction)
}

func seconds(s float64) string {
	switch {
	case s < 10:
		return fmt.Sprintf("%.1fs", s)
	case s < 120:
		return fmt.Sprintf("%.0fs", s)
	case s < 2*3600:
		return fmt.Sprintf("%.0fm", s/60)
	case s < 48*3600:
		return fmt.Sprintf("%.1fh", s/3600)
	}
	return fmt.Sprintf("%.1fd", s/(24*3600))
}

func place(file string, line int) string {
	if line > 0 {
		return file + ":" + strconv.Itoa(line)
	}
	return file
}

func firstFew(names []string) string { return email.FirstFew(names, 5) }

// maxReplyLength is how much of a reply is kept to be shown.
const maxReplyLength = 500

// excerpt copies a stranger's text out of the read buffer.
func excerpt(text string) string {
	if len(text) > maxReplyLength {
		text = text[:maxReplyLength] + "..."
	}
	return strings.Clone(email.Printable(text))
}
