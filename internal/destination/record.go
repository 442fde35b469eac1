package destination

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// tablesPerStatement bounds the parameters, the compound terms and the locks of a statement about many tables.
const tablesPerStatement = 200

// record is a row of lsnflow_tables: what a destination table was last made to hold.
type record struct {
	Name   Name          `json:"destination"`
	Source *schema.Table `json:"source"`
	// Created is set if lsnflow made the table.
	Created bool `json:"created,omitempty"`
	// Doubted is set if the table may lack the rows that its positions say were applied. Doubt says why.
	Doubted bool   `json:"unfilled,omitempty"`
	Doubt   string `json:"doubt,omitempty"`
	// Earlier holds digests of past definitions. A worker that brings one may be out of date, so it drops no column.
	Earlier []string `json:"earlier,omitempty"`
	// Former names the source columns that have left the definition, and whose last values the table still holds.
	Former []string `json:"former,omitempty"`
	// Dropped names those of them that the source has surely dropped, so that a column of the same name is another one.
	Dropped []string `json:"dropped,omitempty"`
	// Treatments has the columns whose values are not stored as they come.
	Treatments treatments `json:"treatments,omitempty"`
	// ReplacesText is set if the table may hold U+FFFD in place of bad text.
	ReplacesText bool `json:"replaces_text,omitempty"`
	// Renamed holds the table file's names for columns, also for past ones, by the source's name in lower case.
	Renamed map[string]string `json:"renamed,omitempty"`
	// Layout is what the table keeps. Numbering is zero unless that is a past.
	Layout    rules.Layout `json:"layout,omitzero"`
	Numbering numbering    `json:"numbering,omitzero"`
	// StateTime is the Intent's, as of Source.
	StateTime time.Time `json:"state_time,omitzero"`
	// Shape is nil if the worker that wrote the record kept none.
	Shape *shape `json:"shape,omitempty"`

	// hasRows is set if lsnflow's last commit is known to have left rows in the table. It is a column of its own.
	hasRows bool
}

// format returns that of the bookkeeping which a worker must know, to write the table rightly.
func (r record) format() int {
	if r.Layout.IsPlain() && len(r.Treatments) == 0 {
		return plainFormat
	}
	return newestFormat
}

// shape is what the destination's catalog said of a table. Its ids count only within one database and one set of
// bookkeeping tables, because a dump and restore gives every table new ones.
type shape struct {
	Database    string        `json:"database"`
	Bookkeeping string        `json:"bookkeeping,omitempty"`
	ID          string        `json:"id"`
	Storage     string        `json:"storage,omitempty"`
	Columns     []shapeColumn `json:"columns"`
}

type shapeColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
	ID   int64  `json:"id,omitempty"`
	// Source is empty for a column that lsnflow does not write.
	Source string `json:"source,omitempty"`
}

func (s *shape) equal(other *shape) bool {
	if s == nil || other == nil {
		return s == other
	}
	return s.sameIDs(other) && s.ID == other.ID && s.Storage == other.Storage && slices.Equal(s.Columns, other.Columns)
}

// sameIDs reports whether the ids of two shapes can be compared.
func (s *shape) sameIDs(other *shape) bool {
	return s.Database == other.Database && s.Bookkeeping == other.Bookkeeping
}

func (s *shape) index(name string) int {
	return indexOfName(s.Columns, name, func(c shapeColumn) string { return c.Name })
}

// columnID is zero for a column that the table lacks.
func (s *shape) columnID(name string) int64 {
	if at := s.index(name); at >= 0 {
		return s.Columns[at].ID
	}
	return 0
}

// replaces reports whether the later shape has another column of that name than this one had.
func (s *shape) replaces(later *shape, name string) bool {
	return s != nil && s.sameIDs(later) && s.columnID(name) != later.columnID(name)
}

// holder returns the index of the column that holds a source column, or -1.
func (s *shape) holder(source string) int {
	return indexOfName(s.Columns, source, func(c shapeColumn) string { return c.Source })
}

func (b *bookkeeping) readRecord(ctx context.Context, table schema.TableName) (record, error) {
	m := &mapping{source: &schema.Table{Name: table}}
	err := b.readRecords(ctx, []*mapping{m})
	return m.record, err
}

// ofTables returns the condition that selects the bookkeeping rows of some tables, and perhaps of their namesakes.
func (b *bookkeeping) ofTables(mappings []*mapping) (condition string, args []any, byName map[schema.TableName]*mapping) {
	args = []any{b.pipeline}
	byName = make(map[schema.TableName]*mapping, len(mappings))
	for _, m := range mappings {
		args = append(args, m.source.Name.Name)
		byName[m.source.Name] = m
	}
	return "pipeline = ? AND source_table IN (" + list(mappings, func(*mapping) string { return "?" }) + ")", args, byName
}

// readRecords gives each mapping its record, which is zero if there is none.
func (b *bookkeeping) readRecords(ctx context.Context, mappings []*mapping) error {
	for group := range slices.Chunk(mappings, tablesPerStatement) {
		if err := b.readRecordGroup(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

func (b *bookkeeping) readRecordGroup(ctx context.Context, mappings []*mapping) error {
	condition, args, byName := b.ofTables(mappings)
	for _, m := range mappings {
		m.record = record{}
	}
	var name schema.TableName
	var text []byte
	var hasRows sql.NullBool
	return b.db.query(ctx, []any{&name.Schema, &name.Name, &text, &hasRows}, func() error {
		if byName[name] == nil {
			return nil
		}
		byName[name].record.hasRows = hasRows.Bool
		return json.Unmarshal(text, &byName[name].record)
	}, "SELECT source_schema, source_table, definition, "+b.added("has_rows")+" FROM "+b.own(recordsTable)+" WHERE "+condition, args...)
}

// readEnrolments finds which tables have positions, and which were last moved by an older worker, which keeps no has_rows.
func (b *bookkeeping) readEnrolments(ctx context.Context, mappings []*mapping) error {
	condition, args, byName := b.ofTables(mappings)
	for _, m := range mappings {
		m.enrolled, m.uncounted = false, false
	}
	var name schema.TableName
	var next int64
	var counted sql.NullInt64
	return b.db.query(ctx, []any{&name.Schema, &name.Name, &next, &counted}, func() error {
		if m := byName[name]; m != nil {
			m.enrolled = true
			m.uncounted = m.uncounted || !counted.Valid || counted.Int64 != next
		}
		return nil
	}, "SELECT source_schema, source_table, next_offset, "+b.added("counted_offset")+" FROM "+b.own(offsetsTable)+" WHERE "+condition, args...)
}

// added returns a column that upgradeDefinitions adds, or NULL if that has not run.
func (b *bookkeeping) added(column string) string {
	if b.upgraded {
		return column
	}
	return "NULL"
}

// writeRecord queues its statements.
func (b *bookkeeping) writeRecord(r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	b.forget(recordsTable, r.Source.Name)
	b.db.execLater("INSERT INTO "+b.own(recordsTable)+" ("+tableKey+", definition, has_rows) VALUES (?, ?, ?, ?, ?)",
		b.tableArgs(r.Source.Name, string(text), r.hasRows)...)
	return nil
}

// recordAsFound writes m.record with the table's present shape. It also updates the table's positions, for two reasons:
// that marks has_rows as current, and it makes them newer than any row that lsnflow has just rewritten, as
// Rewriter.Survives needs.
func (b *bookkeeping) recordAsFound(m *mapping) error {
	m.record.Shape = m.shape
	m.record.hasRows = m.hasRows
	if format := m.record.format(); format > plainFormat {
		b.db.execLater("UPDATE "+b.own(checkpointTable)+" SET format = ? WHERE pipeline = ? AND format < ?", format, b.pipeline, format)
	}
	if m.enrolled {
		b.db.execLater("UPDATE "+b.own(offsetsTable)+" SET deletes = CASE WHEN counted_offset = next_offset THEN deletes END, "+
			"counted_offset = next_offset WHERE "+ofTable, b.tableArgs(m.source.Name)...)
	}
	return b.writeRecord(m.record)
}
