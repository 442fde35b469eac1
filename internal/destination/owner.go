package destination

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/schema"
)

// owner is the source table that a pipeline writes to a destination table.
type owner struct {
	Name   Name `json:"destination"`
	Source struct {
		Database string           `json:"database"`
		Name     schema.TableName `json:"name"`
	} `json:"source"`
	Layout rules.Layout `json:"layout"`

	// home is the schema of the pipeline's bookkeeping.
	home, pipeline string
}

// release returns the statement that makes lsnflow forget the owner's pipeline. It deletes no replicated row.
func (o owner) release() string {
	return fmt.Sprintf("DELETE FROM %s WHERE pipeline = '%s'", Name{o.home, checkpointTable}, strings.ReplaceAll(o.pipeline, "'", "''"))
}

func (c *connection) home() string { return c.dialect.Place(Name{}).Schema }

func (b *bookkeeping) isOwn(o owner) bool { return o.home == b.db.home() && o.pipeline == b.pipeline }

// readOwners lists the records in one schema's bookkeeping. A pipeline without a checkpoint owns nothing.
func (b *bookkeeping) readOwners(ctx context.Context, home string) (owners []owner, err error) {
	var pipeline string
	var text []byte
	err = b.db.query(ctx, []any{&pipeline, &text}, func() error {
		o := owner{home: home, pipeline: pipeline}
		err := json.Unmarshal(text, &o)
		owners = append(owners, o)
		return err
	}, fmt.Sprintf("SELECT r.pipeline, r.definition FROM %s c JOIN %s r ON c.pipeline = r.pipeline", Name{home, checkpointTable}, Name{home, recordsTable}))
	return owners, err
}

// refuseOwned names the tables that belong to another pipeline, in any bookkeeping that the user may read. It must
// run outside a transaction, since another schema may be dropped meanwhile.
func (b *bookkeeping) refuseOwned(ctx context.Context, mappings []*mapping) error {
	listHomes := func() ([]string, error) { return b.db.dialect.Homes(ctx, b.db.conn, checkpointTable, recordsTable) }
	homes, err := ask(ctx, b.db, listHomes)
	if err != nil {
		return err
	}
	var all []owner
	for _, home := range homes {
		owners, err := b.readOwners(ctx, home)
		if home != b.db.home() && errors.Is(err, fault.ErrNeedsPerson) {
			continue // the user may not read it
		}
		if err != nil {
			// The schema may have been dropped, or dropped and restored.
			if left, listErr := ask(ctx, b.db, listHomes); listErr == nil && !slices.Contains(left, home) {
				continue
			}
			if owners, err = b.readOwners(ctx, home); err != nil {
				return err
			}
		}
		all = append(all, owners...)
	}
	return b.checkOwners(all, mappings)
}

func (b *bookkeeping) checkOwners(owners []owner, mappings []*mapping) error {
	byName := make(map[string]*mapping, len(mappings))
	databases := map[string]bool{}
	for _, m := range mappings {
		byName[m.name.folded()] = m
		databases[strings.ToLower(m.source.Database)] = true
	}
	var problems []error
	for _, o := range owners {
		if b.isOwn(o) {
			if len(mappings) > 0 && !databases[strings.ToLower(o.Source.Database)] {
				return fault.New(fault.DestinationOwner, "this destination has a pipeline named %s, which copies database %s, not %s",
					o.pipeline, o.Source.Database, mappings[0].source.Database).
					Fix("use another LSNFLOW_PIPELINE and other tables, or if that pipeline is gone for good, run %s", o.release())
			}
			problems = append(problems, o.guardPast(byName[o.Name.folded()]))
			continue
		}
		m := byName[o.Name.folded()]
		if m == nil || !b.db.traits.FoldsNames && m.existing != nil && m.existing.Name != o.Name {
			continue
		}
		problems = append(problems, fault.New(fault.DestinationOwner, "%s maps to %s, which belongs to pipeline %s, as its copy of %s in "+
			"database %s", m.source.Name, o.Name, o.pipeline, o.Source.Name, o.Source.Database).
			Fix("choose another name with LSNFLOW_DEST_TABLE or LSNFLOW_DEST_RENAME, or if that pipeline is gone for good, run %s",
				o.release()))
	}
	return errors.Join(problems...)
}

// guardPast refuses to continue the owner's past with the rows of another source table. m may be nil.
func (o owner) guardPast(m *mapping) error {
	if m == nil || !m.hasRows || !o.Layout.Mode.KeepsPast() || m.isRecorded() {
		return nil
	}
	return fault.New(fault.DestinationOwner, "%s maps to %s, which holds the past of %s", m.source.Name, o.Name, o.Source.Name).
		Fix("give %s another name in the table file, or rename %s", m.source.Name, o.Name)
}

// takeTables checks, under the lock that pipelines share, that nobody has taken the tables since refuseOwned. A source
// table of this pipeline that had one of them before can no longer count on its rows.
func (b *bookkeeping) takeTables(ctx context.Context, mappings []*mapping) error {
	taken := map[string]*mapping{}
	for _, m := range mappings {
		if m.record.Name.folded() != m.name.folded() {
			taken[m.name.folded()] = m
		}
	}
	if len(taken) == 0 {
		return nil
	}
	owners, err := b.readOwners(ctx, b.db.home())
	if err != nil {
		return err
	}
	if err := b.checkOwners(owners, mappings); err != nil {
		return err
	}
	for _, o := range owners {
		m := taken[o.Name.folded()]
		if m == nil || !b.isOwn(o) {
			continue
		}
		previous, err := b.readRecord(ctx, o.Source.Name)
		if err != nil {
			return err
		}
		previous.Doubted = true
		previous.Doubt = fmt.Sprintf("%s has since been used for %s", o.Name, m.source.Name)
		if err := b.writeRecord(previous); err != nil {
			return err
		}
	}
	return nil
}
