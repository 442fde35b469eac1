package inspect

import (
	"cmp"
	"context"
	"time"
)

// Cleanup says how long the source keeps the changes that the producer still needs.
type Cleanup struct {
	// Headroom is the time until a gap may come. Unless Known, Retention is the server's default. Both are zero
	// for a server that removes nothing by age.
	Headroom, Retention time.Duration
	Known               bool
}

// IsNear reports whether less than a quarter of the retention is left.
func (c Cleanup) IsNear() bool { return c.Headroom < c.Retention/4 }

// Cleanup needs FollowsLog. Its error is GapErr if there already is a gap.
func (s *Survey) Cleanup(ctx context.Context) (Cleanup, error) {
	retention, known, err := s.Source.Monitor.Retention(ctx)
	cleanup := Cleanup{Headroom: retention, Retention: retention, Known: known}
	if err != nil || s.GapErr != nil || s.State.Clock.IsZero() || retention == 0 {
		return cleanup, cmp.Or(err, s.GapErr)
	}
	server, err := s.Source.Database.Server(ctx)
	cleanup.Headroom -= server.Clock.Sub(s.State.Clock)
	return cleanup, err
}
