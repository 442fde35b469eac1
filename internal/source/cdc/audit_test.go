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

func TestAuditsSpareTheCatalogOnlyWhileTheLogStandsStill(t *testing.T) {
	ctx, server := t.Context(), testenv.StandIn(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := sql.Open("sqlserver", server.URL())
	must(err)
	defer db.Close()
	_, err = db.ExecContext(ctx, "EXEC sys.sp_cdc_enable_db; CREATE TABLE dbo.A (id int PRIMARY KEY, v int);"+
		" EXEC sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = 'A', @role_name = NULL; EXEC sys.sp_cdc_scan")
	must(err)
	from, err := drivers.Connect(ctx, server.URL(), drivers.Options{})
	must(err)
	defer from.Database.Close()
	at, err := from.Method.Begin(ctx, nil)
	must(err)
	catalog, err := from.Method.Catalog(ctx)
	must(err)
	origin := catalog.Tables[0]
	table, err := source.NewSelection(new(rules.Set)).Choose(catalog.Database, origin, origin.Feed.Newest(), nil)
	must(err)
	streams := []*source.Stream{{Table: table, Cursor: new(source.Cursor), Changed: func() {}}}
	capture, err := from.Method.Open(ctx, catalog, at, streams, source.Options{})
	must(err)

	must(errors.Join(capture.Audit(ctx), capture.Audit(ctx)))
	before := server.Statements()
	must(capture.Audit(ctx))
	if asked := server.Statements() - before; asked != 2 {
		t.Errorf("the third audit of a still log made %d requests, want those for the clock and the log's end", asked)
	}
	_, err = db.ExecContext(ctx, "CREATE INDEX by_v ON dbo.A (v)")
	must(err)
	if err := capture.Audit(ctx); !errors.Is(err, source.ErrCatalogChanged) {
		t.Errorf("after a new index, the audit gave %v", err)
	}
}
