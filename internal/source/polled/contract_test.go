package polled_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
	"github.com/lsnflow/lsnflow/internal/source/enable"
	"github.com/lsnflow/lsnflow/internal/source/sourcetest"
	"github.com/lsnflow/lsnflow/schema"
)

func TestEachPollingMeetsTheContract(t *testing.T) {
	for name, method := range map[string]polling{
		"tracking":   {options: "capture: tracking"},
		"trigger":    {options: "capture: trigger"},
		"compare":    {options: "capture: compare"},
		"rowversion": {options: "capture: column, column: mark", column: ", mark rowversion"},
		"datetime":   byTime("datetime", "GETDATE()"), "datetime2": byTime("datetime2(7)", "SYSUTCDATETIME()"),
		"smalldatetime": byTime("smalldatetime", "GETDATE()"), "datetimeoffset": byTime("datetimeoffset(7)", "SYSDATETIMEOFFSET()"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sourcetest.RunPoller(t, method.open)
		})
	}
}

// polling is an entry's options, the column that table A needs for them, and what an UPDATE must set.
type polling struct{ options, column, touch string }

func byTime(typeName, now string) polling {
	return polling{"capture: column, column: mark, overlap: 1h", ", mark " + typeName + " DEFAULT " + now, ", mark = " + now}
}

func (m polling) open(t *testing.T) sourcetest.PolledDriver {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "t.yaml")
	must(os.WriteFile(path, []byte("tables: [{match: dbo.A, "+m.options+"}]"), 0o600))
	set, err := rules.Compile(rules.Settings{File: path})
	must(err)
	driver := sourcetest.PolledDriver{Capture: set.Capture(schema.TableName{Schema: "dbo", Name: "A"}), Touch: m.touch}

	var url string
	if driver.Capture.Method == rules.Tracking && testenv.UsesStandIn(t) {
		// Only the stand-in's cleanup can be hurried.
		server := testenv.StandIn(t)
		url = server.URL()
		driver.Expire = func(string) { server.SetClock(time.Now().UTC().AddDate(0, 1, 0)) }
	} else {
		url = testenv.SQLServer(t)
	}
	db, err := sql.Open("sqlserver", url)
	must(err)
	t.Cleanup(func() { _ = db.Close() })
	exec := func(statement string) {
		t.Helper()
		_, err := db.ExecContext(t.Context(), statement)
		must(err)
	}
	exec("CREATE TABLE dbo.A (id int PRIMARY KEY, v int" + m.column + ")")
	tables, err := match.Tables("", []string{"dbo.A"})
	must(err)
	_, err = enable.Apply(t.Context(), url, enable.Request{Tables: tables, Rules: set}, func([]string) error { return nil }, func(string) {})
	must(err)

	driver.Source, err = drivers.Connect(t.Context(), url, drivers.Options{})
	must(err)
	t.Cleanup(driver.Source.Database.Close)
	driver.Commit = func(statements ...string) { exec("BEGIN TRAN; " + strings.Join(statements, "; ") + "; COMMIT") }
	if driver.Capture.Method == rules.Trigger {
		driver.Expire = func(string) {
			var log string
			must(db.QueryRowContext(t.Context(), "SELECT name FROM sys.tables WHERE name LIKE 'lsnflow%'").Scan(&log))
			exec("DELETE dbo." + log + " WHERE id IS NULL OR id = 1")
		}
	}
	return driver
}
