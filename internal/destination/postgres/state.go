package postgres

import (
	"context"
	"database/sql"

	"github.com/lsnflow/lsnflow/internal/destination"
)

// Identify tells apart a template's copy by its oid, a schema's by its name, a promoted standby or a recovered backup
// by its timeline, and a copy of the files on the same host by its port.
func (d *dialect) Identify(ctx context.Context, conn *sql.Conn) (string, error) {
	var database, cluster string
	err := conn.QueryRowContext(ctx, "SELECT oid || ' ' || current_setting('port') FROM pg_database WHERE datname = current_database()").Scan(&database)
	if err != nil {
		return "", err
	}
	err = conn.QueryRowContext(ctx, "SELECT system_identifier || ' ' || timeline_id FROM pg_control_system(), pg_control_checkpoint()").Scan(&cluster)
	// A hosted server may withhold these functions.
	if hasClass(err, "42501", "42883", "0A") {
		err = nil
	}
	return cluster + " " + database + " " + d.home, err
}

// The arrays of tableStates and catalogStamp are in subqueries, so that the server keeps one plan for each, which takes longer
// to make than to run.

// tableStates takes a table together with its partitions and children. Row-level security hides nothing if a policy
// lets the user do all to every row, and none restricts that.
const tableStates = `
WITH RECURSIVE named AS (SELECT position, to_regclass(name)::oid AS oid FROM unnest((SELECT $1::text[])) WITH ORDINALITY w (name, position)),
	family AS (
		SELECT position, oid, false AS child FROM named WHERE oid IS NOT NULL
		UNION ALL
		SELECT f.position, i.inhrelid, true FROM family f JOIN pg_inherits i ON i.inhparent = f.oid),
	members AS (
		SELECT f.position, f.child, c.oid, c.relfilenode, c.relispartition, hooks.active, hooks.suppressed,
			ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = f.oid AND indisunique AND indisvalid ORDER BY 1)::text AS uniques
		FROM family f, LATERAL (SELECT * FROM pg_class WHERE oid = f.oid OFFSET 0) c, LATERAL (
			SELECT COUNT(*) > 0 AS active, MIN(name) FILTER (WHERE enabled = 'O') AS suppressed
			FROM (
				SELECT tgname::text, tgenabled FROM pg_trigger WHERE tgrelid = f.oid AND NOT tgisinternal
				UNION ALL
				SELECT rulename::text, ev_enabled FROM pg_rewrite WHERE ev_class = f.oid) hook (name, enabled)
			WHERE enabled <> 'D') hooks)
SELECT position, MIN(oid::text) FILTER (WHERE NOT child), md5(string_agg(relfilenode::text, ' ' ORDER BY oid)),
	MIN(uniques) FILTER (WHERE NOT child),
	bool_or(active OR child AND NOT relispartition), COALESCE(MIN(suppressed), ''),
	bool_or(NOT child AND row_security_active(oid) AND NOT (
		SELECT COALESCE(bool_or(p.polpermissive AND p.polcmd = '*' AND pg_get_expr(p.polqual, p.polrelid) = 'true') AND bool_and(p.polpermissive), false)
		FROM pg_policy p
		WHERE p.polrelid = members.oid AND EXISTS (SELECT 1 FROM unnest(p.polroles) r WHERE CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)))
FROM members GROUP BY position`

func (d *dialect) States(ctx context.Context, conn *sql.Conn, tables []*destination.Existing) ([]destination.State, error) {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name.String()
	}
	states := make([]destination.State, len(tables))
	var position int
	var state destination.State
	into := []any{&position, &state.ID, &state.Storage, &state.UniqueIndexes, &state.Intercepts, &state.Suppressed, &state.HidesRows}
	return states, destination.EachRow(ctx, conn, into, func() error {
		states[position-1] = state
		return nil
	}, tableStates, names)
}

// catalogStamp sums the ids of the transactions that last wrote the catalog's rows for some tables, their partitions,
// columns and schemas. ANALYZE and a plain VACUUM leave those as they are.
const catalogStamp = `
WITH RECURSIVE family (oid) AS (
		SELECT unnest((SELECT $1::text[]::oid[]))
		UNION ALL
		SELECT i.inhrelid FROM family f JOIN pg_inherits i ON i.inhparent = f.oid),
	members AS (SELECT xmin, relnamespace FROM pg_class WHERE oid = ANY (ARRAY(TABLE family)))
SELECT concat_ws(' ',
	(SELECT COUNT(*) FROM members),
	(SELECT SUM(xmin::text::bigint) FROM members),
	(SELECT SUM(xmin::text::bigint) FROM pg_attribute WHERE attrelid = ANY ((SELECT $1::text[])::oid[]) AND attnum > 0),
	(SELECT SUM(xmin::text::bigint) FROM pg_namespace WHERE oid IN (SELECT relnamespace FROM members)))`

func (d *dialect) Stamp(ctx context.Context, conn *sql.Conn, tables []*destination.Existing) (stamp string, err error) {
	ids := make([]string, len(tables))
	for i, table := range tables {
		ids[i] = table.State.ID
	}
	err = conn.QueryRowContext(ctx, catalogStamp, ids).Scan(&stamp)
	return stamp, err
}

// Survives holds for a row that VACUUM FULL or CLUSTER has moved, since they keep its transaction id.
func (d *dialect) Survives(rows string) string {
	return "age(xmin) >= (SELECT MIN(age(xmin)) FROM " + rows + ")"
}

func (d *dialect) Label(destination.Name) string { return "" }

func (d *dialect) Homes(ctx context.Context, conn *sql.Conn, first, second string) ([]string, error) {
	return destination.Texts(ctx, conn, `SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname IN ($1, $2) AND c.relkind = 'r' AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
		GROUP BY n.nspname HAVING COUNT(*) = 2`, first, second)
}
