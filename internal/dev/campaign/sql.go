//go:build unix

package main

import (
	"context"
	"database/sql"
	"fmt"
)

// executor is a pool of connections, or one of them.
type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func execAll(ctx context.Context, on executor, statements ...string) error {
	for _, statement := range statements {
		if _, err := on.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("at the source, %.200s: %w", statement, err)
		}
	}
	return nil
}

func eachRow(ctx context.Context, db *sql.DB, query string, scan func(*sql.Rows) error, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// eachText is eachRow for a statement whose columns differ between the servers.
func eachText(ctx context.Context, db *sql.DB, query string, visit func(cells []string) error) error {
	return eachRow(ctx, db, query, func(rows *sql.Rows) error {
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		cells, into := make([]string, len(columns)), make([]any, len(columns))
		for i := range cells {
			into[i] = &cells[i]
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		return visit(cells)
	})
}

// readColumn returns the values of a query that has one column.
func readColumn[T any](ctx context.Context, db *sql.DB, query string, args ...any) (values []T, err error) {
	err = eachRow(ctx, db, query, func(rows *sql.Rows) error {
		var value T
		err := rows.Scan(&value)
		values = append(values, value)
		return err
	}, args...)
	return values, err
}
