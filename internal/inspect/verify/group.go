package verify

import (
	"context"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
)

// The checkpoint, the marks, the state and the destination's catalog each cover every table, so reading them for each
// table would take quadratic time. A group of tables shares one reading, and one wait for capture.
const (
	usualGroups  = 10
	largestGroup = 500
	// groupTime ends a group early, so that its readings do not grow stale and its reports are not held back.
	groupTime = 10 * time.Second
	// Where the shared steps are slow, a group scans for scanFactor times as long as they took, or it would repeat them
	// for every few tables.
	scanFactor = 10
)

func groupSize(tables int) int { return min((tables+usualGroups-1)/usualGroups, largestGroup) }

// compareGroup returns the finished comparisons of the first tables, of which there is at least one.
func (r *run) compareGroup(ctx context.Context, tables []*control.Table) ([]*comparison, error) {
	group := make([]*comparison, len(tables))
	for i, table := range tables {
		report := &TableReport{Table: table.Name.String(), Differences: []Difference{}, keyless: table.Keyless, method: table.Method()}
		group[i] = &comparison{run: r, report: report, state: r.firstState, table: table}
	}
	binding := time.Now()
	if err := r.bind(ctx, group); err != nil {
		return nil, err
	}
	scanTime := max(groupTime, scanFactor*(time.Since(binding)+r.confirmTime))
	deadline := time.Now().Add(scanTime)
	for i, c := range group {
		if i > 0 && time.Now().After(deadline) {
			group = group[:i]
			break
		}
		if c.report.stopped() {
			continue
		}
		if err := c.stop(c.scan(ctx)); err != nil {
			return nil, err
		}
	}
	confirming := time.Now()
	err := r.confirmCandidates(ctx)
	r.confirmTime = time.Since(confirming)
	return group, err
}
