package cdc_test

import (
	"database/sql"
	"strings"
	"sync"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
	"github.com/lsnflow/lsnflow/internal/source/sourcetest"
)

func TestCDCMeetsTheContract(t *testing.T) {
	sourcetest.Run(t, func(t *testing.T) sourcetest.Driver {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		url := testenv.SQLServer(t)
		db, err := sql.Open("sqlserver", url)
		must(err)
		t.Cleanup(func() { _ = db.Close() })
		exec := func(statement string) {
			t.Helper()
			_, err := db.ExecContext(t.Context(), statement)
			must(err)
		}
		enabling.Lock()
		defer enabling.Unlock()
		exec("EXEC sys.sp_cdc_enable_db")
		for _, name := range []string{"A", "B"} {
			exec("CREATE TABLE dbo." + name + " (id int PRIMARY KEY, v int)")
			exec("EXEC sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = '" + name + "', @role_name = NULL")
		}
		from, err := drivers.Connect(t.Context(), url, drivers.Options{})
		must(err)
		t.Cleanup(from.Database.Close)
		return sourcetest.Driver{
			Source: from,
			Commit: func(statements ...string) { exec("BEGIN TRAN; " + strings.Join(statements, "; ") + "; COMMIT") },
			Expire: func(table string) {
				exec("DECLARE @mark binary(10) = sys.fn_cdc_get_max_lsn();" +
					" EXEC sys.sp_cdc_cleanup_change_table @capture_instance = 'dbo_" + table + "', @low_water_mark = @mark")
			},
		}
	})
}

// enabling keeps the tests from deadlocking on the jobs that a real server's databases share.
var enabling sync.Mutex
