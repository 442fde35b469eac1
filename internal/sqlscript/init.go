package sqlscript

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
)

// Database is the one that a sandbox's settings should name.
type Database struct {
	Name, URL string
	Tables    int
}

// leadingUse matches the USE at a batch's start, with the name in brackets or bare.
var leadingUse = regexp.MustCompile(`(?i)^USE(?:\s*\[((?:[^\]]|\]\])+)\]|\s+([\pL_][\pL\pN_@#$]*))`)

// Init runs scripts in a new sandbox, and returns the database that they filled. Management Studio scripts a table for
// a database that exists, so a USE at the start of a batch first creates the one that it names.
func (s *Session) Init(ctx context.Context, scripts []*Script) (Database, error) {
	for _, script := range scripts {
		err := s.run(ctx, script, func(b batch) error {
			found := leadingUse.FindStringSubmatch(b.text[b.code:])
			if found == nil {
				return nil
			}
			name := strings.ReplaceAll(found[1], "]]", "]") + found[2]
			_, err := s.conn.ExecContext(ctx, "IF DB_ID(@p1) IS NULL CREATE DATABASE "+quote(name), name)
			return err
		})
		if err != nil {
			return Database{}, err
		}
	}
	return s.filled(ctx)
}

func quote(name string) string { return "[" + strings.ReplaceAll(name, "]", "]]") + "]" }

// filled prefers the current database, and then the newest. A generated script ends in master, which cannot be captured.
func (s *Session) filled(ctx context.Context) (Database, error) {
	names, err := s.databases(ctx)
	if err != nil {
		return Database{}, err
	}
	for _, name := range names {
		var tables int
		err := s.conn.QueryRowContext(ctx, "USE "+quote(name)+"; SELECT COUNT(*) FROM sys.tables WHERE is_ms_shipped = 0").Scan(&tables)
		switch {
		case err != nil:
			return Database{}, fmt.Errorf("count the tables of %s: %w", name, err)
		case tables > 0 && name == "master":
			return Database{}, fault.Settings("the script creates its tables in master, where changes cannot be captured").
				Fix("put USE and another database's name before them")
		case tables > 0:
			return Database{name, s.urlOf(name), tables}, nil
		}
	}
	return Database{Name: names[0], URL: s.urlOf(names[0])}, nil
}

func (s *Session) databases(ctx context.Context) (names []string, err error) {
	rows, err := s.conn.QueryContext(ctx, `SELECT name FROM sys.databases
		ORDER BY CASE WHEN name = 'master' THEN 2 WHEN name = DB_NAME() THEN 0 ELSE 1 END, database_id DESC`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}
