package destination

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// ParkedRow is a row whose last change the destination refused. The table still has what it had before.
type ParkedRow struct {
	Table schema.TableName
	// Key holds the key's values as schema.Type.Format gives them, or schema.NullKeyText.
	Key      []string
	Reason   string
	ParkedAt time.Time
}

// rejection is a key, and why its row cannot be written.
type rejection struct {
	key    schema.Row
	reason string
}

// EachParked gives the parked rows, by table and key, and holds none of them. handle may not use the destination.
func (d *Destination) EachParked(ctx context.Context, handle func(ParkedRow) error) error {
	if found, err := d.books.hasBookkeeping(ctx); !found {
		return failed("list the parked rows", err)
	}
	var row ParkedRow
	var key []byte
	err := d.db.query(ctx, []any{&row.Table.Schema, &row.Table.Name, &key, &row.Reason, parsedText{&row.ParkedAt}}, func() (err error) {
		if row.Key, err = decodeKey(key); err != nil {
			return err
		}
		return handle(row)
	}, "SELECT source_schema, source_table, row_key, reason, parked_at FROM "+d.books.own(parkedTable)+
		" WHERE pipeline = ? ORDER BY source_schema, source_table, row_key", d.books.pipeline)
	return failed("list the parked rows", err)
}

func decodeKey(encoded []byte) (key []string, err error) {
	var texts []*string
	err = json.Unmarshal(encoded, &texts)
	for _, text := range texts {
		if text == nil {
			text = new(schema.NullKeyText)
		}
		key = append(key, *text)
	}
	return key, err
}

// CountParked returns how many rows EachParked would give. Call Init first.
func (d *Destination) CountParked(ctx context.Context) (count int64, err error) {
	count, err = d.db.count(ctx, d.books.own(parkedTable)+" WHERE pipeline = ?", d.books.pipeline)
	return count, failed("count the parked rows", err)
}

// encodeKey returns a key as lsnflow_parked holds it: a JSON array of texts and nulls.
func (t *Table) encodeKey(key schema.Row) string {
	texts := make([]*string, len(key))
	for i, v := range key {
		if v.IsPresent() {
			texts[i] = new(t.key[i].Type.Format(v))
		}
	}
	encoded, _ := json.Marshal(texts) // strings always encode
	return string(encoded)
}

// updateParked forgets the parked rows that the staged changes replace, and parks the refused ones.
func (a *applier) updateParked(ctx context.Context) error {
	if len(a.staged) == 0 {
		return nil
	}
	hasParked := map[schema.TableName]bool{}
	var table schema.TableName
	err := a.db.query(ctx, []any{&table.Schema, &table.Name}, func() error {
		hasParked[table] = true
		return nil
	}, "SELECT DISTINCT source_schema, source_table FROM "+a.books.own(parkedTable)+" WHERE pipeline = ?", a.books.pipeline)
	if err != nil {
		return err
	}
	for _, t := range a.staged {
		if hasParked[t.source.Name] {
			err = t.unpark(ctx)
		}
		if err == nil {
			t.pending.parked, err = t.parkRefused(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.applyingStep(), err)
		}
	}
	return nil
}

// eachStaged calls each with the key and refusal of the staged rows that meet a condition, and of the unstorable keys.
func (t *Table) eachStaged(ctx context.Context, condition string, each func(rejection)) error {
	for _, r := range t.pending.unstorable {
		each(r)
	}
	var reason sql.NullString
	scanned, into := cells(len(t.key))
	return t.db.query(ctx, append(into, &reason), func() (err error) {
		key := make(schema.Row, len(t.key))
		for i, c := range t.key {
			if key[i], err = c.decode(scanned[i]); err != nil {
				return err
			}
		}
		each(rejection{key, reason.String})
		return nil
	}, "SELECT "+list(t.key, stagedName)+", refusal FROM "+t.staging.Name+" WHERE "+condition+" ORDER BY seq")
}

// unpark forgets the parked rows that a staged change replaces. A write with unavailable values replaces none,
// because those values may be the ones that never arrived.
func (t *Table) unpark(ctx context.Context) error {
	parked := map[string]bool{}
	var stored string
	err := t.db.query(ctx, []any{&stored}, func() error {
		parked[stored] = true
		return nil
	}, "SELECT key_hash FROM "+t.books.own(parkedTable)+" WHERE "+ofTable, t.books.tableArgs(t.source.Name)...)
	if err != nil {
		return err
	}
	var replaced []string
	err = t.eachStaged(ctx, fmt.Sprintf("missing IS NULL OR op = %d", opRefused), func(r rejection) {
		if hash := digest(t.encodeKey(r.key)); parked[hash] {
			replaced = append(replaced, hash)
		}
	})
	if err != nil {
		return err
	}
	for _, hash := range replaced {
		if _, err := t.db.exec(ctx, "DELETE FROM "+t.books.own(parkedTable)+" WHERE "+ofTable+" AND key_hash = ?", t.books.tableArgs(t.source.Name, hash)...); err != nil {
			return err
		}
	}
	return nil
}

// mayPark is false for a table that keeps its events, since a retry brings only the key's latest.
func (t *Table) mayPark() bool { return t.applier.parkRejected && !t.KeepsEvents() }

// parks reports whether a row that is refused for a reason is set aside.
func (t *Table) parks(reason string) bool {
	return t.mayPark() || t.applier.values.BadText == parkBadText && isBadText(reason) && !t.KeepsEvents()
}

// refusedError gives the ways on that lose no change.
func (t *Table) refusedError(r rejection) error {
	const addCompanion = "add a text column of that name with " + companionSuffix + " after it"
	remedy, parking := "change the destination table", "LSNFLOW_ON_REJECT"
	if isBadText(r.reason) {
		parking = "LSNFLOW_ON_BAD_TEXT"
	}
	switch inKey := t.refusesKey(r.key); {
	case inKey && isBadText(r.reason):
		remedy = "leave the table out with LSNFLOW_EXCLUDE_TABLES" // replacing could make two keys one
	case inKey:
	case isBadText(r.reason):
		remedy = "set LSNFLOW_ON_BAD_TEXT=replace to store U+FFFD in its place"
	case strings.HasSuffix(r.reason, hasSeventhDigit):
		remedy = addCompanion + ", or set LSNFLOW_DEST_TIMES=microseconds"
	case strings.HasSuffix(r.reason, isSkippedTime):
		remedy = addCompanion
	}
	if t.KeepsEvents() {
		remedy += ", since mode " + t.layout.Mode.String() + " sets no event aside"
	} else {
		remedy += ", or set " + parking + "=park to set such rows aside"
	}
	return fault.New(fault.RowRefused, "row %s of %s is refused: %s", t.source.DescribeKey(r.key), t.source.Name, r.reason).Fix("%s", remedy)
}

func (t *Table) refusesKey(key schema.Row) bool {
	for i := range t.key {
		if t.key[i].reason(key[i]) != "" {
			return true
		}
	}
	return false
}

// parkRefused parks the refused rows and counts them, or stops at the first that may not be parked.
func (t *Table) parkRefused(ctx context.Context) (int, error) {
	if !t.pending.refused && len(t.pending.unstorable) == 0 {
		return 0, nil
	}
	var refused []rejection
	var stop error
	err := t.eachStaged(ctx, fmt.Sprintf("op = %d", opRefused), func(r rejection) {
		switch {
		case r.reason == "" || stop != nil:
		case t.parks(r.reason):
			refused = append(refused, r)
		default:
			stop = t.refusedError(r)
		}
	})
	if err := cmp.Or(err, stop); err != nil {
		return 0, err
	}
	for _, r := range refused {
		key := t.encodeKey(r.key)
		_, err := t.db.exec(ctx, "INSERT INTO "+t.books.own(parkedTable)+" (pipeline, source_schema, source_table, row_key, key_hash, reason, parked_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
			t.books.tableArgs(t.source.Name, key, digest(key), r.reason, timeText(time.Now()))...)
		if err != nil {
			return 0, err
		}
	}
	return len(refused), nil
}
