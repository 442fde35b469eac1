package rules

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/internal/match"
)

const (
	// mostNames bounds the file's tables and columns, with each column counted once for each of its entry's patterns.
	mostNames = 20_000
	// mostMistakes keeps the message short when each entry has the same one.
	mostMistakes = 20
	// longestName is SQL Server's limit, in characters.
	longestName = 128
)

// addFile compiles the table file into the set.
func (s *Set) addFile(path string) error {
	items, err := readEntries(path)
	if err != nil {
		return err
	}
	var errs []error
	names := 0
	for _, item := range items {
		var e entry
		err := e.read(item, "an entry", entryOptions)
		names += len(e.match) * (1 + len(e.key) + len(e.where) + len(e.redact) + len(e.rename) + len(e.track))
		if names > mostNames {
			return item.problem("the file names more than %d tables and columns", mostNames).Fix("cover several tables with one *")
		}
		if err == nil {
			err = s.addEntry(e)
		}
		if err != nil && len(errs) < mostMistakes {
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	return s.checkNamedTables()
}

func readEntries(path string) ([]node, error) {
	root, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	const remedy = "begin the file with `tables:`, and indent the entries below it"
	pairs, err := root.pairs("the table file")
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		if p.key.text() != "tables" {
			return nil, p.key.problem("the table file has the unknown key %s", p.key.text()).Fix(remedy)
		}
	}
	return pairs[0].value.items("tables")
}

func (s *Set) addEntry(e entry) error {
	for i, column := range e.key {
		if slices.ContainsFunc(e.key[:i], func(p pair) bool { return strings.EqualFold(p.value.text(), column.value.text()) }) {
			return column.value.problem("the key has %s twice", column.value.text()).Fix("keep one")
		}
	}
	for _, p := range e.rename {
		if utf8.RuneCountInString(p.value.text()) > longestName {
			return p.value.problem("the new name of %s is longer than %d characters", p.key.text(), longestName).Fix("shorten it")
		}
	}
	for _, table := range e.match {
		if err := s.addTable(e, table.value); err != nil {
			return err
		}
	}
	if e.name == nil {
		return nil
	}
	return s.addName(e)
}

// addTable adds an entry's rules for one of its patterns. As in the lists, a pattern without a schema means dbo, but
// keeps columns and rows back in every schema.
func (s *Set) addTable(e entry, table node) error {
	readTables := match.Tables
	if len(slices.Concat(e.key, e.name, e.rename, e.mode, e.track, e.metadata, e.capture)) == 0 {
		readTables = match.TablesInAnySchema
	}
	tables, err := readTables(table.place(), []string{table.text()})
	if err != nil {
		return err
	}
	s.Named.Tables = append(s.Named.Tables, tables...)

	var errs []error
	// column returns a list of one, or an empty one after an error.
	column := func(read func(string, []string) (match.List, error), name node) match.List {
		patterns, err := read(name.place(), []string{tables[0].String() + "." + match.Quote(name.text())})
		errs = append(errs, err)
		return patterns
	}
	for _, p := range e.redact {
		patterns := column(match.ColumnsInAnySchema, p.key)
		if p.value.text() == drop {
			s.Columns.Exclude = append(s.Columns.Exclude, patterns...)
			s.drops = append(s.drops, patterns...)
		} else {
			s.addClause(patterns, Clause{Mask: Mask(p.value.text())})
		}
	}
	for _, p := range e.where {
		test, _ := readTest(p.value, p.key.text()) // reading the entry has checked it
		s.addClause(column(match.ColumnsInAnySchema, p.key), Clause{Test: &test})
	}
	var key match.List
	for _, p := range e.key {
		key = append(key, column(match.Columns, p.value)...)
	}
	if key != nil {
		s.keys = append(s.keys, key)
		s.Named.Columns = append(s.Named.Columns, key...)
	}
	for _, p := range e.rename {
		for _, from := range column(match.Columns, p.key) {
			s.columnRenames = append(s.columnRenames, ColumnRename{From: from, To: p.value.text()})
			s.Named.Columns = append(s.Named.Columns, from)
		}
	}
	for _, p := range e.track {
		s.Named.Columns = append(s.Named.Columns, column(match.Columns, p.value)...)
	}
	s.addOptions(e, tables[0])
	return errors.Join(errs...)
}

func (s *Set) addName(e entry) error {
	name := e.name[0].value
	from, _ := match.ParseTable(e.match[0].value.text()) // addTable has parsed it as a pattern
	if len(e.match) > 1 || !s.Named.Tables[len(s.Named.Tables)-1].Exact() {
		return name.problem("several tables cannot share the name %s", name.text()).
			Fix("match one table, without a *, or name them all with LSNFLOW_DEST_TABLE")
	}
	patterns, err := match.Tables(name.place(), []string{name.text()})
	if err != nil {
		return err
	}
	if !patterns[0].Exact() || strings.ContainsAny(name.text(), "{}") {
		return name.problem("%s is a pattern or a template", name.text()).Fix("write the table's name; LSNFLOW_DEST_TABLE takes a template")
	}
	to, _ := match.ParseTable(name.text())
	for _, other := range s.renames {
		switch {
		case sameTable(other.from, from) && other.to != to:
			return name.problem("%s is named %s, but %s names it %s", from, to, other.place, other.to).Fix("keep one")
		case !sameTable(other.from, from) && sameTable(other.to, to):
			return name.problem("%s is named %s, as %s is by %s", from, to, other.from, other.place).Fix("give each its own name")
		}
	}
	s.renames = append(s.renames, rename{from, to, name.place()})
	return nil
}

// checkNamedTables finds the disagreements that need no list of tables to show.
func (s *Set) checkNamedTables() error {
	for _, pattern := range s.Named.Tables {
		if table, _ := match.ParseTable(pattern.String()); pattern.Exact() {
			if err := s.Check(table); err != nil {
				return err
			}
		}
	}
	return nil
}
