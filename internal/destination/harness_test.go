package destination_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/destination/dialects"
	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/schema"
)

// server is a dialect under test. Adding one to servers runs every conformance test on it.
type server struct {
	name   string
	create func(testing.TB) string
	// outside opens the database as another program would.
	outside func(url string) (*sql.DB, error)
}

var (
	postgres = server{"postgres", testenv.PostgresSchema, openPostgres}
	// wholePostgres is for tests that name schemas, change rights or time locks. A database costs more than a schema.
	wholePostgres = server{postgres.name, testenv.Postgres, openPostgres}
	sqlite        = server{"sqlite", testenv.SQLite, func(url string) (*sql.DB, error) {
		return sql.Open("sqlite", strings.TrimPrefix(url, "sqlite:")+"?_pragma=busy_timeout(5000)")
	}}
	sqlserver = server{"sqlserver", testenv.SQLServer, func(url string) (*sql.DB, error) { return sql.Open("sqlserver", url) }}
	servers   = []server{postgres, sqlite, sqlserver}
)

func openPostgres(url string) (*sql.DB, error) { return sql.Open("pgx", url) }

// database is an empty destination, with an outside connection to it.
type database struct {
	testing.TB
	server  string
	url     string
	outside *sql.DB
	// babelfish is set if Babelfish for PostgreSQL stands in for SQL Server.
	babelfish bool
	// standIn is set if lsnflow's own stand-in does.
	standIn bool
}

func (s server) start(t testing.TB) *database {
	db := &database{TB: t, server: s.name, url: s.create(t)}
	var err error
	db.outside, err = s.outside(db.url)
	db.must(err)
	t.Cleanup(func() { db.must(db.outside.Close()) })
	db.standIn = s.name == "sqlserver" && testenv.UsesStandIn(t)
	if db.listsSessions() {
		var version string
		db.must(db.outside.QueryRow("SELECT @@VERSION").Scan(&version))
		db.babelfish = strings.Contains(version, "Babelfish")
	}
	return db
}

// listsSessions reports whether the database is SQL Server or Babelfish.
func (db *database) listsSessions() bool { return db.server == "sqlserver" && !db.standIn }

func (db *database) skipOnStandIn(difference string) {
	db.Helper()
	if db.standIn {
		db.Skip("the SQL Server stand-in " + difference)
	}
}

// nearest returns a type that the server has. Babelfish lacks the CLR types and the seventh digit of a second, and
// reads a time through a float, which can lose the sixth.
func (db *database) nearest(of schema.Type) schema.Type {
	switch {
	case !db.babelfish:
	case of.Name == "hierarchyid" || of.Name == "geography" || of.Name == "geometry":
		return schema.NewType("varbinary", of.Length, 0, 0)
	case of.Name == "time" && of.Scale > 5:
		return schema.NewType(of.Name, 0, 0, 5)
	case of.Kind() != schema.KindDecimal && of.Scale == 7:
		return schema.NewType(of.Name, 0, 0, 6)
	}
	return of
}

// adapt keeps a table to what Babelfish's catalog gives back: names in ASCII, and its own name for the default collation.
func (db *database) adapt(source *schema.Table) {
	if !db.babelfish {
		return
	}
	for i := range source.Columns {
		c := &source.Columns[i]
		c.Name, c.Type = strconv.QuoteToASCII(c.Name), db.nearest(c.Type)
		if c.Collation != "" {
			c.Collation = "bbf_unicode_cp1_ci_as"
		}
	}
}

func onEveryDialect(t *testing.T, test func(*testing.T, *database)) {
	t.Parallel()
	for _, s := range servers {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s.start(t))
		})
	}
}

// inWholeDatabases is onEveryDialect for a test that names schemas.
func inWholeDatabases(t *testing.T, test func(*testing.T, *database)) {
	onEveryDialect(t, func(t *testing.T, db *database) {
		if db.server == postgres.name {
			db = wholePostgres.start(t)
		}
		test(t, db)
	})
}

func (db *database) must(err error) {
	db.Helper()
	if err != nil {
		db.Fatal(err)
	}
}

func (db *database) exec(statements ...string) {
	db.Helper()
	for _, statement := range statements {
		_, err := db.outside.Exec(statement)
		db.must(err)
	}
}

// expect checks a query's rows, in any order, each written as its values with spaces between.
func (db *database) expect(query string, want ...string) {
	db.Helper()
	rows, err := db.outside.Query(query)
	db.must(err)
	defer rows.Close()
	columns, err := rows.Columns()
	db.must(err)
	var got []string
	for rows.Next() {
		values, targets := make([]any, len(columns)), make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		db.must(rows.Scan(targets...))
		got = append(got, strings.ReplaceAll(strings.TrimSuffix(fmt.Sprintln(values...), "\n"), "<nil>", "NULL"))
	}
	db.must(rows.Err())
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		db.Fatalf("%s\n got %q\nwant %q", query, got, want)
	}
}

// expectError checks an error's class, and that it has each of words and not the value "secret".
func (db *database) expectError(err, class error, words ...string) {
	db.Helper()
	if !errors.Is(err, class) {
		db.Fatalf("got %v, want an error that is %v", err, class)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			db.Errorf("%q lacks %q", err, word)
		}
	}
	if strings.Contains(err.Error(), "secret") {
		db.Errorf("%q gives away a value", err)
	}
}

// worker is an open destination whose tables are named without a schema, so that one statement suits every dialect.
type worker struct {
	*destination.Destination
	db *database
}

func (db *database) open(cfg destination.Config) worker {
	db.Helper()
	if cfg.Pipeline == "" {
		cfg.Pipeline = "p"
	}
	if cfg.Naming.Template == "" {
		cfg.Naming.Template = "{table}"
	}
	d, err := dialects.Open(db.Context(), db.url, cfg)
	db.must(err)
	db.Cleanup(func() { _ = d.Close() })
	return worker{d, db}
}

func (db *database) claim(cfg destination.Config) worker {
	db.Helper()
	w := db.open(cfg)
	_, err := w.Init(db.Context())
	db.must(err)
	_, err = w.Claim(db.Context())
	db.must(err)
	return w
}

func (w worker) prepare(source *schema.Table) *destination.Table {
	w.db.Helper()
	tables, err := w.Prepare(w.db.Context(), []*schema.Table{source}, nil)
	w.db.must(err)
	return tables[0]
}

func (w worker) tryPrepare(sources ...*schema.Table) error {
	_, err := w.Prepare(w.db.Context(), sources, nil)
	return err
}

func (w worker) stage(t *destination.Table, changes ...destination.Change) {
	w.db.Helper()
	w.db.must(w.Stage(w.db.Context(), destination.Batch{Table: t, Changes: changes}))
}

func (w worker) enrol(t *destination.Table, positions []destination.PartitionPosition, how destination.Enrolment) error {
	return w.Enrol(w.db.Context(), map[*destination.Table][]destination.PartitionPosition{t: positions}, how)
}

func (w worker) tryApply(t *destination.Table, changes ...destination.Change) error {
	w.db.Helper()
	return w.Commit(w.db.Context(), &destination.AppliedCut{Consistent: true}, nil, destination.Batch{Table: t, Changes: changes})
}

func (w worker) apply(t *destination.Table, changes ...destination.Change) {
	w.db.Helper()
	w.db.must(w.tryApply(t, changes...))
}

func (w worker) checkpoint() destination.Checkpoint {
	w.db.Helper()
	checkpoint, err := w.Checkpoint(w.db.Context())
	w.db.must(err)
	return checkpoint
}

func (w worker) parked() (rows []destination.ParkedRow) {
	w.db.Helper()
	w.db.must(w.EachParked(w.db.Context(), func(row destination.ParkedRow) error {
		rows = append(rows, row)
		return nil
	}))
	return rows
}

func (w worker) expectParked(want ...string) {
	w.db.Helper()
	var got []string
	for _, row := range w.parked() {
		got = append(got, row.Table.Name+" "+strings.Join(row.Key, " "))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		w.db.Fatalf("parked %q, want %q", got, want)
	}
}

var (
	intType  = schema.NewType("int", 0, 0, 0)
	textType = schema.NewType("nvarchar", 20, 0, 0)
)

func column(name string, t schema.Type) schema.Column {
	return schema.Column{Name: name, Type: t, Nullable: true}
}

// table returns dbo.name, keyed by an integer id.
func table(name string, columns ...schema.Column) *schema.Table {
	return &schema.Table{
		Database: "Shop", Name: schema.TableName{Schema: "dbo", Name: name},
		Columns: append([]schema.Column{{Name: "id", Type: intType}}, columns...), Key: []int{0},
	}
}

func items() *schema.Table { return table("items", column("v", textType)) }

func put(values ...any) destination.Change {
	row := make(schema.Row, len(values))
	for i, value := range values {
		switch v := value.(type) {
		case int:
			row[i] = schema.IntValue(int64(v))
		case string:
			row[i] = schema.TextValue(v)
		case schema.Value:
			row[i] = v
		}
	}
	return destination.Change{Row: row}
}

// create is put for a key that is expected to be new.
func create(values ...any) destination.Change {
	return destination.Change{New: true, Row: put(values...).Row}
}

func del(values ...any) destination.Change {
	return destination.Change{Delete: true, Row: put(values...).Row}
}

func position(partition int32, next int64) destination.PartitionPosition {
	return destination.PartitionPosition{Table: items().Name, Topic: "t", TopicID: "id", Partition: partition, Next: next, Phase: destination.Streaming}
}

func advance(partition int32, from, next int64) []destination.Advance {
	return []destination.Advance{{From: from, PartitionPosition: position(partition, next)}}
}

func parse(t testing.TB, of schema.Type, text string) schema.Value {
	t.Helper()
	v, err := of.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}
