package destination

import (
	"context"
	"database/sql"
	"encoding"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// The versions of the bookkeeping. Every version keeps lsnflow_checkpoint.format. A pipeline stays at the first until one of
// its tables has columns that a worker of that version would leave wrong.
const (
	plainFormat  = 1
	newestFormat = 2
)

const (
	checkpointTable = "lsnflow_checkpoint"
	offsetsTable    = "lsnflow_offsets"
	parkedTable     = "lsnflow_parked"
	recordsTable    = "lsnflow_tables"
	proofsTable     = "lsnflow_proofs"
	identityTable   = "lsnflow_identity"
)

var bookkeepingTables = []string{checkpointTable, offsetsTable, parkedTable, recordsTable, proofsTable, identityTable}

// bookkeeping is one pipeline's part of lsnflow's own tables. It creates them, and keeps the records of the user's tables.
type bookkeeping struct {
	db       *connection
	pipeline string
	// upgraded is set once the tables are known to have all that upgradeDefinitions adds.
	upgraded bool
	// identity is that of the database, as of Init or Plan.
	identity string
}

// ofTable selects a source table's bookkeeping rows, given tableArgs.
const ofTable = "pipeline = ? AND source_schema = ? AND source_table = ?"

func (b *bookkeeping) tableArgs(table schema.TableName, more ...any) []any {
	return append([]any{b.pipeline, table.Schema, table.Name}, more...)
}

// own returns the quoted name of a bookkeeping table.
func (b *bookkeeping) own(table string) string {
	return b.db.dialect.Place(Name{Table: table}).String()
}

// forget queues the delete of a bookkeeping table's rows about a source table.
func (b *bookkeeping) forget(own string, table schema.TableName) {
	b.db.execLater("DELETE FROM "+b.own(own)+" WHERE "+ofTable, b.tableArgs(table)...)
}

// forgetPipeline deletes the pipeline's rows in some bookkeeping tables, in that order.
func (b *bookkeeping) forgetPipeline(ctx context.Context, tables ...string) error {
	for _, table := range tables {
		if _, err := b.db.exec(ctx, "DELETE FROM "+b.own(table)+" WHERE pipeline = ?", b.pipeline); err != nil {
			return err
		}
	}
	return nil
}

// hasBookkeeping reports whether the bookkeeping tables exist, in a format that this version reads.
func (b *bookkeeping) hasBookkeeping(ctx context.Context) (bool, error) {
	if err := b.db.connect(ctx, false); err != nil || b.db.conn == nil {
		return false, err
	}
	found, err := b.db.describe(ctx, []Name{b.db.dialect.Place(Name{Table: checkpointTable}), b.db.dialect.Place(Name{Table: proofsTable})})
	if err != nil || found[0] == nil {
		return false, err
	}
	b.upgraded = found[1] != nil
	var newest int
	err = b.db.queryRow(ctx, []any{&newest}, "SELECT COALESCE(MAX(format), 0) FROM "+b.own(checkpointTable))
	if newest > newestFormat {
		err = fault.New(fault.Format, "%s has format %d, and this lsnflow reads up to %d", checkpointTable, newest, newestFormat).
			Fix("upgrade lsnflow")
	}
	return err == nil, err
}

// missingDefinitions returns the statements that complete the bookkeeping, given what hasBookkeeping found.
func (b *bookkeeping) missingDefinitions(hasTables bool) []string {
	switch {
	case !hasTables:
		return append(b.baseDefinitions(), b.upgradeDefinitions()...)
	case !b.upgraded:
		return b.upgradeDefinitions()
	}
	return nil
}

const (
	tableColumns = "pipeline NAME, source_schema NAME, source_table NAME, "
	tableKey     = "pipeline, source_schema, source_table"
)

func (b *bookkeeping) baseDefinitions() []string {
	return []string{
		b.createOwn(checkpointTable, `pipeline NAME, lsn WORD, consistent FLAG, source_time MOMENT, published_at MOMENT, epoch NUMBER,
			cut_number NUMBER, cut_consistent FLAG, cut_topic_id WORD, cut_next_offset NUMBER, shared FLAG, version NUMBER, id WORD,
			format NUMBER, PRIMARY KEY (pipeline)`),
		// The second key is there for its index, which finds the partitions that are not streaming.
		b.createOwn(offsetsTable, tableColumns+`partition_number NUMBER, next_offset NUMBER, lsn WORD, phase WORD, seen_at MOMENT,
			topic LONG, topic_id WORD, PRIMARY KEY (`+tableKey+`, partition_number), UNIQUE (phase, `+tableKey+`, partition_number)`),
		b.createOwn(parkedTable, tableColumns+"row_key LONG, reason LONG, parked_at MOMENT, key_hash WORD, PRIMARY KEY ("+tableKey+", key_hash)"),
		b.createOwn(recordsTable, tableColumns+"definition LONG, PRIMARY KEY ("+tableKey+")"),
	}
}

// upgradeDefinitions adds what format 1 began without. A worker that knows none of it still runs, and moves
// next_offset without counted_offset, which shows that what was counted is out of date.
func (b *bookkeeping) upgradeDefinitions() []string {
	add := func(table, column, typeName string) string {
		return "ALTER TABLE " + b.own(table) + " ADD " + column + " " + b.declaredType(typeName, 0) + " NULL"
	}
	return []string{
		add(offsetsTable, "deletes", "bigint"),
		add(offsetsTable, "counted_offset", "bigint"),
		add(recordsTable, "has_rows", "bit"),
		b.createOwn(proofsTable, tableColumns+"unproven FLAG, sweep_due FLAG, cause LONG, break_id LONG, revision WORD, "+
			"PRIMARY KEY ("+tableKey+"), UNIQUE (unproven, "+tableKey+")"),
		b.createOwn(identityTable, "pipeline NAME, fingerprint WORD, PRIMARY KEY (pipeline)"),
	}
}

func (b *bookkeeping) declaredType(name string, length int) string {
	return b.db.dialect.ColumnType(schema.Column{Type: schema.NewType(name, length, 0, 0)})
}

// createOwn returns the definition of a bookkeeping table, whose columns have words in upper case for types.
func (b *bookkeeping) createOwn(table, columns string) string {
	types := strings.NewReplacer(
		"NAME", b.declaredType("nvarchar", 128)+" NOT NULL", "LONG", b.declaredType("nvarchar", schema.Unbounded)+" NOT NULL",
		"WORD", b.declaredType("varchar", 64)+" NOT NULL", "MOMENT", b.declaredType("varchar", 40),
		"NUMBER", b.declaredType("bigint", 0)+" NOT NULL", "FLAG", b.declaredType("bit", 0)+" NOT NULL")
	return "CREATE TABLE " + b.own(table) + " (" + types.Replace(columns) + ")"
}

// timeText returns t as the bookkeeping tables hold it: text in UTC, or NULL for the zero time.
func timeText(t time.Time) sql.NullString {
	return sql.NullString{String: t.UTC().Format("2006-01-02T15:04:05.000000000Z"), Valid: !t.IsZero()}
}

// parsedText scans a text column into a value that parses it. NULL leaves the value as it is.
type parsedText struct{ into encoding.TextUnmarshaler }

func (s parsedText) Scan(value any) error {
	var text sql.NullString
	if err := text.Scan(value); err != nil || !text.Valid {
		return err
	}
	return s.into.UnmarshalText([]byte(text.String))
}
