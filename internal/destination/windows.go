package destination

import (
	"fmt"
	"strings"
)

// These are the statements of the modes that take each key's staged rows one after another.

// byKey returns the window of a key's staged rows, in order. Keys that the table takes as equal share one.
func (t *Table) byKey() string { return "PARTITION BY " + list(t.key, foldedKey) + " ORDER BY seq" }

// soFar is the frame that ends at the present row. SQL Server's default one spools to disk.
const soFar = " ROWS UNBOUNDED PRECEDING"

func foldedKey(c Column) string {
	if c.folds() {
		return c.Storage.Match.Of(c.staged)
	}
	return c.staged
}

// unstage returns the statement that deletes the staged rows whose seq a query gives.
func (t *Table) unstage(query string) string {
	return "DELETE FROM " + t.staging.Name + " WHERE seq IN (" + query + ")"
}

// fillFromEarlier returns the statement that gives a column's unavailable values the nearest earlier staged one.
func (t *Table) fillFromEarlier(c Column) string {
	donors := fmt.Sprintf("(SELECT w.seq, d.%[1]s FROM (SELECT seq, MAX(CASE WHEN %[2]s THEN seq END) OVER (%[3]s) AS donor FROM %[4]s) w "+
		"JOIN %[4]s d ON d.seq = w.donor WHERE w.donor < w.seq)", c.staged, hasValue(c), t.byKey()+soFar, t.staging.Name)
	return t.db.dialect.Update(Join{Table: t.staging.Name, Other: donors, On: "t.seq = s.seq AND t." + lacksValue(c)}, c.staged+" = s."+c.staged)
}

// overwriteAgain returns the statement that gives rows the values of the events that made them, when those come again.
// That mends what was changed at the destination, and keeps the row itself.
func (t *Table) overwriteAgain(on string, assignments []string) string {
	for _, c := range t.columns {
		if !c.isKey && !c.isIdentity {
			assignments = append(assignments, targetName(c)+" = "+stagedValue(c))
		}
	}
	on += fmt.Sprintf(" AND s.op = %d AND s.kind IN (%d, %d) AND s.missing IS NULL", opWrite, kindChange, kindRead)
	return t.db.dialect.Update(Join{Table: t.target, Other: t.staging.Name, On: on}, strings.Join(assignments, ", "))
}
