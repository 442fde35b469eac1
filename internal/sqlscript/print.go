package sqlscript

import (
	"cmp"
	"database/sql"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	mssql "github.com/microsoft/go-mssqldb"
)

// printRows writes the current result as a table, with its count.
func printRows(w io.Writer, rows *sql.Rows) error {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values, targets, cells := make([]any, len(columns)), make([]any, len(columns)), make([]string, len(columns))
	for i, column := range columns {
		targets[i], cells[i] = &values[i], printable(column.Name())
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if heading := strings.Join(cells, "\t"); strings.TrimSpace(heading) != "" {
		fmt.Fprintln(table, heading)
	}
	var count int64
	for ; rows.Next(); count++ {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, column := range columns {
			cells[i] = cell(values[i], column.DatabaseTypeName())
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	fmt.Fprintf(table, "(%s)\n", rowCount(count))
	return table.Flush()
}

func rowCount(n int64) string {
	if n == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", n)
}

var timeLayouts = map[string]string{
	"DATE": time.DateOnly, "TIME": "15:04:05.9999999", "DATETIME": time.DateTime + ".000", "DATETIMEOFFSET": time.DateTime + ".9999999 -07:00",
}

// cell writes a value in the form that T-SQL reads.
func cell(v any, typeName string) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case bool:
		if v {
			return "1"
		}
		return "0"
	case string:
		return printable(v)
	case time.Time:
		return v.Format(cmp.Or(timeLayouts[typeName], time.DateTime+".9999999"))
	case float64:
		if typeName == "REAL" {
			return fmt.Sprint(float32(v))
		}
	case []byte:
		var id mssql.UniqueIdentifier
		switch {
		case typeName == "DECIMAL" || strings.HasSuffix(typeName, "MONEY"):
			return string(v)
		case typeName == "UNIQUEIDENTIFIER" && id.Scan(v) == nil:
			return id.String()
		}
		return fmt.Sprintf("0x%X", v)
	}
	return fmt.Sprint(v)
}

// printable keeps a tab, a line's end or a terminal's escape from breaking the table.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
