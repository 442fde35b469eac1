package producer

import (
	"context"
	"errors"
	"slices"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/fault"
	"github.com/lsnflow/lsnflow/internal/source"
)

// publishDoubts commits a break for each published table that a stop puts in doubt, and a lapse of the log. It starts from
// the committed state, since that of the session that stopped runs ahead of it.
func (w *worker) publishDoubts(ctx context.Context, topics control.Topics, stop error) error {
	doubts := slices.DeleteFunc(fault.Problems(stop), func(p *fault.Problem) bool { return p.Doubt == "" })
	lapse, lapsed := errors.AsType[*source.LapseError](stop)
	if len(doubts) == 0 && !lapsed {
		return nil
	}
	out, err := w.newPublisher(ctx)
	if err != nil {
		return err
	}
	defer out.tx.close()
	state, err := w.pipeline.ReadState(ctx, w.cluster)
	if err != nil || state.Cut == 0 || state.CutsTopicID != topics.Cuts.ID {
		return err
	}
	out.checkpoint = state.Checkpoint
	if lapsed {
		out.checkpoint.Progress = state.Broken(lapse.Cause)
	}
	out.filters = control.PinFilters(state.Tables)
	for _, record := range state.Tables {
		if record.Phase == control.Retired {
			continue
		}
		t := &table{record: record}
		out.tables = append(out.tables, t)
		if lapsed && record.Polling == nil {
			doubts = append(doubts, &fault.Problem{Table: record.Name, Doubt: lapse.Cause})
		}
		at := slices.IndexFunc(doubts, func(p *fault.Problem) bool { return p.Table == record.Name })
		// A restart that meets the same stop adds no cut, so that status shows the producer as stalled.
		repeated := record.Break != nil && record.Break.Cut == state.Cut && !record.Break.Resync
		if at >= 0 && !repeated {
			record.Break = control.NewBreak(state.Cut+1, doubts[at].Doubt)
			out.checkpoint.Generation++
			out.save(t)
		}
	}
	if len(out.unsaved) == 0 {
		return nil
	}
	return out.commit(ctx)
}
