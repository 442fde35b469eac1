package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/lsnflow/lsnflow/internal/heap"
)

// discard takes the driver's value without converting or copying it.
type discard struct{}

func (discard) Scan(any) error { return nil }

func changeRowsQuery() string {
	return "SELECT [__$start_lsn], [__$command_id], [__$seqval], [__$operation], [__$update_mask], " + columnNames() +
		" FROM cdc.dbo_orders_CT ORDER BY [__$start_lsn], [__$command_id], [__$seqval], [__$operation]"
}

// scan reads a query's rows through the driver, does nothing with them, and prints their count. It has the workers'
// settings for the garbage collector.
func scan(ctx context.Context) error {
	heap.Tune()
	db, err := sql.Open("sqlserver", os.Getenv(sourceVariable))
	if err != nil {
		return err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, os.Getenv(queryVariable))
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	cells := make([]any, len(names))
	for i := range cells {
		cells[i] = discard{}
	}
	count := 0
	for ; rows.Next(); count++ {
		if err := rows.Scan(cells...); err != nil {
			return err
		}
	}
	fmt.Println(count)
	return rows.Err()
}

func (t *trial) bareScan(ctx context.Context, query string, rows int) (cost, error) {
	count, took, err := timed(self(ctx, scanRole, sourceVariable+"="+t.Source, queryVariable+"="+query))
	if err == nil && count != strconv.Itoa(rows) {
		err = fmt.Errorf("the scan read %s rows, not %d", count, rows)
	}
	return took, err
}

// bareCopy times one binary COPY of the destination's rows, from a file, into an empty table with the same key.
func (p *pipeline) bareCopy(ctx context.Context, want digest) (cost, error) {
	file, err := os.Create(filepath.Join(p.scratch, "rows.copy"))
	if err != nil {
		return cost{}, err
	}
	defer func() { _ = file.Close() }()
	conn := p.destination.PgConn()
	if _, err := conn.CopyTo(ctx, file, "COPY dbo.orders TO STDOUT (FORMAT binary)"); err != nil {
		return cost{}, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return cost{}, err
	}
	if _, err := p.destination.Exec(ctx, "CREATE TABLE dbo.copied (LIKE dbo.orders INCLUDING ALL); DROP TABLE dbo.orders"); err != nil {
		return cost{}, err
	}
	if err := p.settle(ctx); err != nil {
		return cost{}, err
	}
	began := time.Now()
	if _, err := conn.CopyFrom(ctx, file, "COPY dbo.copied FROM STDIN (FORMAT binary)"); err != nil {
		return cost{}, err
	}
	return cost{wall: time.Since(began)}, p.check(ctx, "copied", want)
}
