package destination

import "strings"

// These are the conditions that two rows have one key. Where a table takes different values as equal, a key is the same
// either as the table compares it, or exactly.

// compareKeys joins the conditions that each key column's pairs of expressions are equal. Unless nullKeys is set, it makes
// no allowance for NULL.
func (t *Table) compareKeys(nullKeys bool, pairs func(Column) [][2]string) string {
	var terms []string
	for _, c := range t.key {
		for _, pair := range pairs(c) {
			terms = append(terms, t.equal(pair, nullKeys && t.source.Columns[c.source].Nullable))
		}
	}
	return strings.Join(terms, " AND ")
}

func (t *Table) equal(pair [2]string, mayBeNull bool) string {
	if mayBeNull {
		return t.db.dialect.Same(pair[0], pair[1])
	}
	return pair[0] + " = " + pair[1]
}

// sameKey holds if the table takes a staged row's key as that of its own row. The staged value comes first, so that
// its collation decides where nothing else does.
func (t *Table) sameKey(staged, target string) string {
	return t.compareKeys(t.pending.nullKeys, func(c Column) [][2]string {
		return [][2]string{{c.Storage.Match.Of(staged + "." + c.staged), target + "." + targetName(c)}}
	})
}

// exactlySameKey holds if a row of the table has the key of the staged row s, byte for byte.
func (t *Table) exactlySameKey(target string) string {
	exactly := t.compareKeys(t.pending.nullKeys, func(c Column) [][2]string {
		return c.unfolded("s."+c.staged, c.Storage.Read.Of(target+"."+targetName(c)))
	})
	return t.sameKey("s", target) + textIf(exactly != "", " AND ") + exactly
}

// sameStagedKey holds if the staged rows s and t have exactly the same key.
func (t *Table) sameStagedKey() string {
	return t.compareKeys(t.pending.nullKeys, func(c Column) [][2]string { return c.identical("s."+c.staged, "t."+c.staged) })
}

// sameStoredKey holds if two of the table's rows have exactly the same key.
func (t *Table) sameStoredKey(left, right string) string {
	return t.compareKeys(true, func(c Column) [][2]string {
		a, b := left+"."+targetName(c), right+"."+targetName(c)
		return append([][2]string{{a, b}}, c.unfolded(c.Storage.Read.Of(a), c.Storage.Read.Of(b))...)
	})
}

// unfolded returns the pairs that still tell apart two values which the table takes as equal. Only a column that folds has any.
func (c Column) unfolded(left, right string) [][2]string {
	if !c.folds() {
		return nil
	}
	return c.identical(left, right)
}

// exactKey lists the expressions that group staged rows by their exact keys.
func (t *Table) exactKey() string {
	return list(t.key, func(c Column) string { return c.staged + textIf(c.folds(), ", "+c.Storage.Exact.Of(c.staged)) })
}
