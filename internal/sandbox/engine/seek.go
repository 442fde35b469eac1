package engine

import (
	"iter"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/sandbox/value"
)

// bound is a comparison, read as "column op limit". The column may be any
// expression over one source; only a plain one seeks.
type bound struct {
	column    *expr
	converted *expr // the column as it is compared; the same if an index serves
	op        string
	limit     *expr
	typ       value.Type
}

func (b *bound) seeks(position int) bool {
	return b.column.source != nil && b.column.position == position && b.converted == b.column && b.op != "<>"
}

// bounds lists the conditions on the source whose limit is known before it is read.
func (src *source) bounds(conditions []*expr) iter.Seq[*bound] {
	return func(yield func(*bound) bool) {
		for _, condition := range conditions {
			for i := range condition.bounds {
				if b := &condition.bounds[i]; b.column.only == src && b.limit.level < src.level && !yield(b) {
					return
				}
			}
		}
	}
}

func (src *source) canSeek(conditions []*expr, position int) bool {
	for b := range src.bounds(conditions) {
		if b.seeks(position) {
			return true
		}
	}
	unbounded := func(branch *expr) bool { return !src.canSeek(conjuncts(branch), position) }
	return slices.ContainsFunc(conditions, func(e *expr) bool { return e.or && !slices.ContainsFunc(e.terms, unbounded) })
}

// spans returns sorted, disjoint spans of the source's index that hold every row
// meeting the conditions. Each branch of an OR gets a seek of its own.
func (src *source) spans(prefix string, conditions []*expr) []span {
	spans := []span{src.span(prefix, conditions)}
	for _, condition := range conditions {
		if !condition.or {
			continue
		}
		plain := slices.DeleteFunc(slices.Clone(conditions), func(e *expr) bool { return e.or })
		var branches []span
		for _, branch := range condition.terms {
			branches = append(branches, src.spans(prefix, append(conjuncts(branch), plain...))...)
		}
		spans = intersect(spans, merge(branches))
	}
	return spans
}

// span narrows the index by equalities on its leading columns, then by a range.
func (src *source) span(prefix string, conditions []*expr) span {
	for part, position := range src.index.positions {
		keys, equal := spanOf(prefix), ""
		for b := range src.bounds(conditions) {
			if !b.seeks(position) {
				continue
			}
			limit := b.limit.eval()
			if !limit.Valid {
				return span{}
			}
			at := spanOf(string(appendSortKey([]byte(prefix), b.typ, limit, src.index.descends(part))))
			op := b.op
			if src.index.descends(part) {
				op = mirrored[op]
			}
			switch op {
			case "=":
				equal = at.low
			case ">":
				keys.low = max(keys.low, at.high)
			case ">=":
				keys.low = max(keys.low, at.low)
			case "<":
				keys.high = min(keys.high, at.low)
			case "<=":
				keys.high = min(keys.high, at.high)
			}
		}
		if equal == "" {
			return keys
		}
		prefix = equal
	}
	return spanOf(prefix)
}

func merge(spans []span) (merged []span) {
	slices.SortFunc(spans, func(a, b span) int { return strings.Compare(a.low, b.low) })
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.low <= merged[last].high {
			merged[last].high = max(merged[last].high, s.high)
		} else if s.low < s.high {
			merged = append(merged, s)
		}
	}
	return merged
}

func intersect(a, b []span) (both []span) {
	for len(a) > 0 && len(b) > 0 {
		if s := (span{max(a[0].low, b[0].low), min(a[0].high, b[0].high)}); s.low < s.high {
			both = append(both, s)
		}
		if a[0].high < b[0].high {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return both
}
