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

// dialect is what the workload says differently to each server.
type dialect struct {
	driver, begin, bigint string
	// cdc is set if the database and its tables must be enabled, and a job captures their changes.
	cdc bool
}

var (
	sqlServerDialect = dialect{driver: "sqlserver", begin: "BEGIN TRANSACTION;", bigint: "bigint", cdc: true}
	mysqlDialect     = dialect{driver: "mysql", begin: "BEGIN;", bigint: "signed"}
)

// workload writes to a source database.
type workload struct {
	dialect
	db      *sql.DB
	columns columnSet
	// blocks counts the mix's transactions so far, whose ids begin at firstID. nextID is above every id.
	blocks, firstID, nextID int
	random                  *rand.Rand
}

// openWorkload prepares an empty database, and creates the numbers from which rows are made.
func openWorkload(ctx context.Context, d dialect, address string, columns columnSet) (*workload, error) {
	db, err := sql.Open(d.driver, address)
	if err != nil {
		return nil, err
	}
	w := &workload{dialect: d, db: db, columns: columns, random: rand.New(rand.NewPCG(1, 1))}
	values := make([]string, numbers)
	for n := range values {
		values[n] = fmt.Sprintf("(%d)", n)
	}
	if err := w.execForCDC(ctx, "EXEC sys.sp_cdc_enable_db"); err != nil {
		return nil, err
	}
	return w, w.exec(ctx, "CREATE TABLE dbo.numbers (n bigint NOT NULL PRIMARY KEY)",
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

func (w *workload) execForCDC(ctx context.Context, batch string) error {
	if !w.cdc {
		return nil
	}
	return w.exec(ctx, batch)
}

// create makes a captured table with the twelve columns.
func (w *workload) create(ctx context.Context, table string) error {
	return w.createAs(ctx, table, w.columns.declarations())
}

func (w *workload) createAs(ctx context.Context, table, definitions string) error {
	if err := w.exec(ctx, "CREATE TABLE dbo."+table+" ("+definitions+")"); err != nil {
		return err
	}
	return w.execForCDC(ctx, "EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'"+table+"', @role_name = NULL")
}

// insert returns the statement that adds the next count ids to a table.
func (w *workload) insert(table string, count int) string {
	id := fmt.Sprintf("(n + %d)", w.nextID)
	w.nextID += count
	values := w.columns.list(func(c column) string { return strings.ReplaceAll(c.value, "$id", id) })
	return fmt.Sprintf("INSERT dbo.%s (%s) SELECT %s FROM dbo.numbers WHERE n < %d;", table, columnNames(), values, count)
}

// mixed returns a transaction of size changes, a multiple of ten that must stay the same until restartMix. It inserts a block
// of rows, updates the upper half of any block so far, and deletes a sixth of the block that is half as old as the table.
func (w *workload) mixed(size int) string {
	tenth := size / 10
	updated := w.firstID + w.random.IntN(w.blocks+1)*6*tenth + 3*tenth
	deleted := w.firstID + w.blocks/2*6*tenth + w.blocks%2*tenth
	w.blocks++
	return w.begin + w.insert("orders", 6*tenth) + fmt.Sprintf(
		"UPDATE dbo.orders SET quantity = quantity + 1, amount = amount + 0.25, status = 'changed' WHERE id >= %d AND id < %d;"+
			"DELETE FROM dbo.orders WHERE id >= %d AND id < %d; COMMIT;", updated, updated+3*tenth, deleted, deleted+tenth)
}

// restartMix leaves the rows so far alone.
func (w *workload) restartMix() { w.blocks, w.firstID = 0, w.nextID }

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
	return w.write(ctx, 1, func() string { return w.begin + batch.String() + "COMMIT" })
}

// write runs count batches, and returns when capture has them.
func (w *workload) write(ctx context.Context, count int, batch func() string) error {
	for range count {
		if err := w.exec(ctx, batch()); err != nil {
			return err
		}
	}
	return w.execForCDC(ctx, "EXEC sys.sp_cdc_scan")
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

func (s columnSet) digestStatement(bigint string, term func(column) string) string {
	return "SELECT COUNT(*), " + s.list(func(c column) string {
		return fmt.Sprintf("CAST(COALESCE(SUM(CAST(%s AS %s)), 0) AS %[2]s)", term(c), bigint)
	})
}

func (w *workload) digestOf(ctx context.Context, table string) (d digest, err error) {
	statement := w.columns.digestStatement(w.bigint, func(c column) string { return c.sourceTerm })
	err = w.db.QueryRowContext(ctx, statement+" FROM dbo."+table).Scan(d.cells()...)
	return d, err
}
