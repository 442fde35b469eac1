// Package rules compiles what users say about single tables and columns, once for every command and worker.
package rules

import (
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/match"
	"github.com/lsnflow/lsnflow/schema"
)

// Settings holds the lists of the same names, as they are written.
type Settings struct {
	Tables, ExcludeTables, SkipLoad, AcceptRowSecurity []string
	Columns, ExcludeColumns, KeyColumns                []string
	DestRename                                         []string
	// File is the path of the table file, or empty.
	File    string
	HashKey string
}

// Set is the compiled Settings. Each of its patterns knows where it was written. The zero value takes every table as it is.
type Set struct {
	Filter   match.Filter
	SkipLoad match.List
	// AcceptRowSecurity matches the tables that are published in spite of a security policy.
	AcceptRowSecurity match.List
	Columns           ColumnLists
	// Clauses holds the table file's masks and conditions.
	Clauses Clauses
	HashKey HashKey
	// Named holds the table file's tables, and its columns other than those to drop. Each must match something.
	Named struct{ Tables, Columns match.List }

	keyColumns match.List
	// drops is the table file's part of Columns.Exclude.
	drops match.List
	// keys holds the table file's, one for each pattern of an entry.
	keys          []match.List
	renames       []rename
	columnRenames []ColumnRename
	options       []tableOption
}

// Compile reports every mistake that shows without a server, in an error that matches fault.ErrSettings.
func Compile(settings Settings) (*Set, error) {
	var (
		s    Set
		errs [8]error
	)
	s.Filter, errs[0] = match.NewFilter(settings.Tables, settings.ExcludeTables)
	s.SkipLoad, errs[1] = match.Tables("LSNFLOW_SKIP_LOAD", settings.SkipLoad)
	s.AcceptRowSecurity, errs[2] = match.Tables("LSNFLOW_ACCEPT_ROW_SECURITY", settings.AcceptRowSecurity)
	s.Columns, errs[3] = NewColumnLists(settings.Columns, settings.ExcludeColumns)
	s.keyColumns, errs[4] = match.Columns("LSNFLOW_KEY_COLUMNS", settings.KeyColumns)
	s.renames, errs[5] = parseRenames(settings.DestRename)
	s.HashKey, errs[6] = newHashKey(settings.HashKey)
	if settings.File != "" {
		errs[7] = s.addFile(settings.File)
	}
	return &s, errors.Join(errs[:]...)
}

// Key is the user's choice of the columns that identify a table's rows.
type Key struct {
	Columns match.List
	// Binding is false for a key that only serves a table without a primary key or a unique index.
	Binding bool
}

// Key takes the name that a table is published under, and then any other name that it has.
func (s *Set) Key(names ...schema.TableName) Key {
	if keys := s.fileKeys(names); len(keys) > 0 {
		return Key{Columns: keys[0], Binding: true}
	}
	return Key{Columns: slices.DeleteFunc(slices.Clone(s.keyColumns), func(p match.Pattern) bool { return !p.Table(names[0]) })}
}

func (s *Set) fileKeys(names []schema.TableName) (keys []match.List) {
	for _, key := range s.keys {
		if slices.ContainsFunc(names, key[0].Table) {
			keys = append(keys, key)
		}
	}
	return keys
}
