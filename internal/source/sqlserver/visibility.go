package sqlserver

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
)

// ReadMasks finds the columns in which the login would read a mask. A change table has masks of its own.
func (r *CatalogReader) ReadMasks(ctx context.Context) error {
	masked := map[int64][]string{}
	err := r.db.Each(ctx, "list masked columns", "SELECT c.object_id, c.name FROM sys.masked_columns c WHERE "+r.describedColumns()+
		" ORDER BY c.object_id, c.column_id", nil,
		func(rows *sql.Rows) error {
			var (
				objectID int64
				name     string
			)
			err := rows.Scan(&objectID, &name)
			masked[objectID] = append(masked[objectID], name)
			return err
		})
	if IsMissing(err) { // servers before 2016 have neither masks nor their view
		return nil
	}
	if err != nil || len(masked) == 0 {
		return err
	}
	mayUnmask, err := r.db.hasPermission(ctx, "UNMASK")
	for id, table := range r.tables {
		table.Visibility.Masked = masked[id]
		table.Visibility.MayUnmask = mayUnmask
	}
	return err
}

// AnyMasks returns the names of the masked columns of all the tables that the login can see.
func (d *Database) AnyMasks(ctx context.Context) (all source.Visibility, err error) {
	err = d.Each(ctx, "list masked columns", "SELECT name FROM sys.masked_columns", nil, func(rows *sql.Rows) error {
		all.Masked = append(all.Masked, "")
		return rows.Scan(&all.Masked[len(all.Masked)-1])
	})
	if IsMissing(err) {
		return all, nil
	}
	if err == nil && len(all.Masked) > 0 {
		all.MayUnmask, err = d.hasPermission(ctx, "UNMASK")
	}
	return all, err
}

// CheckMasked refuses columns whose masks would be published as if they were the values.
func CheckMasked(columns []string, table source.Visibility) error {
	if len(columns) == 0 || table.MayUnmask {
		return nil
	}
	return fault.New(fault.HiddenValues, "the source login reads a mask instead of the values of %s", strings.Join(columns, ", ")).
		Fix("GRANT UNMASK to it, or list the columns in LSNFLOW_EXCLUDE_COLUMNS")
}

// ReadPolicies finds the tables that a security policy filters, as far as the login may see the policies.
func (r *CatalogReader) ReadPolicies(ctx context.Context) error {
	err := r.db.Each(ctx, "list security policies", "SELECT f.target_object_id FROM sys.security_predicates f"+
		" JOIN sys.security_policies p ON p.object_id = f.object_id"+
		" WHERE p.is_enabled = 1 AND f.predicate_type = 0 AND f.target_object_id IN "+r.described, nil,
		func(rows *sql.Rows) error {
			var tableID int64
			err := rows.Scan(&tableID)
			if table := r.tables[tableID]; table != nil {
				table.Visibility.Filtered = true
			}
			return err
		})
	if IsMissing(err) { // servers before 2016 have no row-level security
		return nil
	}
	r.serverHasPolicies = true
	return err
}

// ReadPolicyRight notes whether a policy may be hidden from the login.
func (r *CatalogReader) ReadPolicyRight(ctx context.Context) error {
	if !r.serverHasPolicies {
		return nil
	}
	seesAll, err := r.db.hasPermission(ctx, "VIEW DEFINITION")
	for _, table := range r.tables {
		table.Visibility.PolicyMayBeHidden = !seesAll
	}
	return err
}

// hasPermission asks about the database, whose name the server parses as an identifier.
func (d *Database) hasPermission(ctx context.Context, permission string) (bool, error) {
	var has int64
	err := d.One(ctx, "read the login's rights",
		"SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', '"+permission+"')", nil, (*IntCell)(&has))
	return has == 1, err
}

// ConfirmUnmasked checks, after a read of masked columns, that the login still sees through the masks.
func (d *Database) ConfirmUnmasked(ctx context.Context) error {
	mayUnmask, err := d.hasPermission(ctx, "UNMASK")
	if err == nil && !mayUnmask {
		return fmt.Errorf("the login lost UNMASK: %w", source.ErrCatalogChanged)
	}
	return err
}

const (
	rowSecurityCause  = "row-level security may hide rows"
	rowSecurityRemedy = "have the filter predicate pass every row for the source login, list the table in LSNFLOW_ACCEPT_ROW_SECURITY, " +
		"and run `lsnflow resync %[1]s` if it was published"
)

// CheckPolicy refuses a table that a security policy filters. Whether the predicate lets the login pass cannot be known.
func CheckPolicy(t *source.Table) error {
	if !t.Origin.Visibility.Filtered {
		return nil
	}
	return fault.New(fault.HiddenValues, "a security policy filters %s, and loads, repairs and verify would take the rows that it hides as absent",
		t.Name).Fix(rowSecurityRemedy, t.Name).Doubting(t.Name, rowSecurityCause)
}

// CheckHiddenRows finds a policy that the login cannot see by its effect: sys.partitions counts the rows that it hides.
func (d *Database) CheckHiddenRows(ctx context.Context, t *source.Table, seen int64) error {
	if !t.Origin.Visibility.PolicyMayBeHidden || seen >= t.Origin.Rows {
		return nil
	}
	// Writes during a count can make it fall short, but seldom thrice by the same number or by much.
	const counts = 3
	var shortfalls []int64
	for range counts {
		shortfall, err := d.countHiddenRows(ctx, t, seen)
		if err != nil || shortfall <= 0 {
			return err
		}
		shortfalls = append(shortfalls, shortfall)
	}
	least := slices.Min(shortfalls)
	if least != slices.Max(shortfalls) && least <= t.Origin.Rows/100 {
		return nil
	}
	return fault.New(fault.HiddenValues, "the source login sees %d rows fewer in %s than the server counts, as under a security policy", least, t.Name).
		Fix(rowSecurityRemedy+"; if there is no policy, GRANT VIEW DEFINITION on the database, so that the login can tell", t.Name).
		Doubting(t.Name, rowSecurityCause)
}

// countHiddenRows counts without locks, because sys.partitions includes uncommitted rows too.
func (d *Database) countHiddenRows(ctx context.Context, t *source.Table, seen int64) (int64, error) {
	step := "count the rows of " + t.Name.String()
	stored := func() (rows int64, err error) {
		err = d.One(ctx, step, "SELECT SUM(rows) FROM sys.partitions WHERE index_id IN (0, 1) AND object_id = @p1",
			[]any{t.Origin.ID}, (*IntCell)(&rows))
		return rows, err
	}
	before, err := stored()
	if err != nil || seen >= before {
		return 0, err
	}
	var visible int64
	if err := d.One(ctx, step, "SELECT COUNT_BIG(*) FROM "+QuoteTable(t.Origin.Name)+" WITH (NOLOCK)", nil, &visible); err != nil {
		return 0, err
	}
	after, err := stored()
	return min(before, after) - visible, err
}

// confirmVisibility checks, after a read of a table, that no mask or policy has come since the catalog was read.
func (d *Database) confirmVisibility(ctx context.Context, t *source.Table) error {
	now := &source.Origin{ID: t.Origin.ID}
	r := d.ReaderOf(now)
	if err := r.Read(ctx, r.ReadMasks, r.ReadPolicies); err != nil {
		return err
	}
	if !now.Visibility.Equal(t.Origin.Visibility) {
		return fmt.Errorf("a mask or a security policy of %s changed: %w", t.Origin.Name, source.ErrCatalogChanged)
	}
	return nil
}
