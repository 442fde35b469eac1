package producer

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

// mostReferences bounds those that are kept for a table. Past it, all of its rows are suspects.
const mostReferences = 200_000

// suspects are the rows of a table that cascades may have changed: all, or those with one of some references.
type suspects struct {
	all        bool
	cascades   []source.Cascade
	references map[reference]bool
}

// reference stands for the values of a foreign key's columns.
type reference struct {
	cascade source.Cascade
	digest  uint64
}

func (s *suspects) isEmpty() bool { return !s.all && len(s.cascades) == 0 }

// add reports false if a search could not tell the rows with a reference from the others.
func (s *suspects) add(r reference) bool {
	if r.digest == anyValues || len(s.references) >= mostReferences {
		return false
	}
	if !slices.Contains(s.cascades, r.cascade) {
		s.cascades = append(s.cascades, r.cascade)
	}
	if s.references == nil {
		s.references = map[reference]bool{}
	}
	s.references[r] = true
	return true
}

// columnsOf returns nil unless a definition has each of some columns in the clear, and as the server compares it.
func columnsOf(table *schema.Table, names []string) (columns keyColumns) {
	for _, name := range names {
		at := slices.IndexFunc(table.Columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, name) })
		if at < 0 || table.Columns[at].Redaction != "" || table.Columns[at].Members() != nil || !source.ComparesASCIIPlainly(table.Columns[at]) {
			return nil
		}
		columns = append(columns, keyColumn{at, table.Columns[at].Type.Kind() == schema.KindString})
	}
	return columns
}

// keyColumns are those of one side of a foreign key.
type keyColumns []keyColumn

type keyColumn struct {
	place  int
	isText bool
}

// valuesIn returns nil for no columns.
func (columns keyColumns) valuesIn(row schema.Row) (values schema.Row) {
	for _, column := range columns {
		values = append(values, row[column.place])
	}
	return values
}

// anyValues is the digest of values that the server may take as equal to any others.
const anyValues = 0

var digestSeed = maphash.MakeSeed()

// digest is the same for values that some collation takes as equal. Only for plain ASCII is it known which those are.
func (columns keyColumns) digest(values schema.Row) uint64 {
	if columns == nil || values == nil {
		return anyValues
	}
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	for i, value := range values {
		text := strings.TrimRight(value.Text(), " \x00")
		if value.IsUnavailable() || columns[i].isText && strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
			return anyValues
		}
		if columns[i].isText {
			text = strings.ToLower(text)
		}
		maphash.WriteComparable(&hash, value.Int())
		maphash.WriteComparable(&hash, text)
	}
	return hash.Sum64() | 1
}
