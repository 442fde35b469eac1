package producer

import (
	"context"
	"errors"
	"time"

	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
)

// pruneInterval spaces the prunings of a trigger's log.
const pruneInterval = 10 * time.Minute

func (t *table) pruneIsDue(now time.Time) bool {
	return t.record.Method() == rules.Trigger && t.polls.polled && isDue(t.polls.prunedAt, pruneInterval, now)
}

// beginPrune goes by the committed watermark. A login that may not prune loses nothing, so that is only advice.
func (l *loader) beginPrune(ctx context.Context, t *table) {
	committed := t.committedWatermark
	l.begin(ctx, t, func(ctx context.Context, reader *source.Source) (tableRead, error) {
		more, err := reader.Poller.Prune(ctx, t.source, committed)
		problem, _ := errors.AsType[*fault.Problem](err)
		refused := problem != nil && problem.Code == fault.SourceRights
		if refused {
			more, err = false, nil
		}
		return tableRead{net: true, advance: func() {
			if refused {
				l.worker.warnOnce(fault.New(fault.Advice, "the source login may not prune the log of the trigger on %s, which keeps growing", t.record.Name).
					Fix("run `lsnflow enable %s --user LOGIN`", t.source.Origin.Name))
			}
			if !more {
				t.polls.prunedAt = time.Now()
			}
		}}, err
	})
}
