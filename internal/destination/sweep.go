package destination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// ErrMoved means that a table has applied events whose keys may not be listed yet. Nothing was deleted.
var ErrMoved = errors.New("the table has moved past the listed keys")

// keyList is a temporary table of the keys that a sweep keeps.
type keyList struct {
	Staging
	rows     int64
	nullKeys bool
}

// keyHashColumn holds what lsnflow_parked knows a key by.
func (c *connection) keyHashColumn() Column {
	return c.controlColumn("key_hash", schema.NewType("varchar", 64, 0, 0))
}

// ListKeys adds keys, each with its values in key order, to those that Sweep keeps. Repeats are allowed.
func (t *Table) ListKeys(ctx context.Context, keys []schema.Row) error {
	return failed("list the keys of "+t.source.Name.String(), t.listKeys(ctx, keys))
}

func (t *Table) listKeys(ctx context.Context, keys []schema.Row) error {
	listing := &t.listing
	columns := append(slices.Clip(t.key), t.db.controlColumn("seq", numberType), t.db.controlColumn("storable", numberType), t.db.keyHashColumn())
	if listing.Name == "" {
		listing.Staging = t.db.newStaging(columns)
		if err := t.db.run(ctx, listing.Create); err != nil {
			return err
		}
	}
	if len(keys) == 0 {
		return nil
	}
	if slices.ContainsFunc(keys, func(key schema.Row) bool {
		return len(key) != len(t.key) || slices.ContainsFunc(key, schema.Value.IsUnavailable)
	}) {
		return errors.New("a key is incomplete")
	}
	row := make(schema.Row, len(columns))
	return t.db.load(ctx, listing.Name, columns, len(keys), func(i int) schema.Row {
		// A key that the table cannot hold has no row, but may be parked.
		storable := int64(1)
		for k, v := range keys[i] {
			listing.nullKeys = listing.nullKeys || v.IsNull()
			row[k] = v
			if t.key[k].refusal(v) != "" {
				row[k] = schema.Value{}
				storable = 0
			}
		}
		listing.rows++
		control := row[len(t.key):]
		control[0] = schema.IntValue(listing.rows)
		control[1] = schema.IntValue(storable)
		control[2] = schema.TextValue(digest(t.encodeKey(keys[i])))
		return row
	})
}

// Sweep deletes the rows and the parked entries whose keys are not listed, and stores proof, in one fenced
// transaction. It counts the rows, and forgets the list. If a partition's stored position is past its offset in
// listedUpTo, it returns ErrMoved and keeps the list. Call it only while the table has nothing staged.
func (t *Table) Sweep(ctx context.Context, listedUpTo []int64, proof Proof) (deleted int64, err error) {
	err = t.withListedKeys(ctx, listedUpTo, func() (err error) {
		if deleted, err = t.deleteUnlisted(ctx); err != nil {
			return err
		}
		parked := t.books.own(parkedTable)
		hash := t.db.keyHashColumn().Storage.Match.Of("s.key_hash")
		// The join reads the list once, whatever the planner.
		listed := fmt.Sprintf("SELECT %[1]s FROM %s s JOIN %s p ON p.key_hash = %[1]s", hash, t.listing.Name, parked)
		_, err = t.db.exec(ctx, "DELETE FROM "+parked+" WHERE "+ofTable+" AND key_hash NOT IN ("+listed+")", t.books.tableArgs(t.source.Name)...)
		if err != nil {
			return err
		}
		t.checkpointer.writeProof(t.source.Name, proof)
		return t.checkpointer.storeCut(ctx, nil)
	})
	if isRefusal(err) {
		if remedies := t.tables.releaseRemedies([]*Table{t}); len(remedies) > 0 {
			return 0, fault.New(fault.DestinationRule, "cannot delete the rows that have left %s, because %v", t.source.Name, err).
				Fix("run `lsnflow consume --rebuild %s`, and %s", t.source.Name, strings.Join(remedies, "; "))
		}
	}
	if err != nil {
		return 0, failed("sweep "+t.source.Name.String(), err)
	}
	return deleted, nil
}

func (t *Table) deleteUnlisted(ctx context.Context) (int64, error) {
	if t.source.IsKeyless() {
		return 0, nil // no row stands for one of the source's
	}
	var lsn schema.LSN
	err := t.db.queryRow(ctx, []any{parsedText{&lsn}}, "SELECT MAX(lsn) FROM "+t.books.own(offsetsTable)+" WHERE "+ofTable, t.books.tableArgs(t.source.Name)...)
	if err != nil {
		return 0, err
	}
	unlisted := t.unlisted(lsn)
	count, err := t.db.count(ctx, unlisted.rows)
	if err != nil || count == 0 {
		return 0, err
	}
	if !t.layout.Mode.KeepsPast() {
		if err := t.tables.refuseCascades(ctx, "delete rows from", []*Table{t}); err != nil {
			return 0, err
		}
	}
	return count, t.remove(ctx, unlisted)
}

// CountUnlisted counts the rows that Sweep would delete. Like Sweep, it forgets the list unless it returns ErrMoved.
func (t *Table) CountUnlisted(ctx context.Context, listedUpTo []int64) (count int64, err error) {
	err = t.withListedKeys(ctx, listedUpTo, func() (err error) {
		count, err = t.db.count(ctx, t.unlisted(schema.LSN{}).rows)
		return err
	})
	return count, failed("count the rows that have left "+t.source.Name.String(), err)
}

// withListedKeys runs work while no worker can move the table past listedUpTo, and then forgets the list.
func (t *Table) withListedKeys(ctx context.Context, listedUpTo []int64, work func() error) error {
	if err := t.listKeys(ctx, nil); err != nil {
		return err
	}
	t.db.changeLater("", nil, t.listing.Seekable.Fill(list(t.key, stagedName)), t.listing.Analyze)
	if err := t.db.flush(ctx); err != nil {
		return err
	}
	err := t.checkpointer.transactFenced(ctx, func() error {
		var partition int
		var next int64
		err := t.db.query(ctx, []any{&partition, &next}, func() error {
			if partition >= len(listedUpTo) || next > listedUpTo[partition] {
				return ErrMoved
			}
			return nil
		}, "SELECT partition_number, next_offset FROM "+t.books.own(offsetsTable)+" WHERE "+ofTable, t.books.tableArgs(t.source.Name)...)
		if err != nil {
			return err
		}
		t.checkNotEmptied()
		if err := t.db.checkStates(ctx, []*Table{t}); err != nil {
			return err
		}
		return work()
	})
	if err != nil {
		return err
	}
	drop := "DROP TABLE " + t.listing.Name
	t.listing = keyList{}
	return t.db.run(ctx, drop)
}

// unlisted returns the removal of the rows whose keys are not listed.
func (t *Table) unlisted(lsn schema.LSN) removal {
	terms := []string{"lsnflow_listed.storable = 1"}
	for _, c := range t.key {
		listed, stored := "lsnflow_listed."+c.staged, Quote(t.existing.Name.Table)+"."+targetName(c)
		if c.folds() {
			listed = c.Storage.Match.Of(listed)
		} else {
			stored = c.Storage.Read.Of(stored)
		}
		terms = append(terms, t.equal([2]string{listed, stored}, t.listing.nullKeys))
	}
	condition := strings.Join(terms, " AND ")
	return t.mode.sweep(t, "NOT EXISTS (SELECT 1 FROM "+t.listing.Name+" lsnflow_listed WHERE "+condition+")", lsn)
}

// SweepOrder returns the prepared tables in the order in which enforced foreign keys let them be swept.
func (d *Destination) SweepOrder() []*Table { return d.tables.childrenFirst() }
