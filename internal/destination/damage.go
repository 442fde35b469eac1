package destination

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lsnflow/lsnflow/internal/stall"
	"github.com/lsnflow/lsnflow/schema"
)

const damageLockWait = 2 * time.Second

// Damage returns the stop that a consumer would meet at each table that no longer holds what its positions stand for.
// It makes Plan's comparison, but by the recorded names and modes, so it needs none of the consumer's settings. It
// changes nothing, and soon gives up at a lock.
func (d *Destination) Damage(ctx context.Context, tables []schema.TableName) (damage map[schema.TableName]error, err error) {
	const step = "check the destination's tables"
	if found, err := d.books.hasBookkeeping(ctx); !found {
		return nil, failed(step, err)
	}
	inspector, err := d.Inspect(ctx, damageLockWait)
	if err != nil {
		return nil, err
	}
	// A consumer's commit between two reads can look like damage, so the suspects are examined again.
	for range 2 {
		err = inspector.patiently(ctx, always, func() (err error) {
			damage, err = d.findDamage(ctx, tables)
			return err
		})
		if err != nil || len(damage) == 0 {
			break
		}
		tables = slices.Collect(maps.Keys(damage))
	}
	return damage, cmp.Or(failed(step, err), inspector.setWait(ctx, stall.From(ctx).LockTimeout()))
}

func (d *Destination) findDamage(ctx context.Context, tables []schema.TableName) (_ map[schema.TableName]error, err error) {
	if d.books.identity, err = d.db.identify(ctx); err != nil {
		return nil, err
	}
	mappings, err := d.books.recordedMappings(ctx, tables)
	if err != nil {
		return nil, err
	}
	if err := d.definer.surveyor.surveyAndCompare(ctx, mappings); err != nil {
		return nil, err
	}
	damage := map[schema.TableName]error{}
	for _, m := range mappings {
		if m.doubt.cause != "" && !m.doubt.ofSettings {
			damage[m.source.Name] = m.problem()
		}
	}
	return damage, nil
}
