package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"postweir/internal/config"
	"postweir/internal/email"
)

// report prints aligned columns. Every cell is made printable, since most hold
// text from mail or from the log.
type report struct{ columns *tabwriter.Writer }

func newReport(w io.Writer) report { return report{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// row prints a name and a sentence about it.
func (r report) row(name, format string, args ...any) { r.cells(name, fmt.Sprintf(format, args...)) }

func (r report) cells(values ...any) {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = email.Printable(fmt.Sprint(value))
	}
	fmt.Fprintln(r.columns, strings.Join(texts, "\t"))
}

// gap ends a block, so that the next has its own column widths.
func (r report) gap() { fmt.Fprintln(r.columns) }

func (r report) flush() { _ = r.columns.Flush() }

// printTable prints a heading, whose cells are separated by tabs, and a line for each
// row. With no rows it prints only ifEmpty.
func printTable[Row any](w io.Writer, ifEmpty, heading string, rows []Row, cells func(Row) []any) {
	if len(rows) == 0 {
		fmt.Fprintln(w, ifEmpty)
		return
	}
	table := newReport(w)
	fmt.Fprintln(table.columns, heading)
	for _, row := range rows {
		table.cells(cells(row)...)
	}
	table.flush()
}

// printNotes goes to standard error, so that a script reading the output does not see it.
func printNotes(c *cli.Context, notes ...string) {
	for _, note := range notes {
		fmt.Fprintln(c.App.ErrWriter, "note:", note)
	}
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func age(since time.Time) time.Duration { return time.Since(since).Round(time.Second) }

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// show prints a value as JSON if --json is set, and otherwise as text.
func show[T any](c *cli.Context, value T, asText func(io.Writer, T)) error {
	if !c.Bool("json") {
		asText(c.App.Writer, value)
		return nil
	}
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func fileSize(path string) config.Size {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return config.Size(info.Size())
}
