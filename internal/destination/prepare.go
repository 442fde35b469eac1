package destination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// definitionsPerTransaction bounds the locks that one transaction takes.
const definitionsPerTransaction = 100

// definer names the destination's tables, and creates or alters them to fit their sources.
type definer struct {
	db           *connection
	books        *bookkeeping
	checkpointer *checkpointer
	tables       *tableSet
	surveyor     *surveyor
	namer        namer
	dropsColumns bool // Config.DropColumns
}

// mapping is a source table on its way to being a Table.
type mapping struct {
	source   *schema.Table
	name     Name
	existing *Existing // nil if the destination has no such table
	record   record    // zero if the table is new to the pipeline
	intent   Intent
	layout   rules.Layout // as the settings give it

	// shape is nil without existing, or without bookkeeping.
	shape   *shape
	hasRows bool
	// treatments and replacesText are what the record must say, once this worker writes to existing.
	treatments   treatments
	replacesText bool
	// enrolled is set if the table has positions, and uncounted if a worker that keeps no has_rows has moved one.
	enrolled, uncounted bool
	doubt               doubt
	// fencesOthers is set once the table has changed so that a worker with its old definition must write no more.
	fencesOthers bool
	// warnings stop nothing. Prepare logs them, and Plan returns them.
	warnings []error
}

func (m *mapping) warn(warning error) { m.warnings = append(m.warnings, warning) }

// Intent is what Prepare must know of a table besides its definition.
type Intent struct {
	// Enrolment is what the caller will pass to Enrol. Only Adopt and Rebuild get past a doubt about the table's rows.
	Enrolment Enrolment
	// Withheld names the source's columns that the producer leaves out of the definition on purpose. Each one that
	// lsnflow has written is kept, and set to NULL in every row.
	Withheld []string
	// StateTime is when the state that gave the definition was published.
	StateTime time.Time
	Topic     Topic
	// Conversion is nil unless the user has asked for one.
	Conversion *Conversion
}

// Prepare creates the tables that are missing, follows the source's changes to the others, and checks them. The
// result is in the order of sources. Call Init first, and only while nothing is staged. intents may be nil.
func (d *Destination) Prepare(ctx context.Context, sources []*schema.Table, intents map[schema.TableName]Intent) ([]*Table, error) {
	if d.db.conn == nil {
		return nil, errNotInitialised
	}
	mappings, err := d.definer.mapNames(sources, intents)
	if err != nil {
		return nil, err
	}
	defer d.definer.logWarnings(mappings)
	if err := d.definer.define(ctx, mappings); err != nil {
		return nil, failed("prepare the destination tables", err)
	}
	var problems []error
	tables := make([]*Table, len(mappings))
	for i, m := range mappings {
		tables[i], err = d.bindTable(m, d.definer.namer.column)
		if err == nil {
			d.tables.register(tables[i])
		}
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	if err := d.tables.planConstraints(ctx); err != nil {
		return nil, err
	}
	if d.tables.foreignKeys == relaxedForeignKeys {
		d.db.logger.Info("the tables refer to each other, so lsnflow's own writes skip foreign keys", "skips_triggers", d.tables.withTrigger() != nil)
	}
	return tables, nil
}

func (d *definer) logWarnings(mappings []*mapping) {
	for _, m := range mappings {
		for _, warning := range m.warnings {
			d.db.logger.Warn(warning.Error(), "table", m.name.String())
		}
	}
}

// mapNames names the tables, and reports every name that cannot be used.
func (d *definer) mapNames(sources []*schema.Table, intents map[schema.TableName]Intent) ([]*mapping, error) {
	reserved := map[string]bool{}
	for _, table := range bookkeepingTables {
		reserved[strings.ToLower(d.books.own(table))] = true
	}
	const remedy = "choose another name with LSNFLOW_DEST_RENAME or LSNFLOW_DEST_TABLE"
	var mappings []*mapping
	var problems []error
	for _, source := range sources {
		name := d.db.dialect.Place(d.namer.table(source))
		owner, taken := d.tables.sources[name.folded()]
		switch {
		case len(source.Key) == 0:
			problems = append(problems, fmt.Errorf("%s has no key", source.Name))
		case taken && owner != source.Name:
			problems = append(problems, fault.Settings("%s and %s both map to the destination table %s", owner, source.Name, name).
				Fix("%s", remedy))
		case reserved[name.folded()]:
			problems = append(problems, fault.Settings("%s maps to %s, which is lsnflow's own table", source.Name, name).Fix("%s", remedy))
		case d.db.tooLong(name.Schema) || d.db.tooLong(name.Table):
			problems = append(problems, fault.Settings("%s maps to %s, and the destination allows %d bytes in a name",
				source.Name, name, d.db.traits.MaxNameBytes).Fix("%s", remedy))
		default:
			d.tables.sources[name.folded()] = source.Name
		}
		layout := d.namer.rules.Layout(source.Name)
		problems = append(problems, d.checkColumnNames(source, layout))
		mappings = append(mappings, &mapping{source: source, name: name, intent: intents[source.Name], layout: layout})
	}
	return mappings, errors.Join(problems...)
}

func (c *connection) tooLong(name string) bool {
	return c.traits.MaxNameBytes > 0 && len(name) > c.traits.MaxNameBytes
}

func (d *definer) checkColumnNames(source *schema.Table, layout rules.Layout) error {
	remedy := func(columns ...string) string {
		for _, column := range columns {
			if given := d.namer.given(source.Name, column); given != nil {
				return "choose another name in " + given.From.Place()
			}
		}
		return "rename the column in a table file, change LSNFLOW_DEST_CASE, or leave it out with LSNFLOW_EXCLUDE_COLUMNS"
	}
	owners := map[string]string{}
	for _, column := range source.Columns {
		name := d.namer.column(source.Name, column.Name)
		if d.db.tooLong(name) {
			return fault.Settings("column %s of %s is longer than the %d bytes that the destination allows in a name",
				name, source.Name, d.db.traits.MaxNameBytes).Fix("%s", remedy(column.Name))
		}
		if slices.Contains(d.db.traits.SystemColumns, name) {
			return fault.Settings("column %s of %s maps to %s, which the destination keeps for itself", column.Name, source.Name, name).
				Fix("%s", remedy(column.Name))
		}
		if slices.ContainsFunc(ownColumns(layout), func(own ownColumn) bool { return strings.EqualFold(own.name, name) }) {
			return fault.Settings("column %s of %s has a name that its mode or its metadata needs", column.Name, source.Name).Fix("%s", remedy(column.Name))
		}
		if d.db.traits.FoldsNames {
			name = strings.ToLower(name)
		}
		if owner, taken := owners[name]; taken {
			return fault.Settings("columns %s and %s of %s have one name in the destination", owner, column.Name, source.Name).
				Fix("%s", remedy(column.Name, owner))
		}
		owners[name] = column.Name
	}
	return nil
}

// examine makes the checks that come before any table is defined, and sets each table's doubt. It only reads.
func (d *definer) examine(ctx context.Context, mappings []*mapping) error {
	if err := d.surveyor.survey(ctx, mappings); err != nil {
		return err
	}
	if err := d.refuseLoops(mappings); err != nil {
		return err
	}
	for _, m := range mappings {
		if err := errors.Join(m.checkTrack(), d.namer.checkCompanions(m)); err != nil {
			return err
		}
	}
	if err := d.books.refuseOwned(ctx, mappings); err != nil {
		return err
	}
	return d.surveyor.compare(ctx, mappings)
}

// define brings the destination's tables into line with their sources. It takes no lock if they already are.
func (d *definer) define(ctx context.Context, mappings []*mapping) error {
	if err := d.examine(ctx, mappings); err != nil {
		return err
	}
	if err := d.refuseDoubts(ctx, mappings); err != nil {
		return err
	}
	outdated := slices.DeleteFunc(slices.Clone(mappings), (*mapping).isCurrent)
	if len(outdated) == 0 {
		return nil
	}
	for group := range slices.Chunk(outdated, definitionsPerTransaction) {
		if err := d.redefine(ctx, group, func() error { return d.defineGroup(ctx, group) }); err != nil {
			return err
		}
	}
	// A pipeline with its bookkeeping in another schema may have started at the same time.
	return d.books.refuseOwned(ctx, mappings)
}

// redefine runs work in a transaction that shuts out other workers. It surveys the tables again first, because one of
// those may have changed them while this one waited.
func (d *definer) redefine(ctx context.Context, group []*mapping, work func() error) error {
	return d.db.transactAlone(ctx, func() error {
		if d.checkpointer.claim.version != 0 {
			if err := d.checkpointer.fenceAlone(ctx); err != nil {
				return err
			}
		}
		if err := d.surveyor.surveyAndCompare(ctx, group); err != nil {
			return err
		}
		return work()
	})
}

func (d *definer) defineGroup(ctx context.Context, group []*mapping) error {
	group = slices.DeleteFunc(slices.Clone(group), (*mapping).isCurrent)
	if err := d.books.takeTables(ctx, group); err != nil {
		return err
	}
	if err := d.ensureSchemas(ctx, group); err != nil {
		return err
	}
	records := make([]record, len(group))
	for i, m := range group {
		if m.problem() != nil {
			return fmt.Errorf("%s %w", m.name, errChanged)
		}
		var err error
		if records[i], err = d.defineTable(ctx, m); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	if err := d.surveyor.survey(ctx, group); err != nil {
		return err
	}
	for i, m := range group {
		if m.shape == nil {
			return fault.New(fault.DestinationRights, "the destination's catalog does not list %s once it is created", m.name).
				Fix("grant the user in LSNFLOW_DEST_URL the right to read that schema, or choose another name with LSNFLOW_DEST_RENAME")
		}
		records[i].Renamed = d.namer.nextRenamed(m)
		records[i].Treatments = m.record.Treatments
		m.record = records[i]
		m.fencesOthers = m.recordTreatments() && m.enrolled || m.fencesOthers
		m.record.Name = m.existing.Name
		if err := d.books.recordAsFound(m); err != nil {
			return err
		}
	}
	if d.checkpointer.shared && slices.ContainsFunc(group, func(m *mapping) bool { return m.fencesOthers }) {
		return d.checkpointer.renewClaim(ctx)
	}
	return nil
}

// refuseLoops names the destination tables that are sources of the pipeline, whose changes would come round for ever.
// A database of the source's name that captures the table is taken to be the source.
func (d *definer) refuseLoops(mappings []*mapping) error {
	published := map[string]bool{}
	for _, source := range d.tables.sources {
		published[Name{source.Schema, source.Name}.folded()] = true
	}
	var problems []error
	for _, m := range mappings {
		if m.existing != nil && m.existing.Captured && published[m.existing.Name.folded()] && strings.EqualFold(m.source.Database, d.db.traits.Database) {
			problems = append(problems, fault.Settings("%s maps to %s in database %s, which is itself a source of this pipeline",
				m.source.Name, m.existing.Name, d.db.traits.Database).
				Fix("name another database in LSNFLOW_DEST_URL, or another table in LSNFLOW_DEST_RENAME"))
		}
	}
	return errors.Join(problems...)
}

// isCurrent reports whether the table and its record need no change.
func (m *mapping) isCurrent() bool {
	return m.isDefined() && m.isTreated() && m.record.Shape.equal(m.shape) && m.record.hasRows == m.hasRows && !m.uncounted &&
		m.doubt == doubt{} && !m.record.Doubted && !slices.ContainsFunc(m.record.Former, m.withholds)
}

// isDefined reports whether the table was last made to hold just this definition.
func (m *mapping) isDefined() bool {
	return m.isRecorded() && m.record.Source != nil && sameDefinition(m.record.Source, m.source) && sameLayout(m.record.Layout, m.layout)
}

func sameDefinition(a, b *schema.Table) bool {
	return slices.Equal(a.Columns, b.Columns) && slices.Equal(a.Key, b.Key)
}
