package cdc_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/lsnflow/lsnflow/internal/dev/testenv"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/drivers"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openOneTable creates dbo.A with CDC, and opens a capture of it.
func openOneTable(t *testing.T, url string) (*sql.DB, source.Capture, *source.Stream) {
	t.Helper()
	ctx := t.Context()
	db, err := sql.Open("sqlserver", url)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	_, err = db.ExecContext(ctx, "EXEC sys.sp_cdc_enable_db; CREATE TABLE dbo.A (id int CONSTRAINT PK_A PRIMARY KEY, v int);"+
		" EXEC sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = 'A', @role_name = NULL; EXEC sys.sp_cdc_scan")
	must(t, err)
	from, err := drivers.Connect(ctx, url, drivers.Options{})
	must(t, err)
	t.Cleanup(from.Database.Close)
	at, err := from.Method.Begin(ctx, nil)
	must(t, err)
	catalog, err := from.Method.Catalog(ctx)
	must(t, err)
	origin := catalog.Tables[0]
	table, err := source.NewSelection(new(rules.Set)).Choose(catalog.Database, origin, origin.Feed.Newest(), nil)
	must(t, err)
	streams := []*source.Stream{{Table: table, Cursor: new(source.Cursor), Changed: func() {}}}
	capture, err := from.Method.Open(ctx, catalog, at, streams, source.Options{})
	must(t, err)
	return db, capture, streams[0]
}

func TestAuditsSpareTheCatalogOnlyWhileTheLogStandsStill(t *testing.T) {
	ctx, server := t.Context(), testenv.StandIn(t)
	db, capture, _ := openOneTable(t, server.URL())

	must(t, errors.Join(capture.Audit(ctx), capture.Audit(ctx)))
	before := server.Statements()
	must(t, capture.Audit(ctx))
	if asked := server.Statements() - before; asked != 2 {
		t.Errorf("the third audit of a still log made %d requests, want those for the clock and the log's end", asked)
	}
	_, err := db.ExecContext(ctx, "CREATE INDEX by_v ON dbo.A (v)")
	must(t, err)
	if err := capture.Audit(ctx); !errors.Is(err, source.ErrCatalogChanged) {
		t.Errorf("after a new index, the audit gave %v", err)
	}
}

func TestAStillLogDoesNotHidePartitionsThatChangedDuringARecount(t *testing.T) {
	ctx := t.Context()
	db, capture, stream := openOneTable(t, testenv.StandIn(t).URL())
	run := func(statement string) {
		t.Helper()
		_, err := db.ExecContext(ctx, statement)
		must(t, err)
	}
	for range 2 {
		run("ALTER INDEX PK_A ON dbo.A REBUILD; EXEC sys.sp_cdc_scan")
		must(t, errors.Join(capture.Audit(ctx), capture.Audit(ctx)))
	}
	if !stream.Held {
		t.Fatal("new partitions began no recount")
	}
	for turn := 0; stream.Held; turn++ {
		if turn == 20 {
			t.Fatal("the recount did not end")
		}
		run("EXEC sys.sp_cdc_scan")
		_, err := capture.Next(ctx, 100)
		must(t, err)
		must(t, capture.Read(ctx, func(int, *source.Change) error { return nil }))
		_, err = capture.Confirm(ctx)
		must(t, err)
	}

	must(t, capture.Audit(ctx))
	if !stream.Held {
		t.Error("the audit missed the partitions that came after the first count")
	}
}
