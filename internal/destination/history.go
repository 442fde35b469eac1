package destination

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/schema"
)

const (
	versionColumn = "_version"
	isOpen        = `"_valid_to" IS NULL`
)

// The columns of a version's start and of its end. _from_read and _to_read hold the place of the read that found it, and
// are NULL after a change.
var (
	startColumns = []ownColumn{
		{name: versionColumn, holds: numberType, value: "s.ordinal", required: true},
		{name: "_valid_from", holds: instantType, value: "s.began", required: true},
		{name: "_from_lsn", holds: lsnType, value: "s.from_lsn"},
		{name: "_from_read", holds: numberType, value: "s.from_read"},
	}
	endColumns = []ownColumn{
		{name: "_valid_to", holds: instantType, value: "s.ended"},
		{name: "_to_lsn", holds: lsnType, value: "s.to_lsn"},
		{name: "_to_read", holds: numberType, value: "s.to_read"},
	}
)

// effect is what a staged row does to the one before it.
type effect int

const (
	noEffect   effect = iota
	overwrites        // the version goes on, with other values in untracked columns
	succeeds          // a version ends, begins, or both
)

// history is the mode in which a key has a version for each source commit that changed it.
//
// A commit stages each key's latest version ahead of its events, so that one pass in the staging table finds the new
// versions, and the result is the same wherever batches end.
type history struct{}

func (history) columns() []ownColumn {
	return []ownColumn{
		startColumns[0], startColumns[1], endColumns[0], startColumns[2], endColumns[1], placeColumn, startColumns[3], endColumns[2],
	}
}

// firstVersion fills row, in the order of columns, for a key that the table has never had.
func (t *Table) firstVersion(row schema.Row, change *Change) {
	var none, read schema.Value
	place := schema.IntValue(t.place(change))
	if change.Stamp.Read {
		read = place
	}
	copy(row, schema.Row{schema.IntValue(1), change.Stamp.moment(), none, schema.TextValue(change.Stamp.LSN.String()), none, place, read, none})
}

func (history) ordinal() string      { return versionColumn }
func (history) live(t *Table) string { return "(SELECT * FROM " + t.target + " WHERE " + isOpen + ")" }

// keep stages, ahead of each late change, the state that it found.
func (history) keep(_ *Table, changes []Change) []Change {
	kept := make([]Change, 0, len(changes))
	for _, change := range changes {
		if stamp := change.Stamp; stamp.Late {
			prior := change
			prior.Stamp = &Stamp{Op: schema.OpRead, At: stamp.At, Late: true, ReadsFrom: stamp.ReadsFrom, prior: true}
			prior.Delete = stamp.Before == nil
			if !prior.Delete {
				prior.Row = stamp.Before
			}
			kept = append(kept, prior)
		}
		kept = append(kept, change)
	}
	return kept
}

// The staged rows depend on the table's, so all the work is done behind the fence, in writes.
func (history) complete(*Table, bool) []string { return nil }
func (history) reduce(*Table, bool) []string   { return nil }
func (history) deletes(*Table, span) []string  { return nil }

func (m history) writes(t *Table) step {
	bulk := t.pending.rows >= bulkRows
	setup := slices.Concat(t.skipApplied(), t.takeBack(), []string{t.stageLatest(), textIf(bulk, t.staging.Analyze)})
	for _, c := range t.missingColumns() {
		setup = append(setup, t.fillFromEarlier(c))
	}
	setup = slices.Concat(setup, t.replaceEarlyReads(), []string{
		t.dropStrayDeletes(), t.dropUncommitted(), t.runs.Clear, m.findRuns(t), textIf(bulk, t.runs.Analyze),
	})
	return step{setup: setup, rows: m.store}
}

// runColumns are those of a temporary table with a row for each version. seq is the staged row that has its last values,
// opener the one that began it, and closer the one that ended it, if any has.
func (c *connection) runColumns() []Column {
	number := func(name string) Column { return c.controlColumn(name, numberType) }
	return []Column{number("seq"), number("opener"), number("closer"), number("ordinal"), c.controlColumn("began", instantType)}
}

func (t *Table) tracks(c Column) bool {
	return c.isKey || c.isIdentity || t.layout.Tracks(t.source.Columns[c.source].Name)
}

// effects returns the staged rows with their effects, as after FROM.
func (history) effects(t *Table) string {
	var tracked, all []string
	for _, c := range t.columns {
		same := t.sameValue(c, c.settled("s"), c.settled("p"))
		all = append(all, same...)
		if t.tracks(c) {
			tracked = append(tracked, same...)
		}
	}
	cases := fmt.Sprintf("WHEN s.kind = %d OR s.op <> COALESCE(p.op, %d) THEN %d WHEN s.op = %[2]d OR %[4]s THEN %[5]d",
		kindStored, opDelete, succeeds, allOf(all), noEffect)
	if len(tracked) < len(all) {
		cases += fmt.Sprintf(" WHEN %s THEN %d", allOf(tracked), overwrites)
	}
	return fmt.Sprintf("(SELECT %[1]s, s.seq, s.op, s.kind, s.moment, s.ordinal, CASE %[2]s ELSE %[3]d END AS effect "+
		"FROM (SELECT seq, LAG(seq) OVER (%[4]s) AS previous FROM %[5]s WHERE op <> %[6]d) w JOIN %[5]s s ON s.seq = w.seq LEFT JOIN %[5]s p ON p.seq = w.previous)",
		list(t.key, func(c Column) string { return "s." + c.staged }), cases, succeeds, t.byKey(), t.staging.Name, opRefused)
}

// findRuns returns the statement that fills t.runs. A version begins no earlier than the one before it, whatever the clocks say.
func (m history) findRuns(t *Table) string {
	return fmt.Sprintf(`INSERT INTO %[1]s (seq, opener, closer, ordinal, began) SELECT seq, opener, closer, ordinal, began FROM (SELECT seq, op,
			MAX(CASE WHEN effect = %[3]d THEN seq END) OVER (%[5]s) AS opener,
			MAX(CASE WHEN effect = %[3]d THEN moment END) OVER (%[5]s) AS began,
			MAX(COALESCE(ordinal, 0)) OVER (%[5]s) + SUM(CASE WHEN effect = %[3]d AND op = %[6]d AND kind <> %[7]d THEN 1 ELSE 0 END) OVER (%[5]s) AS ordinal,
			LEAD(seq) OVER (%[4]s) AS closer, LEAD(effect) OVER (%[4]s) AS next_effect
		FROM %[2]s e WHERE effect <> %[8]d) r WHERE op = %[6]d AND COALESCE(next_effect, %[3]d) = %[3]d`,
		t.runs.Name, m.effects(t), succeeds, t.byKey(), t.byKey()+soFar, opWrite, kindStored, noEffect)
}

// versions returns each run with all that its row holds, as after FROM.
func (history) versions(t *Table) string {
	return fmt.Sprintf(`(SELECT %[1]s, s.seq, s.op, s.kind, s.letter, s.lsn, s.moment, r.ordinal, r.began,
			o.kind AS opener_kind, o.lsn AS from_lsn, CASE WHEN o.kind = %[4]d THEN o.place END AS from_read,
			c.kind AS closer_kind, c.lsn AS to_lsn, CASE WHEN c.kind = %[4]d THEN c.place END AS to_read,
			CASE WHEN c.moment < r.began THEN r.began ELSE c.moment END AS ended, CASE WHEN c.op = %[5]d THEN c.place ELSE s.place END AS place
		FROM %[2]s r JOIN %[3]s s ON s.seq = r.seq JOIN %[3]s o ON o.seq = r.opener LEFT JOIN %[3]s c ON c.seq = r.closer)`,
		list(t.columns, func(c Column) string { return "s." + c.staged }), t.runs.Name, t.staging.Name, kindRead, opDelete)
}

func (history) sameVersion(t *Table) string {
	return t.sameKey("s", "t") + ` AND t."_version" = s.ordinal`
}

// store ends or overwrites the versions that the table has, and then adds the new ones.
func (m history) store(t *Table, r span) []string {
	update := func(condition string, assignments []string) string {
		on := fmt.Sprintf("%s AND %s AND s.opener_kind = %d AND %s <> %[3]d", m.sameVersion(t), r.staged(opWrite), kindStored, condition)
		assignments = append(assignments, t.ownAssignments([]ownColumn{placeColumn})...)
		return t.db.dialect.Update(Join{Table: t.target, Other: m.versions(t), On: on}, strings.Join(assignments, ", "))
	}
	var untracked []string
	for _, c := range t.columns {
		if !t.tracks(c) {
			untracked = append(untracked, targetName(c)+" = "+stagedValue(c))
		}
	}
	return []string{
		textIf(untracked != nil, update("s.kind", append(untracked, t.ownAssignments(metadataColumns(t.layout))...))),
		update("s.closer_kind", t.ownAssignments(endColumns)),
		t.insertFrom(m.versions(t)+" s", fmt.Sprintf("%s AND s.opener_kind <> %d", r.staged(opWrite), kindStored)),
	}
}

func (m history) landing(t *Table) landing {
	return landing{written: m.versions(t), rows: t.target, on: m.sameVersion(t), own: []string{t.db.dialect.Same(`t."_valid_to"`, "s.ended")}}
}

func (history) sweep(t *Table, condition string, lsn schema.LSN) removal {
	condition = " WHERE " + isOpen + " AND " + condition
	assignments := fmt.Sprintf(`"_valid_to" = CASE WHEN "_valid_from" > %[1]s THEN "_valid_from" ELSE %[1]s END, "_to_lsn" = %[2]s`,
		t.db.traits.Now, lsnLiteral(lsn))
	return removal{"UPDATE " + t.target + " SET " + assignments + condition, t.target + condition}
}
