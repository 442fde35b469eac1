package destination

import (
	"fmt"
	"slices"
)

// span is a range of staged rows by seq. The zero value is all of them.
type span struct{ first, last int64 }

// staged returns the condition that selects, as s, the staged rows of one op.
func (r span) staged(action op) string {
	if r == (span{}) {
		return fmt.Sprintf("s.op = %d", action)
	}
	return fmt.Sprintf("s.op = %d AND s.seq BETWEEN %d AND %d", action, r.first, r.last)
}

func targetName(c Column) string { return Quote(c.name) }
func stagedName(c Column) string { return c.staged }

// stagedValue returns the column of the staged row s, in the destination's type.
func stagedValue(c Column) string {
	if c.Storage.Cast != "" {
		return "CAST(s." + c.staged + " AS " + c.Storage.Cast + ")"
	}
	return "s." + c.staged
}

// settled returns a staged row's value as the column would give it back.
func (c Column) settled(row string) string {
	if c.Storage.Cast == "" || c.Storage.Verbatim {
		return row + "." + c.staged
	}
	return c.Storage.Read.Of("CAST(" + row + "." + c.staged + " AS " + c.Storage.Cast + ")")
}

// sameValue returns the conditions that two values of the staged type are the same, or both NULL.
func (t *Table) sameValue(c Column, left, right string) (conditions []string) {
	for _, pair := range c.identical(left, right) {
		conditions = append(conditions, t.db.dialect.Same(pair[0], pair[1]))
	}
	return conditions
}

// identical returns the pairs that are equal if two values of the staged type are the same, byte for byte.
func (c Column) identical(left, right string) [][2]string {
	if !c.folds() {
		return [][2]string{{left, right}}
	}
	return [][2]string{{left, right}, {c.Storage.Exact.Of(left), c.Storage.Exact.Of(right)}}
}

// joinTarget pairs the table's rows, t, with the staged rows, s, that meet a condition.
func (t *Table) joinTarget(condition string) Join {
	return Join{Table: t.target, Other: t.staging.Name, On: t.sameKey("s", "t") + " AND " + condition, RowID: t.existing.RowID}
}

// refuseLossy returns the statement that refuses the staged writes whose text the column would alter. Its parameter is the reason.
func (t *Table) refuseLossy(c Column) string {
	return fmt.Sprintf("UPDATE %s SET op = %d, refusal = ? WHERE op = %d AND %s", t.staging.Name, opRefused, opWrite, c.Storage.Lossy.Of(c.staged))
}

// missingColumns returns those that have had an unavailable value staged.
func (t *Table) missingColumns() []Column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c Column) bool { return !t.pending.missing[c.staged] })
}

func lacksValue(c Column) string { return "missing LIKE '%<" + c.staged + ">%'" }

func hasValue(c Column) string {
	return fmt.Sprintf("op <> %d AND (missing IS NULL OR NOT %s)", opDelete, lacksValue(c))
}

// fillFromTable returns the statement that gives a column's unavailable values that of the key's row s which meets a condition.
func (t *Table) fillFromTable(c Column, condition string) string {
	return t.db.dialect.Update(Join{Table: t.staging.Name, Other: t.target, On: t.sameKey("t", "s") + " AND t." + lacksValue(c) + condition},
		c.staged+" = "+c.Storage.Read.Of("s."+targetName(c)))
}

// fillFromLatest returns the statement that gives a column's unavailable values the key's latest staged value. A row that
// inherits from a refused one is refused too.
func (t *Table) fillFromLatest(c Column) string {
	donors := fmt.Sprintf("(SELECT e.* FROM %[1]s e JOIN (SELECT MAX(seq) AS seq FROM %[1]s WHERE %[2]s GROUP BY %[3]s) l ON l.seq = e.seq)",
		t.staging.Name, hasValue(c), t.exactKey())
	return t.db.dialect.Update(Join{Table: t.staging.Name, Other: donors, On: t.sameStagedKey() + " AND t." + lacksValue(c)},
		fmt.Sprintf("%[1]s = s.%[1]s, refusal = COALESCE(t.refusal, s.refusal), op = CASE WHEN s.op = %[2]d THEN s.op ELSE t.op END", c.staged, opRefused))
}

// joinDeleted pairs staged deletes with the rows that have exactly their keys. Where the table takes 'a' and 'A' as
// equal, the delete of 'a' thus spares a row whose key has since become 'A'.
func (t *Table) joinDeleted(r span) Join {
	return Join{Table: t.target, Other: t.staging.Name, On: t.exactlySameKey("t") + " AND " + r.staged(opDelete), RowID: t.existing.RowID}
}

// stagedWrites returns the staged rows that a commit writes, as after FROM.
func (t *Table) stagedWrites() string {
	return fmt.Sprintf("(SELECT * FROM %s WHERE op IN (%d, %d))", t.staging.Name, opWrite, opReinsert)
}

// writtenNames lists the columns that an insert fills, and writtenValues what it gives them from the row s.
func (t *Table) writtenNames() string {
	return list(t.columns, targetName) + textIf(t.own != nil, ", ") + list(t.own, func(c ownColumn) string { return Quote(c.name) })
}

func (t *Table) writtenValues() string {
	return list(t.columns, stagedValue) + textIf(t.own != nil, ", ") + list(t.own, t.ownValue)
}

// insert returns the statement that inserts staged writes.
func (t *Table) insert(join, condition string) string {
	return t.insertFrom(t.staging.Name+" s"+join, condition)
}

func (t *Table) insertFrom(rows, condition string) string {
	return t.db.dialect.Insert(t.existing, t.writtenNames(), "SELECT "+t.writtenValues()+" FROM "+rows+" WHERE "+condition)
}
