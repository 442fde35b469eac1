package destination

import (
	"fmt"
	"slices"
	"strings"
)

// Most keys have one event in a commit, and it needs no chain: it ends the key's open version, begins the next, or both.

// needsChains reports whether even a lone event may need more than a comparison with its key's latest version.
func (t *Table) needsChains() bool {
	p := &t.pending
	return p.priors || p.replays || p.refused || p.nullKeys || len(p.missing) > 0 || t.existing.State.Intercepts ||
		slices.ContainsFunc(t.key, Column.folds) || slices.ContainsFunc(t.columns, func(c Column) bool { return !t.tracks(c) })
}

// writesAtOnce applies the lone events first, and leaves the chains only the keys that have several, or whose source
// commit may have been cut in two.
func (m history) writesAtOnce(t *Table) []string {
	if t.needsChains() {
		return m.writes(t).all(t)
	}
	var lone []string
	if t.pending.mayRepeat() {
		lone = append(lone, fmt.Sprintf("f.seq IN (SELECT MIN(seq) FROM %s GROUP BY %s HAVING COUNT(*) = 1)", t.staging.Name, t.exactKey()))
	}
	if cut := t.cutCommits(); cut != "" {
		lone = append(lone, "f.lsn NOT IN "+cut)
	}
	if lone == nil {
		return m.applyLone(t, "1 = 1")
	}
	// A lone event without an effect stays, and has none in its chain either.
	applied := t.unstage("SELECT seq FROM " + t.runs.Name)
	return slices.Concat(m.applyLone(t, allOf(lone)), []string{applied}, m.writes(t).all(t))
}

// applyLone applies the staged rows, f, that meet a condition. It lists in t.runs those that have an effect, with a
// closer if they end a version. The update must not ask the table for that: without statistics, PostgreSQL takes the open
// versions to be few, and scans the staged rows for each.
func (m history) applyLone(t *Table, condition string) []string {
	var same []string
	for _, c := range t.columns {
		same = append(same, t.sameValue(c, c.settled("s"), c.Storage.Read.Of("t."+targetName(c)))...)
	}
	const since = `COALESCE(t."_valid_to", t."_valid_from")`
	find := fmt.Sprintf(`INSERT INTO %[1]s (seq, closer, ordinal, began)
		SELECT s.seq, CASE WHEN t."_version" IS NOT NULL AND t.%[8]s THEN s.seq END,
			COALESCE(t."_version", 0) + 1, CASE WHEN %[2]s > s.moment THEN %[2]s ELSE s.moment END
		FROM (SELECT f.*, (SELECT MAX(h."_version") FROM %[3]s h WHERE %[4]s) AS latest FROM %[5]s f WHERE %[6]s) s
		LEFT JOIN %[3]s t ON %[7]s AND t."_version" = s.latest
		WHERE CASE WHEN t."_version" IS NULL OR NOT t.%[8]s THEN %[9]d WHEN s.op = %[10]d AND %[11]s THEN s.op ELSE -1 END <> s.op`,
		t.runs.Name, since, t.target, t.sameKey("f", "h"), t.staging.Name, condition, t.sameKey("s", "t"), isOpen, opDelete, opWrite, allOf(same))

	// Each gives its columns the names that versions does.
	events := func(role, columns string) string {
		return fmt.Sprintf("(SELECT %s, s.op, s.letter, s.lsn, s.moment, s.place, %s FROM %s r JOIN %s s ON s.seq = r.%s)",
			list(t.columns, func(c Column) string { return "s." + c.staged }), columns, t.runs.Name, t.staging.Name, role)
	}
	read := fmt.Sprintf("CASE WHEN s.kind = %d THEN s.place END", kindRead)
	ends := events("closer", "r.ordinal - 1 AS ordinal, r.began AS ended, s.lsn AS to_lsn, "+read+" AS to_read")
	starts := events("seq", "r.ordinal, r.began, s.lsn AS from_lsn, "+read+" AS from_read")
	assignments := append(t.ownAssignments(endColumns), fmt.Sprintf(`"_seq" = CASE WHEN s.op = %d THEN s.place ELSE t."_seq" END`, opDelete))
	opening := list(t.own, func(c ownColumn) string {
		if slices.Contains(endColumns, c) {
			return "NULL"
		}
		return t.ownValue(c)
	})
	return []string{
		t.runs.Clear, find, textIf(t.pending.rows >= bulkRows, t.runs.Analyze),
		t.db.dialect.Update(Join{Table: t.target, Other: ends, On: m.sameVersion(t)}, strings.Join(assignments, ", ")),
		t.db.dialect.Insert(t.existing, t.writtenNames(),
			fmt.Sprintf("SELECT %s, %s FROM %s s WHERE s.op = %d", list(t.columns, stagedValue), opening, starts, opWrite)),
	}
}
