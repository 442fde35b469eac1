package status

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lsnflow/lsnflow/internal/control"
	"github.com/lsnflow/lsnflow/internal/inspect"
	"github.com/lsnflow/lsnflow/internal/rules"
	"github.com/lsnflow/lsnflow/internal/source"
	"github.com/lsnflow/lsnflow/schema"
)

func TestPollsAreOverdueOnlyOnceAnIdleRecordCannotExplainIt(t *testing.T) {
	const minute, hour = time.Minute, time.Hour
	for name, c := range map[string]struct {
		method                rules.Method
		polled, compared, cut time.Duration
		comparing, loading    bool
		// text is part of the output, and stall of the only stall. overLimit is for --max-lag 5m.
		text, stall string
		overLimit   bool
	}{
		"idle":                 {method: rules.Column, polled: 80 * time.Second, compared: hour, text: "polled every 1s (last recorded 1m20s ago"},
		"a little late":        {method: rules.Column, polled: 3 * minute, stall: "dbo.T is overdue"},
		"very late":            {method: rules.Column, polled: 7 * minute, stall: "dbo.T is overdue", overLimit: true},
		"not compared":         {method: rules.Trigger, compared: 2 * hour, stall: "dbo.T is overdue", overLimit: true},
		"never to be compared": {method: rules.Tracking, compared: 9 * hour, text: "is never compared"},
		"a long comparison":    {method: rules.Compare, polled: 2 * hour, compared: 2 * hour, comparing: true, text: "under way for 30m"},
		"one that was left":    {method: rules.Compare, compared: 2 * hour, comparing: true, cut: minute, stall: "no cut", overLimit: true},
		"a long load":          {method: rules.Column, polled: 2 * hour, compared: 2 * hour, loading: true},
		"between two runs":     {method: rules.Column, polled: 4 * minute, cut: 4 * minute, text: "overdue by 2m59s", stall: "no cut"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				now := time.Now()
				stored := &control.Table{Phase: control.Polled}
				stored.Polling = &source.Polling{Capture: rules.Capture{Method: c.method}, PolledAt: now.Add(-c.polled), ComparedAt: now.Add(-c.compared)}
				if c.comparing {
					stored.Polling.Comparison = &source.Comparison{Started: now.Add(-30 * minute)}
				}
				if c.loading {
					stored.Phase = control.Loading
				}
				s := Read(t.Context(), &inspect.Survey{
					State:  &control.State{Checkpoint: control.Checkpoint{Cut: 1}, PublishedAt: now.Add(-c.cut)},
					Tables: []*inspect.Table{{Name: schema.TableName{Schema: "dbo", Name: "T"}, Stored: stored}},
				})
				var text strings.Builder
				if err := s.WriteText(&text); err != nil || !strings.Contains(text.String(), c.text) {
					t.Errorf("got %v, and no %q in:\n%s", err, c.text, &text)
				}
				if c.stall == "" && len(s.Stalled) > 0 || c.stall != "" && (len(s.Stalled) != 1 || !strings.Contains(s.Stalled[0].Reason, c.stall)) {
					t.Errorf("got the stalls %v, want %q", s.Stalled, c.stall)
				}
				if err := s.Err(5 * minute); (err != nil) != c.overLimit {
					t.Errorf("--max-lag gives %v", err)
				}
			})
		})
	}
}
