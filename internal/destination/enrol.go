package destination

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/schema"
)

// Enrolment says what to do with the rows that a table holds when it gets its positions.
type Enrolment int

// The enrolments.
const (
	RequireEmpty Enrolment = iota // refuse them
	Adopt                         // take them as current
	Rebuild                       // delete them, unless the mode keeps its past, and forget positions and parked rows
)

// Enrol gives tables their first positions, in fenced transactions. A table that has positions keeps them, unless it is
// rebuilt. Where foreign keys among the prepared tables are enforced, a rebuild takes one transaction and children go first.
func (d *Destination) Enrol(ctx context.Context, positions map[*Table][]PartitionPosition, how Enrolment) error {
	tables := slices.SortedFunc(maps.Keys(positions), func(a, b *Table) int {
		return cmp.Or(cmp.Compare(a.height, b.height), cmp.Compare(a.target, b.target))
	})
	for _, t := range tables {
		if err := t.checkPartitions(positions[t]); err != nil {
			return err
		}
	}
	if how == Rebuild {
		emptied := slices.DeleteFunc(slices.Clone(tables), func(t *Table) bool { return t.KeepsPast() })
		if err := d.tables.refuseCascades(ctx, "empty", emptied); err != nil {
			return err
		}
	}
	size := definitionsPerTransaction
	switch {
	case how == Rebuild && d.tables.enforcesForeignKeys():
		size = max(1, len(tables))
	case how == Rebuild:
		size = 1 // so that no table stays locked while another is emptied
	}
	for group := range slices.Chunk(tables, size) {
		err := d.db.transactAlone(ctx, func() error {
			if err := d.checkpointer.fenceAlone(ctx); err != nil {
				return err
			}
			found := mappingsOf(group)
			if err := d.definer.surveyor.surveyRecords(ctx, found); err != nil {
				return err
			}
			for i, t := range group {
				if err := t.enrol(ctx, found[i], positions[t], how); err != nil {
					return err
				}
			}
			return d.checkpointer.storeCut(ctx, nil)
		})
		if errors.Is(err, errHasRows) {
			return d.refuseRows(ctx, tables)
		}
		if how == Rebuild && isRefusal(err) {
			if remedies := d.tables.releaseRemedies(group); len(remedies) > 0 {
				return fault.New(fault.DestinationRule, "cannot empty %s, because %v", list(group, sourceName), err).
					Fix("%s", strings.Join(remedies, "; "))
			}
		}
		if err != nil {
			return failed("enrol "+textIf(len(group) > 1, "the tables from ")+sourceName(group[0]), err)
		}
	}
	return nil
}

func sourceName(t *Table) string { return t.source.Name.String() }

// checkPartitions refuses a topic that may carry, in different partitions, keys that the destination takes as equal.
func (t *Table) checkPartitions(positions []PartitionPosition) error {
	i := slices.IndexFunc(t.key, Column.folds)
	if i < 0 || len(positions) <= 1 || t.source.IsKeyless() {
		return nil
	}
	key, example := "a string key", "a and A"
	switch t.key[i].Type.Kind() {
	case schema.KindBinary:
		key, example = "a varbinary key", "0x01 and 0x0100"
	case schema.KindDateTimeOffset:
		key, example = "a datetimeoffset key", "12:00+00:00 and 13:00+01:00"
	}
	return fault.New(fault.DestinationTable, "%s has %s and topic %s has %d partitions, so keys that the destination takes as equal, "+
		"such as %s, could pass each other", t.source.Name, key, positions[0].Topic, len(positions), example).
		Fix("publish this table with LSNFLOW_TOPIC_PARTITIONS=1, in a new pipeline")
}

// enrol takes what this transaction has found of the table.
func (t *Table) enrol(ctx context.Context, found *mapping, positions []PartitionPosition, how Enrolment) (err error) {
	if found.enrolled && how != Rebuild && !t.record.Doubted {
		// A shared worker may have enrolled the table since it was prepared.
		t.record.Numbering = found.record.Numbering
		return nil
	}
	if err := t.clearDoubt(how); err != nil {
		return err
	}
	proof := t.FirstProof
	switch {
	case how == Rebuild:
		if proof, err = t.restart(ctx); err != nil {
			return err
		}
	case found.hasRows && how == RequireEmpty:
		return errHasRows
	case found.hasRows:
		proof.Unproven = true
		proof.Cause = "its rows were adopted, and nothing has compared them with the source yet"
	}
	t.checkpointer.writeProof(t.source.Name, proof)
	if found.enrolled && how == Adopt {
		return nil
	}
	t.FirstProof = proof
	if t.KeepsPast() {
		if err := t.number(ctx, how); err != nil {
			return err
		}
	}
	for _, position := range positions {
		position.Table = t.source.Name
		t.checkpointer.insertPosition(position)
	}
	return nil
}

var errHasRows = errors.New("a table has rows but no checkpoint")

// refuseRows names all of the tables that have rows but no checkpoint, so that one more start can take them all.
func (d *Destination) refuseRows(ctx context.Context, tables []*Table) error {
	found := mappingsOf(tables)
	if err := d.definer.surveyor.surveyRecords(ctx, found); err != nil {
		return failed("find the tables that have rows", err)
	}
	byPast := map[bool][]*Table{}
	for i, t := range tables {
		if found[i].hasRows && !found[i].enrolled {
			byPast[t.KeepsPast()] = append(byPast[t.KeepsPast()], t)
		}
	}
	return cmp.Or(errors.Join(notEmptyError(byPast[false]...), notEmptyError(byPast[true]...)), errHasRows)
}

// notEmptyError takes tables of which all keep their past, or none does.
func notEmptyError(tables ...*Table) error {
	if len(tables) == 0 {
		return nil
	}
	var targets, flags []string
	for _, t := range tables {
		targets = append(targets, t.target)
		flags = append(flags, "--rebuild "+sourceName(t))
	}
	problem := fault.New(fault.DestinationChanged, "the destination table %s has rows but no checkpoint", targets[0])
	update := "bring it up to date, which keeps its past"
	if len(tables) > 1 {
		problem = fault.New(fault.DestinationChanged, "each of the destination tables %s has rows but no checkpoint", fault.Few(targets))
		update = "bring them up to date, which keeps their past"
	}
	problem.Table = tables[0].source.Name
	rebuild := strings.Join(flags, " ")
	if tables[0].KeepsPast() {
		return problem.Fix("run `lsnflow consume %s` to %s", rebuild, update)
	}
	return problem.Fix("run `lsnflow consume --adopt` to take them as current, or `lsnflow consume %s` to replace them", rebuild)
}

// restart readies the table to be filled again from Kafka, and returns its proof. A table that keeps its past keeps its
// live rows too, so a sweep must end those that the topic lacks.
func (t *Table) restart(ctx context.Context) (Proof, error) {
	proof := t.FirstProof
	t.books.forget(offsetsTable, t.source.Name)
	t.books.forget(parkedTable, t.source.Name)
	t.db.afterCommit(func() { t.checkpointer.claim.forget(t.source.Name) })
	t.clear()
	if !t.KeepsPast() {
		return proof, t.remove(ctx, removal{"DELETE FROM " + t.target, t.target})
	}
	hasRows, err := t.db.exists(ctx, t.target)
	if hasRows {
		proof.Unproven = true
		proof.SweepDue = true
		proof.Cause = cmp.Or(proof.Cause, "a rebuild is under way")
	}
	return proof, err
}

// clearDoubt clears a recorded doubt about the table's rows, which only Adopt and Rebuild may do.
func (t *Table) clearDoubt(how Enrolment) error {
	if !t.record.Doubted {
		return nil
	}
	if how == RequireEmpty {
		return t.doubtError()
	}
	t.record.Doubted = false
	t.record.Doubt = ""
	t.tables.register(t)
	return t.books.writeRecord(t.record)
}

func (t *Table) doubtError() error {
	return fault.New(fault.DestinationChanged, "cannot go on with %s: %s", t.source.Name, t.record.doubtCause()).
		Fix("run `lsnflow consume --rebuild %s`", t.source.Name)
}
