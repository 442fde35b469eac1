package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"

	_ "github.com/microsoft/go-mssqldb" // registers the driver "sqlserver"
)

const (
	// numbers is the size of the table from which rows are made, and so the most that one statement inserts.
	numbers = 1000
	// transactionSize is the changes in each transaction of the inserts and the mix.
	transactionSize = 100
)

// column is one of the workload's twelve.
type column struct {
	name, declaration string
	// value makes the column from the row's id.
	value string
	// sourceTerm and destinationTerm give the same integer, which checks sum over the table.
	sourceTerm, destinationTerm string
}

var columns = []column{
	{"id", "bigint NOT NULL PRIMARY KEY", "$id", "id", "id"},
	{"customer_id", "int NOT NULL", "$id * 7919 % 1000003", "customer_id", "customer_id"},
	{"quantity", "smallint NOT NULL", "$id * 31 % 500", "quantity", "quantity"},
	{"amount", "decimal(12,2) NOT NULL", "$id * 104729 % 9999991 * 0.01", "amount * 100", "amount * 100"},
	{"weight", "float NOT NULL", "$id * 613 % 100003 * 0.25", "weight * 4", "weight * 4"},
	{"shipped", "bit NOT NULL", "$id % 2", "shipped", "shipped::int"},
	{"status", "varchar(16) NOT NULL", "CONCAT('status-', $id % 11)", "LEN(status)", "length(status)"},
	{"customer", "nvarchar(50) NOT NULL", "CONCAT(N'Customer ', $id * 7919 % 1000003)", "LEN(customer)", "length(customer)"},
	{"note", "nvarchar(200) NULL", "CASE WHEN $id % 4 > 0 THEN CONCAT(N'Leave parcel ', $id * 104729, N' at the side door, number ', $id % 977) END",
		"LEN(note)", "length(note)"},
	{"token", "uniqueidentifier NOT NULL", "NEWID()", "LEN(CAST(token AS char(36)))", "length(token::text)"},
	{"due", "date NOT NULL", "DATEADD(day, CAST($id % 900 AS int), CAST('2024-01-01' AS date))",
		"DATEDIFF(day, CAST('2024-01-01' AS date), due)", "due - DATE '2024-01-01'"},
	{"placed_at", "datetime2(6) NOT NULL", "DATEADD(second, CAST($id * 37 % 60000000 AS int), CAST('2024-01-01T00:00:00.123456' AS datetime2(6)))",
		"DATEDIFF(second, CAST('2024-01-01' AS datetime2(6)), placed_at)", "floor(extract(epoch FROM placed_at - TIMESTAMP '2024-01-01'))"},
}

func listColumns(part func(column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = part(c)
	}
	return strings.Join(parts, ", ")
}

func columnNames() string { return listColumns(func(c column) string { return c.name }) }

func declarations() string {
	return listColumns(func(c column) string { return c.name + " " + c.declaration })
}

// workload writes to a source database.
type workload struct {
	db *sql.DB
	// blocks counts the mix's transactions so far, and nextID is above every id.
	blocks, nextID int
	random         *rand.Rand
}

// openWorkload enables CDC in an empty database, and creates the numbers from which rows are made.
func openWorkload(ctx context.Context, url string) (*workload, error) {
	db, err := sql.Open("sqlserver", url)
	if err != nil {
		return nil, err
	}
	w := &workload{db: db, random: rand.New(rand.NewPCG(1, 1))}
	values := make([]string, numbers)
	for n := range values {
		values[n] = fmt.Sprintf("(%d)", n)
	}
	return w, w.exec(ctx, "EXEC sys.sp_cdc_enable_db", "CREATE TABLE dbo.numbers (n bigint NOT NULL PRIMARY KEY)",
		"INSERT dbo.numbers VALUES "+strings.Join(values, ", "))
}

func (w *workload) exec(ctx context.Context, batches ...string) error {
	for _, batch := range batches {
		if _, err := w.db.ExecContext(ctx, batch); err != nil {
			return fmt.Errorf("run %.60q on the source: %w", batch, err)
		}
	}
	return nil
}

// create makes a captured table with the twelve columns.
func (w *workload) create(ctx context.Context, table string) error {
	return w.createAs(ctx, table, declarations())
}

func (w *workload) createAs(ctx context.Context, table, definitions string) error {
	return w.exec(ctx, "CREATE TABLE dbo."+table+" ("+definitions+")",
		"EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'"+table+"', @role_name = NULL")
}

// insert returns the statement that adds the next count ids to a table.
func (w *workload) insert(table string, count int) string {
	id := fmt.Sprintf("(n + %d)", w.nextID)
	w.nextID += count
	values := listColumns(func(c column) string { return strings.ReplaceAll(c.value, "$id", id) })
	return fmt.Sprintf("INSERT dbo.%s (%s) SELECT %s FROM dbo.numbers WHERE n < %d;", table, columnNames(), values, count)
}

// mixed returns a transaction of size changes, a multiple of ten that must stay the same. It inserts a block of rows,
// updates the upper half of any block so far, and deletes a sixth of the block that is half as old as the table.
func (w *workload) mixed(size int) string {
	tenth := size / 10
	updated := w.random.IntN(w.blocks+1)*6*tenth + 3*tenth
	deleted := w.blocks/2*6*tenth + w.blocks%2*tenth
	w.blocks++
	return "BEGIN TRANSACTION;" + w.insert("orders", 6*tenth) + fmt.Sprintf(
		"UPDATE dbo.orders SET quantity = quantity + 1, amount = amount + 0.25, status = 'changed' WHERE id >= %d AND id < %d;"+
			"DELETE dbo.orders WHERE id >= %d AND id < %d; COMMIT;", updated, updated+3*tenth, deleted, deleted+tenth)
}

func (w *workload) writeMix(ctx context.Context, changes int) error {
	return w.write(ctx, changes/transactionSize, func() string { return w.mixed(transactionSize) })
}

func (w *workload) writeInserts(ctx context.Context, changes int) error {
	return w.write(ctx, changes/transactionSize, func() string { return w.insert("orders", transactionSize) })
}

func (w *workload) writeOneTransaction(ctx context.Context, rows int) error {
	var batch strings.Builder
	for range rows / numbers {
		batch.WriteString(w.insert("orders", numbers))
	}
	return w.write(ctx, 1, func() string { return "BEGIN TRANSACTION;" + batch.String() + "COMMIT" })
}

// write runs count batches, and returns when capture has them.
func (w *workload) write(ctx context.Context, count int, batch func() string) error {
	for range count {
		if err := w.exec(ctx, batch()); err != nil {
			return err
		}
	}
	return w.exec(ctx, "EXEC sys.sp_cdc_scan")
}

// digest is a table's row count, and a sum over each column.
type digest [13]int64

func (d *digest) cells() []any {
	cells := make([]any, len(d))
	for i := range d {
		cells[i] = &d[i]
	}
	return cells
}

func digestStatement(term func(column) string) string {
	return "SELECT COUNT(*), " + listColumns(func(c column) string { return "CAST(COALESCE(SUM(CAST(" + term(c) + " AS bigint)), 0) AS bigint)" })
}

func (w *workload) digestOf(ctx context.Context, table string) (d digest, err error) {
	err = w.db.QueryRowContext(ctx, digestStatement(func(c column) string { return c.sourceTerm })+" FROM dbo."+table).Scan(d.cells()...)
	return d, err
}
