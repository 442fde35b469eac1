package enable

import (
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

func (p *preparer) track(table *source.Origin) {
	p.allow("VIEW CHANGE TRACKING ON " + sqlserver.QuoteTable(table.Name))
	if p.installed.tracked[table.ID] {
		p.note("%s has Change Tracking already", table.Name)
		return
	}
	if !p.installed.tracksChanges {
		p.installed.tracksChanges = true
		p.add(step{
			what: "enable Change Tracking on the database", needs: needsOwner,
			otherwise: "give the table `capture: trigger`, `column` or `compare` in the table file (docs/sources/capture.md)",
			sql: "IF NOT EXISTS (SELECT 1 FROM sys.change_tracking_databases WHERE database_id = DB_ID())\n" +
				"    ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 3 DAYS, AUTO_CLEANUP = ON);",
		})
	}
	p.add(step{
		what: "enable Change Tracking on " + table.Name.String(), needs: needsAlter,
		sql: "IF NOT " + isTracked(table.Name) + "\n    ALTER TABLE " + sqlserver.QuoteTable(table.Name) + " ENABLE CHANGE_TRACKING;",
	})
}

func (s *Script) untrack(table schema.TableName) {
	s.add(step{
		what: "disable Change Tracking on " + table.String(), needs: needsAlter,
		sql: "IF " + isTracked(table) + "\n    ALTER TABLE " + sqlserver.QuoteTable(table) + " DISABLE CHANGE_TRACKING;",
	})
}

func isTracked(table schema.TableName) string {
	return "EXISTS (SELECT 1 FROM sys.change_tracking_tables WHERE object_id = " + objectID(table) + ")"
}
