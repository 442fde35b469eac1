package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// longestTape bounds the changes whose keys are kept for one table. More are read from the log again.
const longestTape = 10_000

// tape holds the keys of a table's changes since it began to await a check, so that the usual check opens no connection.
type tape struct {
	changes []source.Change
}

// record drops a tape that would not be whole. awaited is true if the table awaited a check before this change.
func (t *tape) record(table *source.Table, change *source.Change, awaited bool) {
	if !awaited {
		t.changes = nil
	} else if len(t.changes) == 0 || len(t.changes) == longestTape {
		t.changes = nil
		return
	}
	keys := source.Change{Event: schema.Event{Op: change.Op, CommitLSN: change.CommitLSN, Serial: change.Serial}}
	keys.Before, keys.After = keyOf(table, change.Before), keyOf(table, change.After)
	t.changes = append(t.changes, keys)
}

// keyOf returns a key that does not keep its event in memory. The row may be nil.
func keyOf(table *source.Table, row schema.Row) schema.Row {
	if row == nil {
		return nil
	}
	key := table.KeyOf(row)
	for i, value := range key {
		if value.Text() != "" {
			key[i] = schema.TextValue(strings.Clone(value.Text()))
		}
	}
	return key
}

func (c *capture) Replay(ctx context.Context, table int, emit func(*source.Change) error) error {
	s := c.streams[table]
	taped, from := s.tape.changes, s.Cursor.Recheck.From
	s.tape.changes = nil
	if len(taped) > 0 && taped[0].CommitLSN == from {
		for i := range taped {
			if err := emit(&taped[i]); err != nil {
				return err
			}
		}
		return nil
	}
	first := slices.MaxFunc([]schema.LSN{from, s.Cursor.Recording.Start}, schema.LSN.Compare)
	err := c.method.readHistory(ctx, &reading{table: s.Table.Narrowed(), from: target{lsn: first}, last: c.at.LSN, handle: emit})
	if !errors.Is(err, errPurged) {
		return err
	}
	s.Cursor.Binlog.Reload, s.Cursor.Recheck, s.Held = "the binlog has lost changes that awaited their check", nil, true
	s.Changed()
	return fmt.Errorf("%s: %w", s.Cursor.Binlog.Reload, source.ErrReopen)
}
