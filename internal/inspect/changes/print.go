package changes

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/schema"
)

// Printer writes changes. What it has been given is sure to be written only after Flush.
type Printer interface {
	Print(Change) error
	Flush() error
}

// JSONPrinter writes one object a line. Values are exact: integers, floats and bits are JSON's own, and the rest is
// text as schema.Type.Format gives it. A value that CDC did not record is left out, since null would say NULL.
type JSONPrinter struct{ out *bufio.Writer }

// NewJSONPrinter returns a JSONPrinter that writes to out.
func NewJSONPrinter(out io.Writer) JSONPrinter { return JSONPrinter{bufio.NewWriter(out)} }

// Print writes one line.
func (p JSONPrinter) Print(c Change) error {
	line := append(p.out.AvailableBuffer(), `{"op":"`+c.Op.String()+`","table":`...)
	line = appendString(line, c.Table.Name.String())
	if !c.LSN.IsZero() {
		line = append(line, `,"lsn":"`+c.LSN.String()+`"`...)
	}
	if !c.Time.IsZero() {
		line = append(line, `,"time":"`+c.Time.Format("2006-01-02T15:04:05.000Z07:00")+`"`...)
	}
	line = appendKey(append(line, `,"key":`...), c)
	line = appendRow(append(line, `,"before":`...), c.Table.Columns, c.Before)
	line = appendRow(append(line, `,"after":`...), c.Table.Columns, c.After)
	_, err := p.out.Write(append(line, "}\n"...))
	return err
}

// Flush writes the lines that wait.
func (p JSONPrinter) Flush() error { return p.out.Flush() }

func appendKey(dst []byte, c Change) []byte {
	columns := make([]schema.Column, len(c.Table.Key))
	for i, index := range c.Table.Key {
		columns[i] = c.Table.Columns[index]
	}
	return appendRow(dst, columns, c.key())
}

func appendRow(dst []byte, columns []schema.Column, row schema.Row) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	opened := len(dst)
	for i, value := range row {
		if value.IsUnavailable() {
			continue
		}
		if len(dst) > opened {
			dst = append(dst, ',')
		}
		dst = appendValue(append(appendString(dst, columns[i].Name), ':'), columns[i].Type, value)
	}
	return append(dst, '}')
}

func appendValue(dst []byte, t schema.Type, value schema.Value) []byte {
	if value.IsNull() {
		return append(dst, "null"...)
	}
	switch t.Kind() {
	case schema.KindBool:
		return strconv.AppendBool(dst, value.Int() != 0)
	case schema.KindInt, schema.KindReal, schema.KindFloat:
		return append(dst, t.Format(value)...)
	}
	return appendString(dst, t.Format(value))
}

// appendString writes half of a surrogate pair as its escape, where the encoder would write U+FFFD.
func appendString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for text != "" {
		before, half, after := schema.CutHalfPair(text)
		dst = append(dst, escaped(before)...)
		if half != 0 {
			dst = fmt.Appendf(dst, `\u%04x`, half)
		}
		text = after
	}
	return append(dst, '"')
}

// escaped returns a JSON string without its quotes.
func escaped(text string) []byte {
	buffer := new(bytes.Buffer)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // strings always encode
	return buffer.Bytes()[1 : buffer.Len()-len("\"\n")]
}

// A page is aligned as one, and so is held in memory.
const (
	pageLines = 1000
	pageBytes = 1 << 20
)

// TablePrinter aligns one table's changes in columns, with a heading on each page. An updated value shows as old → new.
type TablePrinter struct {
	out          *bufio.Writer
	page         *tabwriter.Writer
	lines, bytes int
}

// NewTablePrinter returns a TablePrinter that writes to out.
func NewTablePrinter(out io.Writer) *TablePrinter {
	buffered := bufio.NewWriter(out)
	return &TablePrinter{out: buffered, page: tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)}
}

// Print adds one line to the page.
func (p *TablePrinter) Print(c Change) error {
	heading, cells := []string{"TIME", "LSN", "OP"}, []string{"", c.LSN.String(), inspect.OpWord(c.Op)}
	if !c.Time.IsZero() {
		cells[0] = c.Time.Format("2006-01-02 15:04:05.000")
	}
	for i, column := range c.Table.Columns {
		var images []string
		if c.Before != nil {
			images = append(images, cell(column.Type, c.Before[i]))
		}
		if c.After != nil && (c.Before == nil || c.Before[i] != c.After[i]) {
			images = append(images, cell(column.Type, c.After[i]))
		}
		heading = append(heading, inspect.Plain(column.Name))
		cells = append(cells, strings.Join(images, " → "))
	}
	line := strings.Join(cells, "\t") + "\n"
	if p.lines == 0 {
		line = strings.Join(heading, "\t") + "\n" + line
	}
	if _, err := io.WriteString(p.page, line); err != nil {
		return err
	}
	p.lines++
	p.bytes += len(line)
	if p.lines < pageLines && p.bytes < pageBytes {
		return nil
	}
	return p.Flush()
}

// Flush ends the page.
func (p *TablePrinter) Flush() error {
	p.lines, p.bytes = 0, 0
	if err := p.page.Flush(); err != nil {
		return err
	}
	return p.out.Flush()
}

// cell returns a value as exact text for a terminal.
func cell(t schema.Type, value schema.Value) string {
	text := t.Format(value)
	switch {
	case !value.IsPresent():
		return text
	case text == t.Format(schema.Value{}), text == t.Format(schema.Unavailable()):
		return strconv.Quote(text)
	}
	return inspect.Plain(text)
}
