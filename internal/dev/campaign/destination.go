//go:build unix

package main

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver
)

//go:embed audit.sql
var auditDefinitions string

// destination is the campaign's own connection to PostgreSQL.
type destination struct{ db *sql.DB }

// commit is what the tables held as one destination transaction committed.
type commit struct {
	lsn        string
	consistent bool
	digests    map[string]digest
	// excused names the tables that a disturbance exempts from the commit's claim; audit.sql says when.
	excused []string
	// restored is true if the transaction was the campaign's restore of a backup.
	restored bool
}

// write is a row as it was written, or the zero row for a delete. Serials order the writes and the rewinds.
type write struct {
	serial int64
	row    row
}

// rewind is a restore or a rebuild, which undid the writes after the serial backTo.
type rewind struct{ serial, backTo int64 }

func openDestination(ctx context.Context, url string) (*destination, error) {
	db, err := sql.Open("pgx", url)
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, auditDefinitions)
	return &destination{db}, err
}

func (d *destination) close() {
	if d != nil {
		d.db.Close()
	}
}

// progress returns how many transactions have arrived, and the offsets of the busy tables' partitions.
func (d *destination) progress(ctx context.Context) (tick int, offsets []int64, err error) {
	err = eachRow(ctx, d.db, `SELECT (SELECT coalesce(sum(balance), 0) FROM dbo.clock), next_offset FROM lsnflow_offsets
		WHERE source_table IN ('accounts', 'savings') ORDER BY source_table, partition_number`, func(rows *sql.Rows) error {
		offsets = append(offsets, 0)
		return rows.Scan(&tick, &offsets[len(offsets)-1])
	})
	return tick, offsets, err
}

// equals returns nil if the tables are as the model's are now, and in transaction consistency are marked so.
func (d *destination) equals(ctx context.Context, m *model, consistency string) error {
	for _, t := range m.tables {
		var live string
		if err := d.db.QueryRowContext(ctx, "SELECT audit.live($1)", t.name).Scan(&live); err != nil {
			return err
		}
		if err := compareRows(ctx, d.db, t, live); err != nil {
			return fmt.Errorf("at the destination: %w", err)
		}
	}
	if err := d.checkMembers(ctx); err != nil {
		return fmt.Errorf("at the destination: %w", err)
	}
	if consistency == transactionMode {
		return d.isMarked(ctx, true)
	}
	return nil
}

// isMarked returns nil if the checkpoint's consistent is as wanted.
func (d *destination) isMarked(ctx context.Context, want bool) error {
	var consistent bool
	err := d.db.QueryRowContext(ctx, "SELECT consistent FROM lsnflow_checkpoint").Scan(&consistent)
	if err == nil && consistent != want {
		err = fmt.Errorf("the destination has consistent = %t", consistent)
	}
	return err
}

// positions returns the next offset of each of a table's partitions.
func (d *destination) positions(ctx context.Context, table string) ([]int64, error) {
	return readColumn[int64](ctx, d.db, "SELECT next_offset FROM lsnflow_offsets WHERE source_table = $1 ORDER BY partition_number", table)
}

// tables returns the full names of the tables, apart from temporary ones.
func (d *destination) tables(ctx context.Context) ([]string, error) {
	return readColumn[string](ctx, d.db, `SELECT schemaname || '.' || tablename FROM pg_tables
		WHERE schemaname !~ '^(pg_|information_schema|audit)' ORDER BY 1`)
}

// noteDisturbed tells the audit what the campaign has done to a table. It takes the table and the word of audit.sql.
const noteDisturbed = `INSERT INTO audit.disturbed (source_table, how, position)
	SELECT $1::text, $2::text, sum(next_offset) FROM lsnflow_offsets WHERE source_table = $1::text`

// betweenCommits runs work in a transaction that holds off every commit of lsnflow's. It tries again after a deadlock.
func (d *destination) betweenCommits(ctx context.Context, work func(*sql.Tx) error) error {
	return awaitFor(ctx, stopPatience, "a turn at the destination", func() error {
		tx, err := d.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if _, err := tx.ExecContext(ctx, "LOCK lsnflow_checkpoint IN EXCLUSIVE MODE"); err != nil {
			return err
		}
		if err := work(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

func (d *destination) hasConsistentCommits(ctx context.Context, want int) error {
	var got int
	err := d.db.QueryRowContext(ctx, "SELECT count(*) FROM audit.commits WHERE consistent").Scan(&got)
	if err == nil && got < want {
		err = fmt.Errorf("there are %d of %d", got, want)
	}
	return err
}

// commits returns every commit that vouched for a table, in order.
func (d *destination) commits(ctx context.Context) (commits []commit, err error) {
	err = eachRow(ctx, d.db, "SELECT lsn, consistent, digests, excused, restored FROM audit.commits ORDER BY serial", func(rows *sql.Rows) error {
		var c commit
		var digests, excused []byte
		if err := rows.Scan(&c.lsn, &c.consistent, &digests, &excused, &c.restored); err != nil {
			return err
		}
		err := errors.Join(json.Unmarshal(digests, &c.digests), json.Unmarshal(excused, &c.excused))
		commits = append(commits, c)
		return err
	})
	return commits, err
}

// writes returns every row written to a table, by key, and the table's rewinds. Both are in order.
func (d *destination) writes(ctx context.Context, table string) (writes map[int64][]write, rewinds []rewind, err error) {
	writes = map[int64][]write{}
	err = eachRow(ctx, d.db, `SELECT serial, id, coalesce(balance, 0), coalesce(stamp, 0) FROM audit.writes
		WHERE source_table = $1 ORDER BY serial`, func(rows *sql.Rows) error {
		var w write
		err := rows.Scan(&w.serial, &w.row.id, &w.row.balance, &w.row.stamp)
		id := w.row.id
		if w.row.stamp == 0 {
			w.row = row{}
		}
		writes[id] = append(writes[id], w)
		return err
	}, table)
	if err != nil {
		return nil, nil, err
	}
	err = eachRow(ctx, d.db, "SELECT serial, back_to FROM audit.rewinds WHERE coalesce(source_table, $1) = $1 ORDER BY serial", func(rows *sql.Rows) error {
		var r rewind
		err := rows.Scan(&r.serial, &r.backTo)
		rewinds = append(rewinds, r)
		return err
	}, table)
	return writes, rewinds, err
}
