package cdc

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// Coverage compares a capture instance with its table as it is now.
type Coverage struct {
	// Missing names the columns that the next instance should add.
	Missing []string
	// LeftOut names the other columns that the rules take and the instance lacks. Someone may have meant that.
	LeftOut []string
	// Wanted names the columns for the next instance: those captured so far, and Missing. It is nil if that is all.
	Wanted []string
}

// Cover tells whether a table has outgrown a capture instance. Only the columns for which add is true are missed.
func Cover(set *rules.Set, table *source.Origin, instance *Instance, add func(column string) bool) Coverage {
	var coverage Coverage
	for _, col := range table.Columns {
		captured := instance.Records(col)
		keys := table.Keys()
		inKey := len(keys) > 0 && slices.Contains(keys[0], col.ID)
		lacking := !captured && !col.Computed && (inKey || !set.Columns.Excludes(table.Name, col.Name))
		missing := lacking && add(col.Name)
		if missing {
			coverage.Missing = append(coverage.Missing, col.Name)
		} else if lacking {
			coverage.LeftOut = append(coverage.LeftOut, col.Name)
		}
		if captured || missing {
			coverage.Wanted = append(coverage.Wanted, col.Name)
		}
	}
	if len(coverage.Wanted) == len(table.Columns) {
		coverage.Wanted = nil
	}
	return coverage
}

// NewColumns names the columns that are known to have been added since a capture instance was made. Column ids cannot
// tell those from a last column that was left out on purpose, so it takes the DDL history, which capture fills. A column
// that was left out does not become new by being dropped and added again.
func (m *Method) NewColumns(ctx context.Context, table *source.Origin, instance *Instance) ([]string, error) {
	var added, dropped []string
	err := m.db.Each(ctx, "read the DDL history of "+table.Name.String(),
		"SELECT object_id, ddl_time, ddl_command FROM cdc.ddl_history WHERE source_object_id = @p1", []any{table.ID},
		func(rows *sql.Rows) error {
			var (
				instanceID int64
				at         time.Time
				ddl        string
			)
			err := rows.Scan(&instanceID, &at, &ddl)
			adds, drops := alteredColumns(ddl)
			dropped = append(dropped, drops...)
			// The server copies the entries of an older instance to a new one.
			if instanceID == instance.ID && !at.Before(instance.Created) {
				added = append(added, adds...)
			}
			return err
		})
	var newest int64
	for _, captured := range instance.captured {
		newest = max(newest, captured.sourceID)
	}
	var names []string
	for _, col := range table.Columns {
		isNamed := func(name string) bool { return strings.EqualFold(name, col.Name) }
		wasCaptured := slices.ContainsFunc(instance.captured, func(c capturedColumn) bool { return isNamed(c.name) })
		if col.ID > newest && slices.ContainsFunc(added, isNamed) && (wasCaptured || !slices.ContainsFunc(dropped, isNamed)) {
			names = append(names, col.Name)
		}
	}
	return names, err
}
