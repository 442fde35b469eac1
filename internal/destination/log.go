package destination

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// placeColumn numbers a row's event. It rises for each key.
var placeColumn = ownColumn{name: "_seq", holds: numberType, value: "s.place", required: true}

// readColumn is 0 for a change, and 1 for what a load, a poll, a repair or a sweep has found.
var readColumn = ownColumn{name: "_read", holds: flagType, value: fmt.Sprintf("CASE WHEN s.kind = %d THEN 1 ELSE 0 END", kindRead), required: true}

// eventLog is the mode in which each event adds a row.
type eventLog struct{}

func (eventLog) columns() []ownColumn {
	return slices.Concat([]ownColumn{placeColumn}, eventColumns, []ownColumn{readColumn})
}

func (eventLog) ordinal() string { return placeColumn.name }

func (m eventLog) live(t *Table) string {
	return "(SELECT * FROM " + t.target + " WHERE " + m.isLive(t) + ")"
}

// isLive holds for the last row of an exact key, unless that is a delete.
func (eventLog) isLive(t *Table) string {
	table := Quote(t.existing.Name.Table)
	return fmt.Sprintf(`"_op" <> '%s' AND NOT EXISTS (SELECT 1 FROM %s lsnflow_later WHERE %s AND lsnflow_later."_seq" > %s."_seq")`,
		schema.OpDelete, t.target, t.sameStoredKey("lsnflow_later", table), table)
}

// keep stages a delete as the write of its old row.
func (eventLog) keep(_ *Table, changes []Change) []Change {
	kept := slices.Clone(changes)
	for i := range kept {
		kept[i].Delete = false
	}
	return kept
}

// complete takes an unavailable value from the key's row before, in the table or else among those that are staged.
func (eventLog) complete(t *Table, _ bool) (statements []string) {
	previous := fmt.Sprintf(`s."_seq" = (SELECT MAX(l."_seq") FROM %s l WHERE %s AND l."_seq" < t.place)`, t.target, t.sameKey("t", "l"))
	for _, c := range t.missingColumns() {
		statements = append(statements, t.fillFromTable(c, " AND "+previous), t.fillFromEarlier(c))
	}
	return statements
}

// reduce drops a sweep's delete, or a lone tombstone, if its key has no live row.
func (eventLog) reduce(t *Table, _ bool) []string {
	if !t.pending.absences {
		return nil
	}
	stored := fmt.Sprintf(`SELECT t."_op" FROM %[1]s t WHERE %[2]s AND t."_seq" = (SELECT MAX(l."_seq") FROM %[1]s l WHERE %[3]s AND l."_seq" < s.place)`,
		t.target, t.sameKey("s", "t"), t.exactlySameKey("l"))
	staged := fmt.Sprintf("SELECT %s, seq, kind, letter, place, LAG(letter) OVER (PARTITION BY %s ORDER BY seq) AS previous FROM %s",
		list(t.key, stagedName), t.exactKey(), t.staging.Name)
	return []string{t.unstage(fmt.Sprintf("SELECT s.seq FROM (%s) s WHERE s.kind <> %d AND s.letter = '%s' AND COALESCE(s.previous, (%s), '%[3]s') = '%[3]s'",
		staged, kindChange, schema.OpDelete, stored))}
}

func (eventLog) deletes(*Table, span) []string { return nil }

// writes adds the rows that the table lacks. One that it has had before gets its event's values again.
func (m eventLog) writes(t *Table) step {
	add := step{rows: func(t *Table, r span) []string { return []string{t.insert("", r.staged(opWrite))} }}
	if t.pending.replays {
		add.setup = []string{
			t.overwriteAgain(m.samePlace(t), t.ownAssignments(eventColumns)),
			t.unstage("SELECT s.seq FROM " + t.staging.Name + " s JOIN " + t.target + " t ON " + m.samePlace(t)),
		}
	}
	return add
}

func (m eventLog) writesAtOnce(t *Table) []string { return m.writes(t).all(t) }

func (eventLog) samePlace(t *Table) string { return t.sameKey("s", "t") + ` AND t."_seq" = s.place` }

func (m eventLog) landing(t *Table) landing {
	return landing{written: t.stagedWrites(), rows: t.target, on: m.samePlace(t)}
}

// sweep appends a delete. The offset after a key's last event is a transaction's marker or another key's, so its number is free.
func (m eventLog) sweep(t *Table, condition string, lsn schema.LSN) removal {
	rows := t.target + " WHERE " + m.isLive(t) + " AND " + condition
	values := []string{list(t.columns, targetName), `"_seq" + 1`}
	for _, c := range t.own[1:] {
		values = append(values, t.sweptValue(c, lsn))
	}
	return removal{t.db.dialect.Insert(t.existing, t.writtenNames(), "SELECT "+strings.Join(values, ", ")+" FROM "+rows), rows}
}
