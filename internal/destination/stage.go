package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/lsnflow/lsnflow/schema"
)

// stagedValueBytes is about what a staged value takes, apart from its text.
const stagedValueBytes = 16

// Change is one event's effect on a table.
type Change struct {
	Delete bool
	// New is set if the table is expected to lack the key. A wrong guess costs only time.
	New bool
	// Row has every column; of a delete, only a log reads more than the key. An unavailable value keeps what the row had.
	Row       schema.Row
	Partition int32
	Offset    int64
	// Stamp is nil unless the table NeedsStamps.
	Stamp *Stamp

	// refusal is set for a row that not even the staging table has taken.
	refusal string
}

// Batch is a run of one table's changes.
type Batch struct {
	Table   *Table
	Changes []Change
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
	bytes                    int   // about what they take
	writes, deletes, refused bool
	keys                     stagedKeys
	// dropped counts the rows that reduce has taken out again, and toWrite the writes that are left.
	dropped, toWrite int64
	// wasEmpty is set if the table had no rows before the commit, and appends if every staged write lies above its keys.
	wasEmpty, appends bool
	// atOnce is set if the writes were applied without care for refusals. written then counts the rows that they changed.
	atOnce  bool
	written int64
	// conflicts is set if a foreign key or a unique index has refused a row.
	conflicts bool
	// parked counts the rows that the commit has parked.
	parked int
	// priors is set if a prior is staged, absences if a read that found no row is, and replays if the table may have had
	// one of the events.
	priors, absences, replays bool
	// firstChanges has one for each partition with a stamped change.
	firstChanges []firstChange
	// nullKeys is set if a key holds NULL.
	nullKeys bool
	// lowest is the least first key column among the writes, if that is an integer.
	lowest int64
	// missing holds the staged names of the columns that had an unavailable value.
	missing map[string]bool
	// nonASCII holds the staged names of the columns that had text which only the database can check.
	nonASCII map[string]bool
	// unstorable holds the keys that not even the staging table can hold. Each has the reason why its last write is
	// refused, or none if its last change is a delete.
	unstorable map[string]rejection
	// direct holds the new rows that skip the staging table.
	direct []*Change
}

// Stage adds changes to what the next Commit applies, in at most one batch for each table. Each key's changes must come in
// order. It keeps nothing of the batches, and takes no lock on the destination's tables.
func (d *Destination) Stage(ctx context.Context, batches ...Batch) error {
	return d.applier.stage(ctx, batches)
}

func (a *applier) stage(ctx context.Context, batches []Batch) error {
	for group := range slices.Chunk(batches, tablesPerStatement) {
		var kept []Batch
		for _, batch := range group {
			t := batch.Table
			if len(batch.Changes) == 0 && t.pending.direct == nil {
				continue
			}
			storable, err := t.storable(batch.Changes)
			if err != nil {
				return failed(t.stagingStep(), err)
			}
			t.startStaging()
			if len(storable) > 0 {
				kept = append(kept, Batch{t, t.mode.keep(t, storable)})
			}
		}
		if err := a.db.flush(ctx); err != nil {
			return failed("create the staging tables", err)
		}
		if err := a.loadBatches(ctx, kept); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) stagingStep() string { return "stage changes to " + t.source.Name.String() }

// loadBatches stages all batches in one round trip, where they can fail together. Otherwise each has its own.
func (a *applier) loadBatches(ctx context.Context, batches []Batch) error {
	if len(batches) > 1 && a.db.pipelines() {
		if refusal, err := a.tryLoad(ctx, batches...); refusal == nil {
			return failed("stage changes", err)
		}
	}
	for _, batch := range batches {
		if err := batch.Table.loadStaging(ctx, batch.Changes); err != nil {
			return failed(batch.Table.stagingStep(), err)
		}
	}
	return nil
}

// loadStaging appends changes to the staging table. If that refuses them, as for a row too wide for a page, they are
// halved until the row is found, which is then staged as refused.
func (t *Table) loadStaging(ctx context.Context, changes []Change) error {
	refusal, err := t.applier.tryLoad(ctx, Batch{t, changes})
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
	_, err = t.applier.tryLoad(ctx, Batch{t, []Change{bare}})
	return err
}

// tryLoad stages all of the changes, or none if any is refused.
func (a *applier) tryLoad(ctx context.Context, batches ...Batch) (*Refusal, error) {
	before, hashes := make([]pending, len(batches)), a.keyHashes
	for i, batch := range batches {
		t := batch.Table
		before[i] = t.pending
		columns := t.stagingColumns()
		row := make(schema.Row, len(columns))
		a.db.enqueue(queued{Statement: Statement{Load: &Load{t.staging.Name, columns, len(batch.Changes), func(i int) schema.Row {
			t.fill(row, &batch.Changes[i])
			return row
		}}}})
	}
	err := a.db.flush(ctx)
	refusal, refused := errors.AsType[*Refusal](err)
	if refused {
		for i, batch := range batches {
			batch.Table.pending = before[i]
		}
		a.keyHashes = hashes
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
			p.nonASCII = with(p.nonASCII, c.staged)
		}
		row[i] = v
		p.bytes += stagedValueBytes + len(v.Text())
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
