package destination

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

// mirror is the mode in which a table equals its source: it has one row for each key, with the key's last values.
type mirror struct{}

func (mirror) columns() []ownColumn { return nil }
func (mirror) ordinal() string      { return "" }
func (mirror) live(t *Table) string { return t.target }

func (mirror) sweep(t *Table, condition string, _ schema.LSN) removal {
	rows := t.target + " WHERE " + condition
	return removal{"DELETE FROM " + rows, rows}
}

// keep leaves out the changes that a later write in the batch replaces whole. The database drops the other
// repeats, because an unavailable value may still need them, even after a delete.
func (mirror) keep(t *Table, changes []Change) []Change {
	wholeWrites, kept := make(map[uint64]int, len(changes)), make([]Change, len(changes))
	first := len(kept)
	for _, change := range slices.Backward(changes) {
		hash := t.keyHash(change.Row)
		if at, seen := wholeWrites[hash]; seen && t.shareKey(kept[at].Row, change.Row) {
			continue
		}
		first--
		kept[first] = change
		if !change.Delete && !slices.ContainsFunc(change.Row, schema.Value.IsUnavailable) {
			wholeWrites[hash] = first
		}
	}
	return kept[first:]
}

func (mirror) complete(t *Table, _ bool) (statements []string) {
	for _, c := range t.missingColumns() {
		statements = append(statements, t.fillFromTable(c, ""), t.fillFromLatest(c))
	}
	return statements
}

func (mirror) reduce(t *Table, repeats bool) []string { return t.leaveOne("MAX(seq)", repeats) }

// leaveOne returns the statements that leave one staged row for each key. survivor picks its seq among an exact key's.
func (t *Table) leaveOne(survivor string, repeats bool) []string {
	survivors := fmt.Sprintf("(SELECT %s, %s AS seq FROM %s GROUP BY %s HAVING COUNT(*) > 1)", list(t.key, stagedName), survivor, t.staging.Name, t.exactKey())
	superseded := Join{Table: t.staging.Name, Other: survivors, On: t.sameStagedKey() + " AND t.seq <> s.seq"}
	overwrites := t.pending.rows > 1 && t.pending.writes && slices.ContainsFunc(t.key, Column.folds)
	return []string{textIf(repeats, t.db.dialect.Delete(superseded)), textIf(overwrites, t.dropOverwritten())}
}

// dropOverwritten returns the statement that leaves only the last write among keys that the table takes as equal.
func (t *Table) dropOverwritten() string {
	equal := t.compareKeys(t.pending.nullKeys, func(c Column) [][2]string {
		return [][2]string{{c.Storage.Match.Of("s." + c.staged), c.Storage.Match.Of("t." + c.staged)}}
	})
	return t.db.dialect.Delete(Join{Table: t.staging.Name, Other: t.staging.Name, On: fmt.Sprintf("%s AND s.op = %d AND t.op = %[2]d AND t.seq < s.seq", equal, opWrite)})
}

func (mirror) deletes(t *Table, r span) []string {
	return []string{t.db.dialect.Delete(t.joinDeleted(r))}
}

func (mirror) writes(*Table) step { return step{rows: (*Table).upsert} }

func (mirror) writesAtOnce(t *Table) []string {
	if t.pending.appends {
		return []string{t.insert("", span{}.staged(opWrite))}
	}
	return t.upsert(span{})
}

func (mirror) landing(t *Table) landing {
	undeleted := t.staging.Name + " s JOIN " + t.mode.live(t) + " t ON " + t.joinDeleted(span{}).On
	return landing{written: t.stagedWrites(), rows: t.target, on: t.sameKey("s", "t"), undeleted: undeleted}
}

// upsert applies staged writes, whether or not their keys are in the table.
func (t *Table) upsert(r span) []string {
	var upserts []string
	for _, c := range t.own {
		upserts = append(upserts, Quote(c.name)+" = excluded."+Quote(c.name))
	}
	assignments := t.ownAssignments(t.own)
	var renumbered []string
	condition := r.staged(opWrite)
	for _, c := range t.columns {
		switch {
		case c.isKey && !c.folds():
			continue // the row has this value already
		case c.isIdentity:
			// The source has deleted the row and inserted it again, which is also the only way to follow it.
			renumbered = append(renumbered, "t."+targetName(c)+" <> "+stagedValue(c), stagedValue(c)+" IS NULL")
		default:
			upserts = append(upserts, targetName(c)+" = excluded."+targetName(c))
			assignments = append(assignments, targetName(c)+" = "+stagedValue(c))
		}
	}
	renumber := textIf(renumbered != nil, t.db.dialect.Delete(t.joinTarget(condition+" AND ("+strings.Join(renumbered, " OR ")+")")))
	// An upsert is an insert to a trigger, which may send the row elsewhere before any conflict is seen.
	if t.db.traits.Upserts && t.keyed() && !t.pending.nullKeys && len(t.uniques) == 0 && !t.existing.State.Intercepts {
		action := "NOTHING"
		if len(upserts) > 0 {
			action = "UPDATE SET " + strings.Join(upserts, ", ")
		}
		return []string{renumber, t.insert("", condition) + " ON CONFLICT (" + list(t.key, targetName) + ") DO " + action}
	}
	update := textIf(len(assignments) > 0, t.db.dialect.Update(t.joinTarget(condition), strings.Join(assignments, ", ")))
	// An outer join, which every planner runs in one pass, needs a column that tells a match from none.
	if i := slices.IndexFunc(t.key, func(c Column) bool { return !t.pending.nullKeys || !t.source.Columns[c.source].Nullable }); i >= 0 {
		return []string{renumber, update, t.insert(" LEFT JOIN "+t.target+" t ON "+t.sameKey("s", "t"), condition+" AND t."+targetName(t.key[i])+" IS NULL")}
	}
	return []string{renumber, update, t.insert("", condition+" AND NOT EXISTS (SELECT 1 FROM "+t.target+" t WHERE "+t.sameKey("s", "t")+")")}
}

// reinsertion deletes the rows that are about to be updated, which frees their unique values for each other, and
// inserts them again. A temporary table keeps the values of the destination's own columns meanwhile.
func (t *Table) reinsertion() step {
	definitions := "seq " + t.stagingColumns()[len(t.columns)].Storage.Staged
	saved := "s.seq"
	names, values := t.writtenNames(), t.writtenValues()
	for i, extra := range t.extras {
		definitions += fmt.Sprintf(", x%d %s", i, extra.Type)
		saved += ", t." + Quote(extra.Name)
		names += ", " + Quote(extra.Name)
		values += fmt.Sprintf(", l.x%d", i)
	}
	extras := t.db.dialect.Staging("lsnflow_extras", definitions)
	updated := t.joinTarget(span{}.staged(opWrite))
	return step{
		setup: []string{
			extras.Create,
			fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s s JOIN %s t ON %s", extras.Name, saved, t.staging.Name, t.target, updated.On),
			extras.Analyze,
			t.db.dialect.Delete(updated),
			fmt.Sprintf("UPDATE %s SET op = %d WHERE seq IN (SELECT seq FROM %s)", t.staging.Name, opReinsert, extras.Name),
		},
		rows: func(t *Table, r span) []string {
			query := fmt.Sprintf("SELECT %s FROM %s s JOIN %s l ON l.seq = s.seq WHERE %s", values, t.staging.Name, extras.Name, r.staged(opReinsert))
			return []string{t.db.dialect.Insert(t.existing, names, query), t.insert("", r.staged(opWrite))}
		},
		finish: "DROP TABLE " + extras.Name,
	}
}
