package destination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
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
