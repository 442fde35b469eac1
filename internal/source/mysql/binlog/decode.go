package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/lsnflow/lsnflow/schema"
)

const (
	// mostTableMaps bounds those that are remembered, since a table gets a new id each time that the server opens it.
	mostTableMaps = 4096
	tableIDSize   = 6
	// withoutForeignKeys is a flag of the rows that a session wrote with foreign_key_checks off.
	withoutForeignKeys = 2
)

// Table is a table as it was when some rows were logged. Rows of one definition mostly share one.
type Table struct {
	Name schema.TableName
	// Map is nil until rows are decoded.
	Map *replication.TableMapEvent
	// Unsigned holds such columns by their places. Their values come as signed ones, with the same bits.
	Unsigned map[int]bool
	raw      []byte
}

// Rows is what one event holds of a statement's changes.
type Rows struct {
	Table *Table
	Op    schema.Op
	// Images holds the driver's values, which share the event's memory. An update has its old row, and then its new one.
	// It is nil if they cannot be read in full.
	Images [][]any
	// Cascades is false if the session had foreign keys turned off.
	Cascades bool
	// At is the event's place in its file.
	At int64
}

// Statement is one that was logged as text, which may hold values.
type Statement struct {
	Text, Database string
	SQLMode        uint64
	thread         uint32
}

// decoder turns events into rows and statements. It leaves the tables that nobody wants unread.
type decoder struct {
	flavor string
	parser *replication.BinlogParser
	tables map[uint64]*Table
}

// prepare is called between transactions, with the present format.
func (d *decoder) prepare(format []byte) error {
	if d.parser != nil && len(d.tables) < mostTableMaps {
		return nil
	}
	d.parser, d.tables = replication.NewBinlogParser(), map[uint64]*Table{}
	d.parser.SetFlavor(d.flavor)
	d.parser.SetParseTime(true)
	d.parser.SetRenderJSONAsMySQLText(true)
	d.parser.SetRowsEventDecodeFunc(func(e *replication.RowsEvent, data []byte) error {
		err := e.Decode(data)
		// The parser would forget its table maps, which are the same for most statements.
		e.Flags &^= replication.RowsEventStmtEndFlag
		return err
	})
	_, err := d.parser.Parse(format)
	return err
}

func (d *decoder) noteTable(e event) {
	id := mysql.FixedLengthInt(e.body()[:tableIDSize])
	if known := d.tables[id]; known != nil && bytes.Equal(known.raw[headerSize:], e.body()) {
		return
	}
	// Two bytes of flags precede the names, each of which has a length before it and a zero after it.
	database := e.body()[tableIDSize+2:]
	name := database[int(database[0])+2:]
	d.tables[id] = &Table{Name: schema.TableName{Schema: string(database[1 : 1+int(database[0])]), Name: string(name[1 : 1+int(name[0])])}, raw: e.raw}
}

// opOf returns zero for an event that holds no rows.
func opOf(kind replication.EventType) schema.Op {
	switch kind {
	case replication.WRITE_ROWS_EVENTv1, replication.WRITE_ROWS_EVENTv2, replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:
		return schema.OpCreate
	case replication.UPDATE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv2, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1,
		replication.PARTIAL_UPDATE_ROWS_EVENT:
		return schema.OpUpdate
	case replication.DELETE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv2, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		return schema.OpDelete
	}
	return 0
}

// rows returns none for a table that is not wanted. The library's errors are dropped, as they may quote a value.
func (d *decoder) rows(e event, wanted func(*Table, schema.Op) bool) (rows Rows, err error) {
	table := d.tables[mysql.FixedLengthInt(e.body()[:tableIDSize])]
	if table == nil {
		return rows, fmt.Errorf("the binlog has rows of no table at %d", e.at)
	}
	op := opOf(e.kind())
	if !wanted(table, op) {
		return rows, nil
	}
	flags := binary.LittleEndian.Uint16(e.body()[tableIDSize:])
	rows = Rows{Table: table, Op: op, Cascades: flags&withoutForeignKeys == 0, At: e.at}
	if table.Map == nil {
		parsed, err := d.parser.Parse(table.raw)
		if err != nil {
			return rows, nil
		}
		table.Map = parsed.Event.(*replication.TableMapEvent)
		// Given the bitmap, the library would build this map again for each row.
		table.Unsigned, table.Map.SignednessBitmap = table.Map.UnsignedMap(), nil
	}
	if len(table.Map.ColumnName) == 0 || e.kind() == replication.PARTIAL_UPDATE_ROWS_EVENT {
		return rows, nil
	}
	if parsed, err := d.parser.Parse(e.raw); err == nil {
		decoded := parsed.Event.(*replication.RowsEvent)
		if !slices.ContainsFunc(decoded.SkippedColumns, func(skipped []int) bool { return len(skipped) > 0 }) {
			rows.Images = decoded.Rows
		}
	}
	return rows, nil
}

func isStatement(kind replication.EventType) bool {
	return kind == replication.QUERY_EVENT || kind == replication.MARIADB_QUERY_COMPRESSED_EVENT || kind == replication.EXECUTE_LOAD_QUERY_EVENT
}

func (d *decoder) statement(e event) (_ Statement, err error) {
	query := new(replication.QueryEvent)
	switch e.kind() {
	case replication.QUERY_EVENT:
		err = query.Decode(e.body())
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		// It is a query with a second header.
		const header = 13
		err = query.Decode(slices.Concat(e.body()[:header], e.body()[2*header:]))
	default:
		var parsed *replication.BinlogEvent
		if parsed, err = d.parser.Parse(e.raw); err == nil {
			query = parsed.Event.(*replication.QueryEvent)
		}
	}
	if err != nil {
		return Statement{}, fmt.Errorf("cannot read the statement at %d in the binlog", e.at)
	}
	s := Statement{Text: string(query.Query), Database: string(query.Schema), thread: query.SlaveProxyID}
	// The session's variables begin with four bytes of flags, and then its sql_mode. Each follows a code.
	if variables := query.StatusVars; len(variables) >= 14 && variables[0] == 0 && variables[5] == 1 {
		s.SQLMode = binary.LittleEndian.Uint64(variables[6:])
	}
	return s, nil
}
