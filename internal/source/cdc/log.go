package cdc

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/schema"
)

// commit is an entry of cdc.lsn_time_mapping: a captured transaction, or a mark that capture left when idle.
type commit struct {
	LSN schema.LSN
	// Clock is the server's wall clock, labelled UTC. It gives no order.
	Clock time.Time
	// Began is when the transaction began, on the same clock, or zero if that is not known.
	Began time.Time
}

// commits returns up to limit entries from an LSN on, that one included. Capture commits its change rows together
// with these entries, so the change tables are complete up to the last one.
func (m *Method) commits(ctx context.Context, from schema.LSN, limit int) ([]commit, error) {
	return m.selectCommits(ctx, limit, "start_lsn >= "+lsnParameter(1)+" ORDER BY start_lsn", from[:])
}

// commitBefore returns the last entry below an LSN, or the zero commit.
func (m *Method) commitBefore(ctx context.Context, lsn schema.LSN) (commit, error) {
	return m.lastCommitWhere(ctx, "start_lsn < "+lsnParameter(1), lsn[:])
}

// lastCommit returns the highest captured entry, or the zero commit before capture has run.
func (m *Method) lastCommit(ctx context.Context) (commit, error) {
	return m.lastCommitWhere(ctx, "start_lsn IS NOT NULL")
}

// Latest implements source.History.
func (m *Method) Latest(ctx context.Context) (schema.LSN, error) {
	last, err := m.lastCommit(ctx)
	return last.LSN, err
}

func (m *Method) lastCommitWhere(ctx context.Context, condition string, args ...any) (commit, error) {
	commits, err := m.selectCommits(ctx, 1, condition+" ORDER BY start_lsn DESC", args...)
	if len(commits) == 0 {
		return commit{}, err
	}
	return commits[0], err
}

func (m *Method) selectCommits(ctx context.Context, limit int, clauses string, args ...any) ([]commit, error) {
	statement := fmt.Sprintf("SELECT TOP (@p%d) start_lsn, tran_end_time, tran_begin_time FROM cdc.lsn_time_mapping WHERE %s", len(args)+1, clauses)
	var commits []commit
	err := m.whileCaptureIsBusy(ctx, func() error {
		commits = nil
		return m.db.Each(ctx, "read cdc.lsn_time_mapping", statement, append(args, limit), func(rows *sql.Rows) error {
			var (
				entry commit
				began sql.NullTime
			)
			err := rows.Scan((*lsnCell)(&entry.LSN), &entry.Clock, &began)
			entry.Began = began.Time
			commits = append(commits, entry)
			return err
		})
	})
	return commits, err
}

// changed returns the indexes of the instances that have change rows in (after, upTo]. It is one statement with
// one index seek for each instance, and its text is the same from poll to poll.
func (m *Method) changed(ctx context.Context, instances []*Instance, after, upTo schema.LSN) ([]int, error) {
	if len(instances) == 0 {
		return nil, nil
	}
	inRange := " WHERE [__$start_lsn] > " + lsnParameter(1) + " AND [__$start_lsn] <= " + lsnParameter(2) + ")"
	var statement strings.Builder
	for i, instance := range instances {
		if i > 0 {
			statement.WriteString(" UNION ALL ")
		}
		fmt.Fprintf(&statement, "SELECT %d WHERE EXISTS (SELECT 1 FROM %s%s", i, instance.quotedTable(), inRange)
	}
	var changed []int
	err := m.whileCaptureIsBusy(ctx, func() error {
		changed = nil
		return m.db.Each(ctx, "find the tables that changed", statement.String(), []any{after[:], upTo[:]}, func(rows *sql.Rows) error {
			var index int
			err := rows.Scan(&index)
			changed = append(changed, index)
			return err
		})
	})
	return changed, err
}

// lsnCell scans a binary(10). NULL gives the zero LSN.
type lsnCell schema.LSN

func (c *lsnCell) Scan(value any) error {
	raw, _ := value.([]byte)
	if value != nil && len(raw) != len(c) {
		return fmt.Errorf("an LSN came as %T of %d bytes", value, len(raw))
	}
	*c = lsnCell{}
	copy(c[:], raw)
	return nil
}

func lsnParameter(n int) string { return fmt.Sprintf("CAST(@p%d AS binary(10))", n) }
