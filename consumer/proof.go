package consumer

import (
	"context"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/destination"
	"github.com/lsnflow/lsnflow/schema"
)

// firstProof is that of a table that is filled from nothing. A resync leaves no trace in it, but any other break does.
func firstProof(latest *control.Break) destination.Proof {
	switch {
	case latest == nil:
		return destination.Proof{}
	case latest.Resync:
		return destination.Proof{Break: latest.ID}
	}
	return proofAfter(latest)
}

// proofAfter is that of a table that had rows at a break.
func proofAfter(latest *control.Break) destination.Proof {
	return destination.Proof{Break: latest.ID, Unproven: true, SweepDue: latest.Resync, Cause: latest.Cause}
}

// noteBreaks marks the tables with a new break as unproven. It comes before every check that can stop the worker, and
// before the cut of the break is applied.
func (s *session) noteBreaks(ctx context.Context) error {
	proofs := map[schema.TableName]destination.Proof{}
	for _, position := range s.checkpoint.Positions {
		t := s.state.Table(position.Table)
		if t != nil && t.Break != nil && t.Break.ID != s.checkpoint.Proofs[t.Name].Break {
			proofs[t.Name] = proofAfter(t.Break)
		}
	}
	if len(proofs) == 0 {
		return nil
	}
	if err := s.dest.SetProofs(ctx, proofs); err != nil {
		return err
	}
	stored, err := s.dest.Checkpoint(ctx)
	s.checkpoint.Proofs = stored.Proofs
	return err
}

// warnOfUnproven names the tables that are in doubt until someone acts.
func (s *session) warnOfUnproven(ctx context.Context) error {
	stored, err := s.dest.Checkpoint(ctx)
	for _, t := range s.tables {
		proof := stored.Proofs[t.Name]
		if !proof.Unproven || proof.SweepDue || t.Phase == control.Retired {
			continue
		}
		doubt := "a table may differ from the source, so the destination is not marked consistent"
		if t.Polling != nil {
			doubt = "a polled table may differ from the source"
		}
		s.config.Logger.Warn(doubt+"; `lsnflow verify` can show that it is equal, and `lsnflow resync` makes it so", "table", t.Name, "cause", proof.Cause)
	}
	return err
}
