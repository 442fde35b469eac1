package cdc

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/internal/source/sqlserver"
	"github.com/lsnflow/lsnflow/schema"
)

// lookahead is how many change rows one repeated read vouches for. Some tables hold real U+FFFD in every row.
const lookahead = 10_000

// mendedBytes ends a repeated read early, to bound the texts that it keeps.
const mendedBytes = 4 << 20

var errSeenEnough = errors.New("enough change rows were checked")

// changeTextCheck looks ahead in a change table, whose rows never change.
type changeTextCheck struct {
	db      *sqlserver.Database
	table   *changeTable
	columns []int
	upTo    schema.LSN
	// mended holds the exact texts that the driver garbles in the change rows up to checked, by column. garbled holds the
	// columns with invalid text that no event can carry.
	mended  map[source.Position]map[int]schema.Value
	garbled map[source.Position][]int
	checked source.Position
}

// checkingText passes on the changes whose text is exact. Invalid text that cannot be mended in an old value, which nothing applies, becomes
// unavailable, so that the update which corrects it can be published.
func (m *Method) checkingText(ctx context.Context, c *changeTable, upTo schema.LSN, handle func(*change) error) func(*change) error {
	check := changeTextCheck{db: m.db, table: c, columns: sqlserver.TextColumns(c.Table), upTo: upTo}
	return func(change *change) error {
		if sqlserver.HasReplacement(change.Before, check.columns) || sqlserver.HasReplacement(change.After, check.columns) {
			if err := check.settle(ctx, change); err != nil {
				return err
			}
		}
		if change.Before == nil && change.After == nil {
			return nil
		}
		return handle(change)
	}
}

func (k *changeTextCheck) settle(ctx context.Context, change *change) error {
	before := change.position
	if change.Op == schema.OpUpdate {
		before.Operation = operationBefore
	}
	if comparePositions(change.position, k.checked) > 0 {
		if err := k.lookAhead(ctx, before); err != nil {
			return err
		}
		if comparePositions(change.position, k.checked) > 0 {
			return fmt.Errorf("a change of %s went while it was being read: %w", k.table.Name, source.ErrCatalogChanged)
		}
	}
	k.mend(change, before)
	resynced := k.table.resyncedThrough
	if columns := k.garbled[change.position]; change.After != nil && len(columns) > 0 {
		if change.position.LSN.Compare(resynced) > 0 {
			return sqlserver.GarbledError(k.table.Table, change.After, columns[0], true)
		}
		change.Op, change.After = k.withoutInvalid(change.Op, change.After, columns, schema.OpDelete)
	}
	if change.Before == nil {
		return nil
	}
	for _, column := range k.garbled[before] {
		if slices.Contains(k.table.Key, column) && resynced.IsZero() {
			return sqlserver.GarbledError(k.table.Table, change.Before, column, true)
		}
	}
	change.Op, change.Before = k.withoutInvalid(change.Op, change.Before, k.garbled[before], schema.OpCreate)
	return nil
}

func (k *changeTextCheck) mend(change *change, before source.Position) {
	put := func(image schema.Row, column int, exact schema.Value) {
		if image != nil && image[column].IsPresent() {
			image[column] = exact
		}
	}
	for column, exact := range k.mended[before] {
		put(change.Before, column, exact)
	}
	for column, exact := range k.mended[change.position] {
		put(change.After, column, exact)
		// An old image lacks an unchanged large value, and was given the new image's.
		if !change.mask.changed(k.table.ordinals[column]) {
			put(change.Before, column, exact)
		}
	}
}

// withoutInvalid makes an image's invalid values unavailable. An image with an invalid key is of a row that no topic
// has, so it goes, and leaves the operation that the other image stands for alone.
func (k *changeTextCheck) withoutInvalid(op schema.Op, image schema.Row, invalid []int, alone schema.Op) (schema.Op, schema.Row) {
	for _, column := range invalid {
		if slices.Contains(k.table.Key, column) {
			return alone, nil
		}
		image[column] = schema.Unavailable()
	}
	return op, image
}

func (k *changeTextCheck) lookAhead(ctx context.Context, from source.Position) error {
	var (
		at       source.Position
		selected []string
		count    int
		held     int
	)
	guard := sqlserver.NewSizeGuard(k.table.Table, k.table.storedColumns(), "")
	texts, stored := make([]sql.NullString, len(k.columns)), make([][]byte, len(k.columns))
	cells := []any{(*lsnCell)(&at.LSN), (*sqlserver.IntCell)(&at.Command), (*lsnCell)(&at.Seqval), (*sqlserver.IntCell)(&at.Operation)}
	for i, index := range k.columns {
		column := *k.table.stored[index]
		ref := mssql.Quote(column.Name)
		selected = append(selected, guard.Guarded(index, sqlserver.DecodedText(ref, column)), guard.Guarded(index, sqlserver.StoredBytes(ref, column)))
		cells = append(cells, &texts[i], &stored[i])
	}
	cells = append(cells, guard.Cells()...)
	k.mended = map[source.Position]map[int]schema.Value{}
	k.garbled = map[source.Position][]int{}
	step := "check the text in the changes of " + k.table.Name.String()
	err := k.db.Each(ctx, step, k.table.selectChanges(selected, guard), []any{from.LSN[:], k.upTo[:], from.Command}, func(rows *sql.Rows) error {
		if err := rows.Scan(cells...); err != nil || comparePositions(at, from) < 0 {
			return sqlserver.Explain(step, err)
		}
		for i, column := range k.columns {
			if sqlserver.IsGarbled(texts[i].String, stored[i]) {
				held += k.note(at, column, texts[i].String, stored[i])
			}
		}
		k.checked = at
		count++
		if at.Operation != operationBefore && (count >= lookahead || held >= mendedBytes) {
			return errSeenEnough
		}
		return nil
	})
	if errors.Is(err, errSeenEnough) {
		return nil
	}
	return err
}

// note records a garbled text of a change row, and returns the bytes that it keeps.
func (k *changeTextCheck) note(at source.Position, column int, text string, stored []byte) int {
	exact, ok := sqlserver.Mended(k.table.Table, column, text, stored)
	if !ok {
		k.garbled[at] = append(k.garbled[at], column)
		return 0
	}
	if k.mended[at] == nil {
		k.mended[at] = map[int]schema.Value{}
	}
	k.mended[at][column] = exact
	return len(exact.Text())
}
