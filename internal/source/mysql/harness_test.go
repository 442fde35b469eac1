package mysql

import (
	"slices"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// server is a test's database, and lsnflow's connection to it.
type server struct {
	testenv.MySQL
	t  *testing.T
	db *Database
}

func onEachServer(t *testing.T, test func(*testing.T, *server)) {
	t.Helper()
	t.Parallel()
	testenv.OnEachMySQL(t, func(t *testing.T, on testenv.MySQL) { test(t, connect(t, on, on.URL)) })
}

func connect(t *testing.T, on testenv.MySQL, url string) *server {
	t.Helper()
	db, err := Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(db.Close)
	return &server{on, t, db}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func (s *server) exec(statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		if _, err := s.DB.ExecContext(s.t.Context(), statement); err != nil {
			s.t.Fatalf("%.200s: %v", statement, err)
		}
	}
}

func (s *server) commit(statements ...string) {
	s.t.Helper()
	s.exec("BEGIN; " + strings.Join(statements, "; ") + "; COMMIT")
}

func (s *server) source() *source.Source {
	s.t.Helper()
	from, err := s.db.Source(s.t.Context())
	must(s.t, err)
	return from
}

// describe returns the table t with all of its columns. Without the numbers of key columns, it has the source's own key.
func (s *server) describe(capture rules.Capture, key ...int) (*source.Table, error) {
	catalog, err := s.db.Catalog(s.t.Context())
	if err == nil {
		err = poller{s.db}.Describe(s.t.Context(), catalog, func(*source.Origin) rules.Capture { return capture })
	}
	if err != nil {
		return nil, err
	}
	origin := catalog.ByID()[source.IDOfName("t")]
	if key == nil {
		return source.NewSelection(new(rules.Set)).Choose(s.Name, origin, origin.Feed.Newest(), nil)
	}
	published := &schema.Table{Name: origin.Name, Key: key}
	for _, column := range origin.Columns {
		published.Columns = append(published.Columns, column.Column)
	}
	return source.AsPublished(published, origin, origin.Feed.Newest())
}

var byComparison = rules.Capture{Method: rules.Compare}

func (s *server) table(key ...int) *source.Table {
	s.t.Helper()
	table, err := s.describe(byComparison, key...)
	must(s.t, err)
	return table
}

// load reads a table in chunks of some rows, and gives up if they lead nowhere.
func (s *server) load(table *source.Table, limit int) (rows []schema.Row) {
	s.t.Helper()
	var at source.Bookmark
	for range 200 {
		chunk, err := s.db.Chunk(s.t.Context(), table, at, limit)
		must(s.t, err)
		if rows, at = append(rows, chunk.Rows...), chunk.Next; chunk.Last {
			return rows
		}
	}
	s.t.Errorf("the load by %+v does not end", table.Columns[:len(table.Key)])
	return nil
}

func (s *server) lookUp(table *source.Table, keys ...schema.Row) (rows []schema.Row) {
	s.t.Helper()
	must(s.t, s.db.Lookup(s.t.Context(), table, keys, func(row schema.Row) error {
		rows = append(rows, row)
		return nil
	}))
	return rows
}

// numbers returns a column's integers.
func numbers(rows []schema.Row, column int) (all []int64) {
	for _, row := range rows {
		all = append(all, row[column].Int())
	}
	return all
}

func (s *server) selectNumbers(query string) (all []int64) {
	s.t.Helper()
	rows, err := s.DB.QueryContext(s.t.Context(), query)
	must(s.t, err)
	defer rows.Close()
	for rows.Next() {
		all = append(all, 0)
		must(s.t, rows.Scan(&all[len(all)-1]))
	}
	must(s.t, rows.Err())
	return all
}
