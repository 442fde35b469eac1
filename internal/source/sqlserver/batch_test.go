package sqlserver_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/sandbox"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
)

func connect(t *testing.T, url string) *sqlserver.Database {
	t.Helper()
	db, err := sqlserver.Connect(t.Context(), url, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

func standIn(t *testing.T) (*sandbox.SQLServer, *sqlserver.Database) {
	t.Helper()
	server, err := sandbox.StartSQLServer()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server, connect(t, server.URL())
}

func statement(text string, args ...any) sqlserver.Statement {
	return sqlserver.Statement{Step: "test", Text: text, Args: args}
}

// wholeResults returns the values of each result that passed as whole.
func wholeResults(t *testing.T, db *sqlserver.Database, statements ...sqlserver.Statement) (results []string, err error) {
	err = db.Batch(t.Context(), statements, func(result sqlserver.Result) error {
		var values []string
		err := result(func(rows *sql.Rows) error {
			values = append(values, "")
			return rows.Scan(&values[len(values)-1])
		})
		if err == nil {
			results = append(results, strings.Join(values, " "))
		}
		return err
	})
	return results, err
}

func TestABatchGivesEachStatementItsOwnResult(t *testing.T) {
	t.Parallel()
	got, err := wholeResults(t, connect(t, testenv.SQLServer(t)),
		statement("SELECT @p1 + @p2", int64(1)<<40, int64(-1)),
		statement("SELECT 1 WHERE 1 = @p1", int64(0)),
		statement("SELECT DATALENGTH(@p1) AS [it's]", []byte{0, 1, 0}),
		statement("SELECT N'é''' WHERE 1 = @p1", int64(1)),
		statement("SELECT @p1 AS [a\\\nb]", int64(5)),
		statement("SELECT @p1", int64(6)))
	if want := []string{"1099511627775", "", "3", "é'", "5", "6"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAResultThatAnErrorCutShortIsNeverWhole(t *testing.T) {
	t.Parallel()
	// As with a lock timeout, the server would go on to the next statement.
	const divide = "SELECT 6 / (n - @p1) FROM (SELECT 1 AS n UNION ALL SELECT 2 UNION ALL SELECT 3) numbers"
	db := connect(t, testenv.SQLServer(t))
	got, err := wholeResults(t, db, statement(divide, int64(0)), statement(divide, int64(3)), statement(divide, int64(0)))
	if !errors.Is(err, source.ErrRefused) || len(got) > 1 {
		t.Errorf("got %q and %v", got, err)
	}
	if got, err := wholeResults(t, db, statement(divide, int64(0))); err != nil || !slices.Equal(got, []string{"6 3 2"}) {
		t.Errorf("the next request got %q and %v", got, err)
	}
}

func TestRequestsGrowWithABatchsTextAlone(t *testing.T) {
	t.Parallel()
	server, db := standIn(t)
	for padding, want := range map[int]int64{0: 1, 4000: 2} {
		var statements []sqlserver.Statement
		for i := range 200 {
			statements = append(statements, statement("SELECT @p1"+strings.Repeat(" ", padding), int64(i)))
		}
		before := server.Statements()
		got, err := wholeResults(t, db, statements...)
		if err != nil || len(got) != len(statements) || got[len(got)-1] != fmt.Sprint(len(got)-1) {
			t.Fatalf("got %q and %v", got, err)
		}
		if requests := server.Statements() - before; requests != want {
			t.Errorf("statements padded by %d took %d requests, want %d", padding, requests, want)
		}
	}
}

func TestAStatementIsOneRequestAndOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	server, db := standIn(t)
	read := func() {
		t.Helper()
		// The second statement has the short limit on lock waits, and the first does not.
		_, err := db.Server(t.Context())
		if err := errors.Join(err, db.NewCatalogReader("(0)").ReadPartitions(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	read()
	before := server.Statements()
	read()
	if requests := server.Statements() - before; requests != 2 {
		t.Errorf("2 statements took %d requests", requests)
	}
	server.DropConnections()
	read()
}
