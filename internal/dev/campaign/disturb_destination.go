//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// backupKind is the option that tells pg_dump what a restore replaces.
type backupKind string

const (
	rowsOnly      backupKind = "--data-only"
	rowsAndTables backupKind = "--clean"
)

// restoreDestination puts a backup of the rows and the bookkeeping back under running consumers, who must not stop.
func restoreDestination(kind backupKind) func(*incident, context.Context) error {
	return func(i *incident, ctx context.Context) error {
		var (
			dump   []byte
			serial int64
		)
		err := i.dest.betweenCommits(ctx, func(tx *sql.Tx) (err error) {
			dump, err = i.servers.postgresTool(ctx, "", "pg_dump", string(kind), "--table=dbo.*", "--table=public.lsnflow_*")
			return errors.Join(err, tx.QueryRowContext(ctx, "SELECT nextval('audit.serial')").Scan(&serial))
		})
		if err != nil {
			return err
		}
		// The restore must undo something in every busy partition.
		if err := i.awaitProgress(ctx); err != nil {
			return err
		}
		tables, err := i.dest.tables(ctx)
		if err != nil {
			return err
		}
		// As a replica, the session fires none of the audit's triggers.
		script := "LOCK public.lsnflow_checkpoint; SET session_replication_role = replica;\n"
		if kind == rowsOnly {
			script += "DELETE FROM " + strings.Join(tables, "; DELETE FROM ") + ";\n"
		}
		script += fmt.Sprintf("%s\nINSERT INTO audit.rewinds (back_to) VALUES (%d); SELECT audit.record_tables(true);", dump, serial)
		return awaitFor(ctx, stopPatience, "a restore without a deadlock", func() error {
			_, err := i.servers.postgresTool(ctx, script, "psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-")
			return err
		})
	}
}

// Each of these leaves a destination table with other rows than the source has.
const (
	dropTable     = "DROP TABLE dbo.{table}"
	truncateTable = "TRUNCATE dbo.{table}"
	swapTable     = `CREATE TABLE dbo.other (LIKE dbo.{table} INCLUDING ALL); SET LOCAL session_replication_role = replica;
		INSERT INTO dbo.other SELECT * FROM dbo.{table} WHERE id % 2 = 0; DROP TABLE dbo.{table}; ALTER TABLE dbo.other RENAME TO {table}`
	dropColumn   = "ALTER TABLE dbo.{table} DROP COLUMN balance"
	retypeColumn = "ALTER TABLE dbo.{table} ALTER COLUMN stamp TYPE integer USING stamp / 10"
)

func damageBusyTable(statements string) func(*incident, context.Context) error {
	return func(i *incident, ctx context.Context) error { return i.damage(ctx, i.busyTable(), statements) }
}

// damageIdleTable takes a table that no commit touches, so that only an audit can notice.
func (i *incident) damageIdleTable(ctx context.Context) error {
	kinds := []string{dropTable, truncateTable, swapTable, dropColumn, retypeColumn}
	return i.damage(ctx, rates, kinds[i.random.IntN(len(kinds))])
}

// damage alters a table under running consumers. They must stop, name it, and leave consistent false.
func (i *incident) damage(ctx context.Context, table, statements string) error {
	i.stops.allow(i.consumers, exitNeedsPerson, `\b`+table+`\b`)
	statements = strings.ReplaceAll(statements, "{table}", table)
	var before, after string
	err := i.dest.betweenCommits(ctx, func(tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, "SELECT audit.digest($1)", table).Scan(&before); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, statements); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, noteDisturbed, table, "damaged"); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT audit.digest($1)", table).Scan(&after)
	})
	if err != nil {
		return err
	}
	if before == after {
		return fmt.Errorf("%s changed no row", statements)
	}
	if err := i.awaitStop(ctx, i.consumers); err != nil {
		return fmt.Errorf("after %s: %w", statements, err)
	}
	return i.dest.isMarked(ctx, false)
}
