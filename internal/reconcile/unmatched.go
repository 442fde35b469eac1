package reconcile

import (
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// MySQL's binlog has every table, so there a table that is missing was misspelt or lacks a grant.

// NoTables explains why the settings choose nothing to publish.
func NoTables(catalog *source.Catalog) *fault.Problem {
	if catalog.Engine == schema.MySQL {
		return fault.New(fault.NotCaptured, "database %s has no table that the user can see and the settings choose", catalog.Database).
			Fix("check LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES, and GRANT SELECT on the tables")
	}
	return fault.New(fault.NotCaptured, "database %s has no table with CDC or another capture that the settings choose", catalog.Database).
		Fix("run `lsnflow enable TABLE...` (sys.sp_cdc_enable_table), or check LSNFLOW_TABLES and LSNFLOW_EXCLUDE_TABLES, or %s", source.WithoutCDC)
}

func unmatchedWildcard(catalog *source.Catalog, pattern match.Pattern) *fault.Problem {
	if catalog.Engine == schema.MySQL {
		return fault.New(fault.Advice, "LSNFLOW_TABLES: %s matches no table that the user can see", pattern).
			Fix("correct it, as %s.table, or GRANT SELECT on the tables", catalog.Database)
	}
	return fault.New(fault.Advice, "LSNFLOW_TABLES: %s matches no table with CDC", pattern).Fix("correct it, or run `lsnflow enable '%s'`", pattern)
}

func unmatchedName(catalog *source.Catalog, pattern match.Pattern) *fault.Problem {
	problem := fault.Settings("LSNFLOW_TABLES names %s, but database %s has no such table that the login can see", pattern, catalog.Database)
	if catalog.Engine == schema.MySQL {
		return problem.Fix("correct the name, as %s.table, or GRANT SELECT on it", catalog.Database)
	}
	return problem.Fix("correct the name, or grant SELECT on it (`lsnflow enable --print %s` writes the T-SQL)", pattern)
}
