package polled

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/overlap"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// marks are the rows of a table or a log, each with a rowversion or a time that says when it was written.
type marks struct {
	db     *sqlserver.Database
	object schema.TableName
	column source.Column
	// inUTC is false if a time without a zone may be on the server's wall clock.
	inUTC   bool
	overlap time.Duration
}

func marksOf(db *sqlserver.Database, object schema.TableName, column source.Column, capture rules.Capture) marks {
	return marks{db: db, object: object, column: column, overlap: cmp.Or(capture.Overlap, rules.DefaultOverlap)}
}

func isRowversion(t schema.Type) bool { return t.Name == "rowversion" }

func isTime(t schema.Type) bool {
	return t.Kind() == schema.KindDateTime || t.Kind() == schema.KindDateTimeOffset
}

// rewoundCause is the gap of a counter that is lower than it was.
const rewoundCause = "the database's counter of changes has gone back, as after a restore"

// begin returns the watermark of all that is committed now.
func (m marks) begin(ctx context.Context) (source.Watermark, error) {
	if isTime(m.column.Type) {
		return m.beginTimes(ctx)
	}
	versions, err := readVersions(ctx, m.db)
	return source.Watermark{Mark: versions.settled}, err
}

// rewound reports whether the rowversions that a watermark has passed will be given out again.
func (m marks) rewound(ctx context.Context, at source.Watermark) (bool, error) {
	if isTime(m.column.Type) {
		return false, nil
	}
	versions, err := readVersions(ctx, m.db)
	return err == nil && versions.last < at.Mark, err
}

// poll returns a page of rows, which begin with the columns of t.
func (m marks) poll(ctx context.Context, t *source.Table, from source.Watermark, limit int) (source.Poll, error) {
	if isTime(m.column.Type) {
		return m.pollTimes(ctx, t, from, limit)
	}
	// The bound is taken first, in a statement of its own. Numbers are not taken in commit order, and none below it is still open.
	versions, err := readVersions(ctx, m.db)
	switch {
	case err != nil:
		return source.Poll{}, err
	case versions.last < from.Mark:
		return source.Poll{}, source.LostPolls(t.Name, rewoundCause)
	case versions.settled <= from.Mark:
		return source.Poll{Next: from, Awaited: versions.awaited()}, nil
	}
	poll, err := m.readPage(ctx, t, span{from.Mark, versions.settled}, from.Page, limit)
	poll.Next.Mark, poll.Awaited = versions.settled, versions.awaited()
	if poll.More {
		// Rows can share a rowversion, as SELECT INTO copies it.
		poll.Next.Mark = m.number(poll.Next.Page[0]) - 1
	}
	return poll, err
}

// versions are the database's: the last one given out, and the last below which no transaction is open.
type versions struct{ last, settled int64 }

func (v versions) awaited() int64 {
	if v.settled < v.last {
		return v.last
	}
	return 0
}

func readVersions(ctx context.Context, db *sqlserver.Database) (versions, error) {
	var active, last []byte
	if err := db.One(ctx, "read the lowest open rowversion", "SELECT MIN_ACTIVE_ROWVERSION(), @@DBTS", nil, &active, &last); err != nil {
		return versions{}, err
	}
	return versions{last: versionNumber(last), settled: versionNumber(active) - 1}, nil
}

func versionNumber(version []byte) int64 { return int64(binary.BigEndian.Uint64(version)) }

// number returns a value of the column as a Watermark holds it.
func (m marks) number(value schema.Value) int64 {
	if isTime(m.column.Type) {
		return value.Int()
	}
	return versionNumber([]byte(value.Text()))
}

// operand adds a mark to args, and returns the expression that stands for it in the column's own type.
func (m marks) operand(mark int64, args *[]any) string {
	value := schema.TextValue(string(binary.BigEndian.AppendUint64(nil, uint64(mark))))
	if isTime(m.column.Type) {
		value = schema.TimeValue(overlap.TimeOf(mark))
	}
	*args = append(*args, mssql.Argument(m.column.Type, value))
	return mssql.Typed(len(*args), m.column.Column)
}

// span holds the marks above one, up to another. Zero is below all.
type span struct{ above, through int64 }

func (m marks) within(s span, args *[]any) string {
	ref := "t." + mssql.Quote(m.column.Name)
	condition := ref + " <= " + m.operand(s.through, args)
	if s.above > 0 {
		condition += " AND " + ref + " > " + m.operand(s.above, args)
	}
	return condition
}

// readPage reads in the order of mark and key, so a page can end among equal marks. Of Next, it sets only Page.
func (m marks) readPage(ctx context.Context, t *source.Table, s span, after schema.Row, limit int) (source.Poll, error) {
	chunk, err := m.db.ReadRange(ctx, sqlserver.Range{
		Rows:    t.OrderedBy(m.column),
		Clauses: func(args *[]any) (string, string) { return sqlserver.QuoteTable(m.object), m.within(s, args) },
	}, after, limit)
	return source.Poll{Rows: chunk.Rows, Bytes: chunk.Bytes, More: err == nil && !chunk.Last, Next: source.Watermark{Page: chunk.Next.After}}, err
}

// edge returns the lowest or the highest mark that meets a condition, or zero.
func (m marks) edge(ctx context.Context, direction, condition string, args []any) (int64, error) {
	ref := "t." + mssql.Quote(m.column.Name)
	var found any
	err := m.db.Glance(ctx, "read a mark of "+m.object.String(),
		"SELECT (SELECT TOP (1) "+ref+" FROM "+sqlserver.QuoteTable(m.object)+" t WHERE "+condition+" ORDER BY "+ref+" "+direction+")", args, &found)
	if err != nil || found == nil {
		return 0, err
	}
	value, fits := mssql.Converter(m.column.Type)(found)
	if !fits {
		return 0, &source.MisfitError{Table: m.object, Column: m.column.Name, Type: m.column.Type}
	}
	return m.number(value), nil
}
