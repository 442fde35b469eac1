package parked

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/lsnflow/lsnflow/internal/inspect"
)

// pageBytes bounds the lines that are aligned as one, and so are held in memory.
const pageBytes = 1 << 20

// Printer writes rows as a table, as they come.
type Printer struct {
	table      *tabwriter.Writer
	rows, held int
}

// NewPrinter returns a Printer, which the caller finishes.
func NewPrinter(out io.Writer) *Printer {
	return &Printer{table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
}

// Print adds a row.
func (p *Printer) Print(row Row) error {
	if p.rows == 0 {
		fmt.Fprintln(p.table, "TABLE\tKEY\tPARKED BY\tREASON")
	}
	p.rows++
	key := row.Key.Labels()
	for i, value := range key {
		key[i] = inspect.Plain(value)
	}
	written, err := fmt.Fprintf(p.table, "%s\t%s\t%s\t%s\n", inspect.Plain(row.Table.String()), strings.Join(key, ", "), row.By, inspect.Plain(row.Reason))
	p.held += written
	if err != nil || p.held < pageBytes {
		return err
	}
	p.held = 0
	return p.table.Flush()
}

// Finish writes the rest, and what happens next.
func (p *Printer) Finish(retried bool) error {
	if p.rows == 0 {
		fmt.Fprintln(p.table, "no row is parked")
	} else if retried {
		fmt.Fprintln(p.table, "\nthe producer will publish these rows again; start it if it has stopped")
	}
	return p.table.Flush()
}
