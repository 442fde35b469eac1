package remove

import (
	"context"
	"slices"

	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/internal/fault"
)

func (r *Removal) findBookkeeping(ctx context.Context) (err error) {
	if r.Destination == nil {
		r.leave("any destination's bookkeeping rows, since LSNFLOW_DEST_URL is not set")
		return nil
	}
	if r.checkpoint, err = r.Destination.Checkpoint(ctx); err != nil {
		return err
	}
	holding, err := r.Destination.Holding(ctx)
	if err != nil || len(holding.Rows) == 0 {
		return err
	}
	if !r.readsThisPipeline() {
		r.leave("the destination's bookkeeping rows, since they tell of topics that pipeline %s does not have in this Kafka. "+
			"If the pipeline that wrote them is gone for good, run there: %s", r.Pipeline, holding.Release)
		return nil
	}
	if r.destinationID, err = r.Destination.ID(ctx); err != nil {
		return err
	}
	r.rows = holding.Rows
	r.warnOfUnapplied()
	r.warn("The destination's tables stay, and no longer change. A new pipeline needs `consume --rebuild` or `--adopt` for those that have rows.")
	if len(holding.Pasts) > 0 {
		names := make([]string, len(holding.Pasts))
		for i, name := range holding.Pasts {
			names[i] = name.String()
		}
		slices.Sort(names)
		r.warn("%s will hold the only copy of their past, so back them up. A new pipeline goes on from them after `consume --rebuild`, "+
			"but cannot bring each change that is made until then.", fault.Some(names, len(names)))
	}
	return nil
}

// readsThisPipeline tells the pipeline's checkpoint from that of a namesake in another cluster, by the topics' ids.
func (r *Removal) readsThisPipeline() bool {
	if len(r.checkpoint.Positions) == 0 && r.checkpoint.Cut.TopicID == "" {
		return true // it has applied nothing, so nobody loses anything
	}
	if r.state.Cut > 0 && r.checkpoint.Cut.TopicID == r.state.CutsTopicID {
		return true
	}
	return slices.ContainsFunc(r.checkpoint.Positions, func(p destination.PartitionPosition) bool {
		t := r.state.Table(p.Table)
		return t != nil && t.Topic.ID == p.TopicID
	})
}

func (r *Removal) warnOfUnapplied() {
	var names []string
	for _, p := range r.checkpoint.Positions {
		t := r.state.Table(p.Table)
		if t != nil && p.Phase != destination.Stopped && int(p.Partition) < len(t.End) && p.Next < t.End[p.Partition] {
			names = append(names, t.Name.String())
		}
	}
	if len(names) > 0 {
		r.warn("The destination has not applied all events of %s. To keep them, run `lsnflow consume --once` first.", fault.Few(slices.Compact(names)))
	}
}
