package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// Change is one event's effect on a table.
type Change struct {
	Delete bool
	// Row has every column; of a delete, only a log reads more than the key. An unavailable value keeps what the row had.
	Row       schema.Row
	Partition int32
	Offset    int64
	// Stamp is nil unless the table NeedsStamps.
	Stamp *Stamp

	// refusal is set for a row that not even the staging table has taken.
	refusal string
}

// op is what a staged row asks for.
type op int64

const (
	opWrite    op = iota
	opDelete      // only the key is staged
	opRefused     // not applied; the refusal column says why
	opReinsert    // a write whose old row was taken out of the table
)

// pending sums up what a table has staged, so that a commit runs only the statements that it needs.
type pending struct {
	rows                     int64 // also the last row's seq
	writes, deletes, refused bool
	keys                     stagedKeys
	// dropped counts the rows that reduce has taken out again, and toWrite the writes that are left.
	dropped, toWrite int64
	// wasEmpty is set if the table had no rows before the commit, and shortfall if it took fewer than toWrite.
	wasEmpty, shortfall bool
	// conflicts is set if a foreign key or a unique index has refused a row.
	conflicts bool
	// parked counts the rows that the commit has parked.
	parked int
	// priors is set if a prior is staged, absences if a read that found no row is, and replays if the table may have had
	// one of the events.
	priors, absences, replays bool
	// nullKeys is set if a key holds NULL.
	nullKeys bool
	// lowest is the least first key column among the writes, if that is an integer.
	lowest int64
	// missing holds the staged names of the columns that had an unavailable value.
	missing map[string]bool
	// doubtful holds the staged names of the columns that had text which only the database can check.
	doubtful map[string]bool
	// unstorable holds the keys that not even the staging table can hold. Each has the reason why its last write is
	// refused, or none if its last change is a delete.
	unstorable map[string]rejection
	// direct holds the writes that skip the staging table, which is then empty.
	direct []Change
}

// Stage adds changes to what the next Commit applies. Each key's changes must come in order. It keeps nothing of the
// slice, and takes no lock on the destination's tables.
func (t *Table) Stage(ctx context.Context, changes []Change) error {
	if len(changes) == 0 {
		return nil
	}
	return failed("stage changes to "+t.source.Name.String(), t.stage(ctx, changes))
}

func (t *Table) stage(ctx context.Context, changes []Change) error {
	storable, err := t.storable(changes)
	if err != nil {
		return err
	}
	if err := t.startStaging(ctx); err != nil {
		return err
	}
	return t.loadStaging(ctx, t.mode.keep(t, storable))
}

// loadStaging appends changes to the staging table. If that refuses them, as for a row too wide for a page, they are
// halved until the row is found, which is then staged as refused.
func (t *Table) loadStaging(ctx context.Context, changes []Change) error {
	refusal, err := t.tryLoad(ctx, changes)
	switch {
	case refusal == nil:
		return err
	case len(changes) > 1:
		half := len(changes) / 2
		if err := t.loadStaging(ctx, changes[:half]); err != nil {
			return err
		}
		return t.loadStaging(ctx, changes[half:])
	}
	bare := changes[0]
	bare.Row = make(schema.Row, len(bare.Row))
	for _, index := range t.source.Key {
		bare.Row[index] = changes[0].Row[index]
	}
	bare.refusal = refusal.Reason
	_, err = t.tryLoad(ctx, []Change{bare})
	return err
}

// tryLoad stages all of the changes, or none if they are refused.
func (t *Table) tryLoad(ctx context.Context, changes []Change) (*Refusal, error) {
	before, hashes := t.pending, t.applier.keyHashes
	columns := t.stagingColumns()
	row := make(schema.Row, len(columns))
	err := t.db.load(ctx, t.staging.Name, columns, len(changes), func(i int) schema.Row {
		t.fill(row, &changes[i])
		return row
	})
	refusal, refused := errors.AsType[*Refusal](err)
	if refused {
		t.pending = before
		t.applier.keyHashes = hashes
	}
	return refusal, err
}

// storable returns the changes whose keys can be staged, and notes the others in pending.unstorable.
func (t *Table) storable(changes []Change) ([]Change, error) {
	storable := changes
	for i := range changes {
		change := &changes[i]
		if len(change.Row) != len(t.source.Columns) {
			return nil, fmt.Errorf("the row at offset %d of partition %d has %d columns, not %d", change.Offset, change.Partition, len(change.Row), len(t.source.Columns))
		}
		reason := ""
		for k := range t.key {
			c := &t.key[k]
			v := change.Row[c.source]
			if v.IsUnavailable() {
				return nil, fmt.Errorf("the row at offset %d of partition %d lacks its key", change.Offset, change.Partition)
			}
			if reason == "" {
				reason = c.refusal(v)
			}
		}
		noneLeftOut := len(storable) == len(changes)
		if reason == "" {
			if !noneLeftOut {
				storable = append(storable, *change)
			}
			continue
		}
		if noneLeftOut {
			storable = slices.Clone(changes[:i])
		}
		if t.pending.unstorable == nil {
			t.pending.unstorable = map[string]rejection{}
		}
		key := t.source.KeyOf(change.Row)
		t.pending.unstorable[t.encodeKey(key)] = rejection{key: key, reason: textIf(!change.Delete || t.KeepsEvents(), reason)}
	}
	return storable, nil
}

// refusal returns why the column cannot hold v, or "".
func (c *Column) refusal(v schema.Value) string {
	if reason := c.reason(v); reason != "" {
		return "the value of column " + Quote(c.name) + " " + reason
	}
	return ""
}

func (c *Column) reason(v schema.Value) string {
	if c.check == nil || !v.IsPresent() {
		return ""
	}
	return c.check(v)
}

// fill writes a change into row, in the order of stagingColumns. A refused value is staged as a refusal rather than
// reported, because a later change to the key may replace it before the commit.
func (t *Table) fill(row schema.Row, change *Change) {
	p := &t.pending
	missing, refusal := "", change.refusal
	for i := range t.columns {
		c := &t.columns[i]
		v := change.Row[c.source]
		switch {
		case c.isKey:
			p.nullKeys = p.nullKeys || v.IsNull()
		case change.Delete:
			v = schema.Value{}
		case v.IsUnavailable(), change.Stamp != nil && change.Stamp.prior && c.refusal(v) != "":
			v = schema.Value{}
			missing += "<" + c.staged + ">"
			p.missing = with(p.missing, c.staged)
		default:
			if reason := c.refusal(v); reason != "" {
				v = schema.Value{}
				refusal = cmp.Or(refusal, reason)
			}
			v = c.stored(v)
		}
		if c.Storage.Lossy != "" && !change.Delete && !IsASCII(v.Text()) {
			p.doubtful = with(p.doubtful, c.staged)
		}
		row[i] = v
	}
	t.noteKey(change.Row)

	action := opWrite
	switch {
	case change.Delete:
		action = opDelete
		p.deletes = true
		p.writes = p.writes || t.KeepsEvents()
	case refusal != "":
		action = opRefused
		p.refused = true
	default:
		if first := change.Row[t.key[0].source].Int(); !p.writes || first < p.lowest {
			p.lowest = first
		}
		p.writes = true
	}
	p.rows++
	control := row[len(t.columns):]
	control[0] = schema.IntValue(p.rows)
	control[1] = schema.IntValue(int64(action))
	if change.Stamp != nil && change.Stamp.Remasked {
		missing += "<>" // no column is filled in, but the row overwrites none that the table has had
	}
	control[2] = textOrNull(missing)
	control[3] = textOrNull(refusal)
	if t.NeedsStamps() {
		t.fillStamp(control[4:], change)
	}
}

// with adds a name to a set, which may be nil.
func with(set map[string]bool, name string) map[string]bool {
	if set == nil {
		set = map[string]bool{}
	}
	set[name] = true
	return set
}

// IsASCII reports whether text is the same, at one byte a character, in every code page.
func IsASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func textOrNull(text string) schema.Value {
	if text == "" {
		return schema.Value{}
	}
	return schema.TextValue(text)
}

// stagingColumns returns the table's columns and then the four that describe a change: its order, its op, its
// unavailable columns as <c1><c2>, and why it is refused. Those of its stamp follow.
func (t *Table) stagingColumns() []Column {
	control := t.db.controlColumn
	text := schema.NewType("nvarchar", schema.Unbounded, 0, 0)
	columns := append(slices.Clip(t.columns), control("seq", numberType),
		control("op", schema.NewType("smallint", 0, 0, 0)), control("missing", text), control("refusal", text))
	if t.NeedsStamps() {
		columns = append(columns, t.db.stampColumns()...)
	}
	return columns
}

// newStaging names a temporary table. The caller creates it.
func (c *connection) newStaging(columns []Column) Staging {
	c.stagingTables++
	return c.dialect.Staging("lsnflow_staging_"+strconv.Itoa(c.stagingTables),
		list(columns, func(column Column) string { return column.staged + " " + column.Storage.Staged }))
}

// startStaging lists the table for the next commit, and creates its staging table on first use.
func (t *Table) startStaging(ctx context.Context) error {
	if !t.listed {
		t.listed = true
		t.applier.staged = append(t.applier.staged, t)
	}
	if t.staging.Name != "" {
		return nil
	}
	t.staging = t.db.newStaging(t.stagingColumns())
	if t.layout.Mode == rules.History {
		t.runs = t.db.newStaging(t.db.runColumns())
	}
	return t.db.run(ctx, t.staging.Create, t.runs.Create)
}

// clear forgets what is staged.
func (t *Table) clear(ctx context.Context) error {
	hasRows := t.pending.rows > 0
	t.pending = pending{}
	return t.db.run(ctx, textIf(hasRows, t.staging.Clear))
}
