package mysql

import (
	"errors"
	"testing"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// readOn opens a capture of the table t, calls meanwhile, and reads until the capture ends or has caught up.
func (s *server) readOn(at source.Progress, cursor *source.Cursor, meanwhile func()) source.Progress {
	s.t.Helper()
	ctx, method := s.t.Context(), s.source().Method
	catalog, err := method.Catalog(ctx)
	must(s.t, err)
	origin := catalog.ByID()[tableID("t")]
	standings, err := method.Assess(ctx, at, []source.Subject{{Name: origin.Name, Origin: origin, Cursor: *cursor, Fresh: cursor.Binlog == nil}})
	must(s.t, err)
	*cursor = standings[0].Cursor
	table, err := source.NewSelection(new(rules.Set)).Choose(s.Name, origin, origin.Feed.Newest(), nil)
	must(s.t, err)
	capture, err := method.Open(ctx, catalog, at, []*source.Stream{{Table: table, Cursor: cursor, Changed: func() {}}}, source.Options{})
	must(s.t, err)
	meanwhile()
	barrier, err := capture.Barrier(ctx)
	must(s.t, err)
	for passed := false; !passed; {
		_, err = capture.Next(ctx, 1000)
		must(s.t, err)
		ended := capture.Read(ctx, func(int, *source.Change) error { return nil })
		at, err = capture.Confirm(ctx)
		must(s.t, err)
		if errors.Is(ended, source.ErrReopen) {
			break
		}
		passed, err = barrier.Passed(ctx)
		must(s.t, errors.Join(ended, err))
	}
	return at
}

func TestAForeignKeyThatComesAndGoesAheadOfACaptureIsNoticed(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		s.exec("CREATE TABLE p (id int PRIMARY KEY)", "CREATE TABLE t (id int PRIMARY KEY, p int, KEY (p))", "INSERT p VALUES (1)", "INSERT t VALUES (1, 1)")
		at, err := s.source().Method.Begin(t.Context(), nil)
		must(t, err)
		var cursor source.Cursor
		at = s.readOn(at, &cursor, func() {
			s.exec("ALTER TABLE t ADD CONSTRAINT f FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE", "DELETE FROM p", "ALTER TABLE t DROP FOREIGN KEY f")
		})
		s.readOn(at, &cursor, func() {})
		if cursor.Binlog.Reload == "" {
			t.Error("the table has lost a row by a cascade, and is not loaded again")
		}
	})
}
