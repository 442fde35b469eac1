package sqlserver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/mssql"
	"github.com/lsnflow/lsnflow/internal/source"
)

// mostUnindexedRows is the largest table that is read by a key without an index, where each statement scans it all.
const mostUnindexedRows = 10_000

// pageOrder is the order in which a table is read. Any order but an index's own makes each page sort the rest of the table.
type pageOrder struct {
	terms []orderTerm
	// function is set if the partitions are read one after another, as their keys interleave. partitionedBy is then a
	// part of the key, so a row changes its partition only with its key.
	function      source.PartitionFunction
	partitionedBy int
	indexed       bool
}

type orderTerm struct {
	part       int
	descending bool
}

// pageOrderOf follows the first index that orders the key, or else is ascending.
func pageOrderOf(t *source.Table) pageOrder {
	for _, x := range t.Origin.Indexes {
		if order := orderOf(t, x); order.indexed {
			return order
		}
	}
	return pageOrder{terms: ascending(t)}
}

func ascending(t *source.Table) []orderTerm {
	terms := make([]orderTerm, len(t.Key))
	for part := range terms {
		terms[part].part = part
	}
	return terms
}

// orderOf returns the order that an index gives the key, or the zero value if it gives none. An index reads backwards
// as well, so the first term is always ascending.
func orderOf(t *source.Table, x source.Index) pageOrder {
	width := len(t.Key)
	if len(x.Columns) < width && !x.Unique {
		return pageOrder{}
	}
	first := x.Columns[0]
	order := pageOrder{partitionedBy: -1, indexed: true}
	for _, col := range x.Columns[:min(width, len(x.Columns))] {
		part := slices.Index(t.KeyIDs(), col.ID)
		if part < 0 {
			return pageOrder{}
		}
		order.terms = append(order.terms, orderTerm{part, col.Descending != first.Descending})
		if col.Partitions {
			order.partitionedBy = part
		}
	}
	if x.Function.ID == 0 || (first.Partitions && !first.Descending) {
		return order
	}
	if order.partitionedBy < 0 {
		return pageOrder{}
	}
	order.function = x.Function
	return order
}

// orderName tells an order within a partition from any other. It is empty for ascending key order.
func orderName(t *source.Table, order pageOrder) string {
	if slices.Equal(order.terms, ascending(t)) {
		return ""
	}
	var names []string
	for _, term := range order.terms {
		names = append(names, fmt.Sprint(term.part+1, term.direction()))
	}
	return strings.Join(names, ", ")
}

func (t orderTerm) direction() string {
	if t.descending {
		return " DESC"
	}
	return ""
}

// CheckIndex implements source.Database.
func (*Database) CheckIndex(t *source.Table) error {
	if t.Keyless() || t.Origin.Rows <= mostUnindexedRows || pageOrderOf(t).indexed {
		return nil
	}
	var columns []string
	for _, index := range t.Key {
		columns = append(columns, mssql.Quote(t.Columns[index].Name))
	}
	create := fmt.Sprintf("CREATE INDEX [lsnflow_key] ON %s (%s)", QuoteTable(t.Origin.Name), strings.Join(columns, ", "))
	if t.Origin.Partitioned {
		create += " ON [PRIMARY]" // or it would be partitioned like the table
	}
	return fault.New(fault.Key, "no index orders the %d rows of %s by their key, so each page of a load or of verify, and each lookup, "+
		"would scan them all", t.Origin.Rows, t.Name).Fix("run %s", create)
}
