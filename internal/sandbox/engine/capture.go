package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/sandbox/syntax"
	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

const (
	scanInterval        = 20 * time.Millisecond
	transactionsPerScan = 500
	scansKept           = 32
	dummyAfter          = 300 * value.Second
)

// RunCapture is the capture job of every database. It returns when ctx ends.
func (s *Server) RunCapture(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(scanInterval):
		}
		for _, db := range s.allDatabases() {
			if !db.capture.TryAcquire(1) {
				continue
			}
			if job := db.job.setting("capture"); !job.stopped && !job.missing && db.state.Load().cdcEnabled {
				_ = db.drain(ctx) // a failure is reported in sys.dm_cdc_errors
			}
			db.capture.Release(1)
		}
	}
}

func (s *Session) scanNow(arguments) {
	if s.depth > 0 {
		value.Raise(value.Unsupported, "The stand-in cannot scan the log inside a transaction.")
	}
	s.holdCapture()
	s.requireCDC()
	if err := s.tx.db.drain(s.ctx); err != nil {
		panic(err)
	}
}

// drain captures what was committed before it began, up to the first
// transaction that fails. Its caller holds the capture lock.
func (db *database) drain(ctx context.Context) *value.Error {
	if db.server.faults.holdup.Load() != nil {
		now := db.server.now(value.DateTime)
		db.job.note(scanSession{began: now, ended: now, emptyScans: 1})
		return nil
	}
	pending, limit := len(db.state.Load().log), transactionsPerScan
	for {
		n := min(pending, limit)
		err := db.scan(ctx, n)
		switch {
		case err != nil && n > 1:
			limit = 1
		case err != nil || n == pending:
			return err
		default:
			pending -= n
		}
	}
}

// scan captures the log's oldest commits, in one transaction of its own.
func (db *database) scan(ctx context.Context, commits int) *value.Error {
	s := &Session{server: db.server, tx: db.begin(), ctx: ctx}
	report := scanSession{began: db.server.now(value.DateTime)}
	report.failure = value.Catch(func() {
		if commits == 0 {
			s.markIdle(report.began)
			return
		}
		c := capturer{Session: s, mapping: s.tx.edit(s.tx.metadata(timeMapping))}
		for _, committed := range s.tx.base.log[:commits] {
			c.capture(committed)
		}
	})
	if report.failure == nil {
		s.tx.captured = commits
		s.tx.commit()
	}
	// A scan counts as empty only if it saw the whole log captured.
	if report.ended = db.server.now(value.DateTime); commits == 0 {
		if len(db.state.Load().log) > 0 {
			return nil
		}
		report.emptyScans = 1
	}
	db.job.note(report)
	return report.failure
}

var noTransaction = value.OfString("\x00")

// markIdle maps the log's end once the newest mapped LSN has grown old.
func (s *Session) markIdle(now value.Value) {
	mapping := s.tx.metadata(timeMapping)
	newest, ok := mapping.rows().Max()
	if ok && len(s.tx.base.log) == 0 && now.N-mapping.values(newest)[endTimeAt].N > dummyAfter {
		s.tx.edit(mapping).put(lsnValue(s.tx.base.lsn), now, now, noTransaction, lsnValue(s.tx.base.lsn))
	}
}

// capturer copies commits from the log into change tables.
type capturer struct {
	*Session
	mapping *table
	commit  commit
	command int // commands of the commit that came before the current record
}

func (c *capturer) capture(committed commit) {
	c.commit, c.command = committed, 0
	mapped := false
	for _, r := range committed.records {
		if r.enabledAt != 0 {
			c.mapping.put(lsnValue(r.enabledAt), committed.ended, committed.ended, noTransaction, lsnValue(r.enabledAt))
		}
		for _, id := range r.instances {
			changes, edited := c.tx.tables[id]
			if !edited {
				if changes = c.tx.table(id); changes == nil {
					continue // the instance was dropped
				}
				changes = c.tx.edit(changes)
			}
			if mapped = true; r.ddl != "" {
				c.followDDL(changes, r)
			} else {
				c.copyChanges(changes, r)
			}
		}
		c.command += len(r.changes)
	}
	if lsn := lsnValue(committed.lsn); mapped {
		c.mapping.put(lsn, committed.began, committed.ended, value.OfString(lsn.S[2:]), lsnValue(committed.lsn-1))
	}
}

func (r *record) position(columnID int) int {
	return slices.IndexFunc(r.columns, func(c column) bool { return c.id == columnID })
}

// Values of __$operation.
const (
	deleted = iota + 1
	inserted
	beforeUpdate
	afterUpdate
)

func (c *capturer) copyChanges(changes *table, r record) {
	// positions is -1 for a column that is always NULL: dropped, or computed.
	positions := make([]int, len(changes.instance.columns))
	for i, id := range changes.instance.columns {
		if positions[i] = r.position(id); positions[i] >= 0 && r.columns[positions[i]].Computed != nil {
			positions[i] = -1
		}
	}
	stored := make([]value.Value, len(r.columns))
	image := func(packed string, row []value.Value) []value.Value {
		clear(stored[value.Unpack(stored, packed):])
		for i, at := range positions {
			if row[firstData+i] = value.Null; at >= 0 {
				row[firstData+i] = stored[at]
			}
		}
		return row
	}
	before, after := make([]value.Value, len(changes.columns)), make([]value.Value, len(changes.columns))
	lsn, everyColumn := lsnValue(c.commit.lsn), updateMask(len(positions), func(int) bool { return true })
	for n, ch := range r.changes {
		c.step()
		put := func(operation int, mask string, row []value.Value) {
			row[0], row[2], row[3], row[4] = lsn, lsnValue(ch.sequence), value.OfInt(operation), value.OfString(mask)
			row[len(row)-1] = value.OfInt(c.command + n + 1)
			changes.put(inDatabaseCodePage(changes, row)...)
		}
		switch {
		case ch.before == "":
			put(inserted, everyColumn, image(ch.after, after))
		case ch.after == "":
			put(deleted, everyColumn, withoutLargeValues(changes, image(ch.before, before), nil))
		default:
			image(ch.before, before)
			image(ch.after, after)
			if data := len(positions); slices.Equal(before[firstData:][:data], after[firstData:][:data]) {
				continue // no captured column changed
			}
			mask := updateMask(len(positions), func(i int) bool { return before[firstData+i] != after[firstData+i] })
			put(beforeUpdate, mask, withoutLargeValues(changes, before, after))
			put(afterUpdate, mask, after)
		}
	}
}

// bestFit holds some of the letters that Windows replaces with a likeness, not with a question mark.
var bestFit = strings.NewReplacer("ā", "a", "ē", "e", "ī", "i", "ō", "o", "ū", "u")

// inDatabaseCodePage garbles a change row as capture does, whose procedures take char, varchar and text values in the
// database's collation.
func inDatabaseCodePage(changes *table, row []value.Value) []value.Value {
	home := value.DefaultCollation
	for i := firstData; i < len(row); i++ {
		if t := &changes.columns[i].Type; t.Collation != nil && t.Collation.CodePage() != home.CodePage() && !t.Unicode() {
			row = slices.Clone(row)
			row[i].S = t.Collation.Decode(t.Collation.Encode(home.Decode(home.Encode(bestFit.Replace(row[i].S)))))
		}
	}
	return row
}

// updateMask puts the first column in the low bit of the last byte.
func updateMask(columns int, changed func(i int) bool) string {
	mask := make([]byte, (columns+7)/8)
	for i := range columns {
		if changed(i) {
			mask[len(mask)-1-i/8] |= 1 << (i % 8)
		}
	}
	return string(mask)
}

// withoutLargeValues writes the false NULLs of a before image: for text, ntext
// and image always, and for other large values when an update left them alone.
func withoutLargeValues(changes *table, before, after []value.Value) []value.Value {
	for i := firstData; i < len(before); i++ {
		if t := &changes.columns[i].Type; t.IsLegacyLOB() || after != nil && t.Size() == value.Max && before[i] == after[i] {
			before[i] = value.Null
		}
	}
	return before
}

// followDDL gives the change table the source's new types, and notes the statement.
func (c *capturer) followDDL(changes *table, r record) {
	id, retyped := value.OfInt(changes.id), false
	for i, columnID := range changes.instance.columns {
		at, captured := r.position(columnID), &changes.columns[firstData+i]
		if at < 0 || capturedType(r.columns[at].Type) == captured.Type {
			continue
		}
		retyped = true
		c.alterColumn(changes, syntax.ColumnDef{Name: captured.Name, Type: r.columns[at].Type})
		columns := c.tx.edit(c.tx.metadata(capturedColumns))
		row := columns.lookup(id, value.OfInt(i+1))
		row[columns.position("column_type")] = value.OfString(r.columns[at].Type.Name())
		columns.put(row...)
	}
	c.tx.edit(c.tx.metadata(ddlHistory)).put(
		value.OfInt(r.source), id, value.OfBool(retyped), value.OfString(r.ddl), lsnValue(r.ddlAt), c.commit.ended)
}
