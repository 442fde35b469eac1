//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	_ "github.com/microsoft/go-mssqldb" // registers the driver

	"github.com/lsnflow/lsnflow/internal/sandbox"
)

var standInKind = sourceKind{
	name: "sqlserver", start: startStandIn, writers: 1,
	polled: []polledTable{
		{name: "by_tracking", options: "capture: tracking, every: 500ms", mayRepeat: true, needsEnable: true},
		{name: "by_trigger", options: "capture: trigger, every: 500ms, compare_every: 5s", needsEnable: true},
		{name: "by_rowversion", options: "capture: column, column: version, every: 500ms, compare_every: 2s", column: ", version rowversion"},
		polledByTime("datetime2", "SYSUTCDATETIME()"),
		polledByComparison,
	},
	loadTable: action{loadOfTable, operation, atSource((*workload).addBranch)},
	schemaChange: []action{
		{"added column, with a second capture instance", operation, atSource((*workload).captureNote)},
		{"drop of the first capture instance", operation, atSource((*workload).dropFirstInstance)},
	},
}

// standIn is the SQL Server stand-in. It has one writer, which connects directly, so no commit is uncertain.
type standIn struct {
	server *sandbox.SQLServer
	pool   *sql.DB
}

func startStandIn(ctx context.Context, _ *campaign) (source, error) {
	server, err := sandbox.StartSQLServer()
	if err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlserver", server.URL())
	if err != nil {
		server.Close()
		return nil, err
	}
	s := &standIn{server, pool}
	return s, s.exec(ctx, "EXEC sys.sp_cdc_enable_db")
}

func (s *standIn) url() string { return s.server.URL() }
func (s *standIn) db() *sql.DB { return s.pool }

func (s *standIn) exec(ctx context.Context, statements ...string) error {
	return execAll(ctx, s.pool, statements...)
}

func (s *standIn) capture(ctx context.Context, table string) error {
	return s.exec(ctx, enable(table, "dbo_"+table))
}

func enable(table, instance string) string {
	return fmt.Sprintf("EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'%s', @role_name = NULL, "+
		"@capture_instance = N'%s'", table, instance)
}

func (s *standIn) commit(ctx context.Context, t transaction) error {
	return s.exec(ctx, "BEGIN TRANSACTION; "+strings.Join(t.statements, "; ")+"; COMMIT")
}

func (*standIn) drain(context.Context) error { return nil }

// committed reads the clock's change table.
func (s *standIn) committed(ctx context.Context) (all []committed, err error) {
	err = eachRow(ctx, s.pool, "SELECT __$start_lsn, balance FROM cdc.dbo_clock_CT WHERE __$operation = 4 ORDER BY __$start_lsn", func(rows *sql.Rows) error {
		var lsn []byte
		var tick int
		if err := rows.Scan(&lsn, &tick); err != nil {
			return err
		}
		all = append(all, committed{tick, fmt.Sprintf("%x:%x:%x", lsn[:4], lsn[4:8], lsn[8:])})
		return nil
	})
	return all, err
}

func (s *standIn) close() error {
	defer s.server.Close()
	return s.pool.Close()
}

// captureNote captures the new column only after some rows have values, which no change will then carry.
func (w *workload) captureNote(ctx context.Context) error {
	return w.whilePaused(ctx, func(m *model) error {
		if err := w.addNote(ctx); err != nil {
			return err
		}
		m.table(savings).noteCapturedAfter = m.tick
		return w.exec(ctx, enable(savings, "dbo_savings_2"))
	})
}

func (w *workload) dropFirstInstance(ctx context.Context) error {
	return w.exec(ctx, "EXEC sys.sp_cdc_disable_table @source_schema = N'dbo', @source_name = N'savings', @capture_instance = N'dbo_savings'")
}
